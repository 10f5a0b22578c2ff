"""How kernels are named, and what the page shows."""

import re

import numpy as np
import onnx
import pytest

from tests.cli.test_cli import as_json, command
from tests.support import ints, model, rand

QUANTISED = """(float[1,4,8,8] x) => (float[1,6,8,8] y) {
    q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) w = DequantizeLinear(bytes, s)
    [first] c = Conv<pads=[1,1,1,1]>(d, w) cq = QuantizeLinear(c, s, z) cd = DequantizeLinear(cq, s, z)
    [wave] y = Sin(cd) }"""


@pytest.fixture
def quantised(tmp_path):
    constants = {"s": np.float32(0.1), "z": np.uint8(128)}
    proto = model(QUANTISED, bytes=ints(-9, 9, 6, 4, 3, 3, dtype=np.int8), **constants)
    onnx.save(proto, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def test_kernels_are_named_by_their_main_node_and_its_shape(tmp_path):
    text = """(float[N,4,8,8] x) => (float[N,5] y) {
        a = Conv<strides=[2,2]>(x, dense) r = Relu(a) b = Conv<group=6, pads=[1,1,1,1]>(r, each)
        c = ConvTranspose(b, up) f = Flatten(c) g = Gemm<transB=1>(f, classes) y = Softmax(g) }"""
    shapes = {"dense": (6, 4, 3, 3), "each": (6, 1, 3, 3), "up": (6, 2, 2, 2), "classes": (5, 32)}
    onnx.save(model(text, **{n: rand(*s) for n, s in shapes.items()}), tmp_path / "m.onnx")
    report = as_json("profile", tmp_path / "m.onnx")
    assert {kernel["name"] for kernel in report["kernels"]} == {
        "Conv 3x3, 4 to 6, stride 2",
        "Conv 3x3 depthwise, 6 to 6",
        "ConvTranspose 2x2, 6 to 2",
        "Gemm, 32 to 5",
        "Softmax, ?x5",
    }
    times = [kind["time_us"] for kind in report["kinds"]]
    assert times == sorted(times, reverse=True)
    assert sum(times) == pytest.approx(report["kernel_ms"] * 1e3)


def test_the_slowest_kernels_come_first(quantised):
    lines = command("profile", quantised).stdout.split("Kind of layer")[0].splitlines()
    times = [float(found[1]) for line in lines if (found := re.search(r"([\d.]+) +[\d.]+%", line))]
    assert times and times == sorted(times, reverse=True)
    assert any("Conv 3x3, 4 to 6" in line for line in lines)


@pytest.mark.parametrize(
    ("excluded", "boxes"),
    [
        ("", ["Conv", "QuantizeLinear", "Sin"]),
        ("w", ["Conv", "DequantizeLinear", "QuantizeLinear", "Sin"]),
    ],
)
def test_the_page_folds_what_only_serves_a_node(excluded, boxes, quantised, tmp_path):
    proto = onnx.load(quantised)
    proto.graph.node[2].name = "w"
    onnx.save(proto, quantised)
    command("profile", quantised, "--html", tmp_path / "page.html", "-O", f"exclude={excluded}")
    page = (tmp_path / "page.html").read_text()
    assert sorted(re.findall(r">(\w+)</text>", page)) == boxes
    assert re.search(r'<path d="(.*?)"', page)[1].count("M") == len(boxes) - 1
    assert "QuantizeLinear node &#39;cq&#39;" in page
    assert re.findall("<h2>(.*)</h2>", page)[:2] == ["Slowest kernels", "Time by kind of layer"]
