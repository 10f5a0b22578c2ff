"""Programs that name other providers, under `prefer()`, the variable and `armnn-ep run`."""

import contextlib
import gc
import os
import subprocess
import sys
import weakref
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import armnn_ep
from armnn_ep.engine import build_log
from armnn_ep.engine.partition import Partition
from armnn_ep.plugin import preference, preferred_options
from armnn_ep.plugin.observer import Observer, observer
from armnn_ep.tools.sessions import CPU, open_on_cpu
from tests.support import EP, ROOT, assert_close, i64, model, rand

WEIGHTS = rand(8, 4)
MODEL = model("(float[N,8] x) => (float[N,4] y) { y = MatMul(x, w) }", w=WEIGHTS)
BYTES, X = MODEL.SerializeToString(), rand(3, 8)


@pytest.fixture
def seen(monkeypatch):
    """Undoes `prefer()` afterwards."""
    monkeypatch.setenv("ARMNN_EP_PREFER", "")
    for name in ("__init__", "run"):
        monkeypatch.setattr(ort.InferenceSession, name, getattr(ort.InferenceSession, name))
    preference._say_once.cache_clear()
    token = observer.set(seen := Observer())
    yield seen
    observer.reset(token)


def assert_right(session, x=X):
    assert_close(session.run(None, {"x": x})[0], x @ WEIGHTS)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"providers": [CPU]},
        {"providers": (CPU, EP)},
        {"providers": [(CPU, {})], "enable_fallback": 0},
        {"providers": [CPU], "provider_options": [{}], "sess_options": ort.SessionOptions()},
    ],
)
def test_each_way_to_name_providers(arguments, seen):
    armnn_ep.prefer()
    assert_right(session := ort.InferenceSession(BYTES, **arguments))
    assert session.get_providers() == [EP, CPU] and seen.partitions[0].has_run


def test_the_device_is_named_once(seen, caplog):
    armnn_ep.prefer()
    armnn_ep.prefer()
    for _ in range(2):
        ort.InferenceSession(BYTES)
    (message,) = caplog.messages
    assert seen.device.name in message


def test_a_sessions_own_options_come_before_the_preferred_ones(seen):
    armnn_ep.prefer({"exclude": ["Sin", "it is"], "memory_limit": "1GiB"})
    ort.InferenceSession(BYTES, providers=[(EP, {"memory_limit": "2GiB"})])
    options = seen.partitions[0].state.options
    assert (options.exclude, options.memory_limit) == ({"Sin", "it is"}, 2**31)


@pytest.fixture
def files(tmp_path):
    for name in ("vad.onnx", "detector.onnx", "text.onnx"):
        (tmp_path / name).write_bytes(BYTES)
    return lambda name: ort.InferenceSession(tmp_path / name)


def test_options_apply_to_the_models_that_a_pattern_matches(seen, files):
    armnn_ep.prefer({"det*:precision": "fp32", "precision": "fp16", "vad.onnx:prefer": "off"})
    assert files("vad.onnx").get_providers() == [CPU]
    sessions = [files("detector.onnx"), files("text.onnx"), ort.InferenceSession(BYTES)]
    assert [each.get_providers()[0] for each in sessions] == [EP] * 3
    assert [each.state.options.precision for each in seen.partitions] == ["fp32", "fp16", "fp16"]
    for options in ({"*:speed": "max"}, {"*:prefer": "never"}, {"models/*:prefer": "off"}):
        with pytest.raises(armnn_ep.ArmNNError):
            armnn_ep.prefer(options)


def test_a_backslash_in_the_variable_is_part_of_a_path(monkeypatch):
    monkeypatch.setenv("ARMNN_EP_PREFER", r'cache_dir=C:\cache "*:tuning_file=D:\a b"')
    assert preferred_options.for_model("m") == {"cache_dir": r"C:\cache", "tuning_file": r"D:\a b"}


