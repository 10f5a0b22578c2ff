"""Every row of the table in docs/coming-from-arm-nn.md, and the operators that ONNX's tests lack."""

import numpy as np
import onnx
import pytest

from armnn_ep.verify.comparison import compare
from tests.support import (
    assert_close,
    assert_matches,
    f32,
    i64,
    ints,
    launches,
    matches,
    on_cpu,
    on_opencl,
    plans,
    rand,
    untyped,
)

X, FLAGS = rand(2, 4, 6, 6), rand(2, 4, 6, 6, seed=3) > 0
I8 = ints(-60, 60, 6, 4, 3, 3, dtype=np.int8)
SCALE, ZERO = np.float32(0.02), np.uint8(120)


def each(op_types, arguments):
    return " ".join(f"{name.lower()}_ = {name}{arguments}" for name in op_types.split())


# Each output ends in an underscore. `x` and `z` are fed; other names are the constants given.
ROWS = {
    "convolution": (
        "a_ = Conv<dilations=[2,1]>(x, w) b_ = Conv<group=4>(x, d) "
        "c_ = ConvTranspose<strides=[2,1]>(x, d) u = Unsqueeze(x, two) e_ = Conv(u, v)",
        {"w": rand(5, 4, 3, 3), "d": rand(4, 1, 3, 3), "two": i64(2), "v": rand(2, 4, 1, 2, 2)},
    ),
    "fully connected": (
        "f = Flatten(x) a_ = Gemm<transB=1>(f, w, b) b_ = MatMul(x, z) "
        'c_ = Einsum<equation="bcij,bcjk,bdkl->bdil">(x, z, x)',
        {"w": rand(3, 144) / 9, "b": rand(3)},
    ),
    "pooling": (
        each("MaxPool AveragePool LpPool", "<kernel_shape=[3,2], strides=[2,2], pads=[1,0,1,0]>(x)")
        + " "
        + each("GlobalMaxPool GlobalAveragePool", "(x)"),
        {},
    ),
    "activation": (
        each("Relu LeakyRelu Elu Sigmoid Tanh Softplus HardSwish Gelu", "(x)")
        + " c_ = Clip(x, s) p_ = PRelu(x, z)",
        {"s": SCALE},
    ),
    "softmax": (each("Softmax LogSoftmax", "<axis=1>(x)"), {}),
    "normalisation": (
        "a_ = BatchNormalization(x, g, g, g, v) b_ = InstanceNormalization(x, g, v) "
        "c_ = LpNormalization(x) d_ = LRN<size=3>(x)",
        {"g": rand(4), "v": abs(rand(4))},
    ),
    "arithmetic": (
        each("Add Sub Mul Div Max Min", "(x, z)")
        + " a = Abs(x) p_ = Pow(a, z) m_ = Mod<fmod=1>(x, z)",
        {},
    ),
    "unary": (each("Abs Floor Ceil Sqrt Reciprocal Exp Log Neg Sin", "(x)"), {}),
    "comparison": (
        each("Equal Greater Less GreaterOrEqual", "(x, z)")
        + " "
        + each("And Or Xor", "(greater_, f)")
        + " n_ = Not(less_)",
        {"f": FLAGS},
    ),
    "reduce": (
        each("ReduceMean ReduceSum ReduceProd ReduceMin ReduceL1", "(x, a)")
        + " "
        + each("ArgMin ArgMax", "<axis=2>(x)"),
        {"a": i64(1, 3)},
    ),
    "concat": (
        "c_ = Concat<axis=1>(x, z) a_, b_ = Split<axis=2, num_outputs=2>(x) "
        "u = Unsqueeze(x, o) v = Unsqueeze(z, o) s_ = Concat<axis=1>(u, v)",
        {"o": i64(1)},
    ),
    "reshape": (
        "r = Reshape(x, s) t = Transpose<perm=[0,2,1,3]>(r) f_ = Flatten(t) u = Unsqueeze(x, o) q_ = Squeeze(u, o)",
        {"s": i64(2, 2, 2, 36), "o": i64(1)},
    ),
    "slice": (
        "s_ = Slice(x, m, e, m, m) "
        "r_ = ReverseSequence<batch_axis=0, time_axis=1>(x, l) p_ = Pad(x, p) "
        "t_ = Tile(x, t) e_ = Expand(x, b)",
        {
            "m": i64(-1),
            "e": i64(-9),
            "l": i64(3, 1),
            "p": i64(0, 1, 0, 2, 0, 0, -1, 1),
            "t": i64(1, 2, 1, 2),
            "b": i64(2, 1, 1, 1, 1),
        },
    ),
    "space and depth": (each("SpaceToDepth DepthToSpace", "<blocksize=2>(x)"), {}),
    "gather": (
        "g_ = Gather<axis=2>(x, i) e_ = GatherElements<axis=3>(x, j) "
        'n_ = GatherND(x, i) r_ = Resize<mode="cubic">(x, , s)',
        {"i": i64(1, -1)[None], "j": ints(-6, 6, 2, 4, 6, 2), "s": f32(1, 1, 1.5, 0.7)},
    ),
    "constant": (
        "s_ = Shape(x) n_ = Size(x) c_ = ConstantOfShape<value=int32[1] {7}>(s_) "
        "k = Constant<value_float=2.5>() m_ = Mul(x, k)",
        {},
    ),
    "cast": ("h_ = Cast<to=10>(x) f_ = Cast<to=1>(h_) i_ = Cast<to=5>(x)", {}),
    "quantise": (
        "q_ = QuantizeLinear(x, s, o) d_ = DequantizeLinear(q_, s, o) "
        "c_ = QLinearConv(q_, s, o, w, ws, wo, t, o, b) "
        "m_ = QLinearMatMul(q_, s, o, u, s, o, t, o)",
        {
            "s": np.float32(1 / 64),
            "t": np.float32(1 / 8),
            "o": ZERO,
            "w": I8,
            "ws": f32(*[1 / 64, 1 / 128] * 3),
            "wo": np.zeros(6, np.int8),
            "b": ints(-99, 99, 6, dtype=np.int32),
            "u": ints(90, 150, 6, 5, dtype=np.uint8),
        },
    ),
    "lstm": (
        'r = Reshape(x, s) y_, h_, c_ = LSTM<hidden_size=5, direction="bidirectional">(r, w, u, b, l)',
        {
            "s": i64(8, 3, 12),
            "w": rand(2, 20, 12) / 3,
            "u": rand(2, 20, 5),
            "b": rand(2, 40),
            "l": np.int32([8, 3, 0]),
        },
    ),
    "detection": (
        "b = Reshape(x, bs) s = Reshape(z, ss) n_ = NonMaxSuppression(b, s, k, t, t) v_, i_ = TopK(s, k)",
        {"bs": i64(2, 36, 4), "ss": i64(2, 4, 36), "k": i64(5), "t": f32(0.2)},
    ),
}


