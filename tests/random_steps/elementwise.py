"""Steps that work on each element alone."""

from tests.random_graphs import BYTE, CHAR, CODE, FLOAT, HALF, INT32, INT64, DoesNotFit
from tests.random_steps.drawing import ANY, NUMBERS, SOME_RANK, step


@step(4)
def smooth(g):
    names = """Sigmoid Tanh Erf Softplus Gelu Elu HardSwish LeakyRelu Sin Softsign Mish Selu HardSigmoid Atan Cos
    Celu Asinh com.microsoft.Gelu com.microsoft.QuickGelu com.microsoft.FastGelu"""
    g.node(g.random.choice(names.split()), g.pick(), exact=False)


@step(2)
def piecewise(g):
    g.node(g.random.choice(["Relu", "Abs", "Neg", "Identity", "Dropout"]), g.pick(NUMBERS))


@step(2)
def stepped(g):
    g.node(
        g.random.choice(
            [
                "Floor",
                "Ceil",
                "Round",
                "Sign",
                "Exp",
                "ThresholdedRelu",
                "Shrink",
                "IsNaN",
                "IsInf",
            ]
        ),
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
    test = g.node(
        g.random.choice(["Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual"]), x, other
    )
    if g.random.random() < 0.3:
        test = g.node(g.random.choice(["And", "Or", "Xor"]), test, g.partner(test))
    test = g.node("Not", test) if g.random.random() < 0.2 else test
    g.node("Where", test, x, g.partner(x))


@step(3)
def cast(g):
    x, to = g.pick(ANY, exact=True), g.random.choice(ANY)
    if (to == BYTE and any((a < 0).any() or (a > 255).any() for a in x.arrays)) or (
        to == HALF and any((a.astype(to) != a).any() for a in x.arrays)
    ):
        raise DoesNotFit
    if g.random.random() < 0.2:
        return g.node("CastLike", x, g.constant(0, to))
    return g.node("Cast", x, to=CODE(to))


DOMAINS = {
    "Sqrt": (0, 50), "Log": (0.25, 50), "Reciprocal": (0.25, 50), "Acosh": (1, 50), "Tan": (-1.25, 1.25),
    "Asin": (-1, 1), "Acos": (-1, 1), "Atanh": (-0.75, 0.75), "Sinh": (-4, 4), "Cosh": (-4, 4),
}  # fmt: skip


@step(2)
def within_a_domain(g):
    op_type = g.random.choice(list(DOMAINS))
    x = g.clipped(g.pick(exact=True), *DOMAINS[op_type])
    g.node(op_type, x, exact=False)


@step(2)
def gated(g):
    x, way = g.pick(ranks=SOME_RANK), g.random.randrange(5)
    if way == 0:
        g.node("PRelu", x, g.partner(x))
    elif way == 1:
        g.node("Swish", x, alpha=0.5, exact=False)
    elif way == 2:
        g.node(
            f"com.microsoft.{g.random.choice(['Bias', 'Fast'])}Gelu",
            x,
            g.operand(x.dims[-1:]),
            exact=False,
        )
    elif way == 3:
        g.node(
            "Pow",
            x,
            g.constant(g.random.choice([1, 2, 3]), g.random.choice([FLOAT, INT64])),
            exact=False,
        )
    else:
        g.node(
            g.random.choice(["Sum", "Mean"]), x, g.operand(x.dims), g.operand(x.dims), exact=False
        )


@step(2)
def bits(g):
    x, way = (
        g.some(g.random.randint(1, 3), g.random.choice([INT32, INT64, BYTE])),
        g.random.randrange(4),
    )
    if way == 0:
        g.node("BitwiseNot", x)
    elif way == 1 and x.dtype == BYTE:
        g.node(
            "BitShift",
            x,
            g.constant(g.random.randrange(8), BYTE),
            direction=g.random.choice(["LEFT", "RIGHT"]),
        )
    elif way == 2 and x.dtype == BYTE:
        g.node("Cast", g.node("BitCast", x, to=CODE(CHAR)), to=CODE(FLOAT))
    else:
        g.node(f"Bitwise{g.random.choice(['And', 'Or', 'Xor'])}", x, g.partner(x))