@pytest.mark.parametrize(("shapes", "plans"), [("N=3,height=64", 1), ("height=64", 0)])
def test_sizes_that_a_model_lacks_are_ignored(shapes, plans, seen):
    armnn_ep.prefer({"shapes": shapes})
    assert ort.InferenceSession(BYTES).get_providers()[0] == EP
    assert len(seen.partitions[0].executables) == plans


def test_device_gpu_means_any_gpu_or_nothing(seen, pretend, files, caplog):
    pretend(kind="cpu", name="A GPU's neighbour")
    named = ort.InferenceSession(BYTES, providers=[(EP, {"device": "gpu"})])
    assert_close(named.run(None, {"x": X})[0], X @ WEIGHTS)
    armnn_ep.prefer({"device": "gpu"})
    assert files("vad.onnx").get_providers() == [CPU] and not seen.partitions
    assert caplog.messages[-1].endswith("['vad.onnx']")
    pretend(kind="gpu", name="Acme 1")
    assert files("vad.onnx").get_providers()[0] == EP and seen.partitions


def test_messages_name_their_model_from_any_thread(seen, files, caplog):
    armnn_ep.prefer({"use_cpu": "while_building"})
    caplog.set_level("INFO", "armnn_ep")
    for session in [files("vad.onnx"), files("text.onnx")]:
        session.run(None, {"x": X})
        armnn_ep.wait_for_builds()
    told = [text.rpartition(" ")[2] for text in caplog.messages if "the partition that" in text]
    assert told == ["['vad.onnx']", "['text.onnx']"]


def test_the_warning_of_a_long_build_names_its_model(seen, files, caplog, monkeypatch):
    monkeypatch.setattr(build_log, "PATIENCE", 0)
    armnn_ep.prefer()
    files("vad.onnx").run(None, {"x": X})
    assert "Later starts reuse them. ['vad.onnx']" in caplog.text


def test_bad_options_are_errors(seen, monkeypatch):
    with pytest.raises(armnn_ep.ArmNNError, match="The options are"):
        armnn_ep.prefer({"speed": "max"})
    assert ort.InferenceSession(BYTES).get_providers() == [CPU]
    armnn_ep.prefer()
    for setting, cause in [("yes please", "takes 1, or options"), ("precision=1", "fp32, fp16")]:
        monkeypatch.setenv("ARMNN_EP_PREFER", setting)
        with pytest.raises(armnn_ep.ArmNNError, match=cause):
            ort.InferenceSession(BYTES)
    monkeypatch.setenv("ARMNN_EP_PREFER", "0")
    assert ort.InferenceSession(BYTES).get_providers() == [CPU]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"device": "absent"}, "no working OpenCL device"), ({"allocator": "absent"}, "allocator")],
)
def test_a_session_that_cannot_be_taken_keeps_its_providers(options, cause, seen, caplog):
    armnn_ep.prefer(options)
    assert_right(session := ort.InferenceSession(BYTES, ort.SessionOptions(), [CPU]))
    assert session.get_providers() == [CPU] and cause in caplog.messages[-1]


@pytest.mark.warns("saves its optimised model")
def test_a_session_can_still_save_its_optimised_model(seen, tmp_path):
    armnn_ep.prefer()
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    assert_right(ort.InferenceSession(BYTES, options))
    assert onnx.load(tmp_path / "optimised.onnx").graph.node[0].op_type == "MatMul"


def test_a_run_that_the_device_cannot_do_goes_to_the_programs_providers(seen, caplog):
    armnn_ep.prefer({"memory_limit": "1MiB"})
    assert_right(session := ort.InferenceSession(BYTES))
    assert seen.partitions[0].has_run
    for x in (rand(2**17, 8), X):
        assert_right(session, x)
    assert "goes back to its own providers" in caplog.messages[-1]