def outputs_of(body):
    return " ".join(
        dict.fromkeys(
            word
            for word in body.replace(",", " ").split()
            if word.endswith("_") and "(" not in word
        )
    )


@pytest.mark.parametrize("row", ROWS)
def test_workload(row):
    body, constants = ROWS[row]
    assert launches(
        matches(
            body, {"x": X, "z": rand(2, 4, 6, 6, seed=1)}, outputs=outputs_of(body), **constants
        )
    )


def test_space_to_batch_is_one_kernel():
    body = (
        "p = Pad(x, pads) r = Reshape(p, a) t = Transpose<perm=[3,5,0,1,2,4]>(r) "
        "s = Reshape(t, b) y = Slice(s, one, end)"
    )
    assert (
        len(
            launches(
                matches(
                    body,
                    {"x": X},
                    pads=i64(0, 0, 1, 1, 0, 0, 1, 1),
                    a=i64(2, 4, 4, 2, 4, 2),
                    b=i64(8, 4, 4, 4),
                    one=i64(1),
                    end=i64(7),
                )
            )
        )
        == 1
    )


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (
            7,
            "a_ = Softmax(x) b_ = Pad<pads=[0,0,1,0,0,0,0,2], value=3.0>(x) "
            "c_ = Slice<starts=[1], ends=[-1], axes=[2]>(x) d_ = Clip<max=0.5>(x) "
            "e_ = Upsample<scales=[1.0,1.0,2.0,1.5]>(x) f_, g_ = TopK<k=2>(x)",
        ),
        (
            10,
            'a_ = Resize(x, s) b_ = Resize<mode="linear">(x, s) '
            "c_ = ReduceSum<axes=[1]>(x) d_, e_ = Split<axis=1, split=[1,3]>(x) "
            "u = Unsqueeze<axes=[0]>(x) f_ = Squeeze(u)",
        ),
        (
            12,
            "a_ = LogSoftmax<axis=2>(x) b_ = Hardmax(x) c_ = ReduceMax<keepdims=0>(x) "
            "d_ = MaxRoiPool<pooled_shape=[2,2]>(x, r)",
        ),
        (18, "a_ = GroupNormalization<num_groups=2>(x, g, g) b_ = MeanVarianceNormalization(x)"),
    ],
)
def test_older_opsets_keep_their_own_meaning(opset, body):
    matches(
        body,
        {"x": X},
        outputs=outputs_of(body),
        opset=opset,
        s=f32(1, 1, 0.6, 2.5),
        g=rand(2),
        r=f32(1, 0, 1, 4, 5)[None],
    )


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
)
def test_every_integer_width(dtype):
    limits = np.iinfo(dtype)
    a, b = (
        np.resize(np.array([limits.max, limits.min, 7, 100, 1], dtype), 37),
        np.resize(np.array([3, 100, limits.max], dtype), 37),
    )
    body = (
        each("Add Sub Mul Div Mod Less BitwiseXor", "(a, b)")
        + " n_ = BitwiseNot(a) f_ = Cast<to=1>(a)"
    )
    matches(body, {"a": a, "b": b}, outputs=outputs_of(body))


