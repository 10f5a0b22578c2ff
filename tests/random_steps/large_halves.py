"""Runs of float16 nodes that pass 65,504 on the way to results that are back in range.

The CPU provider computes such a run in float32. Here each large value has several readers, so that
fusion stores some.
"""

import numpy as np

from tests.random_graphs import HALF, DoesNotFit, fixed, magnitudes
from tests.random_steps.unrounded import finish, node, operand

PRECISION = 8 * 2**-11  # A value that is in range may be rounded at each node of a run.


def halves(g, dims, signed=False, may_be_weight=False):
    high = g.random.choice([150, 400, 1000])

    def make(shape):
        signs = g.numbers.choice([-1, 1], shape) if signed else 1
        return (g.numbers.uniform(high / 4, high, shape) * signs).astype(HALF)

    return operand(g, dims, make, may_be_weight)


def width(g):
    return g.random.choice([g.dim(), *fixed(64, 200, 1024)])


def overflowing(value):
    if max(magnitudes(value.unrounded)) <= 65_504:
        raise DoesNotFit
    return value


def squares(g, x):
    way = g.random.randrange(3)
    return node(g, "Mul", x, x) if way else node(g, "Pow", x, g.constant(2, HALF))


def cosines(g):
    x = halves(g, [g.dim(), width(g)], signed=True)
    norms = node(g, "Sqrt", node(g, "ReduceSum", squares(g, x), g.constant([1])))
    products = overflowing(node(g, "MatMul", x, node(g, "Transpose", x)))
    bounds = node(g, "Mul", norms, node(g, "Transpose", norms))
    finish(g, node(g, "Div", products, bounds), PRECISION)


def root_mean_square(g):
    x = halves(g, [g.dim(), width(g)], signed=True)
    powers = squares(g, x)
    op_type = g.random.choice(["ReduceMean", "ReduceSum"])
    total = overflowing(node(g, op_type, powers, g.constant([g.axis(x)])))
    finish(g, node(g, "Div", x, node(g, "Sqrt", total)), PRECISION)
    finish(g, node(g, "Div", powers, total), PRECISION)


def large(g):
    """All of one sign, so that no later sum magnifies a rounding."""
    way, depth = g.random.randrange(6), width(g)
    if way == 0:
        x = halves(g, [g.dim(), *fixed(max(depth)), g.dim()])
        w = halves(g, fixed(g.random.choice([1, 8]), max(depth), 3), may_be_weight=True)
        return node(g, "Conv", x, w, pads=[1, 1])
    x = halves(g, [g.dim(), depth])
    if way == 1:
        return node(g, "Mul", x, halves(g, [depth], may_be_weight=True))
    if way == 2:
        op_type = g.random.choice(["ReduceSum", "ReduceSumSquare"])
        return node(g, op_type, x, g.constant([g.axis(x)]))
    w = halves(g, [depth, g.dim()], may_be_weight=True)
    return node(g, "Gemm" if way == 3 else "MatMul", x, w)


def still_large(g, x):
    way = g.random.randrange(8)
    if way == 0:
        return node(g, "Transpose", x)
    if way == 1:
        return node(g, "Concat", x, x, axis=g.axis(x))
    if way == 2:
        return node(g, "Add", x, node(g, "ReduceMean", x, g.constant([g.axis(x)])))
    return node(g, "Relu", x) if way == 3 else x


def back_in_range(g, x, way):
    if way == 0:
        op_type = g.random.choice(["ReduceMax", "ReduceSum", "ReduceL2"])
        return node(g, "Div", x, node(g, op_type, x, g.constant([g.axis(x)])))
    if way == 1:
        return node(g, g.random.choice(["Sqrt", "Log"]), x)
    if way == 2:
        return node(g, "Mul", x, g.constant(2**-14, HALF))
    w = operand(g, [x.dims[-1], g.dim()], lambda shape: np.full(shape, 2**-14, HALF), True)
    return node(g, "Sqrt", node(g, "MatMul", x, w))


def several_readers(g):
    x = still_large(g, overflowing(large(g)))
    for way in g.random.sample(range(4), 2):
        finish(g, back_in_range(g, x, way), PRECISION)


WAYS = [cosines, root_mean_square, several_readers, several_readers, several_readers]