def test_the_programs_own_errors_stay_and_change_nothing(seen, caplog):
    armnn_ep.prefer()
    with pytest.raises(Exception, match="INVALID_PROTOBUF"):
        ort.InferenceSession(b"no model")
    assert not caplog.messages
    gather = model("(int64[N] i) => (float[N,4] y) { y = Gather(w, i) }", w=WEIGHTS)
    session = ort.InferenceSession(gather.SerializeToString())
    with pytest.raises(Exception, match="out of data bounds"):
        session.run(None, {"i": i64(8)})
    np.testing.assert_array_equal(session.run(None, {"i": i64(7)})[0], WEIGHTS[7:])
    assert not session._armnn_ep_spare.session and len(caplog.messages) == 1


def test_the_reference_of_a_check_stays_on_the_cpu_provider(seen):
    armnn_ep.prefer()
    assert open_on_cpu(MODEL).get_providers() == [CPU]


PROGRAM = """
import multiprocessing, sys

def work(_=None):
    import numpy, onnxruntime
    session = onnxruntime.InferenceSession("m.onnx", providers=["CPUExecutionProvider"])
    session.run(None, {"x": numpy.ones((3, 8), "float32")})
    used = "armnn_ep" in sys.modules and sys.modules["armnn_ep"].memory_usage().peak_bytes > 0
    return session.get_providers()[0], used

if __name__ == "__main__":
    assert "onnxruntime" not in sys.modules
    print(sys.argv[1:], *work())
    for method in {"spawn", "fork"} & set(sys.argv):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(method, pool.apply(work)[0])
    sys.exit(7)
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "m.onnx").write_bytes(BYTES)
    (tmp_path / "app.py").write_text(PROGRAM)
    (tmp_path / "site").mkdir()

    def start(*arguments):
        paths = os.pathsep.join([str(ROOT), str(tmp_path / "site")])
        return subprocess.run(
            [Path(sys.executable).with_name("armnn-ep"), "run", *arguments],
            cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True,
            timeout=300,
        )  # fmt: skip

    return start


@pytest.mark.parametrize("program", [["app.py"], ["-m", "app"], ["python", "app.py"]])
def test_run_starts_a_script_a_module_or_a_command(program, start, tmp_path):
    (tmp_path / "site/sitecustomize.py").write_text(
        "import sys\nif 'run' not in sys.orig_argv: print('customised')"
    )
    result = start("-O", "cache_dir=my cache", *program, "-O", "--help", "-m")
    assert result.stdout == f"customised\n['-O', '--help', '-m'] {EP} True\n", result.stderr
    assert result.returncode == 7 and result.stderr.count("sessions run on") == 1
    assert any((tmp_path / "my cache").iterdir())


@pytest.mark.slow
def test_spawned_workers_get_the_provider_and_forked_ones_still_work(start):
    result = start("app.py", "spawn", "fork")
    assert {f"spawn {EP}", f"fork {CPU}"} <= set(result.stdout.splitlines()), result.stderr
    assert "'spawn' method" in result.stderr


@pytest.mark.slow
def test_a_session_that_a_fork_inherits_still_runs(start, tmp_path):
    (tmp_path / "server.py").write_text(
        """
import multiprocessing, numpy, onnxruntime
session = onnxruntime.InferenceSession("m.onnx")
def work():
    return session.run(None, {"x": numpy.ones((3, 8), "float32")})[0]
