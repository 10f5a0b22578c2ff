"""Patterns that passes match, with casts, views and clips where a pass might look through them."""

import numpy as np

from tests.random_graphs import BOOL, BYTE, CHAR, CODE, FLOAT, HALF, INT32, INT64, fixed
from tests.random_steps.drawing import step, window

SHORT = np.dtype("int16")


def cast(g, x, dtype):
    return x if x.dtype == dtype else g.node("Cast", x, to=CODE(dtype))


def disguised(g, x, dtype=FLOAT):
    """After a few operations, most of which change values. It ends as `dtype`."""
    for _ in range(g.random.randint(1, 3)):
        way = g.random.choice(["cast", "cast", "view", "clip", "shift"])
        if way == "cast" or x.dtype == BOOL:
            # A negative float has no unsigned value.
            unsigned = [] if x.dtype.kind == "f" else [BYTE]
            x = cast(g, x, g.random.choice([BOOL, CHAR, SHORT, INT32, FLOAT, *unsigned]))
        elif way == "view":
            axis, last = g.constant([g.axis(x)]), g.constant([-1])
            x = g.node("Slice", x, last, g.constant([-(2**31)]), axis, last)
        elif way == "clip":
            x = g.node("Clip", x, g.constant(1, x.dtype), g.constant(5, x.dtype))
        else:
            x = g.node("Sub", x, g.constant(3, x.dtype))
    return cast(g, x, dtype)


def fed(g, dims):
    """An input, since ONNX Runtime would fold a constant's disguise."""
    return g.input(dims, g.random.choice([BYTE, CHAR, CHAR, FLOAT]))


def dequantised(g, x):
    return g.node("DequantizeLinear", x, g.constant(1 / 16, FLOAT))


@step(3)
def product(g):
    is_convolution, k = g.random.randrange(2), g.random.choice([3, 16, 32])
    x = fed(g, [g.dim(), *fixed(k), g.dim(), g.dim()] if is_convolution else [g.dim(), *fixed(k)])
    attributes = window(g, x) if is_convolution else {}
    shape = (5, k, *attributes["kernel_shape"]) if is_convolution else (k, 5)
    if g.random.randrange(2):
        w = dequantised(g, g.constant(g.numbers.integers(-2, 3, shape), CHAR))
        x = dequantised(g, disguised(g, x, CHAR)) if g.random.randrange(2) else disguised(g, x)
    else:
        w = g.node("Mul", disguised(g, fed(g, fixed(*shape))), g.constant(1 / 64, FLOAT))
        x = cast(g, x, FLOAT)
    g.node("Conv" if is_convolution else "MatMul", x, w, **attributes)


@step(1)
def half_product(g):
    x = g.input([g.dim(), *fixed(16)], HALF)
    g.node("MatMul", disguised(g, x), g.weights(16, 8))


@step(2)
def attention(g):
    batch, length, spot = g.dim(), g.dim(), g.random.choice(["query", "scores", "mask", "weights"])

    def at(place, x, dtype=FLOAT):
        return disguised(g, x, dtype) if place == spot else x

    q, v = (g.input([batch, length, *fixed(8)]) for _ in "qv")
    scores = g.node("MatMul", at("query", q), g.input([batch, *fixed(8), length]))
    scores = g.node("Mul", at("scores", scores), g.constant(1 / 16, FLOAT))
    count = g.node("Gather", g.node("Shape", q), g.constant(1))
    keys = g.node("Range", g.constant(0), count, g.constant(1))
    queries = g.node("Unsqueeze", keys, g.constant([1]))
    shown = g.node("LessOrEqual", at("mask", keys, INT64), queries)
    weights = g.node(
        "Softmax", g.node("Where", shown, scores, g.constant(-1000, FLOAT)), exact=False
    )
    if spot == "weights":
        weights = g.clipped(weights, 0.125, 0.5)
    g.node("MatMul", weights, v)


@step(1)
def byte_table(g):
    x = dequantised(g, disguised(g, g.input([g.dim(), g.dim()], CHAR), CHAR))
    scale, zero = g.constant(1 / 16, FLOAT), g.constant(0, CHAR)
    g.node("QuantizeLinear", disguised(g, x), scale, zero)


@step(1)
def normed_row(g):
    """The norm before a matrix-vector kernel, and the gate beside it."""
    x = g.node("LayerNormalization", g.input(fixed(1, 32)), g.weights(32), exact=False)
    x = g.clipped(x, -0.5, 0.5) if g.random.randrange(2) else x

    def projected():
        packed = g.constant(g.numbers.integers(0, 256, (16, 1, 16)), BYTE)
        sizes = {"K": 32, "N": 16, "bits": 4, "block_size": 32}
        return g.node("com.microsoft.MatMulNBits", x, packed, g.weights(16), exact=False, **sizes)

    g.node("Mul", g.clipped(projected(), -1, 1), projected())


@step(1)
def slice_assignment(g):
    x = g.input([*fixed(8), g.dim()])
    rows = g.node(
        "Range", g.constant(0), g.node("Gather", g.node("Shape", x), g.constant(0)), g.constant(1)
    )
    rows = g.node("Slice", rows, g.constant([0]), g.constant([2]))
    places = g.node("Unsqueeze", disguised(g, rows, INT64), g.constant([1]))
    if any(len(np.unique(each % 8)) < 2 for each in places.arrays):  # The order of writes is open.
        places = g.node("Unsqueeze", rows, g.constant([1]))
    g.node("ScatterND", x, places, g.input([*fixed(2), x.dims[1]]))
