"""Integer expressions: tensor sizes on the host, and positions inside a kernel.

A `Size` is an int or an `Expr`, a polynomial over `Atom`s. `==` compares forms, so it means "equal
for all inputs". The other comparisons give a Size that is 0 or 1; see `guards` for branching on one.
"""

import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Literal,
    NamedTuple,
    TypeAlias,
    TypeGuard,
    TypeVar,
    cast,
)

from armnn_ep.ir.host import float_bits
from armnn_ep.ir.host.float_bits import FloatOperator

if TYPE_CHECKING:
    from armnn_ep.ir.guards import Guards
    from armnn_ep.ir.scalars import Scalar

MAX_ELEMENTS = 2**31 - 1  # kernels index with 32 bits

T = TypeVar("T")
NO_LOOPS: frozenset["Loop"] = frozenset()

_serials = itertools.count()
_serial, _loops, _reads_data = map(operator.attrgetter, ("serial", "loops", "reads_data"))


class lazy(Generic[T]):
    """`functools.cached_property` without the lock that it takes before Python 3.12."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, owner: Any, kind: Any = None) -> T:
        value = owner.__dict__[self._name] = self._compute(owner)
        return value


class Atom:
    """A factor of a polynomial: a leaf, or an operation that polynomials cannot express."""

    hint = 0  # its value for the present inputs, if it is known on the host
    loops: frozenset["Loop"] = NO_LOOPS
    guards: "Guards | None" = None  # where branches on it are recorded, if it is known on the host
    on_host = reads_data = False

    def __init__(self, low: int, high: int) -> None:
        self.low, self.high, self.serial = low, high, next(_serials)
        self.derived: dict[Hashable, Any] = {}  # what was worked out with this as its newest part


class Source(NamedTuple):
    """The rank of a partition's input, its size on an axis, or its element at a position."""

    kind: Literal["rank", "size", "element"]
    input: int
    position: int


class Symbol(Atom):
    """A number that the host reads from the inputs."""

    on_host = True

    def __init__(self, source: Source, hint: int, low: int, high: int, guards: "Guards") -> None:
        super().__init__(low, high)
        self.source, self.hint, self.guards = source, hint, guards


class Given(Atom):
    """A fixed number that a kernel takes as an argument, so that it serves others too."""

    on_host = True

    def __init__(self, value: int, low: int, high: int) -> None:
        super().__init__(low, high)
        self.hint = value


class Loop(Atom):
    """Takes each value below `extent`. The host counts a round, launch by launch."""

    def __init__(self, extent: "Size", is_round: bool) -> None:
        super().__init__(0, max(0, min(bounds(extent)[1], MAX_ELEMENTS) - 1))
        self.extent, self.is_round, self.loops = extent, is_round, frozenset([self])


class Gathered(Atom):
    """A position that a kernel reads from a tensor, clamped to lie below `extent`."""

    reads_data = True

    def __init__(self, extent: "Size", value: "Scalar") -> None:
        super().__init__(0, max(bounds(extent)[1] - 1, 0))
        self.extent, self.value, self.loops = extent, value, value.loops


Operator: TypeAlias = Literal["div", "mod", "min", "max", "negative", "opaque"] | FloatOperator


class Operation(Atom):
    """`operator` names the function in `OPERATIONS` that makes it, or one of `float_bits`."""

    def __init__(self, operator: Operator, operands: "Shape", low: int, high: int) -> None:
        super().__init__(low, high)
        self.operator, self.operands = operator, operands
        self.left, self.right = operands[0], operands[-1]
        parts = [atom for operand in operands for atom in atoms(operand)]
        self.loops = loops_in(*operands)
        self.reads_data = any(part.reads_data for part in parts)
        self.on_host = all(part.on_host for part in parts)
        if self.on_host:
            self.hint, self.guards = hint(self.applied_to(map(hint, operands))), parts[0].guards

    def applied_to(self, operands: Iterable["Size"]) -> "Size":
        if self.operator in OPERATIONS:
            return OPERATIONS[self.operator](*operands)
        return on_floats(cast(FloatOperator, self.operator), *operands)


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = dict[Monomial, int]


