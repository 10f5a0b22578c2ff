"""Steps that move, pick and order elements."""

import numpy as np
from onnx import numpy_helper

from tests.random_graphs import (
    BOOL,
    CODE,
    FLOAT,
    INT64,
    RUNS,
    fixed,
)
from tests.random_steps.drawing import ANY, NUMBERS, SOME_RANK, step


@step(3)
def transpose(g):
    x = g.pick(ANY, range(2, 7))
    g.node("Transpose", x, perm=g.random.sample(range(x.rank), x.rank))


@step(4)
def reshape(g):
    x, way = g.pick(ANY, SOME_RANK, filled=True), g.random.randrange(5)
    if way == 0:
        g.node("Flatten", x, axis=g.axis(x))
    elif way == 1:
        g.node("Unsqueeze", x, g.constant([g.axis(x)]))
    elif way == 2:
        g.node(
            "Reshape",
            x,
            g.constant(
                [0] * g.random.randrange(x.rank)
                + g.random.sample([-1, g.random.choice([1, 2, 3, 4])], 2)
            ),
        )
    elif way == 3:  # from its own shape, as exporters do
        shape = g.node(
            "Gather", g.node("Shape", x), g.constant(g.random.sample(range(x.rank), x.rank))
        )
        g.node("Reshape", x, shape)
    else:
        g.node(
            "Reshape",
            x,
            g.input([(2,) * RUNS], make=lambda _, run: np.array([-1, x.dims[-1][run]])),
        )


@step(3)
def cut(g):
    x = g.pick(ANY, SOME_RANK)
    if g.random.random() < 0.3:
        return g.node("Split", x, outputs=2, num_outputs=2, axis=g.axis(x))
    step = g.random.choice([1, 1, 1, 2, 3, -1, -2])
    start, end = (g.random.choice([0, 1, 2, -2, -99]), g.random.choice([3, -1, 99, 2**62]))[
        :: 1 if step > 0 else -1
    ]
    fed = (
        g.input([(1,) * RUNS], make=lambda _, run: np.array([start + run]))
        if g.random.random() < 0.3
        else g.constant([start])
    )
    return g.node(
        "Slice", x, fed, g.constant([min(end, 99)]), g.constant([g.axis(x)]), g.constant([step])
    )


@step(3)
def concat(g):
    x = g.pick(ANY, SOME_RANK)
    axis, dims = g.axis(x), x.dims
    dims[axis] = g.random.choice([dims[axis], g.dim()])
    g.node(
        "Concat",
        *g.random.sample([x, g.operand(dims, x.dtype), x], g.random.choice([2, 3])),
        axis=axis,
    )


@step(3)
def grow(g):
    x, way = g.pick(NUMBERS, SOME_RANK, filled=True), g.random.randrange(4)
    if way == 0:
        g.node("Tile", x, g.constant(g.random.choices([1, 1, 2, 3], k=x.rank)))
    elif way == 1:
        g.node("Expand", x, g.constant([2] + [1] * x.rank))
    else:
        mode = g.random.choice(["constant", "constant", "edge", "reflect", "wrap"])
        pads = [g.random.randint(0, min(3, min(dim) - 1)) for dim in x.dims * 2]
        g.node("Pad", x, g.constant(pads), g.constant(1, x.dtype), mode=mode)


@step(3)
def gather(g):
    x = g.pick(ANY, SOME_RANK, filled=True)
    axis, way = g.axis(x), g.random.randrange(3)

    def indices(dims):
        return g.input(
            dims,
            make=lambda shape, run: np.asarray(
                g.numbers.integers(-x.dims[axis][run], x.dims[axis][run], shape)
            ),
        )

    if way == 0:
        g.node("Gather", x, indices([g.dim() for _ in range(g.random.randrange(3))]), axis=axis)
    elif way == 1:
        g.node("GatherElements", x, indices(x.dims), axis=axis)
    else:
        reduction = g.random.choice(["none", "add", "max"] if x.dtype in NUMBERS else ["none"])
        g.node(
            "ScatterElements",
            x,
            indices(x.dims),
            g.operand(x.dims, x.dtype),
            axis=axis,
            reduction=reduction,
        )


