"""Builds random graphs, a node at a time, trying each on the CPU provider to learn its shapes.

Inputs are small multiples of a quarter. A value that has only been through arithmetic which is exact
on those is `exact`, and only such values meet operators that would magnify a rounding difference.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.support import on_cpu

RUNS = 2
OPSET = 21
FLOAT, INT64, INT32, BOOL, HALF, BYTE = map(
    np.dtype, ("float32", "int64", "int32", "bool", "float16", "uint8")
)
CODE = helper.np_dtype_to_tensor_dtype


@dataclass(eq=False)
class Value:
    name: str
    arrays: list  # one for each run
    exact: bool = True

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def dims(self):
        """Each as its size in every run."""
        return list(zip(*(array.shape for array in self.arrays), strict=True))


class DoesNotFit(Exception):
    pass


def make_model(nodes, inputs, constants, outputs):
    graph = helper.make_graph(
        nodes, "g", inputs, [onnx.ValueInfoProto(name=name) for name in outputs], constants
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)


class RandomGraph:
    def __init__(self, random):
        self.random, self.numbers = random, np.random.default_rng(random.getrandbits(32))
        self.nodes, self.inputs, self.constants, self.values, self.count = [], [], [], [], 0
        self.input([self.dim() for _ in range(random.choice([1, 2, 2, 3, 3, 4, 4, 4, 5]))])
        wanted = random.randint(2, 8)
        for _ in range(40):
            mark = [len(part) for part in (self.nodes, self.inputs, self.constants, self.values)]
            try:
                random.choice(STEPS)(self)
            except DoesNotFit:
                for part, length in zip(
                    (self.nodes, self.inputs, self.constants, self.values), mark, strict=True
                ):
                    del part[length:]
            if len(self.nodes) >= wanted:
                break
        read = {name for node in self.nodes for name in node.input}
        made = [value for value in self.values if value not in self.inputs]
        self.outputs = [value for value in made if value.name not in read or random.random() < 0.15]

    def model(self):
        named = self.random.random() < 0.7
        inputs = [
            helper.make_tensor_value_info(
                v.name,
                CODE(v.dtype),
                [
                    d[0] if len(set(d)) == 1 else f"d{d[0]}_{d[1]}" if named else None
                    for d in v.dims
                ],
            )
            for v in self.inputs
        ]
        return make_model(
            self.nodes, inputs, self.constants, [value.name for value in self.outputs]
        )

    def feeds(self):
        return [{value.name: value.arrays[run] for value in self.inputs} for run in range(RUNS)]

    # Operands

    def fresh(self):
        self.count += 1
        return f"v{self.count}"

    def dim(self):
        sizes = [1, 2, 2, 3, 3, 4, 5, 7, 8, 12, 16, 17, 33]
        return (
            tuple(self.random.choices(sizes, k=RUNS))
            if self.random.random() < 0.4
            else (self.random.choice(sizes),) * RUNS
        )

    def data(self, shape, dtype):
        if self.values and np.prod(shape) > 400_000:
            raise DoesNotFit
        numbers = self.numbers.integers(-8, 9, shape)
        return np.asarray(
            {"f": numbers / 4, "b": numbers > 0, "u": abs(numbers)}.get(dtype.kind, numbers), dtype
        )

    def input(self, dims, dtype=FLOAT, make=None):
        shapes = [tuple(dim[run] for dim in dims) for run in range(RUNS)]
        value = Value(
            self.fresh(),
            [
                make(shape, run) if make else self.data(shape, dtype)
                for run, shape in enumerate(shapes)
            ],
        )
        self.inputs.append(value)
        self.values += [] if make else [value]
        return value

    def constant(self, array, dtype=INT64):
        value = Value(self.fresh(), [np.asarray(array, dtype)] * RUNS)
        self.constants.append(numpy_helper.from_array(value.arrays[0], value.name))
        return value

    def operand(self, dims, dtype=FLOAT):
        """An existing value of this shape, a weight, or a new input."""
        known = [value for value in self.values if value.dims == dims and value.dtype == dtype]
        if known and self.random.random() < 0.6:
            return self.random.choice(known)
        if all(len(set(dim)) == 1 for dim in dims) and self.random.random() < 0.7:
            return self.constant(self.data([dim[0] for dim in dims], dtype), dtype)
        return self.input(dims, dtype)

    def partner(self, x, dtype=None):
        dims = [dim if self.random.random() < 0.7 else (1,) * RUNS for dim in x.dims]
        return self.operand(
            dims[self.random.choice([0, 0, 1, x.rank]) :], x.dtype if dtype is None else dtype
        )

    def pick(self, types=(FLOAT,), ranks=range(7), exact=False, filled=False):
        fitting = [
            v for v in self.values if v.dtype in types and v.rank in ranks and v.exact >= exact
        ]
        fitting = [v for v in fitting if not filled or all(array.size for array in v.arrays)]
        if not fitting:
            raise DoesNotFit
        return fitting[-1] if self.random.random() < 0.7 else self.random.choice(fitting)

    def axis(self, x):
        return self.random.randrange(-x.rank, x.rank)

    def node(self, op_type, *operands, outputs=1, exact=True, **attributes):
        names = [self.fresh() for _ in range(outputs)]
        node = helper.make_node(
            op_type, [v.name if v else "" for v in operands], names, f"n{names[0]}", **attributes
        )
        given = {v.name: v for v in operands if v}
        inputs = [
            helper.make_tensor_value_info(name, CODE(v.dtype), [None] * v.rank)
            for name, v in given.items()
        ]
        try:
            session = on_cpu(make_model([node], inputs, [], names))
            runs = [
                session.run(None, {name: v.arrays[run] for name, v in given.items()})
                for run in range(RUNS)
            ]
        except Exception as error:
            raise DoesNotFit from error
        results = [
            Value(name, list(arrays))
            for name, arrays in zip(names, zip(*runs, strict=True), strict=True)
        ]
        for value in results:
            arrays = [array.astype(float) for array in value.arrays]
            if (
                len({a.ndim for a in arrays}) > 1
                or value.rank > 6
                or any(a.size > 400_000 or not (abs(a) < 2000).all() for a in arrays)
            ):
                raise DoesNotFit
            is_exact = (
                exact
                and all(v.exact for v in given.values())
                and all((a * 64 % 1 == 0).all() for a in arrays)
            )
            value.exact = is_exact or value.dtype.kind != "f"
        self.nodes.append(node)
        self.values += results
        return results[0]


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