class Expr:
    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    @lazy
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()))

    @lazy
    def atoms(self) -> tuple[Atom, ...]:
        return _ordered(set().union(*self.terms))

    @lazy
    def loops(self) -> frozenset[Loop]:
        return NO_LOOPS.union(*map(_loops, self.atoms))

    @lazy
    def reads_data(self) -> bool:
        return any(map(_reads_data, self.atoms))

    @lazy
    def bounds(self) -> tuple[int, int]:
        total_low = total_high = 0
        for monomial, coefficient in self.terms.items():
            low = high = coefficient
            for atom in monomial:
                corners = (low * atom.low, low * atom.high, high * atom.low, high * atom.high)
                low, high = min(corners), max(corners)
            total_low, total_high = total_low + low, total_high + high
        return total_low, total_high

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.terms == other.terms

    def __bool__(self) -> bool:
        raise TypeError("branch on a symbolic size with holds()")

    def __add__(self, other: "Size") -> "Size":
        if isinstance(other, int):
            return polynomial(self.terms | {(): self.terms.get((), 0) + other}) if other else self
        return total((self, other)) if isinstance(other, Expr) else NotImplemented

    def __mul__(self, other: "Size") -> "Size":
        if isinstance(other, int):
            return (
                self
                if other == 1
                else Expr({m: c * other for m, c in self.terms.items()})
                if other
                else 0
            )
        if not isinstance(other, Expr):
            return NotImplemented
        product: Terms = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = _ordered(left + right) if left and right else left or right
                product[monomial] = product.get(monomial, 0) + a * b
        return polynomial(product)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Size":
        return self * -1

    def __sub__(self, other: "Size") -> "Size":
        return self + -other if isinstance(other, (int, Expr)) else NotImplemented

    def __rsub__(self, other: "Size") -> "Size":
        return -self + other

    def __floordiv__(self, other: "Size") -> "Size":
        return divide(self, other)[0]

    def __rfloordiv__(self, other: "Size") -> "Size":
        return divide(other, self)[0]

    def __mod__(self, other: "Size") -> "Size":
        return divide(self, other)[1]

    def __rmod__(self, other: "Size") -> "Size":
        return divide(other, self)[1]

    def __lt__(self, other: "Size") -> "Size":
        return negative(self - other)

    def __le__(self, other: "Size") -> "Size":
        return negative(self - other - 1)

    def __gt__(self, other: "Size") -> "Size":
        return negative(other - self)

    def __ge__(self, other: "Size") -> "Size":
        return negative(other - self - 1)


Size: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Size, ...]
Index: TypeAlias = tuple[Size, ...]


# Reading expressions


def terms(size: Size) -> Terms:
    return size.terms if isinstance(size, Expr) else {(): int(size)} if size else {}


def atoms(size: Size) -> tuple[Atom, ...]:
    return size.atoms if isinstance(size, Expr) else ()


def loops_in(*sizes: Size) -> frozenset[Loop]:
    return NO_LOOPS.union(*(size.loops for size in sizes if isinstance(size, Expr)))


def bounds(size: Size) -> tuple[int, int]:
    return size.bounds if isinstance(size, Expr) else (size, size)


def on_host(size: Size) -> bool:
    return all(atom.on_host for atom in atoms(size))


def reads_data(*sizes: Size) -> bool:
    return any(size.reads_data for size in sizes if isinstance(size, Expr))


def hint(size: Size) -> int:
    """The value for the present inputs. It may steer speed, never correctness."""
    return sum(c * math.prod(atom.hint for atom in m) for m, c in terms(size).items())


def sole_atom(size: Size) -> Atom | None:
    found = atoms(size)
    return found[0] if found and terms(size) == {found[:1]: 1} else None


def is_multiple(size: Size, factor: int) -> bool:
    return all(coefficient % factor == 0 for coefficient in terms(size).values())


def stride_of(size: Size, loop: Size) -> Size | None:
    """How far `size` moves when `loop` moves by one; None unless that is the same everywhere."""
    if loop == 0:
        return 0
    stride, rest = _split(size, loop)
    return stride if on_host(stride) and not loops_in(loop) & loops_in(rest) else None


def typical_stride(offset: Size, loop: Size) -> float:
    """Roughly how far an offset moves with a loop, also through divisions. Only speed depends on it."""
    paces = [math.inf]
    for monomial, coefficient in terms(offset).items():
        if any(atom.loops & loops_in(loop) for atom in monomial):
            paces.append(abs(coefficient) * math.prod(a.hint for a in monomial if a.on_host))
    return min(paces)


# Building expressions


def polynomial(parts: Terms) -> Size:
    if 0 in parts.values():
        parts = {monomial: c for monomial, c in parts.items() if c}
    return Expr(parts) if any(parts) else parts.get((), 0)


def as_size(atom: Atom) -> Size:
    return atom.low if atom.low == atom.high else Expr({(atom,): 1})


def total(sizes: Iterable[Size]) -> Size:
    parts: Terms = {}
    for size in sizes:
        if isinstance(size, Expr):
            for monomial, coefficient in size.terms.items():
                parts[monomial] = parts.get(monomial, 0) + coefficient
        elif size:
            parts[()] = parts.get((), 0) + int(size)
    return polynomial(parts)


