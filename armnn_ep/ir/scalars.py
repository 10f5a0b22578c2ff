"""Expressions for one element of a tensor.

Within a compilation, equal expressions are one object, so sharing needs no search. float16 is
computed as float32 and rounded only by `round_to_half` or a store.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.sizes import Atom, Expr, Index, Size

BOOL, INT32, INT64 = np.dtype("bool"), np.dtype("int32"), np.dtype("int64")
FLOAT16, FLOAT32, FLOAT64 = np.dtype("float16"), np.dtype("float32"), np.dtype("float64")

PREDICATES = frozenset({"less", "less_equal", "equal", "isnan", "isinf"})

_known: ContextVar[dict[tuple[Any, ...], "Scalar"]] = ContextVar("known")


@contextmanager
def own_expressions() -> Iterator[None]:
    """For one compilation. A lasting table would leak even if weak: its keys lead to its values."""
    token = _known.set({})
    try:
        yield
    finally:
        _known.reset(token)


class Scalar:
    """An operation on `args`, which are Scalars, Sizes, tuples of Sizes or plain attributes.

    | op       | args                                | meaning                                  |
    | constant | bytes                               |                                          |
    | number   | bits                                | a constant that is passed as an argument |
    | size     | Size                                | a size or position as a number           |
    | read     | tensor, index                       | an element                               |
    | load     | buffer, offset                      | the same, once layouts are chosen        |
    | choose   | Size, Scalar, Scalar                | evaluates only the side that it takes    |
    | fold     | function, loops, extents, Scalar    | a reduction                              |
    | checked  | Scalar, Scalar, message             | the first, or an error unless the second |
    | local    | name, lane, loops                   | a variable of a kernel template          |
    | other    | Scalars                             | the function of that name; see `call`    |
    """

    op: str
    dtype: DType
    args: tuple[Any, ...]
    operands: tuple["Scalar", ...]  # those inside its indices too
    loops: frozenset[Atom]
    depth: int
    positions: dict[Size, Atom]

    def __new__(cls, op: str, dtype: DType, *args: Any) -> "Scalar":
        known, key = _known.get(), (op, dtype, args)
        if (self := known.get(key)) is not None:
            return self
        self = known[key] = super().__new__(cls)
        self.op, self.dtype, self.args, self.positions = op, dtype, args, {}
        flat = [part for arg in args for part in (arg if isinstance(arg, tuple) else (arg,))]
        exprs = [part for part in flat if isinstance(part, Expr)]
        self.operands = (*(part for part in flat if isinstance(part, Scalar)), *_data_in(exprs))
        self.loops = sizes.loops_in(*exprs).union(*(operand.loops for operand in self.operands))
        if op == "fold":
            self.loops -= sizes.loops_in(*args[1])
        self.depth = 1 + max((operand.depth for operand in self.operands), default=0)
        return self

    def __repr__(self) -> str:
        return repr(self.literal) if self.op == "constant" else f"<{self.op} {self.dtype}>"

    def __bool__(self) -> bool:
        raise TypeError("an element's value is not known while compiling; use where()")

    @property
    def literal(self) -> Any:
        """The value of a constant, else None."""
        if self.op != "constant":
            return None
        return np.frombuffer(self.args[0], arithmetic_type(self.dtype))[0].item()

    def cast(self, dtype: DTypeLike) -> "Scalar":
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        if self.op == "constant":
            with np.errstate(all="ignore"):
                array = np.array(self.literal, arithmetic_type(self.dtype))
                return constant(array.astype(arithmetic_type(dtype)), dtype)
        return Scalar("cast", dtype, self)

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


def _data_in(exprs: Sequence[Size]) -> Iterator[Scalar]:
    for atom in (atom for expr in exprs for atom in sizes.atoms(expr) if atom.reads_data):
        yield from [atom.args[1]] if atom.op == "data" else _data_in(atom.args)


def arithmetic_type(dtype: DType) -> DType:
    return FLOAT32 if dtype == FLOAT16 else dtype


def constant(value: Any, dtype: DType) -> Scalar:
    return Scalar("constant", dtype, np.array(value, arithmetic_type(dtype)).tobytes())


def number(value: Any, dtype: DType) -> Scalar:
    """A model's own scalar. As an argument, it lets layers that differ only in scales share a kernel."""
    with np.errstate(over="ignore"):
        is_particular = (dtype == FLOAT32 and np.float16(value) != value) or (
            dtype.kind in "iu" and dtype.itemsize == 1
        )
    if not is_particular:
        return constant(value, dtype)
    return Scalar(
        "number", dtype, int(np.float32(value).view(INT32)) if dtype == FLOAT32 else int(value)
    )


def scalar(value: Operand, dtype: DType) -> Scalar:
    """A number, a Size or a Scalar, as a Scalar of this type."""
    if isinstance(value, Expr):
        value = Scalar("size", INT64 if sizes.on_host(value) else INT32, value)
    return value.cast(dtype) if isinstance(value, Scalar) else constant(value, dtype)


def call(function: str, *operands: Operand) -> Scalar:
    """A function by its NumPy name. Operands take the type of the first Scalar among them."""
    dtype = next(operand.dtype for operand in operands if isinstance(operand, Scalar))
    args = [scalar(operand, dtype) for operand in operands]
    if function in ("multiply", "divide") and args[1].literal == 1:
        return args[0]
    return Scalar(function, BOOL if function in PREDICATES else dtype, *args)


def where(condition: Scalar, chosen: Operand, other: Operand) -> Scalar:
    dtype = next(side.dtype for side in (chosen, other) if isinstance(side, Scalar))
    return Scalar("where", dtype, condition, scalar(chosen, dtype), scalar(other, dtype))


