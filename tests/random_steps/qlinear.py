"""Steps of the operators on bytes that ONNX Runtime's quantiser writes."""

from tests.random_graphs import BOOL, BYTE, CHAR, FLOAT, INT32, RUNS, fixed
from tests.random_steps.drawing import step, window
from tests.random_steps.quantised import parameters, small_weights


def as_bytes(g, x, dtype):
    """The bytes, their scale and their zero point."""
    both = parameters(g, dtype)
    return g.node("QuantizeLinear", x, *both), *both


def some_bytes(g, rank):
    return as_bytes(g, g.some(rank), g.random.choice([BYTE, CHAR]))


@step(2)
def combine_bytes(g):
    x, dtype = g.some(g.random.randint(1, 4)), g.random.choice([BYTE, CHAR])
    name, a, result = (
        g.random.choice(["Add", "Mul", "Where", "Concat"]),
        as_bytes(g, x, dtype),
        parameters(g, dtype),
    )
    other = g.input(x.dims) if name == "Concat" else g.partner(x)
    b = as_bytes(g, other if other.exact else x, dtype)
    if name == "Concat":
        y = g.node("com.microsoft.QLinearConcat", *result, *a, *b, axis=g.axis(x))
    else:
        condition = [g.partner(x, BOOL)] if name == "Where" else []
        y = g.node(f"com.microsoft.QLinear{name}", *condition, *a, *b, *result)
    g.node("DequantizeLinear", y, *result)


@step(2)
def map_bytes(g):
    x = some_bytes(g, 4)
    result, way = parameters(g, x[0].dtype), g.random.randrange(3)
    if way == 0:
        y = g.node("com.microsoft.QLinearLeakyRelu", *x, *result, alpha=0.25)
    elif way == 1:  # No sigmoid of a multiple of an eighth lies next to a tie.
        y = g.node("com.microsoft.QLinearSigmoid", *x, *result)
    else:
        last = g.random.randrange(2)
        kernel = [min(2, *dim) for dim in x[0].dims[2 - last : 4 - last]]
        pool = "com.microsoft.QLinearAveragePool"
        y = g.node(pool, *x, *result, kernel_shape=kernel, channels_last=last)
    g.node("DequantizeLinear", y, *result)


@step(1)
def divide_bytes(g):
    """A quotient may lie next to a tie, so the result may be one level off."""
    x, way = some_bytes(g, g.random.randint(3, 4)), g.random.randrange(3)
    dtype, axis = x[0].dtype, g.axis(x[0])
    result = g.constant(1 / 16, FLOAT), g.constant(101 * (dtype == BYTE), dtype)

    def mean():
        floats = g.node("ReduceMean", g.node("DequantizeLinear", *x), g.constant([axis]))
        return g.node("QuantizeLinear", floats, *result)

    if way == 0:
        y = g.fused("com.microsoft.QLinearReduceMean", [*x, *result], mean, axes=[axis], keepdims=1)
    elif way == 1:
        y = g.node("com.microsoft.QLinearSoftmax", *x, *result, axis=axis, opset=g.opset)
    else:
        last = g.random.randrange(2)
        y = g.node("com.microsoft.QLinearGlobalAveragePool", *x, *result, channels_last=last)
    y = g.node("DequantizeLinear", y, *result, exact=False)
    y.precision, y.scale = 1 / 16, (1,) * RUNS
    del g.values[-2:]
    g.apart.append(y)


@step(1)
def convolve_bytes_channels_last(g):
    x = g.some(4)
    attributes, (q, *given) = window(g, x), as_bytes(g, x, BYTE)
    q, result = g.node("Transpose", q, perm=[0, 2, 3, 1]), parameters(g)
    if g.random.random() < 0.5:
        y = g.node("com.microsoft.NhwcMaxPool", q, **attributes)
    else:
        w = small_weights(g, 5, x.dims[1][0], *attributes["kernel_shape"])
        weights = w, g.constant(0.25, FLOAT), g.constant(0, CHAR)
        call = "com.microsoft.QLinearConv"
        y = g.node(call, q, *given, *weights, *result, channels_last=1, **attributes)
    g.node("DequantizeLinear", y, *result)


@step(2)
def multiply_bytes_and_scale(g):
    way = g.random.randrange(3)
    x, columns = g.some(2 if way == 0 else g.random.randint(2, 3)), g.random.choice([1, 5, 16])
    w, bias = small_weights(g, x.dims[-1][0], columns), g.random.choice([None, g.weights(columns)])
    w_scale, w_zero = parameters(g, CHAR, g.random.choice([(), (columns,)]))
    if way == 2:
        g.node("com.microsoft.DynamicQuantizeMatMul", x, w, w_scale, w_zero, bias, exact=False)
        return
    q, scale, zero = as_bytes(g, x, BYTE)
    if way == 1:
        g.node("com.microsoft.MatMulIntegerToFloat", q, w, scale, w_scale, zero, w_zero, bias)
    else:
        bias, result = (
            bias and g.operand(fixed(columns), INT32),
            parameters(g) * g.random.randrange(2),
        )
        g.node("com.microsoft.QGemm", q, scale, zero, w, w_scale, w_zero, bias, *result, alpha=0.5)


@step(1)
def attend_to_bytes(g):
    x, heads = g.some(3), g.random.choice([1, 2])
    q, scale, zero = as_bytes(g, g.clipped(x, -2, 2), BYTE)
    g.node(
        "com.microsoft.QAttention", q, small_weights(g, x.dims[2][0], 12 * heads),
        g.weights(12 * heads), scale, g.constant(1 / 32, FLOAT),
        g.random.choice([None, g.lengths(*x.dims[:2])]), zero,
        num_heads=heads, unidirectional=g.random.randrange(2), exact=False,
    )  # fmt: skip


@step(1)
def look_up_blocks(g):
    bits, blocks = g.random.choice([4, 8]), g.random.choice([1, 2, 3])
    data, zeros = (
        g.constant(g.numbers.integers(0, 256, (9, -(-count * bits // 8))), BYTE)
        for count in (16 * blocks, blocks)
    )
    scales = g.constant(2.0 ** g.numbers.integers(-5, -2, (9, blocks)), FLOAT)
    g.node(
        "com.microsoft.GatherBlockQuantized", data, g.positions([g.dim(), g.dim()], (9, 9)), scales,
        g.random.choice([None, zeros]), bits=bits, block_size=16,
    )  # fmt: skip


@step(1)
def multiply_by_levels(g):
    x, columns = g.some(g.random.randint(2, 3)), g.random.choice([1, 7, 32])
    count = x.dims[-1][0] * columns
    g.node(
        "com.microsoft.MatMulBnb4", x, g.constant(g.numbers.integers(0, 256, -(-count // 2)), BYTE),
        g.weights(-(-count // 16)), K=x.dims[-1][0], N=columns, block_size=16,
        quant_type=g.random.randrange(2), exact=False,
    )  # fmt: skip
