"""`check` as a judge: it fails what is wrong, passes what is right, and admits when it cannot tell."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner

import armnn_ep
from armnn_ep.cli import main
from armnn_ep.kernels.writing import syntax
from armnn_ep.tools.check import checking
from tests.support import f32, i64, ints, model, rand, untyped

HALF = {"precision": "fp16"}


def check(*arguments, **keywords):
    report = armnn_ep.check(*arguments, **keywords)
    assert report.nodes_on_opencl
    return report


@pytest.fixture
def plant(monkeypatch):
    """Changes the outputs of our session before `check` sees them."""

    def change(fault):
        run = checking.run
        monkeypatch.setattr(checking, "run", lambda *arguments: fault(*run(*arguments)))

    return change


@pytest.mark.parametrize("options", [{}, HALF], ids=["fp32", "fp16"])
@pytest.mark.parametrize("anchors", [1, 50])
def test_scores_count_beside_boxes(options, anchors, plant):
    feeds = {"x": rand(anchors, 16)}
    proto = untyped(
        """m = MatMul(x, w) b = Mul(m, pixels) l = MatMul(x, v) d = Sub(l, bias) s = Sigmoid(d)
        y = Concat<axis=1>(b, s)""",
        feeds,
        w=rand(16, 4),
        v=rand(16, 2) / 4,
        pixels=f32(100),
        bias=f32(8),
    )
    assert check(proto, feeds, options)
    plant(lambda y: [y * f32(1, 1, 1, 1, 0, 0)])
    report = check(proto, feeds, options)
    assert not report and "on axis 1" in report.outputs[0].measure


def test_a_channel_whose_terms_cancel_may_be_inexact():
    x, w = np.tile(rand(1, 64), (16, 1)), rand(64, 6)
    w[:, :3] -= np.outer(x[0], x[0] @ w[:, :3]) / (x[0] @ x[0])
    proto = untyped("r = Neg(a) m = MatMul(r, w) y = Mul(m, k)", {"a": x}, w=w * 8, k=f32(99))
    for options in ({}, HALF):
        assert check(proto, {"a": x}, options)


def test_tiny_probabilities_pass_in_half_precision(half_activations):
    feeds = {"x": rand(12, 64)}
    proto = untyped("m = MatMul(x, w) y = Softmax(m)", feeds, w=rand(64, 100))
    assert check(proto, feeds, HALF)


QUANTISED = """m = MatMul(x, w) q = QuantizeLinear(m, s, z) y = DequantizeLinear(q, s, z)
    a = ArgMax<axis=1>(y) label = Cast<to=2>(a) plain = Neg(m)"""


def one_more(array):
    array.flat[0] += 1
    return array


@pytest.mark.parametrize(
    ("output", "fault", "passes"),
    [
        ("q", one_more, True),
        ("q", lambda q: q + 1, False),
        ("q", lambda q: ((q - 128.0) * 1.1 + 128).round().astype(q.dtype), False),
        ("y", lambda y: one_more(y * 4) / 4, True),
        ("y", lambda y: y * 1.05, False),
        ("label", one_more, False),
        ("plain", lambda m: one_more(m * 4) / 4, False),
    ],
)
def test_only_what_was_quantised_may_be_a_step_off(output, fault, passes, plant):
    feeds = {"x": rand(8, 16)}
    constants = {"w": rand(16, 32), "s": np.float32(0.25), "z": np.uint8(128)}
    plant(lambda *outputs: [fault(outputs[0]), outputs[1]])
    other = "m" if output != "plain" else "y"
    proto = untyped(QUANTISED, feeds, f"{output} {other}", **constants)
    assert check(proto, feeds).passed == passes


@pytest.mark.parametrize(("code", "passes"), [(2, True), (7, False)], ids=["uint8", "int64"])
def test_an_image_may_be_a_step_off(code, passes, plant):
    feeds = {"x": np.abs(rand(8, 16)) * 50}
    plant(lambda y: [one_more(y)])
    assert check(untyped(f"y = Cast<to={code}>(x)", feeds), feeds).passed == passes


IMAGE = {"x": np.full((1, 1, 1080, 1920), 0.9, np.float32)}


@pytest.mark.parametrize(
    "body",
    [
        "y = GlobalAveragePool(x)",
        "m = GlobalAveragePool(x) y = Conv(m, w)",
        "f = Flatten(x) y = ReduceL2(f)",
        "y = If(yes) <then_branch = t () => (a) { a = GlobalAveragePool(x) },"
        " else_branch = e () => (a) { a = Identity(w) }>",
    ],
    ids=["mean", "then a convolution", "norm", "in a branch"],
)
def test_float64_decides_where_the_cpu_provider_rounds_badly(body, plant):
    feeds = IMAGE | {"yes": np.array(True)}
    proto = untyped(body, feeds, w=rand(2, 1, 1, 1))
    report = check(proto, feeds)
    assert report and report.outputs[0].measure.endswith("against float64")
    plant(lambda y: [y * np.float32(0.999)])  # nearer than the CPU provider, but not near
    assert not check(proto, feeds)


@pytest.mark.parametrize(
    ("norm", "spread"),
    [("InstanceNormalization", 0.05), ("GroupNormalization<num_groups=2>", 0.25)],
)
def test_float64_decides_for_a_norm_far_from_zero(norm, spread):
    feeds = {"x": rand(1, 4, 512, 1024) * spread + 100}
    report = check(untyped(f"y = {norm}(x, s, s)", feeds, s=f32(1, 2, 1, 2)), feeds)
    assert report and report.outputs[0].measure.endswith("against float64")


def nearly_tied(count):
    """Scores that the CPU provider sees as different and a float16 activation as equal."""
    return {"x": np.diag(0.7 + np.arange(count, dtype=np.float32) * 1e-6)}


BOXES = f32(0, 0, 10, 10) + f32(0, 1, 30, 31, 60, 90, 120, 150)[:, None]
DETECTOR = {
    "eye": np.eye(8, dtype=np.float32),
    "ones": np.ones((1, 8), np.float32),
    "boxes": BOXES,
    "batch": BOXES[None],
    "kinds": ints(0, 80, 8),
    "k": i64(5),
    "zero": i64(0),
    "overlap": f32(0.5),
}
TOP = "v, i = TopK(s, k) b = Gather(boxes, i) l = Gather(kinds, i) "
NMS = "u = Unsqueeze(s, zero) i = NonMaxSuppression(batch, u, k, overlap)"
SCORES = "a = MatMul(x, eye) r = MatMul(ones, a) s = Mul(r, overlap) "


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        (TOP, "b v l"),
        (TOP, "i"),
        (TOP + "e = Transpose(v) t = Squeeze(b, zero) y = Concat<axis=1>(t, e)", "y"),
        ("i = ArgMax<axis=1>(s)", "i"),
        (NMS, "i"),
        (
            "j = If(yes) <then_branch = t () => (i) {" + NMS + "},"
            " else_branch = e () => (i) { i = Unsqueeze(k, zero) }>",
            "j",
        ),
    ],
    ids=["three outputs", "indices", "one output", "ArgMax", "suppression", "in a branch"],
)
def test_ties_may_fall_either_way(body, outputs, half_activations):
    feeds = nearly_tied(8) | {"yes": np.array(True)}
    report = check(untyped(SCORES + body, feeds, outputs, **DETECTOR), feeds, HALF)
    assert report and report.outputs[0].measure.endswith("with our order of ties"), report


def swapped(array, i, j):
    array[0, [i, j]] = array[0, [j, i]]
    return array


@pytest.mark.parametrize(
    ("fault", "passes"),
    [
        (lambda *outputs: [swapped(each, 1, 2) for each in outputs], True),
        (lambda *outputs: [swapped(each, 0, 1) for each in outputs], False),
        (lambda b, v, labels: [swapped(b, 1, 2), v, labels], False),
    ],
    ids=["tied", "not tied", "boxes without their labels"],
)
def test_only_whole_tied_detections_may_change_places(fault, passes, plant):
    feeds = {"s": f32(0.9, 0.5, 0.5, 0.4, 0.3, 0.2, 0.1, 0)[None]}
    plant(fault)
    assert check(untyped(TOP, feeds, "b v l", **DETECTOR), feeds).passed == passes


@pytest.mark.parametrize(("body", "outputs"), [(TOP, "i"), (NMS, "i")], ids=["TopK", "NMS"])
def test_a_worse_choice_is_no_tie(body, outputs, monkeypatch):
    monkeypatch.setitem(syntax._FLOATS, "sin", "cos({0})")
    feeds = {"x": np.linspace(0.1, 1.4, 8, dtype=np.float32)[None]}
    assert not check(untyped("s = Sin(x) " + body, feeds, outputs, **DETECTOR), feeds)


NAN = "l = Log(x) y = MatMul(l, w) "
DEAD = "a = Abs(x) n = Neg(a) r = Relu(n) "


@pytest.mark.parametrize(
    ("body", "outputs", "doubts"),
    [
        (NAN, "y", ["all NaN or infinite"]),
        (NAN + "s = Shape(x)", "y s", ["all NaN or infinite", "constant"]),
        (NAN + "z = Neg(x)", "y z", ["all NaN or infinite", None]),
        (DEAD, "r", ["constant"]),
        (DEAD + "y = Add(r, bias)", "y", ["constant"]),
        (DEAD + "y = NonZero(r)", "y", ["empty"]),
        (DEAD + "y = ReduceMax(r)", "y", ["constant"]),
        ("y = ReduceMax(x)", "y", [None]),
        ("y = Log(x)", "y", [None]),
    ],
)
def test_generated_inputs_may_prove_nothing(body, outputs, doubts):
    proto = untyped(body, {"x": rand(2, 64)}, outputs, dynamic=False, w=rand(64, 8), bias=rand(64))
    report = check(proto)
    assert [output.proves_nothing for output in report.outputs] == doubts
    assert (report.passed, report.inconclusive) == (not all(doubts), all(doubts))


def test_given_inputs_may_mean_a_constant_but_not_nan():
    feeds = {"x": -np.ones((2, 64), np.float32)}
    assert check(untyped(DEAD, feeds, "r"), feeds)
    assert check(untyped(NAN, feeds, w=rand(64, 8)), feeds).inconclusive


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_the_command_says_when_nothing_is_proven(tmp_path):
    proto = untyped(NAN, {"x": rand(2, 64)}, dynamic=False, w=rand(64, 8))
    onnx.save(proto, tmp_path / "m.onnx")
    result = command("check", tmp_path / "m.onnx")
    assert result.exit_code == 1 and "INCONCLUSIVE" in result.stdout


WAVE = "(float[2,64] x) => (float[2,8] y) { m = MatMul(x, w) [wave] s = Sin(m) y = Abs(s) }"


def ort_format(proto, folder):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "m.ort")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    onnxruntime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
    return folder / "m.ort"


def snapshot(proto, folder):
    (blobs := folder / "blobs").mkdir()
    (links := folder / "snapshots" / "a").mkdir(parents=True)
    onnx.save(proto, blobs / "m.onnx", save_as_external_data=True, location="m.data")
    for name in ("m.onnx", "m.data"):
        (blobs / name).rename(blobs / name[2:])
        (links / name).symlink_to(f"../../blobs/{name[2:]}")
    return links / "m.onnx"


def misleading_suffix(proto, folder):
    (folder / "m.json").write_bytes(proto.SerializeToString())
    return folder / "m.json"


@pytest.mark.parametrize("save", [ort_format, snapshot, misleading_suffix])
def test_a_fault_is_found_in_any_kind_of_file(save, tmp_path, monkeypatch):
    monkeypatch.setitem(syntax._FLOATS, "sin", "cos({0})")
    path, case = save(model(WAVE, w=rand(64, 8)), tmp_path), tmp_path / "case"
    result = command("check", path, "--reproducer", case, "--json")
    assert json.loads(result.stdout)["first_mismatch"] == "Sin node 'wave'"
    again = command("check", case / "model.onnx", "-i", case / "test_data_set_0")
    assert (result.exit_code, again.exit_code) == (1, 1)


def test_a_fault_is_found_among_sequences_and_strings(tmp_path, monkeypatch):
    monkeypatch.setitem(syntax._FLOATS, "sin", "cos({0})")
    body = """q = SequenceConstruct(x, x) a = SequenceAt(q, zero) [wave] s = Sin(a)
        y = SequenceConstruct(s) t = Cast<to=8>(x) o = Optional(s)"""
    proto = untyped(body, {"x": rand(2, 3)}, "y t o", dynamic=False, zero=np.int64(0))
    assert check(proto, reproducer=tmp_path / "case").first_mismatch == "Sin node 'wave'"


@pytest.mark.parametrize(
    "arguments",
    [
        {"dims": {"N": -1}},
        {"dims": {"N": 2.5}},
        {"dims": {"N": 10**30}},
        {"feeds": {"x": [[1.0], [1.0, 2.0]]}},
    ],
)
def test_unusable_arguments_raise_our_error(arguments):
    with pytest.raises(armnn_ep.ArmNNError):
        armnn_ep.check(model("(float[N,2] x) => (float[N,2] y) { y = Neg(x) }"), **arguments)


def test_an_unexpected_error_is_one_line(monkeypatch):
    monkeypatch.setattr(checking, "check", lambda *_, **__: [][0])
    result = command("check", "m.onnx")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
