"""The program cache, the tuning file and compiled models."""

import gc
import json
import os
import struct
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import flatbuffers
import onnx
import onnxruntime as ort
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armnn_ep import ArmNNError
from armnn_ep.autotune.tuning_file import TuningFile
from armnn_ep.engine import kernel_library
from armnn_ep.engine.storage import archive
from armnn_ep.runtime.devices import select_device
from armnn_ep.runtime.programs import clcontext, stores
from armnn_ep.runtime.programs.stores import CacheFolder
from armnn_ep.runtime.workers import pool
from armnn_ep.targets.cpu import Cpu
from armnn_ep.tools.compiling import compile_model
from armnn_ep.tools.sessions import open_observed
from tests.support import (
    EP,
    PROFILES,
    ROOT,
    assert_close,
    assert_matches,
    model,
    on_cpu,
    python,
    rand,
    untyped,
)

BODY = "c = Conv<pads=[1,1,1,1]>(x, w) z = Relu(c) y = Softmax(c)"
MODEL, FIXED = (
    model(
        f"(float[{n},3,9,{n}] x) => (float[{n},40,9,{n}] z, float[{n},40,9,{n}] y) {{ {BODY} }}",
        w=rand(40, 3, 3, 3),
    )
    for n in ("N", 4)
)
FEEDS = {"x": rand(4, 3, 9, 4)}
CHILD = """
import sys, armnn_ep
from tests.engine.test_caches import *
programs = select_device(None).programs
before = programs.builds
check(open_observed(sys.argv[1] or MODEL, json.loads(sys.argv[2])))
print(programs.builds - before)
"""


def check(ours, feeds=FEEDS):
    assert ours.provider.partitions and not ours.provider.refusals
    for actual, expected in zip(
        ours.session.run(None, feeds), on_cpu(MODEL).run(None, feeds), strict=True
    ):
        assert_close(actual, expected)


def builds(source=MODEL, **options):
    """From source, by a new session, with nothing left in memory from earlier ones."""
    gc.collect()
    programs = select_device(None).programs
    programs._loaded.clear()
    before = programs.builds
    check(open_observed(source, options))
    return programs.builds - before


def builds_in_a_new_process(path="", environment=None, **options):
    return int(python(CHILD, path, json.dumps(options, default=str), **(environment or {})).stdout)


def mutations(data):
    cut = st.integers(0, len(data) - 1).map(lambda n: data[:n])
    flip = st.tuples(st.integers(0, len(data) - 1), st.integers(1, 255))
    return cut | flip.map(lambda f: data[: f[0]] + bytes([data[f[0]] ^ f[1]]) + data[f[0] + 1 :])


# The program cache


@pytest.mark.slow
def test_processes_share_a_private_cache(tmp_path):
    cache = tmp_path / "cache"
    with ThreadPoolExecutor() as pool:
        assert 1 in list(pool.map(lambda _: builds_in_a_new_process(cache_dir=cache), range(3)))
    assert (
        builds_in_a_new_process(
            environment={"ARMNN_EP_CACHE_DIR": str(cache), "POCL_CACHE_DIR": str(tmp_path)}
        )
        == 0
    )
    assert all(
        path.stat().st_mode & 0o077 == 0 and "partial" not in path.name
        for path in [cache, *cache.rglob("*")]
    )


