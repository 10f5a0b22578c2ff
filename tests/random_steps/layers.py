"""Steps that reduce, normalise and multiply."""

from tests.random_graphs import FLOAT, fixed
from tests.random_steps.drawing import NUMBERS, SOME_RANK, step


@step(5)
def reduce(g):
    op_type = g.random.choice(
        [
            "Sum",
            "Sum",
            "Mean",
            "Mean",
            "Max",
            "Min",
            "L1",
            "L2",
            "LogSumExp",
            "SumSquare",
            "Prod",
            "LogSum",
        ]
    )
    x = g.pick(NUMBERS if op_type in ("Sum", "Max", "Min") else (FLOAT,), SOME_RANK, filled=True)
    if op_type in ("Prod", "LogSum"):
        x = g.clipped(x, 0.75, 1.25)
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


@step(5)
def matmul(g):
    x = g.pick(ranks=SOME_RANK, filled=True)
    batch = x.dims[:-2] if g.random.random() < 0.4 else []
    if x.rank > 1 and g.random.random() < 0.25:
        g.node("MatMul", g.operand([*batch, g.dim(), x.dims[-2]]), x)
    else:
        g.node("MatMul", x, g.operand([*batch, x.dims[-1], g.dim()]))


@step(4)
def standardise(g):
    x, way = g.some(g.random.choice([3, 4, 4])), g.random.randrange(6)
    gain, shift = g.operand(x.dims[1:2]), g.operand(x.dims[1:2])
    if way == 0:
        op_type = g.random.choice(["RMSNormalization", "SimplifiedLayerNormalization"])
        g.node(op_type, x, g.operand(x.dims[-1:]), epsilon=0.1, exact=False)
    elif way == 1:
        groups = g.random.choice([1, 2, x.dims[1][0]])
        g.node("GroupNormalization", x, gain, shift, num_groups=groups, epsilon=0.1, exact=False)
    elif way == 2:
        variance = g.node("Abs", g.operand(x.dims[1:2]))
        g.node(
            "BatchNormalization",
            x,
            gain,
            shift,
            g.operand(x.dims[1:2]),
            variance,
            epsilon=0.1,
            exact=False,
        )
    elif way == 3:  # It has no epsilon to speak of, so the values must be well spread.
        axis = g.random.randrange(x.rank)
        spread = g.node("Concat", x, g.node("Add", x, g.constant(8, FLOAT)), axis=axis)
        g.node(
            "MeanVarianceNormalization",
            g.clipped(spread, -3, 10),
            axes=[axis],
            exact=False,
        )
    elif way == 4:
        g.node("LpNormalization", x, axis=g.axis(x), p=g.random.choice([1, 2]), exact=False)
    else:
        g.node("LRN", x, size=g.random.choice([1, 3, 5]), alpha=0.5, exact=False)


@step(3)
def multiply(g):
    way = g.random.randrange(4)
    x = g.some(2 if way == 0 else 3)
    if way < 2:
        flips, columns = {"transA": g.random.randrange(2), "transB": g.random.randrange(2)}, g.dim()
        dims = [x.dims[-1 - flips["transA"]], columns][:: -1 if flips["transB"] else 1]
        if way == 0:
            g.node(
                "Gemm",
                x,
                g.operand(dims),
                g.random.choice([None, g.operand([columns])]),
                alpha=0.5,
                beta=2.0,
                **flips,
            )
        else:
            g.node("com.microsoft.FusedMatMul", x, g.operand(dims), alpha=0.5, **flips)
    elif way == 2:
        sizes = dict(zip("abcd", [*x.dims, g.dim()], strict=True))
        other = "".join(g.random.sample("abcd", g.random.randint(1, 3)))
        letters = sorted({*"abc", *other})
        result = "".join(g.random.sample(letters, g.random.randint(0, 3)))
        g.node(
            "Einsum",
            x,
            g.operand([sizes[letter] for letter in other]),
            equation=f"abc,{other}->{result}",
        )
    else:
        g.node("Det", g.operand([g.dim(), *fixed(g.random.randint(1, 3)) * 2]), exact=False)


@step(1)
def loss(g):
    x = g.some(g.random.randint(2, 4))
    labels = g.positions(x.dims[:1] + x.dims[2:], x.dims[1])
    weights = g.node("Exp", g.input(x.dims[1:2]), exact=False) if g.random.random() < 0.5 else None
    g.node(
        g.random.choice(["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"]),
        x, labels, *[weights] * bool(weights), reduction=g.random.choice(["none", "sum", "mean"]), exact=False,
    )  # fmt: skip
