"""Expressions for one element of a tensor: their nodes, and the functions that build them.

Within a compilation, equal expressions are one object (hash consing), so sharing needs no search.
float16 is computed as float32 and rounded only by `round_to_half` or a store.
"""

import inspect
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import DTypeLike

from armnn_ep.ir import sizes
from armnn_ep.ir.functions import PREDICATES, Function, Reducer
from armnn_ep.ir.graph import DType
from armnn_ep.ir.sizes import Expr, Gathered, Index, Loop, Operation, Shape, Size

if TYPE_CHECKING:
    from armnn_ep.ir.graphs.nests import Buffer
    from armnn_ep.ir.tensors import Tensor

BOOL, INT32, INT64 = np.dtype("bool"), np.dtype("int32"), np.dtype("int64")
FLOAT16, FLOAT32, FLOAT64 = np.dtype("float16"), np.dtype("float32"), np.dtype("float64")

# Of literals. Every device gives what NumPy does.
_FOLDED = {"absolute", "floor", "multiply", "equal", "less", "less_equal"}

_known: ContextVar[dict[tuple[Any, ...], Any]] = ContextVar("known")
_depth = operator.attrgetter("depth")


@contextmanager
def own_expressions() -> Iterator[None]:
    """For one compilation. A lasting table would leak even if weak: its keys lead to its values."""
    token = _known.set({})
    try:
        yield
    finally:
        _known.reset(token)


@dataclass_transform(eq_default=False)
class Scalar:
    """A subclass declares its fields as a dataclass does, and is made from them in that order."""

    FIELDS: ClassVar[tuple[str, ...]]

    dtype: DType
    fields: tuple[Any, ...]  # the values of FIELDS, for code that treats all nodes alike
    children: tuple["Scalar", ...]  # the fields that are Scalars
    operands: tuple["Scalar", ...]  # those, and the Scalars inside its indices
    loops: frozenset[Loop]  # that its value depends on
    depth: int

    def __init_subclass__(cls) -> None:
        cls.FIELDS = tuple(inspect.get_annotations(cls))

    def __new__(cls, *fields: Any) -> Self:
        known, key = _known.get(), (cls, fields)
        self: Self | None = known.get(key)
        if self is not None:
            return self
        self = known[key] = super().__new__(cls)
        vars(self).update(zip(cls.FIELDS, fields, strict=True))
        # One plain loop, since a compilation makes thousands of nodes.
        children: list[Scalar] = []
        gathered: list[Scalar] = []
        loops = sizes.NO_LOOPS
        for field in fields:
            for part in field if type(field) is tuple else (field,):
                if isinstance(part, Scalar):
                    children.append(part)
                elif not isinstance(part, Expr):
                    continue
                elif part.reads_data:
                    gathered += _gathered_in([part])
                if not part.loops <= loops:
                    loops = loops | part.loops if loops else part.loops
        self.fields, self.children = fields, tuple(children)
        self.operands = self.children + tuple(gathered)
        self.loops = loops
        if isinstance(self, (Reduction, Iteration)):
            self.loops -= sizes.loops_in(*self.axes)
        self.depth = 1 + max(map(_depth, self.operands), default=0)
        return self

    def __bool__(self) -> bool:
        raise TypeError("an element's value is not known while compiling; use where()")

    @property
    def op(self) -> "Op":
        return type(self)

    @property
    def literal(self) -> Any:
        """The value of a `Const`, else None."""
        return None

    def cast(self, dtype: DTypeLike) -> "Scalar":
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        if isinstance(self, Const):
            with np.errstate(all="ignore"):
                array = np.array(self.literal, arithmetic_type(self.dtype))
                return constant(array.astype(arithmetic_type(dtype)), dtype)
        return Cast(dtype, self)

    def rounded_to(self, dtype: DType) -> "Scalar":
        """A cast that the model asks for, which also takes float16's precision and range."""
        value = self.cast(dtype)
        return call("round_to_half", value) if dtype == FLOAT16 != self.dtype else value

    def equals(self, other: "Operand") -> "Scalar":
        return call("equal", self, other)

    def __add__(self, other: "Operand") -> "Scalar":
        return call("add", self, other)

    def __radd__(self, other: "Operand") -> "Scalar":
        return call("add", other, self)

    def __sub__(self, other: "Operand") -> "Scalar":
        return call("subtract", self, other)

    def __rsub__(self, other: "Operand") -> "Scalar":
        return call("subtract", other, self)

    def __mul__(self, other: "Operand") -> "Scalar":
        return call("multiply", self, other)

    def __rmul__(self, other: "Operand") -> "Scalar":
        return call("multiply", other, self)

    def __truediv__(self, other: "Operand") -> "Scalar":
        """Integers round towards zero. Pass a divisor that might be zero through `checked`."""
        return call("divide", self, other)

    def __rtruediv__(self, other: "Operand") -> "Scalar":
        return call("divide", other, self)

    def __neg__(self) -> "Scalar":
        return call("negative", self)

    def __abs__(self) -> "Scalar":
        return call("absolute", self)

    def __lt__(self, other: "Operand") -> "Scalar":
        return call("less", self, other)

    def __le__(self, other: "Operand") -> "Scalar":
        return call("less_equal", self, other)

    def __gt__(self, other: "Operand") -> "Scalar":
        return call("less", other, self)

    def __ge__(self, other: "Operand") -> "Scalar":
        return call("less_equal", other, self)

    def __and__(self, other: "Operand") -> "Scalar":
        return call("bitwise_and", self, other)

    def __or__(self, other: "Operand") -> "Scalar":
        return call("bitwise_or", self, other)

    def __xor__(self, other: "Operand") -> "Scalar":
        return call("bitwise_xor", self, other)

    def __invert__(self) -> "Scalar":
        return self ^ (True if self.dtype == BOOL else np.invert(self.dtype.type(0)).item())


