"""What ONNX Runtime's optimisers write."""

import numpy as np
import pytest

from tests.ops.contrib.test_microsoft import one_node, typed
from tests.support import assert_close, assert_matches, ints, on_cpu, on_opencl, rand, untyped


def side_by_side(calls, operands, feeds, **constants):
    names = [f"y{n}" for n in range(len(calls))]
    nodes = (
        f"{y} = com.microsoft.{call}({operands})" for y, call in zip(names, calls, strict=True)
    )
    return untyped(" ".join(nodes), feeds, " ".join(names), **constants)


def test_fused_conv():
    activations = [
        "",
        *(f', activation="{name}"' for name in ("Relu", "Tanh", "Sigmoid", "HardSwish")),
        ', activation="LeakyRelu", activation_params=[0.3]',
        ', activation="Clip", activation_params=[-0.5, 2.0]',
        ', activation="HardSigmoid", activation_params=[0.3, 0.4]',
    ]
    feeds = {"x": rand(2, 4, 6, 5), "z": rand(2, 6, 3, 5)}
    calls = [f"FusedConv<pads=[1,1,1,1], strides=[2,1], group=2{each}>" for each in activations]
    proto = side_by_side(calls, "x, w, b, z", feeds, w=rand(6, 2, 3, 3) / 2, b=rand(6))
    assert_matches(proto, feeds)


def test_fused_gemm():
    activations = [
        *(f'"{name}"' for name in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign")),
        *(f'"{name}", activation_alpha=0.3' for name in ("LeakyRelu", "Elu", "ThresholdedRelu")),
        '"HardSigmoid", activation_alpha=0.3, activation_beta=0.4',
        '"Selu", activation_alpha=1.3, activation_gamma=0.4',
    ]
    feeds = {"a": rand(3, 5)}
    calls = [f"FusedGemm<transB=1, beta=0.5, activation={each}>" for each in activations]
    assert_matches(side_by_side(calls, "a, b, c", feeds, b=rand(7, 5), c=rand(7)), feeds)


def embedding(feeds, outputs="y n sum"):
    given = {"w": rand(9, 12), "p": rand(6, 12), "g": rand(12), "b": rand(12, seed=1)}
    given |= {"s": rand(2, 12)} if "j" in feeds else {}
    return one_node("EmbedLayerNormalization", "i j w p s g b m at", feeds, outputs, **given)


IDS = {"i": ints(0, 9, 2, 5, dtype=np.int32)}


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"j": IDS["i"] % 2, "m": np.int32([[1, 1, 1, 0, 0], [1] * 5])},
        {"at": ints(0, 6, 1, 5, dtype=np.int32)},
        {"at": ints(0, 6, 2, 5, dtype=np.int32)},
    ],
)
def test_embed_layer_normalization(more):
    assert_matches(embedding(IDS | more), IDS | more)


@pytest.mark.parametrize(
    ("ids", "message"),
    [([9], "an id is out of range"), ([-1], "an id is out of range"), ([0] * 7, "is shorter")],
)
def test_tokens_that_have_no_embedding(ids, message):
    with pytest.raises(Exception, match=message):
        on_opencl(embedding(IDS)).session.run(None, {"i": np.int32([ids])})


FIRST, LAST = "Transpose<perm=[0,3,1,2]>", "Transpose<perm=[0,2,3,1]>"
NORM = "GroupNormalization<num_groups=3, epsilon=0.01>"
IMAGES = {"x": rand(2, 4, 5, 6), "g": rand(6), "b": rand(6, seed=1)}
TOKENS = {"x": rand(2, 4, 6), "b": rand(6)}
FILTERS = {"x": IMAGES["x"], "w": rand(6, 6, 3, 3) / 8, "b": rand(6)}
SKIP = "SkipGroupNorm<groups=3, activation=0, epsilon=0.01>"

# The CPU provider has no kernels for these. Each has the nodes that it was fused from.
SPELLED_OUT = {
    "GroupNorm<groups=3, activation=1, epsilon=0.01>": (
        IMAGES,
        f"t = {FIRST}(x)  n = {NORM}(t, g, b)  s = Sigmoid(n)  m = Mul(n, s)  y = {LAST}(m)",
    ),
    "GroupNorm<groups=3, activation=0, epsilon=0.01, channels_last=0>": (
        IMAGES | {"x": rand(2, 6, 4, 5)},
        f"y = {NORM}(x, g, b)",
    ),
    SKIP: (
        IMAGES | {"k": rand(2, 6), "c": rand(6, seed=2)},
        f"""axes = Constant<value_ints=[1,2]>()  u = Unsqueeze(k, axes)  sum = Sum(x, u, c)
            t = {FIRST}(sum)  n = {NORM}(t, g, b)  y = {LAST}(n)""",
    ),
    SKIP.replace(">", ", channels_last=1>"): (
        IMAGES | {"k": rand(2, 4, 5, 6, seed=1)},
        f"sum = Add(x, k)  t = {FIRST}(sum)  n = {NORM}(t, g, b)  y = {LAST}(n)",
    ),
    "BiasAdd": (TOKENS | {"k": rand(2, 4, 6, seed=1)}, "y = Sum(x, b, k)"),
    "BiasSplitGelu": (
        TOKENS,
        "t = Add(x, b)  v, g = Split<axis=2, num_outputs=2>(t)  a = Gelu(g)  y = Mul(v, a)",
    ),
    "GemmFastGelu": (
        {"x": TOKENS["x"], "w": rand(6, 5), "b": rand(5)},
        'm = MatMul(x, w)  t = Add(m, b)  y = Gelu<approximate="tanh">(t)',
    ),
    "NhwcConv<pads=[1,1,1,1]>": (
        FILTERS | {"w": rand(6, 3, 3, 6) / 8},
        f"t = {FIRST}(x)  f = {FIRST}(w)  c = Conv<pads=[1,1,1,1]>(t, f, b)  y = {LAST}(c)",
    ),
    'NhwcFusedConv<activation="Relu">': (
        FILTERS | {"z": rand(2, 2, 3, 6)},
        f"t = {FIRST}(x)  c = Conv(t, w, b)  l = {LAST}(c)  s = Add(l, z)  y = Relu(s)",
    ),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("call", SPELLED_OUT)
def test_operators_that_the_cpu_provider_lacks(call, dtype):
    feeds, body = SPELLED_OUT[call]
    feeds, outputs = typed(feeds, dtype), "y sum" if "sum" in body else "y"
    wide = typed(feeds, np.float32)
    ours = on_opencl(one_node(call, " ".join(feeds), feeds, outputs)).session.run(None, feeds)
    for actual, expected in zip(
        ours, on_cpu(untyped(body, wide, outputs)).run(None, wide), strict=True
    ):
        assert_close(actual, expected.astype(dtype))
