"""Steps of the float operators that ONNX Runtime's optimisers and model builders write."""

import numpy as np

from tests.random_graphs import BYTE, FLOAT, INT32, fixed
from tests.random_steps.drawing import step, window
from tests.random_steps.quantised import parameters

FIRST, LAST = [0, 3, 1, 2], [0, 2, 3, 1]


@step(2)
def convolve_and_activate(g):
    x, way = g.some(4), g.random.randrange(4)
    attributes = window(g, x)
    w, bias = g.weights(5, x.dims[1][0], *attributes["kernel_shape"]), g.weights(5)
    name, values = g.random.choice([("Relu", []), ("LeakyRelu", [0.25]), ("Clip", [-1.0, 2.0])])
    fused = attributes | {"activation": name, "activation_params": values or None}
    if way < 2:
        y = g.node("com.microsoft.FusedConv", x, w, bias, **fused)
        if way:
            g.node("com.microsoft.FusedConv", x, w, None, y, **fused)
        return
    image, own = g.node("Transpose", x, perm=LAST), fused if way == 2 else attributes
    filters = w if way == 2 else g.constant(w.arrays[0].transpose(LAST), FLOAT)
    g.fused(
        f"com.microsoft.Nhwc{'Fused' * (way == 2)}Conv",
        [image, filters, bias],
        lambda: g.node(
            "Transpose", g.node("com.microsoft.FusedConv", x, w, bias, **own), perm=LAST
        ),
        **own,
    )


@step(1)
def multiply_and_activate(g):
    x, way = g.some(2), g.random.randrange(3)
    w = g.operand([x.dims[1], g.dim()])
    bias = g.operand(w.dims[1:])
    if way == 0:
        name = g.random.choice(["Relu", "Tanh", "Softsign"])
        g.node("com.microsoft.FusedGemm", x, w, bias, activation=name, exact=False)
    elif way == 1:
        g.node("com.microsoft.TransposeMatMul", w, x, transA=1, transB=1, alpha=0.5)
    else:
        g.fused(
            "com.microsoft.GemmFastGelu",
            [x, w, bias],
            lambda: g.node("com.microsoft.FastGelu", g.node("MatMul", x, w), bias, exact=False),
        )


@step(1)
def add_bias(g):
    x = g.projected(g.some(3), 2 * g.random.choice([1, 4, 9]))
    bias, skip = g.operand(x.dims[2:]), g.operand(x.dims)

    def gated():
        g.node("Split", g.node("Add", x, bias), axis=2, num_outputs=2, outputs=2)
        value, gate = g.values[-2:]
        return g.node("Mul", value, g.node("Gelu", gate, exact=False))

    if g.random.random() < 0.5:
        g.fused("com.microsoft.BiasSplitGelu", [x, bias], gated)
    else:
        g.fused("com.microsoft.BiasAdd", [x, bias, skip], lambda: g.node("Sum", x, bias, skip))


@step(1)
def normalise_groups(g):
    groups, activation = g.random.choice([1, 2, 3]), g.random.randrange(2)
    x = g.projected(g.some(4), groups * g.random.choice([1, 4, 5]))
    weights = [g.weights(x.dims[3][0]) for _ in "gb"]
    skips = g.random.choice([[], [g.input(x.dims), g.weights(x.dims[3][0])]])

    def spell():
        y = g.node("Transpose", g.node("Sum", x, *skips), perm=FIRST)
        y = g.node("GroupNormalization", y, *weights, num_groups=groups, epsilon=0.1, exact=False)
        y = g.node("com.microsoft.QuickGelu", y, alpha=1.0) if activation else y
        return g.node("Transpose", y, perm=LAST)

    name = f"com.microsoft.{'Skip' * bool(skips)}GroupNorm"
    g.fused(name, [x, *weights, *skips], spell, groups=groups, activation=activation, epsilon=0.1)


@step(1)
def embed(g):
    dims, width = [g.dim(), g.dim()], g.random.choice([3, 8, 20])
    ids, segments, mask = (
        g.input(dims, make=lambda shape, _, n=n: g.numbers.integers(0, n, shape, INT32))
        for n in (9, 2, 2)
    )
    tables = [g.weights(*rows, width) for rows in ([9], [33], [2], [], [])]
    common = {"epsilon": 0.1, "outputs": 2, "exact": False}
    if g.random.random() < 0.5:
        g.node("com.microsoft.EmbedLayerNormalization", ids, segments, *tables, mask, **common)
        return
    tables = [g.constant(table.arrays[0] * 4 + 104, BYTE) for table in tables]
    scales, zeros = zip(*(parameters(g) for _ in tables), strict=True)
    operands = ids, segments, *tables, mask, *scales, *zeros
    g.node("com.microsoft.QEmbedLayerNormalization", *operands, **common)


@step(1)
def ask_experts(g):
    x, experts = g.projected(g.some(2), 16), g.random.choice([2, 3, 8])
    name = g.random.choice(["relu", "silu", "swiglu"])
    shapes = [(experts, 32 * (1 + (name == "swiglu")), 16), (experts, 16, 32)]
    operands = [g.clipped(x, -1, 1), g.input([x.dims[0], *fixed(experts)])]
    is_quantised = g.random.randrange(2)
    for shape in shapes:
        if is_quantised:
            packed = g.numbers.integers(0, 256, (*shape[:2], shape[2] // 2))
            operands += [g.constant(packed, BYTE), g.constant(np.full(shape[:2], 1 / 32), FLOAT)]
        else:
            operands.append(g.constant(g.numbers.integers(-2, 3, shape) / 8, FLOAT))
        operands.append(g.random.choice([None, g.weights(*shape[:2])]))
    g.node(
        f"com.microsoft.{'Q' * is_quantised}MoE", *operands, k=g.random.randint(1, 2),
        activation_type=name, swiglu_fusion=int(name == "swiglu"),
        normalize_routing_weights=g.random.randrange(2), exact=False,
    )  # fmt: skip
