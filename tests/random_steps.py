"""The ways in which a random graph grows. A step's weight is how often it is drawn."""

import numpy as np

from tests.random_graphs import BOOL, BYTE, CODE, FLOAT, HALF, INT32, INT64, RUNS, DoesNotFit

NUMBERS, ANY, SOME_RANK = (
    (FLOAT, INT64, INT32),
    (FLOAT, INT64, INT32, BOOL, HALF, BYTE),
    range(1, 7),
)
STEPS = []


def step(weight):
    return lambda function: STEPS.extend([function] * weight)


@step(4)
def smooth(g):
    names = "Sigmoid Tanh Erf Softplus Gelu Elu HardSwish LeakyRelu Sin Softsign Mish Selu HardSigmoid Atan Cos Celu"
    g.node(g.random.choice(names.split()), g.pick(), exact=False)


@step(2)
def piecewise(g):
    g.node(g.random.choice(["Relu", "Abs", "Neg", "Identity"]), g.pick(NUMBERS))


@step(2)
def stepped(g):
    g.node(
        g.random.choice(["Floor", "Ceil", "Round", "Sign", "Exp", "Sqrt", "ThresholdedRelu"]),
        g.pick(exact=True),
    )


@step(7)
def binary(g):
    x = g.pick(NUMBERS)
    g.node(
        g.random.choice(["Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"]),
        *g.random.sample([x, g.partner(x)], 2),
    )


@step(1)
def divide(g):
    x, op_type = g.pick(NUMBERS, exact=True), g.random.choice(["Div", "Mod"])
    fmod = {"fmod": int(x.dtype == FLOAT or g.random.random() < 0.5)} if op_type == "Mod" else {}
    g.node(op_type, x, g.constant(g.random.choice([2, -3, 4, 5]), x.dtype), **fmod)


@step(2)
def select(g):
    x = g.pick(NUMBERS, exact=True)
    if not (other := g.partner(x)).exact:
        raise DoesNotFit
    test = g.node(g.random.choice(["Less", "Greater", "Equal", "LessOrEqual"]), x, other)
    if g.random.random() < 0.3:
        test = g.node(g.random.choice(["And", "Or", "Xor"]), test, g.partner(test))
    g.node("Where", test, x, g.partner(x))


@step(3)
def cast(g):
    x, to = g.pick(ANY, exact=True), g.random.choice(ANY)
    if (to == BYTE and any((a < 0).any() or (a > 255).any() for a in x.arrays)) or (
        to == HALF and any((a.astype(to) != a).any() for a in x.arrays)
    ):
        raise DoesNotFit
    g.node("Cast", x, to=CODE(to))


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


@step(5)
def reduce(g):
    op_type = g.random.choice(
        ["Sum", "Sum", "Mean", "Mean", "Max", "Min", "L1", "L2", "LogSumExp", "SumSquare"]
    )
    x = g.pick(NUMBERS if op_type in ("Sum", "Max", "Min") else (FLOAT,), SOME_RANK, filled=True)
    axes, keep = (
        g.random.sample(range(x.rank), g.random.randint(1, min(x.rank, 2))),
        g.random.random() < 0.7,
    )
    y = g.node(
        f"Reduce{op_type}",
        x,
        g.constant(axes),
        keepdims=int(keep),
        exact=op_type in ("Sum", "Max", "Min"),
    )
    if keep and g.random.random() < 0.5:
        g.node("Sub", x, y)


@step(3)
def normalise(g):
    if g.random.random() < 0.6:
        x = g.pick(ranks=SOME_RANK, filled=True)
        return g.node(
            g.random.choice(["Softmax", "LogSoftmax"]),
            x,
            axis=g.random.choice([-1, g.axis(x)]),
            exact=False,
        )
    x = g.pick(ranks=range(3, 7), exact=True, filled=True)
    if g.random.random() < 0.5:
        return g.node("LayerNormalization", x, g.operand(x.dims[-1:]), epsilon=0.1, exact=False)
    return g.node(
        "InstanceNormalization",
        x,
        g.operand(x.dims[1:2]),
        g.operand(x.dims[1:2]),
        epsilon=0.1,
        exact=False,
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


@step(5)
def matmul(g):
    x = g.pick(ranks=SOME_RANK, filled=True)
    batch = x.dims[:-2] if g.random.random() < 0.4 else []
    if x.rank > 1 and g.random.random() < 0.25:
        g.node("MatMul", g.operand([*batch, g.dim(), x.dims[-2]]), x)
    else:
        g.node("MatMul", x, g.operand([*batch, x.dims[-1], g.dim()]))


@step(1)
def attend(g):
    x = g.pick(ranks=(3, 4), filled=True)
    q, k, v = (g.node("MatMul", x, g.operand([x.dims[-1], (8,) * RUNS])) for _ in range(3))
    swap = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    scores = g.node(
        "Mul", g.node("MatMul", q, g.node("Transpose", k, perm=swap)), g.constant(1 / 64, FLOAT)
    )
    g.node("MatMul", g.node("Softmax", scores, exact=False), v)


def window(g, x):
    kernel = [g.random.randint(1, min(3, *dim)) for dim in x.dims[2:]]
    pads = [g.random.randrange(taps) for taps in kernel * 2]
    return {
        "kernel_shape": kernel,
        "pads": pads,
        "strides": g.random.choices([1, 1, 2, 3], k=len(kernel)),
    }


@step(5)
def convolve(g):
    x = g.pick(ranks=(3, 4, 5), filled=True)
    attributes, channels = window(g, x), x.dims[1][0]
    groups = g.random.choice([1, 1, channels, 2 - channels % 2])
    features, kernel = groups * g.random.choice([1, 1, 2, 5, 8]), attributes["kernel_shape"]
    transposed = g.random.random() < 0.25
    shape = [channels, features // groups] if transposed else [features, channels // groups]
    w, bias = (
        g.operand([(size,) * RUNS for size in sizes]) for sizes in (shape + kernel, [features])
    )
    g.node(
        "ConvTranspose" if transposed else "Conv",
        x,
        w,
        g.random.choice([bias, None]),
        group=groups,
        **attributes,
    )


@step(3)
def pool(g):
    x, way = g.pick(ranks=(3, 4), filled=True), g.random.randrange(4)
    if way == 0:
        g.node("MaxPool", x, **window(g, x), ceil_mode=g.random.randrange(2))
    elif way == 1:
        g.node(
            "AveragePool", x, **window(g, x), count_include_pad=g.random.randrange(2), exact=False
        )
    elif way == 2:
        g.node("GlobalAveragePool", x, exact=False)
    else:
        scales = g.constant([1, 1, *g.random.choices([0.5, 1, 2, 4], k=x.rank - 2)], FLOAT)
        mode = g.random.choice(["half_pixel", "asymmetric"])
        g.node(
            "Resize",
            x,
            None,
            scales,
            mode=g.random.choice(["nearest", "linear"]),
            coordinate_transformation_mode=mode,
            exact=False,
        )