expected = work()
with multiprocessing.get_context("fork").Pool(1) as pool:
    numpy.testing.assert_allclose(pool.apply(work), expected, 1e-5)"""
    )
    result = start("server.py")
    assert result.returncode == 0 and "goes back to its own" in result.stderr, result.stderr


def test_run_ends_with_a_line_for_each_model_or_says_that_there_was_none(
    start, tmp_path, monkeypatch
):
    monkeypatch.delenv("ARMNN_EP_USE_CPU")
    said = start("-O", "cache_dir=cold", "app.py").stderr
    # The background may find that out before the program ends.
    assert said.replace("; the device is slower", "").endswith(
        "armnn_ep: 'm.onnx': 1 of 1 nodes taken for the device; 0 runs of partitions on the "
        "device, 1 on the CPU provider (kernels were being built and checked).\n"
    )
    (tmp_path / "idle.py").write_text("pass")
    assert start("idle.py").stderr == "armnn_ep: no session of this program used the provider.\n"
    (tmp_path / "parent.py").write_text(
        "import subprocess, sys; subprocess.run([sys.executable, 'app.py'])"
    )
    said = start("-O", "device=absent", "parent.py").stderr.splitlines()[-1]
    assert "'m.onnx': no nodes taken for the device (no working OpenCL device matches" in said


def test_run_refuses_what_it_cannot_start(start):
    for arguments, cause in [
        (["absent.py"], "neither a .py file nor a command"),
        (["-O", "speed=max", "app.py"], "The options are"),
    ]:
        result = start(*arguments)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1) and cause in result.stderr


@pytest.mark.parametrize("providers", [[[CPU, {}]], [(CPU,)]])
def test_providers_in_a_form_that_onnx_runtime_only_tolerates(providers, seen):
    armnn_ep.prefer()
    assert_right(ort.InferenceSession(BYTES, providers=providers))


def table(rows):
    return model("(int64[n] i) => (float[n,64] y) { y = Gather(w, i) }", w=rand(rows, 64))


@pytest.mark.warns("goes back to its own providers: it is lost")
@pytest.mark.parametrize("change", ["model", "weights", "folder", "removed"])
def test_a_failed_run_never_turns_a_session_into_another_model(change, seen, tmp_path, monkeypatch):
    def save(proto, folder):
        folder.mkdir(exist_ok=True)
        onnx.save(proto, folder / "m.onnx", save_as_external_data=True, location="m.data")

    armnn_ep.prefer()
    save(table(100), tmp_path / "a")
    monkeypatch.chdir(tmp_path / "a")
    session, good = ort.InferenceSession("m.onnx"), {"i": i64(1, 2)}
    (expected,) = session.run(None, good)
    if change == "weights":
        Path("m.data").write_bytes(bytes(Path("m.data").stat().st_size))
    elif change == "folder":
        monkeypatch.chdir(tmp_path)
        save(table(200), tmp_path / "b")
        monkeypatch.chdir(tmp_path / "b")
    else:
        os.remove("m.onnx"), os.remove("m.data")
        if change == "model":
            save(table(200), tmp_path / "a")
    with monkeypatch.context() as patch:  # The device fails a good request, once.
        patch.setattr(Partition, "route", Mock(side_effect=armnn_ep.ArmNNError("it is lost")))
        with (
            contextlib.nullcontext()
            if change == "folder"
            else pytest.raises(Exception, match="lost")
        ):
            session.run(None, {"i": i64(1)})
    assert_close(session.run(None, good)[0], expected)


def test_bad_requests_load_one_more_copy_once_and_keep_none(seen, monkeypatch):
    armnn_ep.prefer()
    session, made = ort.InferenceSession(table(100).SerializeToString()), []
    create = preference.PlainSession.__init__

    def noted(spare, *arguments, **options):
        made.append(weakref.ref(spare))
        create(spare, *arguments, **options)

    monkeypatch.setattr(preference.PlainSession, "__init__", noted)
    for _ in range(3):
        with pytest.raises(Exception, match="out of"):
            session.run(None, {"i": i64(150)})
    gc.collect()
    assert [each() for each in made] == [None]


def test_a_command_gets_the_signals_that_it_would_have_had():
    command = ["grep", "SigIgn", "/proc/self/status"]
    launcher = [Path(sys.executable).with_name("armnn-ep"), "run"]
    assert subprocess.check_output([*launcher, *command]) == subprocess.check_output(command)
