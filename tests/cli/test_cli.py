"""The command, as a user runs it."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import armnn_ep
from armnn_ep.cli import main
from armnn_ep.kernels.writing import syntax
from armnn_ep.tools.bench import peers
from armnn_ep.tools.sessions import run
from tests.support import assert_close, assert_matches, ints, model, rand

TEXT = """(int64[batch,length] ids, float[batch,length] attention_mask) => (float[batch,length,40] y) {
    [lookup] e = Gather(table, ids) [project] m = MatMul(e, w) [wave] s = Sin(m) [last] y = Abs(s) }"""
MODEL = model(TEXT, table=rand(7, 64), w=rand(64, 40) / 8)
FEEDS = {"ids": ints(0, 7, 2, 3), "attention_mask": rand(2, 3)}


@pytest.fixture
def path(tmp_path):
    onnx.save(
        copy.deepcopy(MODEL),
        file := tmp_path / "my modèle.onnx",
        save_as_external_data=True,
        location="weights à part.bin",
    )
    return file


def command(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def as_json(*arguments, code=0):
    return json.loads(command(*arguments, "--json", code=code).stdout)


def one_line(*arguments):
    result = command(*arguments, code=2)
    assert result.stdout == "" and result.stderr.count("\n") == 1, result.output
    return result.stderr


def test_devices():
    (best, *_) = as_json("devices")
    assert best["problem"] is None and best["name"] in command("devices").stdout


def test_no_device_is_exit_code_2(path, tmp_path):
    for arguments in (["devices"], ["check", path]):
        result = subprocess.run(
            [Path(sys.executable).with_name("armnn-ep"), *arguments],
            env={"OCL_ICD_VENDORS": str(tmp_path), "ORT_DISABLE_TELEMETRY": "1"},
            capture_output=True,
            text=True,
        )
        assert (result.returncode, result.stderr.count("\n")) == (
            2,
            1,
        ) and "pocl-opencl-icd" in result.stderr


def test_inspect(path):
    found = as_json("inspect", path, "-O", "exclude=wave")
    assert [(node["name"], node["partition"]) for node in found["nodes"]] == [
        ("lookup", 0),
        ("project", 0),
        ("last", 1),
        ("wave", None),
    ]
    text = command("inspect", path, "-O", "exclude=wave").stdout
    assert "3 of 4 nodes" in text and "named in the exclude option" in text


def test_check_generates_valid_inputs(path):
    report = as_json("check", path, "--dim", "length=50")
    assert (
        report["passed"]
        and report["opencl_share"] == 1
        and 0 <= report["outputs"][0]["error"] < 1e-5
    )
    assert "Passed." in command("check", path).stdout


def test_check_fails_if_nothing_ran_on_opencl(path):
    assert (
        "no node ran on OpenCL"
        in command("check", path, "-O", "exclude=Gather,MatMul,Sin,Abs", code=1).stdout
    )


@pytest.mark.parametrize(
    "form", ["npz", "npz by position", "npy", "named npy", "folder", "other widths"]
)
def test_inputs_from_files(form, path, tmp_path):
    arguments = [tmp_path / "in.npz"]
    if form.startswith("npz"):
        np.savez(arguments[0], *FEEDS.values()) if "position" in form else np.savez_compressed(
            arguments[0], **FEEDS
        )
    elif form == "other widths":
        np.savez(
            arguments[0],
            ids=np.asfortranarray(FEEDS["ids"]).astype(">i4"),
            attention_mask=FEEDS["attention_mask"].astype(float),
        )
    elif form == "folder":
        arguments = [tmp_path]
        for number, array in enumerate(FEEDS.values()):
            onnx.save_tensor(onnx.numpy_helper.from_array(array), tmp_path / f"input_{number}.pb")
    else:
        np.save(tmp_path / "a=b.npy", FEEDS["ids"])
        arguments = [f"{'ids=' * ('named' in form)}{tmp_path / 'a=b.npy'}"]
    report = as_json("bench", path, "--seconds", 0.01, "-i", *arguments)
    assert (
        report["shapes"] == {"ids": [2, 3], "attention_mask": [2, 3]} and report["check"]["passed"]
    )


@pytest.mark.parametrize("spelling", [-1, "?", "-1", None])
def test_sizes_without_a_name(spelling, tmp_path):
    proto = model("(float[N,4] x) => (float[?,4] y) { y = Relu(x) }", opset=9)
    dim = proto.graph.input[0].type.tensor_type.shape.dim[0]
    dim.Clear() if spelling is None else setattr(
        dim, "dim_value" if spelling == -1 else "dim_param", spelling
    )
    onnx.save(proto, tmp_path / "m.onnx")
    assert as_json("bench", tmp_path / "m.onnx", "--seconds", 0.01, "--dim", "x:0=5")["shapes"] == {
        "x": [5, 4]
    }


def test_bench_under_threads(path):
    report = as_json("bench", path, "--seconds", 0.01, "--threads", 3)
    for times in (report["opencl"], report["cpu"]):
        assert times["runs"] >= 9 and 0 < times["p50_ms"] <= times["p99_ms"] <= times["worst_ms"]
    text = command("bench", path, "--seconds", 0.01, "--threads", 3).stdout
    assert "3 threads" in text and text.splitlines()[-1].startswith("Verdict: the device is ")


def test_unusable_input_gets_one_line(path, tmp_path):
    whole = path.read_bytes()
    for name, content, cause in [
        (
            "pointer",
            b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n",
            "Git LFS pointer",
        ),
        ("cut", whole[: len(whole) // 2], "download was cut short"),
        ("page", b"<!doctype html><title>404</title>", "not an ONNX model"),
        ("empty", b"", "is empty"),
    ]:
        (tmp_path / name).write_bytes(content)
        assert cause in one_line("check", tmp_path / name)
    assert "No such file" in one_line("inspect", tmp_path / "absent.onnx")
    assert "Its sizes are batch, length" in one_line("check", path, "--dim", "lenght=3")
    assert "whole number" in one_line("check", path, "--dim", "length=many")
    assert "only `compile`" in one_line("check", path, "--dim", "length=3", "--dim", "length=4")
    assert "The options are" in one_line("check", path, "-O", "speed=max")
    assert "or a whole .npy" in one_line("check", path, "-i", tmp_path / "page")
    assert "is a model" in one_line("profile", path, "--html", path)
    for inputs, cause in [
        ({"idz": FEEDS["ids"]}, "Its inputs are ids, attention_mask"),
        ({"ids": FEEDS["ids"][0]}, "must have the shape"),
        ({"ids": FEEDS["ids"] + 0.5}, "must be int64"),
        ({"ids": FEEDS["ids"] + 7}, "Gather node 'lookup': an index is out of range"),
    ]:
        np.savez(tmp_path / "in.npz", **inputs)
        assert cause in one_line("check", path, "-i", tmp_path / "in.npz")
    (tmp_path / "weights à part.bin").unlink()
    assert "weights à part.bin" in one_line("check", path)


def test_profile(path, tmp_path):
    first, second = (
        as_json("profile", path, "--trace", tmp_path / "trace.json")["kernels"] for _ in range(2)
    )
    assert [kernel["id"] for kernel in first] == [kernel["id"] for kernel in second]
    product = next(kernel for kernel in first if "MatMul node 'project'" in kernel["nodes"])
    assert product["operations"] == 2 * 16 * 64 * 40
    assert product["flops_per_second"] == pytest.approx(
        product["operations"] / product["time_us"] * 1e6
    )
    assert [
        event["name"] for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    ] == [k["id"] for k in first]
    assert first[0]["id"] in command("profile", path).stdout


@pytest.mark.warns("wrote the kernel profile")
def test_the_profiling_option_writes_a_trace_when_the_session_goes(path, tmp_path, monkeypatch):
    import onnxruntime

    monkeypatch.chdir(tmp_path)
    onnxruntime.InferenceSession(
        path, providers=[(armnn_ep.get_ep_name(), {"kernel_profiling": "on"})]
    ).run(None, FEEDS)
    (trace,) = tmp_path.glob("armnn_ep_profile_*.json")
    assert "project" in trace.read_text()


def test_tune(path, tmp_path):
    result = command("tune", path, "-O", f"tuning_file={tmp_path / 't.json'}")
    assert "Passed." in result.stdout and "before" in result.stdout.lower()
    (entries,) = json.loads((tmp_path / "t.json").read_bytes())["devices"].values()
    assert {level for _, level in entries.values()} == {1}


def test_compile(path):
    report = as_json("compile", path, "--dim", "length=9")
    assert report["plans"] == 1 and report["files"][0].endswith("my modèle_ctx.onnx")
    assert "exists" in one_line("compile", path)
    path.unlink()
    assert as_json("profile", report["files"][0])["kernels"]
    assert as_json("check", report["files"][0])["opencl_share"] == 1
    assert as_json("bench", report["files"][0], "--seconds", "0.01")["check"]["passed"]


@pytest.mark.parametrize("only_if_fused", [False, True])
def test_check_names_a_planted_fault_and_writes_a_reproducer(
    only_if_fused, path, tmp_path, monkeypatch
):
    if only_if_fused:  # Abs goes wrong only in a kernel that also has Sin.
        finish = armnn_ep.kernels.writing.signature.Signature.finish
        monkeypatch.setattr(
            "armnn_ep.kernels.writing.signature.Signature.finish",
            lambda self, family, body, *rest: finish(
                self, family, body.replace("fabs(", "-fabs(") if "sin(" in body else body, *rest
            ),
        )
    else:
        monkeypatch.setitem(syntax._FLOATS, "sin", "cos({0})")
    report = as_json("check", path, "--reproducer", folder := tmp_path / "case", code=1)
    assert report["first_mismatch"] == ("Abs node 'last'" if only_if_fused else "Sin node 'wave'")
    assert len(onnx.load(folder / "model.onnx").graph.node) == 1 + only_if_fused
    command("check", folder / "model.onnx", "-i", folder / "test_data_set_0", code=1)
    monkeypatch.undo()
    command("check", folder / "model.onnx", "-i", folder / "test_data_set_0")


@pytest.mark.warns("wrote kernels")
def test_debug_shows_a_planted_fault_in_the_source_and_the_intermediates(tmp_path, monkeypatch):
    monkeypatch.setitem(syntax._FLOATS, "sin", "cos({0})")
    proto = model(
        "(float[1,2,3,4] x) => (float[1,2,3,4] y) { c = Conv(x, w) [wave] s = Sin(c) y = Conv(s, w) }",
        w=np.eye(2, dtype=np.float32)[..., None, None],
    )
    feeds = {"x": rand(1, 2, 3, 4)}
    assert not armnn_ep.check(proto, feeds)
    with pytest.raises(AssertionError):
        assert_matches(proto, feeds, debug="on", cache_dir=tmp_path)
    (folder,) = (tmp_path / "debug").iterdir()
    index = json.loads((folder / "index.json").read_text())
    assert [tensor["node"] for tensor in index["tensors"]] == ["Sin node 'wave'"]
    assert_close(np.load(folder / index["tensors"][0]["file"]), np.cos(feeds["x"]))
    assert "cos(" in (folder / index["launches"][0]["source"]).read_text()


def test_generated_inputs_that_do_not_fit_are_named(tmp_path):
    text = "(float[N] x, float[7] other) => (float[7] y) { y = Add(x, other) }"
    onnx.save(model(text), path := tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", rand(3))
    for verb in ("check", "bench", "profile"):
        line = one_line(verb, path, "--dim", "N=3")
        assert "made up: x [3], other [7]. Give real ones with -i, or set N with --dim" in line
    line = one_line("check", path, "-i", f"x={tmp_path / 'x.npy'}")
    assert line.endswith("made up: other [7]. Give real ones with -i.\n")


def test_check_accounts_for_every_node_that_inspect_counts(tmp_path):
    text = """(bool c, float[N] x) => (float[N] y) { y = If(c) <
        then_branch = a () => (float[N] t) { s = Sin(x) t = Cos(s) },
        else_branch = b () => (float[N] e) { e = Exp(x) }> }"""
    onnx.save(model(text), path := tmp_path / "m.onnx")
    report = as_json("check", path)
    assert report["nodes_not_reached"] == 2
    assert report["nodes"] + 2 == len(as_json("inspect", path)["nodes"])
    assert "counts 2 more, in branches" in command("check", path).stdout


@pytest.mark.parametrize(("cuts", "is_warned"), [(1, False), (5, True)])
def test_inspect_warns_of_many_partitions(cuts, is_warned, tmp_path):
    body = " ".join(f"s{n} = Sin(h{n}) h{n + 1} = Cos(s{n})" for n in range(cuts))
    onnx.save(model(f"(float[N] h0) => (float[N] h{cuts}) {{ {body} }}"), tmp_path / "m.onnx")
    shown = command("inspect", tmp_path / "m.onnx", "-O", "exclude=Cos").stdout
    assert ("may be slower" in shown) == is_warned


def test_bench_times_the_other_providers_that_are_installed(path, tmp_path, monkeypatch):
    """The CPU provider plays one."""
    (tmp_path / "onnxruntime_ep_broken.py").write_text("raise OSError('no such library')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(peers, "_NO_RIVALS", peers._NO_RIVALS[1:])
    found = {p["name"]: p for p in as_json("bench", path, "--seconds", 0.01)["peers"]}
    assert found["onnxruntime_ep_broken"]["remark"] == "does not load: no such library"
    assert found["CPUExecutionProvider"]["times"]["runs"] > 0
    assert found["CPUExecutionProvider"]["remark"] == ""
    assert as_json("bench", path, "--seconds", 0.01, "--alone")["peers"] == []

    monkeypatch.setattr(peers, "run", lambda *given: [2 * y for y in run(*given)])
    shown = command("bench", path, "--seconds", 0.01).stdout
    assert "CPUExecutionProvider gives outputs that differ" in shown
    assert "times this provider's speed" in shown
