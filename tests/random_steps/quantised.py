"""Steps on quantised values. Scales are powers of two, so that no rounding is in doubt."""

from tests.random_graphs import BYTE, CHAR, CODE, FLOAT, INT32, fixed
from tests.random_steps.drawing import SOME_RANK, step, window


def parameters(g, dtype=BYTE, count=()):
    """A scale and a zero point."""
    scale = g.constant(2.0 ** g.numbers.integers(-3, 1, count), FLOAT)
    return scale, g.constant(g.numbers.integers(0, 9, count) + 100 * (dtype == BYTE), dtype)


def small_weights(g, *shape):
    """The CPU provider's sums of larger ones saturate on some processors."""
    return g.constant(g.numbers.integers(-2, 3, shape), CHAR)


@step(2)
def round_trip(g):
    x, domain = (
        g.pick(ranks=SOME_RANK, exact=True, filled=True),
        g.random.choice(["", "", "com.microsoft."]),
    )
    axis = g.axis(x)
    both = parameters(g, g.random.choice([BYTE, CHAR]), g.random.choice([(), x.dims[axis][:1]]))
    g.node(
        f"{domain}DequantizeLinear",
        g.node(f"{domain}QuantizeLinear", x, *both, axis=axis),
        *both,
        axis=axis,
    )


@step(3)
def multiply_bytes(g):
    is_convolution, way = g.random.randrange(2), g.random.randrange(3)
    x = g.some(4 if is_convolution else g.random.randint(2, 3))
    attributes = window(g, x) if is_convolution else {}
    features = g.random.choice([1, 5, 16])
    shape = (
        (features, x.dims[1][0], *attributes["kernel_shape"])
        if is_convolution
        else (x.dims[-1][0], features)
    )
    w, w_zero = small_weights(g, *shape), g.constant(g.random.randrange(2), CHAR)
    if way == 0:
        q = g.node("DynamicQuantizeLinear", x, outputs=3)
        scale, zero = g.values[-2:]
    else:
        scale, zero = parameters(g)
        q = g.node("QuantizeLinear", x, scale, zero)
    if way < 2:
        total = g.node(
            "ConvInteger" if is_convolution else "MatMulInteger", q, w, zero, w_zero, **attributes
        )
        g.node("Mul", g.node("Cast", total, to=CODE(FLOAT)), scale)
    else:
        result = parameters(g)
        op_type = "QLinearConv" if is_convolution else "QLinearMatMul"
        y = g.node(
            op_type, q, scale, zero, w, g.constant(0.25, FLOAT), w_zero, *result, **attributes
        )
        g.node("DequantizeLinear", y, *result)


@step(1)
def multiply_nibbles(g):
    x, block = g.some(g.random.randint(2, 3)), g.random.choice([16, 32])
    depth, columns, bits = x.dims[-1][0], g.random.choice([1, 7, 32]), g.random.choice([4, 8])
    blocks = -(-depth // block)
    packed = g.constant(g.numbers.integers(0, 256, (columns, blocks, block * bits // 8)), BYTE)
    scales = g.constant(2.0 ** g.numbers.integers(-bits, 2 - bits, (columns, blocks)), FLOAT)
    zeros = g.constant(g.numbers.integers(0, 256, (columns, -(-blocks * bits // 8))), BYTE)
    groups = g.constant(g.numbers.integers(0, blocks, depth), INT32)
    more = g.random.choice([[], [zeros], [None, groups] * (bits == 4)])
    g.node(
        "com.microsoft.MatMulNBits", x, packed, scales, *more,
        K=depth, N=columns, bits=bits, block_size=block, exact=False,
    )  # fmt: skip


@step(1)
def recur_on_bytes(g):
    """One step, on values that survive the CPU provider's rounding to eight bits."""

    def levels(shape, _):
        values = g.numbers.integers(0, 256, shape)
        values[..., :2] = 0, 255
        return (values / 64).astype(FLOAT)

    x, hidden = g.input([*fixed(1), g.dim(), *fixed(6)], make=levels), g.random.choice([2, 8])
    both = g.constant([0.125], FLOAT), g.constant([0], CHAR)
    g.node(
        "com.microsoft.DynamicQuantizeLSTM", x, *(small_weights(g, 1, size, 4 * hidden) for size in (6, hidden)),
        g.weights(1, 8 * hidden), *[None] * 4, *both, *both, hidden_size=hidden, exact=False,
    )  # fmt: skip