@pytest.mark.parametrize(
    ("kind", "gates", "attributes"),
    [
        ("RNN", 1, 'activations=["Relu"], clip=0.9'),
        ("GRU", 3, "linear_before_reset=1"),
        ("GRU", 3, "linear_before_reset=0"),
    ],
)
def test_recurrent_layers_take_any_length_with_one_plan(kind, gates, attributes):
    feeds = [{"x": rand(n, 2, 6), "l": np.int32([n, 2]), "h": rand(1, 2, 20)} for n in (3, 9)]
    weights = {
        "w": rand(1, gates * 20, 6) / 3,
        "r": rand(1, gates * 20, 20) / 5,
        "b": rand(1, gates * 40),
    }
    ours = matches(
        f'y, z = {kind}<hidden_size=20, direction="reverse", {attributes}>(x, w, r, b, l, h)',
        *feeds,
        outputs="y z",
        **weights,
    )
    assert len(plans(ours)) == 1


def test_long_scans_and_sorts():
    x = ints(0, 900, 2, 9001)
    matches(
        "c = CumSum(x, one) v, i = TopK(x, k) u, f, n, t = Unique<sorted=0>(x) p = Compress<axis=1>(x, m)",
        {"x": x, "m": x[0] < 9},
        outputs="c v i u f n t p",
        one=np.int64(1),
        k=i64(400),
    )


def test_blocked_int4_weights_stay_packed(every_schedule):
    proto = untyped(
        "w = DequantizeLinear<axis=0, block_size=16>(q, s, o) y = MatMul(x, w)",
        {"x": rand(3, 40)},
        s=abs(rand(3, 7)) / 8,
    )
    for name, shape in (("q", (40, 7)), ("o", (3, 7))):
        proto.graph.initializer.append(
            onnx.helper.make_tensor(
                name, onnx.TensorProto.INT4, shape, ints(-8, 8, *shape).ravel().tolist()
            )
        )
    assert len(launches(assert_matches(proto, {"x": rand(3, 40)}))) == 1