def choose(condition: Size, chosen: Scalar, other: Operand) -> Scalar:
    """Like `where`, for a condition on positions. The side not taken may be out of range."""
    other = scalar(other, chosen.dtype)
    if isinstance(condition, int) or chosen is other:
        return other if condition == 0 else chosen
    return Scalar("choose", chosen.dtype, condition, chosen, other)


def checked(value: Scalar, valid: Scalar, message: str) -> Scalar:
    """`value` where `valid`. Elsewhere 1, and the run fails with `message`."""
    return Scalar("checked", value.dtype, value, valid, message)


def position(value: Scalar, extent: Size) -> Size:
    """A tensor element as a position, clamped to lie below `extent`, which must not be zero."""
    if value.op == "constant":
        return sizes.clamp(int(value.literal), 0, extent - 1)
    value, extent = value.cast(INT64), sizes.sealed(extent)
    if extent not in value.positions:
        atom = Atom("data", (extent, value), 0, max(sizes.bounds(extent)[1] - 1, 0))
        atom.loops, atom.reads_data = value.loops, True
        value.positions[extent] = atom
    return sizes.as_size(value.positions[extent])


def identity(function: str, dtype: DType) -> Scalar:
    """What a fold over nothing gives."""
    if function in ("add", "multiply"):
        return constant(function == "multiply", dtype)
    if dtype.kind in "fb":
        low, high = (-math.inf, math.inf) if dtype.kind == "f" else (False, True)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return constant(low if function == "maximum" else high, dtype)


def fold(function: str, extents: Sequence[Size], element: Callable[[Index], Scalar]) -> Scalar:
    """`add`, `multiply`, `maximum` or `minimum` over all indices below `extents`."""
    index = sizes.loops(extents)
    value = element(index)
    if 0 in extents:
        return identity(function, value.dtype)
    # Only an extent of exactly one needs no loop; "zero or one" has a loop whose position is 0.
    kept = [(i, extent) for i, extent in zip(index, extents, strict=True) if extent != 1]
    return Scalar("fold", value.dtype, function, *zip(*kept, strict=True), value) if kept else value


def walk(*roots: Scalar) -> list[Scalar]:
    """Every expression under the roots, once."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for value in found:
        fresh = [operand for operand in dict.fromkeys(value.operands) if operand not in seen]
        seen.update(fresh)
        found += fresh
    return found


def count_paths(root: Scalar) -> dict[Scalar, int]:
    """In how many ways the root depends on each expression under it."""
    paths = dict.fromkeys(walk(root), 0) | {root: 1}
    for value in sorted(paths, key=lambda value: -value.depth):
        for operand in value.operands:
            paths[operand] += paths[value]
    return paths


class Rewriter:
    """Rebuilds expressions, simplifying on the way. Subclasses say what changes."""

    def __init__(self) -> None:
        self._scalars: dict[Scalar, Scalar] = {}
        self._atoms: dict[Atom, Size] = {}

    def __call__(self, value: Scalar) -> Scalar:
        if value not in self._scalars:
            self._scalars[value] = self.rewrite(value)
        return self._scalars[value]

    def rewrite(self, value: Scalar) -> Scalar:
        if value.op == "choose" and isinstance(taken := self.size(value.args[0]), int):
            return self(value.args[1] if taken else value.args[2])
        args: list[Any] = [
            self(arg) if isinstance(arg, Scalar) else self._argument(arg) for arg in value.args
        ]
        if value.op == "read":
            return args[0][args[1]]  # type: ignore[no-any-return]
        if value.op == "size":
            return scalar(args[0], value.dtype)
        if value.op == "cast":
            return args[0].cast(value.dtype)  # type: ignore[no-any-return]
        return Scalar(value.op, value.dtype, *args)

    def size(self, size: Size) -> Size:
        return sizes.replace_atoms(size, self._atom) if self.changes(size) else size

    def changes(self, size: Size) -> bool:
        return sizes.reads_data(size)

    def _argument(self, arg: Any) -> Any:
        if isinstance(arg, tuple):
            return tuple(map(self.size, arg))
        return self.size(arg) if isinstance(arg, Expr) else arg

    def _atom(self, atom: Atom) -> Size:
        if atom not in self._atoms:
            if atom.op == "data":
                self._atoms[atom] = position(self(atom.args[1]), atom.args[0])
            elif atom.on_host or atom.op == "loop":
                self._atoms[atom] = sizes.as_size(atom)
            else:
                self._atoms[atom] = sizes.OPERATIONS[atom.op](*map(self.size, atom.args))
        return self._atoms[atom]


class Substitution(Rewriter):
    """Gives loops new values."""

    def __init__(self, loops: Sequence[Size], values: Sequence[Size]) -> None:
        super().__init__()
        for loop, value in zip(loops, values, strict=True):
            if atom := sizes.sole_atom(loop):
                self._atoms[atom] = value
        self._replaced = frozenset(self._atoms)

    def rewrite(self, value: Scalar) -> Scalar:
        return super().rewrite(value) if value.loops & self._replaced else value

    def changes(self, size: Size) -> bool:
        return bool(sizes.loops_in(size) & self._replaced)


class Replacement(Rewriter):
    """Swaps whole expressions, and goes on inside what it puts in."""

    def __init__(self, swaps: Mapping[Scalar, Scalar]) -> None:
        super().__init__()
        self._swaps = swaps

    def rewrite(self, value: Scalar) -> Scalar:
        return self(self._swaps[value]) if value in self._swaps else super().rewrite(value)