Operand: TypeAlias = Scalar | Expr | float
Op: TypeAlias = (
    type[Scalar] | Function
)  # what a node does: its class, or the function that it calls


class Const(Scalar):
    dtype: DType
    data: bytes

    @property
    def literal(self) -> Any:
        return np.frombuffer(self.data, arithmetic_type(self.dtype))[0].item()


class Param(Scalar):
    """A constant that the kernel takes as an argument."""

    dtype: DType
    bits: int

    @property
    def number(self) -> float:
        return float(np.int32(self.bits).view(FLOAT32)) if self.dtype.kind == "f" else self.bits


class SizeValue(Scalar):
    dtype: DType
    size: Size


class Read(Scalar):
    dtype: DType
    tensor: "Tensor"
    index: Index


class Load(Scalar):
    """What a `Read` becomes once layouts are chosen. A float32 may lie in a float16 buffer."""

    dtype: DType
    buffer: "Buffer"
    offset: Size


class Call(Scalar):
    dtype: DType
    function: Function
    arguments: tuple[Scalar, ...]

    @property
    def op(self) -> Op:
        return self.function


class Cast(Scalar):
    dtype: DType
    value: Scalar

    @property
    def is_exact(self) -> bool:
        """Whether it keeps every value. A pattern may look only through such a cast."""
        source, target = arithmetic_type(self.value.dtype), arithmetic_type(self.dtype)
        loses_digits = (
            source.kind in "iu" and target.kind == "f" and source.itemsize >= target.itemsize
        )
        return bool(np.can_cast(source, target)) and not loses_digits


class Bitcast(Scalar):
    dtype: DType
    value: Scalar


class Select(Scalar):
    """Evaluates both sides."""

    dtype: DType
    condition: Scalar
    then: Scalar
    otherwise: Scalar


class Branch(Scalar):
    """Evaluates only the side that it takes, so the other may be out of range."""

    dtype: DType
    condition: Size
    then: Scalar
    otherwise: Scalar


class Reduction(Scalar):
    dtype: DType
    function: Reducer
    axes: Index
    extents: Shape
    term: Scalar


class Iteration(Scalar):
    """What `state` ends as, if it begins as `start` and becomes `next` in each of `steps` steps."""

    dtype: DType
    axes: Index  # the step's number
    steps: Size
    start: Scalar
    state: Scalar
    next: Scalar


class Checked(Scalar):
    """`value` where `valid`. Elsewhere 1, and the run fails with `message`."""

    dtype: DType
    value: Scalar
    valid: Scalar
    message: str


class AssumeFinite(Scalar):
    """`value`, tested for `Speculation.FINITE` on the way."""

    dtype: DType
    value: Scalar


class AssumeHalfRange(Scalar):
    """`value`, tested for `Speculation.HALF_RANGE`. `role` tells apart the tensors of one kernel."""

    dtype: DType
    value: Scalar
    role: str


class Placeholder(Scalar):
    """A lane of a value that a kernel's template supplies at `index`, such as a GEMM's sum."""

    dtype: DType
    lane: int
    index: Index


def _gathered_in(exprs: Sequence[Size]) -> Iterator[Scalar]:
    for atom in (atom for expr in exprs for atom in sizes.atoms(expr) if atom.reads_data):
        if isinstance(atom, Gathered):
            yield atom.value
        elif isinstance(atom, Operation):
            yield from _gathered_in(atom.operands)


def arithmetic_type(dtype: DType) -> DType:
    return FLOAT32 if dtype == FLOAT16 else dtype


def constant(value: Any, dtype: DType) -> Scalar:
    return Const(dtype, np.array(value, arithmetic_type(dtype)).tobytes())