@pytest.mark.parametrize(("bits", "zeros"), [(4, ""), (4, "packed"), (4, "real"), (8, "packed")])
def test_matmul_n_bits(bits, zeros, every_schedule):
    constants = {
        "b": ints(0, 256, 21, 3, 4 * bits, dtype=np.uint8),
        "s": rand(21, 3) / 2**bits,
        "c": rand(21),
    }
    constants |= {
        "packed": ints(0, 256, 21, -(-3 * bits // 8), dtype=np.uint8),
        "real": 8 + rand(21, 3),
    }
    body = f"y = com.microsoft.MatMulNBits<K=70, N=21, bits={bits}, block_size=32>(x, b, s, {zeros}, , c)"
    assert len(launches(matches(body, {"x": rand(2, 5, 70) / 4}, **constants))) == 1


def test_dynamic_quantize_lstm():
    constants = {
        "w": ints(-60, 60, 1, 6, 32, dtype=np.int8),
        "r": ints(-60, 60, 1, 8, 32, dtype=np.int8),
        "s": np.full((1, 32), 0.01, np.float32),
        "o": np.zeros((1, 32), np.int8),
    }
    feeds = {"x": rand(5, 2, 6)}
    proto = untyped(
        "y = com.microsoft.DynamicQuantizeLSTM<hidden_size=8>(x, w, r, , , , , , s, o, s, o)",
        feeds,
        **constants,
    )
    assert compare(
        "y",
        on_opencl(proto).session.run(None, feeds)[0],
        on_cpu(proto).run(None, feeds)[0],
        quantised=True,
    ).passed


TOKENS = {name: rand(2, 5, 32, seed=seed) for seed, name in enumerate("qkv")}
PAST = {name: rand(2, 2, 3, 16, seed=seed) for seed, name in enumerate(("pk", "pv"))}
ANGLES = {"cos": np.cos(rand(20, 8)), "sin": np.sin(rand(20, 8))}
MICROSOFT = {
    "gelu": ("a_ = @Gelu(q) b_ = @FastGelu(q, g) c_ = @BiasGelu(q, g) d_ = @QuickGelu(q)", {}),
    "fused matmul": (
        "a_ = @FusedMatMul<transB=1, alpha=0.25>(q, k) b_ = @FusedMatMul<transA=1, transBatchA=1, transBatchB=1>(q, k)",
        {},
    ),
    "skip norm": (
        "a_, , , s_ = @SkipLayerNormalization(q, k, g, g, g) "
        "b_ = @SkipSimplifiedLayerNormalization(q, k, g) "
        "c_ = SimplifiedLayerNormalization(q, g)",
        {},
    ),
    "rotary": (
        "a_ = @RotaryEmbedding(q, at, cos, sin) b_ = @RotaryEmbedding<interleaved=1>(q, first, cos, sin)",
        {"at": ints(0, 20, 2, 5), "first": i64(4)},
    ),
    "multi-head": (
        "a_ = @MultiHeadAttention<num_heads=2>(q, k, v, bias, m) "
        "b_ = @MultiHeadAttention<num_heads=2, scale=0.1>(q, k, v, , l, ab)",
        {"m": np.int32([[1] * 5, [1, 1, 0, 1, 0]]), "l": np.int32([5, 2]), "ab": rand(1, 2, 5, 5)},
    ),
    "multi-head with a past": (
        "a_, k_, v_ = @MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, v, , , , pk, pv)",
        PAST,
    ),
    "attention": (
        "a_ = @Attention<num_heads=2>(q, w, bias, l) b_ = @Attention<num_heads=4, unidirectional=1>(q, w, bias)",
        {"l": np.int32([5, 2])},
    ),
    "group query prompt": (
        "a_, k_, v_ = @GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1, "
        "softcap=3.0>(q, h, h, , , l, n, cos, sin)",
        {"h": rand(2, 5, 16), "l": np.int32([4, 4]), "n": np.int32([5])},
    ),
    "group query step": (
        "a_, k_, v_ = @GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1, "
        "local_window_size=3, smooth_softmax=1>(one, , , pk, pv, l, n, cos, sin)",
        PAST | {"one": rand(2, 1, 128), "l": np.int32([3, 2]), "n": np.int32([4])},
    ),
}


@pytest.mark.parametrize("name", MICROSOFT)
def test_microsoft_operators(name):
    body, feeds = MICROSOFT[name]
    opset = 16 if name == "skip norm" else 21
    matches(
        body.replace("@", "com.microsoft."),
        TOKENS | feeds,
        outputs=outputs_of(body),
        opset=opset,
        dynamic=False,
        g=rand(32),
        bias=rand(96),
        w=rand(32, 96) / 6,
        **ANGLES,
    )


def test_swiglu():
    feeds = {"a": rand(3, 5), "b": rand(3, 5, seed=1)}
    (y,) = on_opencl(untyped("y = SwiGLU<alpha=0.5>(a, b)", feeds, opset=28)).session.run(
        None, feeds
    )
    assert_close(y, feeds["a"] / (1 + np.exp(-feeds["a"] / 2)) * feeds["b"])


@pytest.mark.parametrize("corners", [0, 1])
def test_grid_sample_rounds_a_tie_before_it_reflects(corners):
    feeds = {"x": rand(1, 2, 4, 5), "grid": ints(-16, 17, 1, 9, 9, 2, dtype=np.float32) / 4}
    matches(
        f'y = GridSample<mode="nearest", padding_mode="reflection", align_corners={corners}>(x, grid)',
        feeds,
    )


def test_max_pool_points_at_the_nan_that_it_passes_on():
    """The CPU provider keeps or drops it depending on where it stands."""
    feeds = {"x": f32(1, np.nan, np.nan, 2, np.nan)[None, None]}
    proto = untyped("y, i = MaxPool<kernel_shape=[2], strides=[2], pads=[0,1]>(x)", feeds, "y i")
    y, indices = on_opencl(proto).session.run(None, feeds)
    assert np.isnan(y).all()
    assert indices.ravel().tolist() == [1, 2, 4]


def test_a_power_can_be_a_size():
    body = "p = Pow(x, e) n = Cast<to=7>(p) y = ConstantOfShape(n)"
    matches(body, {"x": f32(2, 9), "e": f32(5, 0.5)}, dynamic=False)
