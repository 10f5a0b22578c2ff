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
    report = as_json("profile", tmp_path / "m.onnx", "--dim", "N=3")
    assert {kernel["name"] for kernel in report["kernels"]} == {
        "Conv 3x3, 4 to 6, stride 2",
        "Conv 3x3 depthwise, 6 to 6",
        "ConvTranspose 2x2, 6 to 2",
        "Gemm, 32 to 5",
        "Softmax, 3x5",
    }
    times = [kind["time_us"] for kind in report["kinds"]]
    assert times == sorted(times, reverse=True)
    assert sum(times) == pytest.approx(report["kernel_ms"] * 1e3)


@pytest.mark.caches_plans
def test_kernels_have_the_sizes_of_this_run_under_a_plan_made_for_others(tmp_path):
    onnx.save(model("(float[N,5] x) => (float[N,5] y) { y = Softmax(x) }"), tmp_path / "m.onnx")
    for size in (6, 7):
        report = as_json("profile", tmp_path / "m.onnx", "--dim", f"N={size}")
        assert [kernel["name"] for kernel in report["kernels"]] == [f"Softmax, {size}x5"]


def test_attention_that_is_spelled_out_is_named_as_such(tmp_path):
    text = """(float[2,64,32] q, float[2,32,64] k, float[2,64,32] v) => (float[2,64,32] y) {
        s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) }"""
    onnx.save(model(text), tmp_path / "m.onnx")
    names = [kernel["name"] for kernel in as_json("profile", tmp_path / "m.onnx")["kernels"]]
    assert names == ["Attention, 2x64x32"]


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


def test_the_page_folds_repeated_blocks_and_shape_arithmetic(tmp_path):
    block = "m{1} = MatMul(h{0}, w{1}) s{1} = Sin(m{1}) r{1} = Reshape(s{1}, shape) h{1} = Add(r{1}, h{0})"
    text = f"""(float[N,M,8] x) => (float[N,M,4] y) {{
        h0 = Cos(x) sizes = Shape(h0) shape = Abs(sizes)
        {" ".join(block.format(n, n + 1) for n in range(4))} y = MatMul(h4, last) }}"""
    weights = {f"w{n + 1}": rand(8, 8) + n for n in range(4)}
    onnx.save(model(text, last=rand(8, 4), **weights), tmp_path / "m.onnx")
    given = "--dim", "N=3", "--dim", "M=2", "-O", "fast_math=on"
    command("profile", tmp_path / "m.onnx", "--html", tmp_path / "page.html", *given)
    page = (tmp_path / "page.html").read_text("utf-8")
    boxes = re.findall(r">([^<>]+)</text>", page.replace("\N{MULTIPLICATION SIGN}", "x"))
    assert boxes == ["Cos", "MatMul x4", "Sin x4", "Reshape x4", "Add x4", "MatMul"]
    assert re.search(r'<path d="(.*?)"', page)[1].count("M") == 6
    assert "x [3, 2, 8]" in page and "fast_math=on" in page
    assert re.search(r"the CPU provider takes [\d.]+ [µm]s", page)