@pytest.mark.parametrize(
    "damage",
    [lambda d: d[: len(d) // 2], lambda d: d[:900] + b"x" * 9 + d[909:], lambda d: b""],
    ids=["cut", "corrupt", "empty"],
)
def test_a_damaged_cache_is_rebuilt_with_a_warning(damage, tmp_path, caplog):
    assert (builds(cache_dir=tmp_path), builds(cache_dir=tmp_path)) == (1, 0)
    file = max(tmp_path.rglob("*.armnn"), key=os.path.getsize)
    file.write_bytes(damage(file.read_bytes()))
    assert (builds(cache_dir=tmp_path), builds(cache_dir=tmp_path)) == (1, 0)
    assert "rebuilding" in caplog.text


def test_a_binary_taken_while_the_drivers_own_cache_changed_is_taken_again(tmp_path, monkeypatch):
    """When two processes build one program, PoCL's file of it is missing for a moment."""
    answers, call = [b"poclbin without its program"], pool.call
    build = Mock(side_effect=lambda *a, **k: answers.pop() if answers else call(*a, **k))
    monkeypatch.setattr(pool, "call", build)
    assert (builds(cache_dir=tmp_path), builds(cache_dir=tmp_path), build.call_count) == (1, 0, 2)


def test_a_start_with_other_cores_finds_the_kernels(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_library, "PROGRAM_COST", 1)
    monkeypatch.setattr(pool, "size", lambda: 2)
    assert builds(cache_dir=tmp_path) == 2
    monkeypatch.setattr(pool, "size", lambda: 1)
    assert builds(cache_dir=tmp_path) == 0


def test_a_program_that_cannot_start_python_builds_for_itself(tmp_path):
    code = "import sys; sys.executable = sys.argv.pop()\n" + CHILD
    for n, executable in enumerate(("/bin/false", str(tmp_path / "python"))):
        options = json.dumps({"cache_dir": str(tmp_path / str(n))})
        assert int(python(code, "", options, executable).stdout) == 1


@pytest.mark.falls_back
def test_a_compiler_that_dies_does_not_take_the_process(tmp_path, monkeypatch, caplog):
    call, deaths = pool.call, [os.abort]
    monkeypatch.setattr(
        pool, "call", lambda *a, **k: call(deaths.pop()) if deaths else call(*a, **k)
    )
    monkeypatch.setattr(Cpu, "without_a_feature", lambda _: None)  # whatever this host has
    with pytest.raises(Exception, match="compiler died"):
        builds(cache_dir=tmp_path)
    assert builds(cache_dir=tmp_path) == 1


def test_the_folder_is_not_listed_for_every_file(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "scandir", listing := Mock(wraps=os.scandir))
    for number in range(50):
        CacheFolder(tmp_path).put(str(number), b"code")
    assert listing.call_count == 1


def test_another_driver_does_not_use_the_cache(tmp_path, monkeypatch):
    builds(cache_dir=tmp_path)
    monkeypatch.setattr(select_device(None).programs, "_identity", ("a newer driver",))
    assert builds(cache_dir=tmp_path) == 1


def test_the_cache_is_bounded_and_drops_the_least_recently_used(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "FOLDER_BYTES", 3000)
    folder = stores.CacheFolder(tmp_path)
    for age, name in enumerate("ab"):
        folder.put(name, bytes(1000))
        os.utime(tmp_path / f"programs/{name}.armnn", (age, age))
    folder.get("a")
    folder.put("c", bytes(1000))
    assert sorted(path.stem for path in tmp_path.rglob("*.armnn")) == ["a", "c"]


def test_no_home_folder():
    assert (
        builds_in_a_new_process(
            environment={
                "ARMNN_EP_CACHE_DIR": "",
                "XDG_CACHE_HOME": "",
                "HOME": "/dev/null/home",
                "POCL_CACHE_DIR": os.environ["ARMNN_EP_CACHE_DIR"],
            }
        )
        == 1
    )


def test_a_full_disk_loses_only_the_cache(tmp_path, monkeypatch, caplog):
    def onto_a_full_disk(descriptor, mode):
        os.close(descriptor)
        return open("/dev/full", mode, buffering=0)

    monkeypatch.setattr("armnn_ep.runtime.files.open", onto_a_full_disk, raising=False)
    assert builds(cache_dir=tmp_path) == 1
    assert "No space left on device" in caplog.text and not [
        path for path in tmp_path.rglob("*") if path.is_file()
    ]


def test_a_process_killed_while_it_writes_leaves_a_usable_cache(tmp_path):
    killed = (
        "import os, armnn_ep; from armnn_ep.runtime import host; armnn_ep.register(); "
        "replace = host.replace; host.replace = lambda path, to: "
        "os.kill(os.getpid(), 9) if path.parent.name == 'programs' else replace(path, to)\n"
    )
    assert (
        python(killed + CHILD, "", json.dumps({"cache_dir": str(tmp_path)}), check=False).returncode
        == -9
    )
    (partial,) = tmp_path.rglob("*.partial")
    os.utime(partial, (0, 0))
    assert (builds(cache_dir=tmp_path), builds(cache_dir=tmp_path), partial.exists()) == (
        1,
        0,
        False,
    )


def test_cached_network_file(tmp_path, caplog):
    file = tmp_path / "net.armnn"
    assert [builds(cached_network_file=file, cache_dir=tmp_path / str(n)) for n in range(2)] == [
        1,
        0,
    ]
    data = file.read_bytes()
    for number, form in enumerate(
        [struct.pack("<I", len(data)) + data, data[:4] + bytes(4) + data[8:]], 2
    ):
        file.write_bytes(form)
        assert builds(cached_network_file=file, cache_dir=tmp_path / str(number)) == 0
    assert "rebuilding" not in caplog.text
    file.write_bytes(clcontext.encode({"for another device": b"code"}))
    assert [builds(cached_network_file=file, cache_dir=tmp_path / str(n)) for n in (4, 5)] == [1, 0]
    assert "is for another model, size, device or driver" in caplog.text


@pytest.mark.parametrize(
    "content", [b"my notes", MODEL.SerializeToString(), bytes(64)], ids=["text", "model", "zeros"]
)
def test_a_file_that_is_no_cache_is_never_overwritten(content, tmp_path, caplog):
    (file := tmp_path / "precious").write_bytes(content)
    builds(cached_network_file=file)
    assert file.read_bytes() == content and "it is not a cache file" in caplog.text


def test_the_flatbuffers_library_reads_what_we_write():
    data = clcontext.encode({"first": b"12345", "second": b""})
    root = flatbuffers.Table(data, struct.unpack_from("<I", data)[0])
    program = flatbuffers.Table(data, root.Indirect(root.Vector(root.Offset(4))))
    assert (data[4:8], root.VectorLen(root.Offset(4))) == (b"ARMN", 2)
    assert [program.String(program.Pos + program.Offset(slot)) for slot in (4, 6)] == [
        b"first",
        b"12345",
    ]


PROGRAMS = {"first": b"some code", "second": b"more"}


@settings(max_examples=2000, deadline=None, derandomize=True)
@given(mutations(clcontext.encode(PROGRAMS)) | st.binary(max_size=64))
def test_a_mutated_cache_never_gives_other_code(data):
    try:
        programs = clcontext.decode(data)
    except clcontext.Damaged:
        return
    assert programs.items() <= PROGRAMS.items()


# Tuning


@pytest.mark.caches_plans
def test_tuning_one_model_keeps_the_plans_of_another(tmp_path):
    feeds = {"x": rand(5, 24)}
    other = untyped("y = MatMul(x, w)", feeds, w=rand(24, 200))

    def compilations(proto, feeds, **options):
        ours = assert_matches(proto, feeds, cache_dir=tmp_path, **options)
        return ours.provider.partitions[0].planner.compilations

    assert compilations(other, feeds) == 1 and compilations(MODEL, FEEDS, tuning_level=1)
    assert (compilations(other, feeds), compilations(MODEL, FEEDS)) == (0, 0)


def test_a_users_file_that_is_no_tuning_file_is_refused(tmp_path):
    (file := tmp_path / "notes.json").write_text('{"mine": 1}')
    with pytest.raises(ArmNNError, match="is not a tuning file"):
        open_observed(MODEL, {"tuning_file": file, "tuning_level": 1})
    assert file.read_text() == '{"mine": 1}'


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    mutations(json.dumps({"format": 1, "devices": {"card": {"problem": ["schedule", 1]}}}).encode())
)
@pytest.mark.warns("is damaged")
def test_a_mutated_default_tuning_file_is_survived(tmp_path_factory, data):
    (file := tmp_path_factory.getbasetemp() / "tuning.json").write_bytes(data)
    TuningFile(file, select_device(None).info, is_users=False).keep({"p": "s"}, 1)
    assert TuningFile(file, select_device(None).info, is_users=True).schedules == {"p": "s"}


# Compiled models


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    (file,) = compile_model(
        MODEL, tmp_path_factory.mktemp("compiled") / "m.onnx", dims={"N": 4}, embed=True
    ).files
    return onnx.load(file)


def with_context(proto, content, embed=1):
    changed = onnx.ModelProto.FromString(proto.SerializeToString())
    attributes = {attribute.name: attribute for attribute in changed.graph.node[0].attribute}
    attributes["ep_cache_context"].s, attributes["embed_mode"].i = content, embed
    return changed


@pytest.mark.parametrize("embed", [False, True])
def test_a_compiled_model_moves_builds_nothing_and_keeps_dynamic_sizes(embed, tmp_path):
    assert (
        len(compile_model(MODEL, tmp_path / "a/m.onnx", dims={"N": 4}, embed=embed).files)
        == 2 - embed
    )
    moved = (tmp_path / "a").rename(tmp_path / "b é") / "m.onnx"
    assert [node.op_type for node in onnx.load(moved).graph.node] == ["EPContext"]
    assert (
        builds_in_a_new_process(moved, {"POCL_CACHE_DIR": str(tmp_path)}, cache_dir=tmp_path) == 0
    )
    ours = open_observed(moved)
    check(ours, {"x": rand(7, 3, 9, 7)})
    assert ours.provider.partitions[0].planner.compilations == 0
    check(ours, {"x": rand(1, 3, 9, 1)})


@pytest.mark.parametrize("way", ["config", "ModelCompiler"])
def test_onnx_runtimes_own_ways_to_compile(way, tmp_path):
    onnx.save(FIXED, source := tmp_path / "m.onnx")
    options = ort.SessionOptions()
    options.add_provider_for_devices(
        [device for device in ort.get_ep_devices() if device.ep_name == EP], {}
    )
    if way == "config":
        options.add_session_config_entry("ep.context_enable", "1")
        ort.InferenceSession(source, options)
    else:
        ort.ModelCompiler(
            options, str(source), embed_compiled_data_into_model=True
        ).compile_to_file(str(tmp_path / "m_ctx.onnx"))
    source.unlink()
    assert builds(tmp_path / "m_ctx.onnx", cache_dir=tmp_path) == 0


def test_a_compiled_model_with_cpu_nodes_and_bodies(tmp_path):
    from tests.ops.field_cases import CASES

    for name in ("partition_cycle", "if_reads_outer_scope", "odd_names"):
        proto, feeds = CASES[name]()
        ours = open_observed(compile_model(proto, tmp_path / f"{name}.onnx").files[0])
        assert ours.provider.partitions
        for feed in feeds:
            for actual, expected in zip(
                ours.session.run(None, feed), on_cpu(proto).run(None, feed), strict=True
            ):
                assert_close(actual, expected)


def test_another_device_or_release_rebuilds_from_the_graph(
    embedded, tmp_path, pretend, monkeypatch
):
    with monkeypatch.context() as later:
        later.setattr(archive, "code_hash", lambda: "a later release")
        assert builds(embedded, cache_dir=tmp_path) == 1
    pretend(**PROFILES["mali"])
    assert builds(embedded, cache_dir=tmp_path) == 1


@pytest.mark.parametrize(
    "file", sorted((ROOT / "tests/stored").glob("*.onnx")), ids=lambda file: file.name
)
def test_models_compiled_by_earlier_releases_still_open(file):
    check(open_observed(file))


@pytest.mark.parametrize("name", ["../outside.bin", "link.bin", "{folder}/outside.bin"])
def test_a_side_file_cannot_lie_outside_the_models_folder(name, embedded, tmp_path):
    (tmp_path / "outside.bin").write_bytes(
        next(a.s for a in embedded.graph.node[0].attribute if a.name == "ep_cache_context")
    )
    (folder := tmp_path / "model").mkdir()
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    onnx.save(
        with_context(embedded, name.format(folder=tmp_path).encode(), embed=0), folder / "m.onnx"
    )
    with pytest.raises(ArmNNError, match="outside its folder"):
        open_observed(folder / "m.onnx")


def test_a_mutated_compiled_model_is_refused_or_right(embedded):
    content = next(a.s for a in embedded.graph.node[0].attribute if a.name == "ep_cache_context")

    @settings(max_examples=150, deadline=None, derandomize=True)
    @given(mutations(content))
    def load(data):
        try:
            ours = open_observed(with_context(embedded, data))
        except ArmNNError as error:
            assert "damaged" in str(error)
        else:
            check(ours)

    load()
