"""Sums of so many terms of one sign that a single float32 accumulator would drift."""

import math

import numpy as np

from tests.random_graphs import FLOAT, RUNS, fixed
from tests.random_steps.unrounded import finish, node, operand

PRECISION = 1e-4
SHORTEST, MAX_ELEMENTS = 30_000, 4_000_000  # The smallest device's buffers hold no more.


def long_dim(g, *beside):
    """One that fits in a tensor with these others."""
    longest = MAX_ELEMENTS // math.prod(max(dim) for dim in beside)
    sizes = [int(longest * (SHORTEST / longest) ** g.random.random() ** 2) for _ in range(RUNS)]
    if g.random.random() < 0.5:
        return (sizes[0],) * RUNS
    if g.random.random() < 0.5:  # A Plan that was made for a short axis may meet a long one.
        sizes[g.random.randrange(RUNS)] = g.random.randint(100, 2000)
    return tuple(sizes)


def few(g):
    return tuple(min(size, 3) for size in g.dim())


def terms(g, dims, varied=False, may_be_weight=False):
    """The fewer their values, the more their rounding errors lean one way."""
    levels = g.random.choice([2, 2, 250] if varied else [1, 1, 2, 250])
    values = np.linspace(g.random.uniform(0.6, 1), g.random.uniform(0.1, 0.3), levels, dtype=FLOAT)
    return operand(
        g, dims, lambda shape: values[g.numbers.integers(0, levels, shape, np.uint8)], may_be_weight
    )


def finish_sum(g, total, length):
    if g.random.random() < 0.6:  # Brought down to where other steps can be fused behind it.
        total = node(g, "Mul", total, g.constant(1 / max(length), FLOAT))
    finish(g, total, PRECISION)


def multiply(g):
    rows, columns, way = g.dim(), g.dim(), g.random.randrange(5)
    depth, flips = long_dim(g, rows + columns), [g.random.randrange(2) for _ in "ab"]
    a = terms(g, [depth, rows] if flips[0] else [rows, depth])
    if way == 0:  # a Gram matrix
        pair = [a, node(g, "Transpose", a)]
        return finish_sum(g, node(g, "MatMul", *pair[:: -1 if flips[0] else 1]), depth)
    b = terms(g, [columns, depth] if flips[1] else [depth, columns], may_be_weight=True)
    if way == 1:
        total = node(g, "Gemm", a, b, transA=flips[0], transB=flips[1])
    elif way == 2:
        equation = f"{('ik', 'ki')[flips[0]]},{('kj', 'jk')[flips[1]]}->ij"
        total = node(g, "Einsum", a, b, equation=equation)
    else:
        pair = [node(g, "Transpose", x) if f else x for x, f in zip((a, b), flips, strict=True)]
        total = node(g, "MatMul", *pair)
    return finish_sum(g, total, depth)


def convolve(g):
    """Over many channels, or with a long kernel."""
    batch, features = few(g), g.random.choice([1, 2, 8])
    if g.random.random() < 0.5:
        depth = fixed(max(long_dim(g, batch, (16,))))
        image = [*depth, *fixed(g.random.randint(3, 4), 4)]
        kernel, groups = [*depth, *fixed(g.random.choice([1, 3]), 1)], 1
        features = min(features, 5)
    else:
        depth = fixed(max(long_dim(g, batch, (features,), (8,))))
        image = [*fixed(2), tuple(size + g.random.randrange(4) for size in depth[0])]
        groups = g.random.choice([1, 2]) if features > 1 else 1
        kernel = [*fixed(2 // groups), *depth]
    x, w = terms(g, [batch, *image]), terms(g, [*fixed(features), *kernel], may_be_weight=True)
    finish_sum(g, node(g, "Conv", x, w, group=groups), depth[0])


def along_an_axis(g, varied=False):
    """A tensor and its long axis, which is contiguous if it is the last."""
    dims = g.random.choice([[], [g.dim()], [g.dim()], [few(g), few(g)]])
    axis = g.random.randint(0, len(dims))
    dims.insert(axis, long_dim(g, *dims))
    return terms(g, dims, varied), axis


def reduce(g):
    x, axis = along_an_axis(g)
    kind = g.random.choice(["Sum", "Sum", "Mean", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"])
    axes = {axis, g.random.choice([axis, g.random.randrange(x.rank)])}
    y = node(g, f"Reduce{kind}", x, g.constant(sorted(axes)), keepdims=g.random.randrange(2))
    if kind in ("Sum", "L1", "SumSquare"):
        return finish_sum(g, y, x.dims[axis])
    return finish(g, y, PRECISION)


def image(g, varied=False):
    dims = [few(g), *fixed(g.random.choice([2, 4])), *[few(g)] * g.random.randrange(2)]
    dims.insert(g.random.randint(2, len(dims)), long_dim(g, *dims))
    return terms(g, dims, varied)


def pool(g):
    # The CPU provider loads GlobalLpPool in no later opset.
    kind = "Lp" if g.opset == 21 and g.random.random() < 0.7 else "Average"
    finish(g, node(g, f"Global{kind}Pool", image(g)), PRECISION)


def normalise(g):
    way = g.random.randrange(5)
    x, axis = (image(g, varied=True), 1) if way < 2 else along_an_axis(g, varied=True)
    if way < 2:
        gain, shift = (terms(g, x.dims[1:2], may_be_weight=True) for _ in "gs")
        op_type, groups = [
            ("InstanceNormalization", {}),
            ("GroupNormalization", {"num_groups": 2}),
        ][way]
        y = node(g, op_type, x, gain, shift, **groups)
    elif way < 4:
        op_type = "RMSNormalization" if way == 2 and g.opset >= 23 else "LayerNormalization"
        y = node(g, op_type, x, terms(g, x.dims[axis:], may_be_weight=True), axis=axis)
    else:
        y = node(g, "LpNormalization", x, axis=axis, p=g.random.choice([1, 2]))
    finish(g, y, PRECISION)


def softmax(g):
    x, axis = along_an_axis(g, varied=True)
    finish(g, node(g, g.random.choice(["Softmax", "LogSoftmax"]), x, axis=axis), PRECISION)


def attend(g):
    """A few queries on many keys."""
    heads, size = fixed(g.random.choice([1, 2]), g.random.choice([4, 8, 16]))
    batch, queries = fixed(1)[0], g.dim()
    keys = long_dim(g, heads, size + queries)
    q, k, v = (terms(g, [batch, heads, length, size]) for length in (queries, keys, keys))
    if g.opset >= 23 and g.random.random() < 0.5:
        return finish(g, node(g, "Attention", q, k, v), PRECISION)
    scores = node(g, "MatMul", q, node(g, "Transpose", k, perm=[0, 1, 3, 2]))
    shares = node(g, "Softmax", node(g, "Mul", scores, g.constant(0.25, FLOAT)))
    return finish(g, node(g, "MatMul", shares, v), PRECISION)


WAYS = [multiply] * 3 + [convolve, reduce, normalise, attend] * 2 + [pool, softmax]
