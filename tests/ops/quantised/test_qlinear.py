"""What ONNX Runtime's quantisers write."""

import numpy as np
import onnx
import pytest

from tests.ops.contrib.test_microsoft import one_node, typed
from tests.support import (
    assert_close,
    assert_matches,
    i64,
    ints,
    on_cpu,
    on_opencl,
    rand,
    untyped,
)

both_types = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def levels(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return ints(limits.min, limits.max + 1, *shape, dtype=dtype, seed=seed)


def small_weights(*shape):
    """The CPU provider's sums of larger ones saturate on some processors."""
    return ints(-60, 60, *shape, dtype=np.int8)


def parameters(dtype, **scales):
    """For `a=0.5`, the scale `as` and the zero point `az`, which is odd."""
    middle = 128 * (dtype == np.uint8)
    found = {f"{name}s": np.float32(scale) for name, scale in scales.items()}
    return found | {f"{name}z": dtype(middle + 6 * n - 7) for n, name in enumerate(scales)}


UNARY = {
    "QLinearSigmoid": 1 / 256,
    "QLinearLeakyRelu<alpha=0.25>": 0.125,
    "QLinearGlobalAveragePool": 0.011,
    "QLinearGlobalAveragePool<channels_last=1>": 0.125,
    "QLinearAveragePool<kernel_shape=[2,2], strides=[2,1], channels_last=1>": 0.0625,
    "QLinearAveragePool<kernel_shape=[3,2], pads=[1,0,1,1], count_include_pad=1>": 0.0517,
    "QLinearAveragePool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>": 0.0517,
    'QLinearAveragePool<kernel_shape=[3,2], auto_pad="SAME_LOWER">': 0.0517,
    "QLinearSoftmax<opset=13, axis=1>": 1 / 128,
    "QLinearSoftmax<opset=11, axis=2>": 1 / 128,
}


@both_types
def test_one_input(dtype):
    feeds = [{"x": levels(dtype, *shape)} for shape in ((2, 5, 6, 8), (2, 4, 4, 4))]
    given = parameters(dtype, x=0.0625, y=1) | {"low": dtype(np.iinfo(dtype).min)}
    given |= {f"s{n}": np.float32(scale) for n, scale in enumerate(UNARY.values())}
    body = " ".join(
        f"y{n} = com.microsoft.{call}(x, xs, xz, s{n}, {'low' if 'Softmax' in call else 'yz'})"
        for n, call in enumerate(UNARY)
    )
    outputs = " ".join(f"y{n}" for n in range(len(UNARY)))
    assert_matches(untyped(body, feeds[0], outputs, **given), *feeds)


@both_types
@pytest.mark.parametrize("call", ["QLinearAdd", "QLinearMul"])
@pytest.mark.parametrize("scales", [(0.5, 0.25, 1), (0.0213, 0.0171, 0.0377)])
def test_two_inputs(call, scales, dtype):
    feeds = [{"a": levels(dtype, 3, 40), "b": levels(dtype, n, 1, 40, seed=1)} for n in (2, 0)]
    given = parameters(dtype, **dict(zip("abc", scales, strict=True)))
    assert_matches(one_node(call, "a as az b bs bz cs cz", feeds[0], **given), *feeds)


def test_zero_points_may_be_left_out():
    feeds = {"x": levels(np.int8, 9), "s": np.array(0.5, np.float32)}
    assert_matches(one_node("QLinearLeakyRelu", "x s z s yz", feeds, yz=np.int8(3)), feeds)


@both_types
def test_concat_and_where(dtype):
    feeds = {"a": levels(dtype, 3, 7), "b": levels(dtype, 1, 7), "m": rand(3, 1) > 0}
    body = """y = com.microsoft.QLinearConcat<axis=-2>(cs, cz, a, as, az, b, bs, bz, a, cs, cz)
              z = com.microsoft.QLinearWhere(m, a, as, az, b, bs, bz, cs, cz)"""
    assert_matches(untyped(body, feeds, "y z", **parameters(dtype, a=0.25, b=0.7, c=0.5)), feeds)


def test_reduce_mean():
    """The CPU provider lacks it, so it gets the schema's formula."""
    feeds, given = {"x": levels(np.uint8, 3, 4, 8)}, parameters(np.uint8, x=0.5, y=0.25)
    ours = one_node("QLinearReduceMean<axes=[1], keepdims=0>", "x xs xz ys yz", feeds, **given)
    body = """f = DequantizeLinear(x, xs, xz)  m = ReduceMean<keepdims=0>(f, axes)
              y = QuantizeLinear(m, ys, yz)"""
    (expected,) = on_cpu(untyped(body, feeds, axes=i64(1), **given)).run(None, feeds)
    assert_close(on_opencl(ours).session.run(None, feeds)[0], expected)


@both_types
def test_channels_last(dtype, every_schedule):
    feeds = {"x": levels(dtype, 2, 9, 7, 8)}
    body = """c = com.microsoft.QLinearConv<channels_last=1, pads=[1,1,1,1], group=2>(
                  x, xs, xz, w, ws, wz, ys, yz, b)
              y = com.microsoft.NhwcMaxPool<kernel_shape=[2,3], strides=[2,2], ceil_mode=1>(c)"""
    weights = {"w": small_weights(6, 4, 3, 3), "ws": abs(rand(6)) / 99, "wz": np.int8(0)}
    given = parameters(dtype, x=0.03, y=0.11) | {"b": ints(-999, 999, 6, dtype=np.int32)}
    assert_matches(untyped(body, feeds, **weights, **given), feeds)


@both_types
@pytest.mark.parametrize("to_bytes", [False, True])
def test_qgemm(dtype, to_bytes):
    feeds = {"a": levels(dtype, 20, 3)}
    given = parameters(dtype, a=0.03, **({"y": 0.11} if to_bytes else {}))
    given |= {"b": small_weights(7, 20), "bs": abs(rand(7)) / 99, "bz": np.int8(np.arange(7))}
    call, c = "QGemm<transA=1, transB=1, alpha=0.7>", ints(-999, 999, 7, dtype=np.int32)
    assert_matches(one_node(call, "a as az b bs bz c ys yz", feeds, c=c, **given), feeds)


COLUMNS = {"b": small_weights(20, 7), "bs": abs(rand(7)) / 99, "bz": np.int8(np.arange(7))}


def test_dynamic_quantize_matmul(every_schedule):
    feeds = [{"a": a} for a in (rand(2, 3, 20), np.zeros((1, 2, 20), np.float32), rand(2, 0, 20))]
    proto = one_node("DynamicQuantizeMatMul", "a b bs bz c", feeds[0], c=rand(7), **COLUMNS)
    assert_matches(proto, *feeds)


@pytest.mark.parametrize(
    ("scales", "shape"), [("as bs", ()), ("bs as", (1,)), ("as bs", (2, 3, 1))]
)
def test_matmul_integer_to_float(scales, shape):
    feeds = {"a": levels(np.uint8, 2, 3, 20), "as": abs(rand(*shape)) / 9, "az": np.uint8([99])}
    feeds["as"] = np.asarray(feeds["as"])
    bias = {"c": rand(7)} if len(shape) < 2 else {}
    proto = one_node("MatMulIntegerToFloat", f"a b {scales} az bz c", feeds, **bias, **COLUMNS)
    assert_matches(proto, feeds)


@pytest.mark.parametrize("has_past", [False, True])
def test_qattention(has_past):
    feeds = {"x": levels(np.uint8, 2, 3, 16), "mask": np.int32([3, 2])}
    feeds |= {"past": rand(2, 2, 2, 4, 4)} if has_past else {}
    given = parameters(np.uint8, x=0.01) | {"w": small_weights(16, 24), "b": rand(24)}
    given |= {"ws": abs(rand(24)) / 99, "wz": ints(-3, 3, 24, dtype=np.int8)}
    call, outputs = f"QAttention<num_heads=2, unidirectional={has_past:d}>", "y" + " p" * has_past
    assert_matches(one_node(call, "x w b xs ws mask xz wz past", feeds, outputs, **given), feeds)


def test_qembed_layer_normalization():
    feeds = {name: ints(0, n, 2, 5, dtype=np.int32) for name, n in (("i", 9), ("j", 2), ("m", 2))}
    shapes = {"w": (9, 12), "p": (6, 12), "s": (2, 12), "g": (12,), "b": (12,)}
    given = {name: levels(np.uint8, *shape) for name, shape in shapes.items()}
    given |= parameters(np.uint8, w=0.01, p=0.02, s=0.03, g=0.011, b=0.007)
    names = "i j w p s g b m ws ps ss gs bs wz pz sz gz bz"
    assert_matches(one_node("QEmbedLayerNormalization", names, feeds, "y n", **given), feeds)


@pytest.mark.parametrize(("bits", "has_zeros"), [(2, True), (4, True), (4, False), (8, False)])
def test_gather_block_quantized_from_bytes(bits, has_zeros):
    feeds = [{"i": i64(3, -1, 0, 6, -7, 2).reshape(2, 3)}, {"i": i64().reshape(2, 0)}]
    given = {"d": levels(np.uint8, 6, 40 * bits // 8), "s": rand(6, 3)}
    given |= {"z": levels(np.uint8, 6, -(-3 * bits // 8))} if has_zeros else {}
    call = f"GatherBlockQuantized<bits={bits}, block_size=16>"
    assert_matches(one_node(call, "d i s z", feeds[0], **given), *feeds)


@pytest.mark.parametrize(
    ("kind", "axis", "has_zeros", "dtype"),
    [
        ("INT4", 0, True, np.float32),
        ("UINT4", 1, False, np.float16),
        ("UINT4", 2, True, np.float32),
    ],
)
def test_gather_block_quantized_from_nibbles(kind, axis, has_zeros, dtype):
    feeds, code = {"i": np.int32([2, 0, -1])}, getattr(onnx.TensorProto, kind)
    nibbles = onnx.helper.tensor_dtype_to_np_dtype(code)
    given = {"d": ints(0, 16, 3, 35, 5).astype(nibbles), "s": rand(3, 3, 5, dtype=dtype)}
    given |= {"z": ints(0, 16, 3, 3, 5).astype(nibbles)} if has_zeros else {}
    call = f"GatherBlockQuantized<block_size=16, gather_axis={axis}, quantize_axis=-2>"
    assert_matches(one_node(call, "d i s z", feeds, **given), feeds)


def bnb4(kind, width, feeds, forward=1):
    weights = {"b": levels(np.uint8, -(-width * 7 // 2)), "s": abs(rand(-(-width * 7 // 16))) / 2}
    call = f"MatMulBnb4<K={width}, N=7, block_size=16, quant_type={kind}, transB={forward}>"
    return one_node(call, "a b s", feeds, **typed(weights, feeds["a"].dtype))


@pytest.mark.parametrize(("kind", "width"), [(0, 48), (1, 32), (1, 21)])
def test_matmul_bnb4(kind, width, every_schedule):
    feeds = [{"a": rand(2, rows, width)} for rows in (1, 20)]
    assert_matches(bnb4(kind, width, feeds[0]), *feeds)


def test_matmul_bnb4_backwards():
    """The CPU provider reads past its weights then, so it only unpacks them."""
    feeds, identity = {"a": rand(3, 7)}, {"a": np.eye(21, dtype=np.float32)}
    (weights,) = on_cpu(bnb4(1, 21, identity)).run(None, identity)
    (y,) = on_opencl(bnb4(1, 21, feeds, forward=0)).session.run(None, feeds)
    assert_close(y, feeds["a"] @ weights.T)


def test_matmul_bnb4_in_float16():
    """The CPU provider has only float32."""
    feeds = {"a": rand(3, 32) / 2}
    halves = typed(feeds, np.float16)
    (expected,) = on_cpu(bnb4(1, 32, feeds)).run(None, feeds)
    assert_close(on_opencl(bnb4(1, 32, halves)).session.run(None, halves)[0], np.float16(expected))