def number(value: Any, dtype: DType) -> Scalar:
    """A model's own scalar. As an argument, it lets layers that differ only in scales share a kernel."""
    with np.errstate(over="ignore"):
        if dtype == FLOAT32 and np.float16(value) != value:
            return Param(dtype, int(np.float32(value).view(INT32)))
    is_byte = dtype.kind in "iu" and dtype.itemsize == 1
    return Param(dtype, int(value)) if is_byte else constant(value, dtype)


def scalar(value: Operand, dtype: DType) -> Scalar:
    """A number, a Size or a Scalar, as a Scalar of this type."""
    if isinstance(value, Expr):
        value = SizeValue(INT64 if sizes.on_host(value) else INT32, value)
    return value.cast(dtype) if isinstance(value, Scalar) else constant(value, dtype)


def call(function: Function, *operands: Operand) -> Scalar:
    """Operands take the type of the first Scalar among them."""
    dtype = next(operand.dtype for operand in operands if isinstance(operand, Scalar))
    arguments = tuple(scalar(operand, dtype) for operand in operands)
    if function in ("multiply", "divide") and arguments[1].literal == 1:
        return arguments[0]
    result = BOOL if function in PREDICATES else dtype
    if function in _FOLDED and all(isinstance(each, Const) for each in arguments):
        numbers = (np.array(each.literal, arithmetic_type(dtype)) for each in arguments)
        with np.errstate(all="ignore"):
            return constant(getattr(np, function)(*numbers), result)
    return Call(result, function, arguments)


def where(condition: Scalar, then: Operand, otherwise: Operand) -> Scalar:
    dtype = next(side.dtype for side in (then, otherwise) if isinstance(side, Scalar))
    sides = scalar(then, dtype), scalar(otherwise, dtype)
    if isinstance(condition, Const) and not find(Checked, *sides):
        return sides[not condition.literal]
    return Select(dtype, condition, *sides)


def choose(condition: Size, then: Scalar, otherwise: Operand) -> Scalar:
    """Like `where`, for a condition on positions. The side not taken may be out of range."""
    otherwise = scalar(otherwise, then.dtype)
    if isinstance(condition, int) or then is otherwise:
        return otherwise if condition == 0 else then
    return Branch(then.dtype, condition, then, otherwise)


def checked(value: Scalar, valid: Scalar, message: str) -> Scalar:
    return Checked(value.dtype, value, valid, message)


def position(value: Scalar, extent: Size) -> Size:
    """A tensor element as a position, clamped to lie below `extent`, which must not be zero."""
    if isinstance(value, Const):
        return sizes.clamp(int(value.literal), 0, extent - 1)
    known, key = _known.get(), (Gathered, sizes.opaque(extent), value.cast(INT64))
    if key not in known:
        known[key] = Gathered(*key[1:])
    return sizes.as_size(known[key])


def identity(function: Reducer, dtype: DType) -> Scalar:
    """What a reduction of nothing gives."""
    if function in ("add", "multiply"):
        return constant(function == "multiply", dtype)
    if dtype.kind in "fb":
        low, high = (-math.inf, math.inf) if dtype.kind == "f" else (False, True)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return constant(low if function == "maximum" else high, dtype)


def reduce(function: Reducer, extents: Sequence[Size], term: Callable[[Index], Scalar]) -> Scalar:
    """Over all indices below `extents`."""
    index = sizes.loops(extents)
    value = term(index)
    if 0 in extents:
        return identity(function, value.dtype)
    # Only an extent of exactly one needs no loop; "zero or one" has a loop whose position is 0.
    kept = [axis for axis, extent in enumerate(extents) if extent != 1]
    axes, shape = tuple(index[axis] for axis in kept), tuple(extents[axis] for axis in kept)
    return Reduction(value.dtype, function, axes, shape, value) if kept else value


def iterate(steps: Size, start: Scalar, advance: Callable[[Size, Scalar], Scalar]) -> Scalar:
    """A loop that carries one value. `advance` is given the step's number and the value so far."""
    axes = sizes.loops([sizes.MAX_ELEMENTS])
    state = Placeholder(start.dtype, 0, axes)
    return Iteration(start.dtype, axes, steps, start, state, advance(axes[0], state))


def walk(*roots: Scalar) -> list[Scalar]:
    """Every expression under the roots, once."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for value in found:
        for operand in value.operands:
            if operand not in seen:
                seen.add(operand)
                found.append(operand)
    return found


def count_paths(root: Scalar) -> dict[Scalar, int]:
    """In how many ways the root depends on each expression under it."""
    paths = dict.fromkeys(walk(root), 0) | {root: 1}
    for value in sorted(paths, key=lambda value: -value.depth):
        for operand in value.operands:
            paths[operand] += paths[value]
    return paths


Node = TypeVar("Node", bound=Scalar)


def find(kind: type[Node], *roots: Scalar) -> list[Node]:
    """The expressions of one kind under the roots."""
    return [value for value in walk(*roots) if isinstance(value, kind)]