def product(sizes: Iterable[Size]) -> Size:
    """Also the conjunction of conditions."""
    return math.prod(sizes)


def loop(extent: Size, is_round: bool = False) -> Size:
    """A new position that takes each value from 0 up to `extent`."""
    return as_size(Loop(opaque(extent) if on_host(extent) else MAX_ELEMENTS, is_round))


def loops(shape: Iterable[Size]) -> Index:
    return tuple(map(loop, shape))


def opaque(size: Size) -> Size:
    """A size that is not negative, as one term. Products of such terms can be divided again."""
    low, high = bounds(size)
    if isinstance(size, int) or (len(size.terms) == 1 and low >= 0):
        return size
    return _derive("opaque", (size,), max(low, 0), max(high, 0))


def negative(size: Size) -> Size:
    low, high = bounds(size)
    if low >= 0 or high < 0 or _below(size, 0):
        return int(low < 0)
    # Dividing out a common factor lets the lanes of a vector share one condition.
    common = math.gcd(*(c for monomial, c in terms(size).items() if monomial))
    return _derive(
        "negative", (polynomial({m: c // common for m, c in terms(size).items()}),), 0, 1
    )


def equal(a: Size, b: Size) -> Size:
    return negative(a - b - 1) * negative(b - a - 1)


def within(position: Size, extent: Size) -> Size:
    return negative(-position - 1) * negative(position - extent)


def minimum(a: Size, b: Size) -> Size:
    if _below(a, b + 1) or _below(b, a + 1):
        return a if _below(a, b + 1) else b
    return _derive("min", (a, b), *map(min, bounds(a), bounds(b)))


def maximum(a: Size, b: Size) -> Size:
    if _below(a, b + 1) or _below(b, a + 1):
        return b if _below(a, b + 1) else a
    return _derive("max", (a, b), *map(max, bounds(a), bounds(b)))


def clamp(size: Size, low: Size, high: Size) -> Size:
    return minimum(maximum(size, low), high)


def ceil_div(size: Size, divisor: Size) -> Size:
    return (size + divisor - 1) // divisor


def round_up(size: Size, multiple: int) -> Size:
    return ceil_div(size, multiple) * multiple


def divide(size: Size, divisor: Size) -> tuple[Size, Size]:
    """Floor quotient and remainder. A divisor is never negative, and zero gives zeros."""
    if divisor == 0:
        return 0, 0
    if isinstance(size, int) and isinstance(divisor, int):
        return divmod(size, divisor)
    known = max(atoms(size) + atoms(divisor), key=_serial).derived
    if (size, divisor) not in known:
        known[size, divisor] = _divide(size, opaque(divisor))
    return known[size, divisor]  # type: ignore[no-any-return]


def on_floats(operator: FloatOperator, *operands: Size) -> Size:
    """Only the host can work it out."""
    if not any(map(atoms, operands)):
        return float_bits.evaluate(operator, *map(hint, operands))
    return _derive(operator, operands, *float_bits.range_of(operator))


def strides(shape: Sequence[Size]) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def dot(index: Sequence[Size], steps: Sequence[Size]) -> Size:
    return _rejoined(total(i * step for i, step in zip(index, steps, strict=True)))


def flatten(index: Sequence[Size], shape: Sequence[Size]) -> Size:
    return dot(index, strides(shape))


def unflatten(position: Size, shape: Sequence[Size]) -> Index:
    index: list[Size] = []
    for extent in reversed(shape[1:]):
        position, inner = divide(position, extent)
        index.append(inner)
    return (0 if shape[0] == 1 else position, *reversed(index)) if shape else ()


def replace_atoms(size: Size, replace: Callable[[Atom], Size]) -> Size:
    parts: Terms = {}
    for old, scale in terms(size).items():
        new = replace(old[0]) if len(old) == 1 else product(map(replace, old))
        for monomial, coefficient in terms(new).items():
            parts[monomial] = parts.get(monomial, 0) + coefficient * scale
    return _rejoined(polynomial(parts))


OPERATIONS: dict[Operator, Callable[..., Size]] = {
    "div": lambda a, b: divide(a, b)[0], "mod": lambda a, b: divide(a, b)[1], "min": minimum, "max": maximum,
    "negative": negative, "opaque": opaque,
}  # fmt: skip


# Simplification


def _ordered(unordered: Iterable[Atom]) -> Monomial:
    return tuple(sorted(unordered, key=_serial))


def _is(atom: Atom | None, operator: Operator) -> TypeGuard[Operation]:
    return isinstance(atom, Operation) and atom.operator == operator


def _derive(operator: Operator, operands: Shape, low: int, high: int) -> Size:
    # Equal atoms are one object, which lives as long as its parts.
    known = max((atom for operand in operands for atom in atoms(operand)), key=_serial).derived
    if (operator, operands) not in known:
        known[operator, operands] = Operation(operator, operands, low, high)
    return as_size(known[operator, operands])


def _split(size: Size, divisor: Size) -> tuple[Size, Size]:
    """`whole` and `rest` with size == whole * divisor + rest, term by term."""
    ((factors, scale),) = terms(divisor).items()
    whole: Terms = {}
    rest: Terms = {}
    for monomial, coefficient in terms(size).items():
        others = _without(monomial, factors)
        if others is not None and (coefficient % scale == 0 or not monomial):
            whole[others], rest[monomial] = divmod(coefficient, scale)
        else:
            rest[monomial] = coefficient
    return polynomial(whole), polynomial(rest)


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    others = list(monomial)
    for factor in factors:
        if factor not in others:
            return None
        others.remove(factor)
    return tuple(others)


def _divide(size: Size, divisor: Size) -> tuple[Size, Size]:
    whole, rest = _split(_rejoined(size), divisor)
    if bounds(rest)[0] >= 0 and _below(rest, divisor):
        return whole, rest
    if rest == -1:
        return whole - 1, divisor - 1
    quotient, remainder = _divide_rest(rest, divisor)
    return whole + quotient, remainder


def _divide_rest(size: Size, divisor: Size) -> tuple[Size, Size]:
    ((factors, scale),) = terms(divisor).items()
    for monomial, coefficient in terms(size).items():
        # (f*a + b) // (f*d) == a // d where 0 <= b < f
        shared = _ordered(set(monomial) & set(factors))
        common = polynomial({shared: math.gcd(coefficient, scale)})
        if monomial and common not in (1, divisor):
            outer, inner = _split(size, common)
            if outer != 0 and bounds(inner)[0] >= 0 and _below(inner, common):
                quotient, remainder = divide(outer, _split(divisor, common)[0])
                return quotient, remainder * common + inner

    atom = sole_atom(size)
    if _is(atom, "mod") and _split(atom.right, divisor)[1] == 0:
        quotient, remainder = divide(atom.left, divisor)
        return quotient % _split(atom.right, divisor)[0], remainder

    (low, high), (least, most) = bounds(size), bounds(divisor)
    remainder = _derive("mod", (size, divisor), 0, max(most - 1, 0))
    if _is(atom, "div"):
        return atom.left // (atom.right * divisor), remainder
    corners = [n // max(d, 1) for n in (low, high) for d in (least, most)]
    return _derive("div", (size, divisor), min(corners), max(corners)), remainder


def _rejoined(size: Size) -> Size:
    """Undo divisions whose parts meet again: x // d * d + x % d is x."""
    if len(parts := terms(size)) < 2:
        return size
    remainders = [atom for atom in atoms(size) if _is(atom, "mod")]
    for atom in remainders:
        whole, divisor = atom.operands
        quotient = whole // divisor
        candidates = [(quotient, whole)] + [
            (as_size(other), whole % (divisor * other.right))
            for other in remainders
            if other.left == quotient
        ]
        for upper, joined in candidates:
            if not set(atoms(upper)).issubset(atoms(size)):
                continue
            scale = _split(size, as_size(atom))[0]
            pair = scale * (upper * divisor + as_size(atom))
            if all(parts.get(m) == c for m, c in terms(pair).items() if m):
                return _rejoined(size - pair + scale * joined)
    return size


def _below(size: Size, limit: Size) -> bool:
    """Whether size < limit can be proved."""
    gap = size - limit
    if bounds(gap)[1] < 0:
        return True
    return bounds(gap)[0] < 0 and bounds(_ceiling(gap))[1] < 0


def _ceiling(size: Size) -> Size:
    """An upper bound in terms of host sizes, so that `i < n` is known even while n is not."""
    if on_host(size):
        return size
    parts: list[Size] = []
    for monomial, coefficient in terms(size).items():
        moving = [atom for atom in monomial if not atom.on_host]
        scale = polynomial({tuple(atom for atom in monomial if atom.on_host): coefficient})
        if not moving or (bounds(scale)[0] >= 0 and all(atom.low >= 0 for atom in moving)):
            parts.append(scale * product(map(_atom_ceiling, moving)))
        else:
            parts.append(bounds(Expr({monomial: coefficient}))[1])
    return total(parts)


def _atom_ceiling(atom: Atom) -> Size:
    match atom:
        case Loop() | Gathered():
            return atom.extent - 1
        case Operation(operator="min"):
            return next(filter(on_host, atom.operands), atom.high)
        case Operation(operator="div") if on_host(atom.right):
            return _ceiling(atom.left) // atom.right
        case Operation(operator="mod") if on_host(atom.right):
            return atom.right - 1
    return atom.high
