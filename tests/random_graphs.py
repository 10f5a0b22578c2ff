"""Builds random graphs, a node at a time, trying each on the CPU provider to learn its shapes.

Inputs are small multiples of a quarter. A value that has only been through arithmetic which is exact
on those is `exact`, and only such values meet operators that would magnify a rounding difference.
Any other may be off by its `precision` times its `scale`, both of which it takes from the values that
it is made of, and from no others.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.capi._pybind_state import get_all_operator_schema

from tests.support import on_cpu

RUNS = 2
# Some operators were dropped after 9, and the CPU provider runs some only in the opset that added them.
LOADABLE = max(schema.since_version for schema in get_all_operator_schema())
OPSETS = [opset for opset in (9, 21, 21, 24, 24, 27, 27, 28) if opset <= LOADABLE]
FLOAT, INT64, INT32, BOOL, HALF, BYTE, CHAR = map(
    np.dtype, ("float32", "int64", "int32", "bool", "float16", "uint8", "int8")
)
CODE = helper.np_dtype_to_tensor_dtype


@dataclass(eq=False)
class Value:
    name: str
    arrays: list  # one for each run
    exact: bool = True
    precision: float = 1e-5
    scale: tuple = (1,) * RUNS  # the largest magnitude on the way here
    unrounded: list | None = None  # where float64 decides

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

    def tolerance(self, run):
        return 0 if self.exact else self.precision * self.scale[run]


class DoesNotFit(Exception):
    pass


def fixed(*sizes):
    return [(int(size),) * RUNS for size in sizes]


def magnitudes(arrays):
    return tuple(float(np.abs(array).max(initial=0)) for array in arrays)


def derived(name, arrays, sources=(), exact=True):
    """A value that inherits the rounding errors of its sources."""
    value = Value(name, list(arrays))
    if value.dtype.kind == "f":
        value.exact = exact and all(source.exact for source in sources)
    scales = [value.scale, *(source.scale for source in sources)]
    scales += [magnitudes(arrays)] if value.dtype.kind == "f" else []
    value.scale = tuple(np.max(scales, axis=0))
    value.precision = max(source.precision for source in (value, *sources))
    return value


def declared(value):
    shape = [dim[0] if len(set(dim)) == 1 else None for dim in value.dims]
    return helper.make_tensor_value_info(value.name, CODE(value.dtype), shape)


def bodies(node):
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def nested(nodes):
    """These nodes, and those of their bodies at any depth."""
    inner = [nested(body.node) for node in nodes for body in bodies(node)]
    return [node for part in (nodes, *inner) for node in part]


def make_model(opset, nodes, inputs, constants, outputs):
    graph = helper.make_graph(
        nodes, "g", inputs, [onnx.ValueInfoProto(name=name) for name in outputs], constants
    )
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


class RandomGraph:
    def __init__(self, random, steps, rare_steps):
        self.random, self.numbers = random, np.random.default_rng(random.getrandbits(32))
        self.nodes, self.inputs, self.constants, self.values, self.count = [], [], [], [], 0
        self.apart = []  # outputs that no step may read
        self.whole = []  # nodes that must not be excluded
        self.external = False  # whether the weights go in a file of their own
        self.lacking = []  # nodes that the CPU provider cannot run
        self.opset = random.choice(OPSETS)
        self.input([self.dim() for _ in range(random.choice([1, 2, 2, 3, 3, 4, 4, 4, 5]))])
        wanted = random.randint(2, 8)
        for chance, ways in rare_steps:
            if random.random() < chance:
                self.grow(ways, 1, tries=10)
        # The rare steps take the place of others, so that their graphs cost little more.
        self.grow(steps, max(wanted - len(nested(self.nodes)), 1))
        read = {name for node in nested(self.nodes) for name in node.input}
        made = [value for value in self.values if value not in self.inputs]
        self.outputs = [value for value in made if value.name not in read or random.random() < 0.15]
        self.outputs += self.apart

    def grow(self, steps, count, tries=40):
        """By at least this many nodes, if the steps fit."""
        wanted = len(self.nodes) + count
        for _ in range(tries):
            if len(self.nodes) >= wanted:
                break
            mark = self.mark()
            try:
                self.random.choice(steps)(self)
            except DoesNotFit:
                self.rewind(mark)

    def mark(self):
        parts = self.nodes, self.inputs, self.constants, self.values, self.apart, self.whole
        return [(part, len(part)) for part in (*parts, self.lacking)]

    def rewind(self, mark):
        for part, length in mark:
            del part[length:]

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
            self.opset, self.nodes, inputs, self.constants, [value.name for value in self.outputs]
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
        if make:
            value = Value(self.fresh(), [make(shape, run) for run, shape in enumerate(shapes)])
        else:
            value = derived(self.fresh(), [self.data(shape, dtype) for shape in shapes])
            self.values.append(value)
        self.inputs.append(value)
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

    def some(self, rank, dtype=FLOAT):
        """An exact value with elements: one that exists if possible."""
        try:
            return self.pick((dtype,), (rank,), exact=True, filled=True)
        except DoesNotFit:
            return self.input([self.dim() for _ in range(rank)], dtype)

    def weights(self, *shape):
        return self.constant(self.numbers.integers(-2, 3, shape) / 4, FLOAT)

    def projected(self, x, width):
        """With a last axis of this size."""
        fed = len(set(x.dims[-1])) > 1
        return self.node(
            "MatMul",
            x,
            self.input([x.dims[-1], *fixed(width)]) if fed else self.weights(x.dims[-1][0], width),
        )

    def positions(self, dims, limit):
        return self.input(
            dims, make=lambda shape, run: np.asarray(self.numbers.integers(0, limit[run], shape))
        )

    def lengths(self, dim, longest, dtype=INT32):
        return self.input(
            [dim], make=lambda shape, run: self.numbers.integers(1, longest[run] + 1, shape, dtype)
        )

    def clipped(self, x, low, high):
        return self.node("Clip", x, self.constant(low, FLOAT), self.constant(high, FLOAT))

    def axis(self, x):
        return self.random.randrange(-x.rank, x.rank)

    # Nodes

    def spelled(self, op_type, operands, outputs=1, **attributes):
        names = [self.fresh() for _ in range(outputs)]
        domain, _, op_type = op_type.rpartition(".")
        inputs = [v.name if v else "" for v in operands]
        return helper.make_node(op_type, inputs, names, f"n{names[0]}", domain=domain, **attributes)

    def node(self, op_type, *operands, outputs=1, exact=True, **attributes):
        node = self.spelled(op_type, operands, outputs, **attributes)
        given = {v.name: v for v in operands if v}
        inputs = [declared(value) for value in given.values()]
        try:
            session = on_cpu(make_model(self.opset, [node], inputs, [], node.output))
            runs = [
                session.run(None, {name: v.arrays[run] for name, v in given.items()})
                for run in range(RUNS)
            ]
        except Exception as error:
            raise DoesNotFit from error
        results = []
        for name, arrays in zip(node.output, zip(*runs, strict=True), strict=True):
            numbers = [array.astype(float) for array in arrays]
            if len({a.ndim for a in numbers}) > 1 or any(
                a.ndim > 6 or a.size > 400_000 or not (abs(a) < 2000).all() for a in numbers
            ):
                raise DoesNotFit
            is_exact = exact and all((a * 64 % 1 == 0).all() for a in numbers)
            results.append(derived(name, arrays, given.values(), is_exact))
        self.nodes.append(node)
        self.values += results
        return results[0]

    def fused(self, op_type, operands, spell, **attributes):
        """A node that the CPU provider lacks, whose result is that of the nodes that `spell` adds."""
        mark = self.mark()
        result = spell()
        self.rewind(mark)
        node = self.spelled(op_type, operands, **attributes)
        result.name = node.output[0]
        self.nodes.append(node)
        self.values.append(result)
        self.whole.append(node.name)
        self.lacking.append(node.name)
        return result
