"""`inspect --dump` and `--for`."""

import json

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from armnn_ep.cli import main
from armnn_ep.runtime.devices import select_device
from tests.compiler.test_passes import CASES, LAYERS
from tests.support import model, rand


@pytest.fixture
def inspect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(proto, *arguments):
        onnx.save(proto, "model.onnx")
        return CliRunner().invoke(main, ["inspect", "model.onnx", *arguments])

    return run


def test_each_pass_and_a_program_that_builds(inspect, tmp_path):
    assert inspect(LAYERS, "--dump", "a/b", "--dim", "N=1").exit_code == 0
    *passes, program = sorted((tmp_path / "a/b/plan0").iterdir())
    assert [file.stem[3:] for file in passes] == list(CASES)
    assert "float32[1, 8, 6, 6]" in passes[0].read_text()
    first, _, source = program.read_text().partition("\n")
    assert first.startswith("// options: -w")
    select_device(None).programs.get(source, [], first.removeprefix("// options: "))


def test_a_later_partition_gets_the_sizes_of_the_given_inputs(inspect, tmp_path):
    text = "(float[N] x) => (float[?,?] y) { n = NonZero(x) f = Cast<to=1>(n) y = Exp(f) }"
    np.save("x.npy", np.float32([0, 0, 7, 0]))
    assert inspect(model(text), "--dump", "ir", "-i", "x.npy").exit_code == 0
    assert "input in0: int64[1, 1]" in (tmp_path / "ir/plan1/01-lower.txt").read_text()


def test_a_device_that_is_not_present(inspect, tmp_path):
    text = "(float[N,8] x) => (double[N,4] y) { m = MatMul(x, w) d = Div(m, m) y = Cast<to=11>(d) }"
    result = inspect(model(text, w=rand(8, 4)), "--for", "mali-g610", "--dump", "ir", "--json")
    report = json.loads(result.stdout)
    assert report["device"].startswith("Mali-G610")
    assert [node["reason"] for node in report["nodes"]][-1] == "the device has no float64"
    source = (tmp_path / "ir/plan0/program.cl").read_text()
    assert source.startswith("// options: -w -DNATIVE_HALF -cl-std=CL3.0\n")
    assert "exact_quotient" in source


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--for", "abacus"], "mali-g610"),
        (["--dump", "."], "is not empty"),
        (["--dump", "model.onnx"], "is not empty"),
        (["--dump", "model.onnx/inside"], "model.onnx"),
        (["--for", "mali-g610", "--html", "a.html"], "cannot be given with --for"),
    ],
)
def test_bad_arguments(arguments, message, inspect, tmp_path):
    result = inspect(LAYERS, *arguments)
    assert result.exit_code == 2 and message in result.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["model.onnx"]