@step(3)
def in_order(g):
    x, way = g.pick(NUMBERS, SOME_RANK, exact=True, filled=True), g.random.randrange(5)
    if way == 0:
        g.node(
            "CumSum",
            x,
            g.constant(g.axis(x)),
            reverse=g.random.randrange(2),
            exclusive=g.random.randrange(2),
        )
    elif way == 1:
        g.node(
            g.random.choice(["ArgMax", "ArgMin"]),
            x,
            axis=g.axis(x),
            keepdims=g.random.randrange(2),
            select_last_index=g.random.randrange(2),
        )
    elif way == 2:
        g.node(
            "TopK",
            x,
            g.constant([g.random.randint(1, 3)]),
            outputs=2,
            axis=g.axis(x),
            largest=g.random.randrange(2),
        )
    elif way == 3:
        g.node("NonZero", x)
    else:
        g.node("Trilu", x, upper=g.random.randrange(2))


@step(2)
def from_a_shape(g):
    x, way = g.pick(ANY, SOME_RANK, filled=True), g.random.randrange(5)
    if way == 0:
        g.node(
            "ConstantOfShape",
            g.node("Shape", x),
            value=numpy_helper.from_array(np.array([2], FLOAT)),
        )
    elif way == 1:
        ends = [g.constant(g.random.randint(-2, 3)), g.node("Size", x)]
        g.node("Range", *ends, g.constant(g.random.choice([1, 2, 7])))
    elif way == 2:
        g.node("EyeLike", g.some(2), k=g.random.randint(-2, 2))
    elif way == 3:
        g.node("CenterCropPad", x, g.constant([g.random.randint(1, 9)]), axes=[g.axis(x)])
    else:
        axis = g.constant([g.axis(x)])
        g.node("Squeeze", g.node("Slice", x, g.constant([0]), g.constant([1]), axis), axis)


def tuples(g, dims, count):
    """Distinct indices into these leading axes."""

    def make(_, run):
        shape = [dim[run] for dim in dims]
        chosen = g.numbers.permutation(np.prod(shape))[:count]
        return np.stack(np.unravel_index(chosen, shape), axis=-1)

    return g.input(fixed(count, len(dims)), make=make)


@step(3)
def by_tuples(g):
    x, way = g.pick(NUMBERS, SOME_RANK, filled=True), g.random.randrange(3)
    leading = x.dims[: g.random.randint(1, x.rank)]
    count = g.random.randint(1, min(5, *np.prod(leading, axis=0)))
    indices = tuples(g, leading, count)
    if way == 0:
        g.node("GatherND", x, indices)
    elif way == 1:
        updates = g.operand(fixed(count) + x.dims[len(leading) :], x.dtype)
        g.node(
            "ScatterND",
            x,
            indices,
            updates,
            reduction=g.random.choice(["none", "add", "mul", "min"]),
        )
    else:
        axis = g.axis(x)
        dims = x.dims
        dims[axis] = (1,) * RUNS
        g.node("Scatter", x, g.positions(dims, x.dims[axis]), g.operand(dims, x.dtype), axis=axis)


@step(3)
def by_values(g):
    x, way = g.pick(ranks=SOME_RANK, exact=True, filled=True), g.random.randrange(5)
    axis = g.axis(x)
    if way == 0:
        g.node("Compress", x, g.operand([x.dims[axis]], BOOL), axis=axis)
    elif way == 1:
        g.node("Unique", x, outputs=g.random.randint(1, 4), sorted=g.random.randrange(2))
    elif way == 2:
        g.node("Hardmax", x, axis=axis)
    elif way == 3:
        g.node(
            "OneHot",
            g.node("Cast", x, to=CODE(INT64)),
            g.constant(5),
            g.constant([-1, 2], FLOAT),
            axis=axis,
        )
    else:
        x = g.clipped(x, -1, 1.25)
        g.node(
            "CumProd",
            x,
            g.constant(axis),
            reverse=g.random.randrange(2),
            exclusive=g.random.randrange(2),
            exact=False,
        )
