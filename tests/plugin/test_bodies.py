"""Models with If, Loop and Scan: their weights, and functions among them."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
from onnxruntime.capi import _pybind_state

from armnn_ep import ArmNNError
from armnn_ep.capability.functions import WITHOUT_CPU_KERNEL
from armnn_ep.ops.registry import OPERATORS
from armnn_ep.plugin import external_data
from armnn_ep.tools.sessions import open_observed
from tests.support import assert_close, model, on_cpu, python, rand

FEEDS = [{"x": rand(2, 32), "c": np.array(c)} for c in (True, False)]
WEIGHTS = {"u": rand(32), "w": rand(32, 32) / 5}


def branch(then, otherwise="b = Add(x, u)", result="y", condition="c", names="ab"):
    return (
        f"{result} = If({condition}) <then_branch = t () => (float[2,32] {names[0]}) {{ {then} }},"
        f" else_branch = e () => (float[2,32] {names[1]}) {{ {otherwise} }}>"
    )


def loop(step):
    return (
        "n = Constant<value_int=2>() y = Loop(n, , x) <body = l (int64 i, bool go, float[2,32] s)"
        f" => (bool more, float[2,32] o) {{ more = Identity(go) {step} }}>"
    )


def graph(body, functions=(), inputs="", **constants):
    """`functions` are of the domain `local`."""
    text = f"(float[2,32] x, bool c{inputs}) => (float[2,32] y) {{ {body} }}"
    result = model(text, **WEIGHTS | constants)
    result.opset_import.add(domain="local", version=1)
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    result.functions.extend(onnx.parser.parse_function(f"{header} {each}") for each in functions)
    return result


def saved(proto, folder, external=True):
    folder.mkdir(parents=True, exist_ok=True)
    copy = onnx.ModelProto.FromString(proto.SerializeToString())
    onnx.save(
        copy, folder / "m.onnx", save_as_external_data=external, location="w.bin", size_threshold=64
    )
    return folder / "m.onnx"


def operators_of(ours):
    return {node.op_type for each in ours.provider.partitions for node in each.graph.nodes}


def assert_runs_like(ours, proto, operator="MatMul", feeds=FEEDS):
    assert operator in operators_of(ours)
    for feed in feeds:
        assert_close(ours.session.run(None, feed)[0], on_cpu(proto).run(None, feed)[0])


BODIES = {
    "If": branch("a = MatMul(x, w)"),
    "Loop": loop("o = MatMul(s, w)"),
    "Scan": "y = Scan<num_scan_inputs=1, body = s (float[32] r) => (float[32] o) { o = MatMul(r, w) }>(x)",
    "nested": loop(branch(branch("p = MatMul(s, w)", "q = Neg(s)", "a", names="pq"), result="o")),
    "inside and outside": "r = MatMul(x, w) " + branch("a = MatMul(r, w)"),
}


@pytest.mark.parametrize("body", BODIES)
def test_a_body_reads_outer_weights_from_a_file(body, tmp_path):
    proto = graph(BODIES[body])
    assert_runs_like(open_observed(saved(proto, tmp_path)), proto)


@pytest.mark.parametrize("shape", [None, ["rows", None]])
def test_an_outer_weight_that_is_declared_loosely(shape, tmp_path):
    proto = graph(BODIES["If"])
    for scope in (proto.graph, proto.graph.node[0].attribute[0].g):
        scope.value_info.append(
            onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, shape)
        )
    assert_runs_like(open_observed(saved(proto, tmp_path)), proto)


def test_a_body_reads_four_bit_weights_from_a_file(tmp_path):
    proto = graph(branch("d = DequantizeLinear(q, k) a = MatMul(x, d)"), k=np.float32(0.1))
    proto.graph.initializer.add(
        name="q", data_type=onnx.TensorProto.INT4, dims=[32, 32], raw_data=bytes(range(256)) * 2
    )
    assert_runs_like(open_observed(saved(proto, tmp_path)), proto, "DequantizeLinear")


def test_a_body_reads_weights_through_links_and_from_another_folder(tmp_path):
    proto = graph(BODIES["If"])
    path = saved(proto, tmp_path / "blobs")
    (snapshot := tmp_path / "snapshot").mkdir()
    for name in ("m.onnx", "w.bin"):
        (snapshot / name).symlink_to(path.with_name(name))
    assert_runs_like(open_observed(snapshot / "m.onnx"), proto)
    config = {"session.model_external_initializers_file_folder_path": str(path.parent)}
    assert_runs_like(open_observed(path.read_bytes(), config=config), proto)


def test_weights_that_are_cut_short_are_an_error(tmp_path):
    path = saved(graph(BODIES["If"]), tmp_path)
    path.with_name("w.bin").write_bytes(bytes(1000))
    with pytest.raises(ArmNNError, match=r"w\.bin"):
        open_observed(path)


def test_weights_cannot_lie_outside_the_models_folder(tmp_path):
    (tmp_path / "w.bin").touch()
    with pytest.raises(ArmNNError, match="outside its folder"):
        external_data.locate(tmp_path / "model/m.onnx", "../w.bin")


def reading_rows(rows, more=""):
    return model(f"""(int64 n, float[{rows},32] table, float[32] x) => (float[32] y) {{
        y = Loop(n, , x) <body = b (int64 i, bool go, float[32] s) => (bool again, float[32] o) {{
            again = Identity(go) row = Gather(table, i) a = Add(s, row) {more or "o = Tanh(a)"} }}> }}""")


def test_a_loop_copies_only_the_rows_that_it_reads():
    proto, feeds = reading_rows("t"), {"n": np.array(50), "table": rand(50, 32), "x": rand(32)}
    ours = open_observed(proto)
    assert_runs_like(ours, proto, "Tanh", [feeds])
    assert "table" not in {v.name for p in ours.provider.partitions for v in p.graph.inputs}


@pytest.mark.parametrize(
    "proto",
    [reading_rows(50), reading_rows("t", "z = MatMul(table, a) o = MatMul(z, table)")],
    ids=["small", "read whole too"],
)
def test_a_loop_gathers_on_the_device_if_that_copies_little_more(proto):
    assert "Gather" in operators_of(open_observed(proto))


def under_constant_ifs(condition, place):
    """`condition` makes the constant `f` from `k` and `o`."""
    inner = f"k = Constant<value=float[1]{{0}}>() {condition} g = Equal(o, f) " + branch(
        "p = Abs(x)", "h = Neg(o) q = Mul(x, h)", "n", "g", "pq"
    )
    middle = "d = IsInf(o) " + branch("m = Sin(x)", inner, "b", "d", "mn")
    outer = "two = Constant<value=float[1]{2}>() o = Cast<to=1>(two) e = IsInf(o) " + branch(
        "a = Sin(x)", middle, condition="e"
    )
    if place == "in a function":
        return graph("y = local.f(x)", [f"f (x) => (y) {{ {outer} }}"])
    call = "unused = local.f(x) " * (place == "beside a function")
    return graph(call + outer, ["f (x) => (y) { y = Neg(x) }"])


def test_functions_under_constant_ifs_do_not_crash():
    python("""
    from tests.plugin.test_bodies import *
    for condition in ("f = CastLike(k, o)", "f = CastLike(k, x)", "f = Mish(k)", "f = HardSwish(k)"):
        for place in ("in a function", "beside a function", "beside one that is not called"):
            proto = under_constant_ifs(condition, place)
            assert_runs_like(open_observed(proto), proto, "Mul", FEEDS[:1])""")


def test_a_function_is_claimed_whole_where_that_is_safe():
    ours = open_observed(graph("m = Mish(x) " + branch("k = CastLike(u, m) a = Add(m, k)")))
    assert {"Mish", "CastLike"} <= operators_of(ours)


def test_every_operator_without_a_cpu_kernel_is_listed():
    kernels = {
        kernel.op_name
        for kernel in _pybind_state.get_all_opkernel_def()
        if kernel.provider == "CPUExecutionProvider" and not kernel.domain
    }
    known = {schema.name for schema in _pybind_state.get_all_operator_schema()}
    defined = {name for domain, name in OPERATORS if not domain}
    assert (defined & known) - kernels <= WITHOUT_CPU_KERNEL, ort.__version__
