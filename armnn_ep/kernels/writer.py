"""Turns expressions into statements.

An expression is written once, in the outermost scope that it is valid in. A vector is a tuple of
scalar expressions, its lanes; what they have in common becomes vector code, the rest stays scalar.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from armnn_ep.ir import sizes
from armnn_ep.ir.assumptions import Assumption
from armnn_ep.ir.graph import DType
from armnn_ep.ir.plan import ErrorWord, Round
from armnn_ep.ir.scalars import INT64, Scalar, Substitution, identity
from armnn_ep.ir.sizes import Atom, Index, Size
from armnn_ep.kernels import syntax
from armnn_ep.kernels.jobs import Store
from armnn_ep.kernels.long_sums import RUN, is_long
from armnn_ep.kernels.signature import Bits, Fault, Integer, Signature

Lanes: TypeAlias = tuple[Scalar, ...]

UNROLLED_STEPS = 7


@dataclass
class Scope:
    loops: set[Atom] = field(default_factory=set)
    conditional: bool = False
    lines: list[str] = field(default_factory=list)
    names: dict[Hashable, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n".join(self.lines)


class Writer:
    def __init__(self) -> None:
        self.signature = Signature()
        self.top = Scope()
        self._scopes = [self.top]
        self._serials = itertools.count()

    # Structure

    def line(self, text: str) -> None:
        self._scopes[-1].lines.append(text)

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._serials)}"

    def declare(self, type_name: str, value: str, prefix: str = "v") -> str:
        name = self.fresh(prefix)
        self.line(f"{type_name} {name} = {value};")
        return name

    @contextmanager
    def scope(self, conditional: bool = False) -> Iterator[Scope]:
        """Collects statements for a template to place."""
        self._scopes.append(Scope(conditional=conditional))
        yield self._scopes[-1]
        self._scopes.pop()

    @contextmanager
    def block(self, header: str, conditional: bool = True) -> Iterator[None]:
        with self.scope(conditional) as inner:
            yield
        if inner.lines:
            self._scopes[-1].lines += [f"{header} {{", *(f"  {line}" for line in inner.lines), "}"]

    def either(
        self, condition: str, chosen: Callable[[], None], other: Callable[[], None] | None
    ) -> None:
        """Both sides are written first, so that nothing hoisted lands between them."""
        lines = []
        for header, write in ((f"if ({condition}) {{", chosen), ("} else {", other)):
            if write:
                with self.scope(conditional=True) as side:
                    write()
                lines += [header, *(f"  {line}" for line in side.lines)]
        self._scopes[-1].lines += [*lines, "}"]

    @contextmanager
    def repeat(
        self, extent: Size, start: str = "0", step: int = 1, loop: Size | None = None
    ) -> Iterator[Size]:
        if extent == 1 and start == "0" and loop is None:
            yield 0
            return
        name = self.fresh("i")
        header = f"for (int {name} = {start}; {name} < {self.size(extent)}; {name} += {step})"
        unrolled = start == "0" and sizes.bounds(extent)[1] <= UNROLLED_STEPS
        with self.block('_Pragma("unroll") ' * unrolled + header, conditional=False):
            yield self.bind(sizes.loop(extent) if loop is None else loop, name)

    @contextmanager
    def repeat_in_runs(
        self, loop: Size, extent: Size, run: int, carry: str, start: str = "0", step: int = 1
    ) -> Iterator[Size]:
        """Like `repeat`, with the statement `carry` after each `run` rounds and after the last."""
        name, end, size = self.fresh("i"), self.fresh("end"), self.size(extent)
        with self.block(f"for (int {name} = {start}; {name} < {size};)", conditional=False):
            limit = f"const int {end} = {name} + min({size} - {name}, {run * step})"
            with self.block(f"for ({limit}; {name} < {end}; {name} += {step})", conditional=False):
                yield self.bind(loop, name)
            self.line(carry)

    @contextmanager
    def summing(
        self, name: str, type_name: str, function: str, dtype: DType, terms: Size
    ) -> Iterator[str]:
        """Gives the statement that carries an accumulator, which is empty unless it needs one."""
        if function != "add" or not is_long(terms, dtype):
            yield ""
            return
        total = self.declare(type_name, "0")
        yield f"CARRY({type_name}, {total}, {total}, {name})"
        self.line(f"{name} += {total};")

    def bind(self, loop: Size, name: str) -> Size:
        """Says that a C variable of this scope holds the loop's position."""
        if atom := sizes.sole_atom(loop):
            self._scopes[-1].loops.add(atom)
            self._scopes[-1].names[atom] = name
        return loop

    def variable(self, extent: Size, value: str) -> Size:
        """A position that is below `extent` for all work-items that get here."""
        return self.bind(sizes.loop(extent), self.declare("const int", value, "i"))

    def assume(self, lanes: Lanes, name: str) -> None:
        """Says that a C variable of this scope holds these values."""
        self._scopes[-1].names[lanes] = name
        for position, value in enumerate(lanes):
            self._scopes[-1].names[value,] = syntax.lane(name, position, len(lanes))

    def _once(
        self, key: Hashable, loops: frozenset[Atom], safe: bool, write: Callable[[], str]
    ) -> str:
        """`safe` expressions touch no memory, so they may leave the condition that they are under."""
        for scope in self._scopes:
            if key in scope.names:
                return scope.names[key]
        inner: list[Scope] = []
        while (scope := self._scopes[-1]) is not self.top:
            if scope.loops & loops or (scope.conditional and not safe):
                break
            inner.insert(0, self._scopes.pop())
        scope.names[key] = write()
        self._scopes += inner
        return scope.names[key]

    # Sizes

    def size(self, size: Size) -> str:
        if isinstance(size, int):
            return f"{size:d}" if size >= 0 else f"({size})"  # A comparison gives a bool.
        if atom := sizes.sole_atom(size):
            return self._atom(atom)
        safe = not sizes.reads_data(size)
        return self._once(
            size, size.loops, safe, lambda: self.declare("const int", self._sum(size), "i")
        )

    def _sum(self, size: Size) -> str:
        parts = []
        for monomial, coefficient in sizes.terms(size).items():
            join = (
                " & " if coefficient == 1 and all(a.op == "negative" for a in monomial) else " * "
            )
            factors = [
                *map(self._atom, monomial),
                *[str(coefficient)] * (coefficient != 1 or not monomial),
            ]
            parts.append(
                f"({join.join(factors)})"
                if join == " & " and len(factors) > 1
                else join.join(factors)
            )
        return " + ".join(parts)

    def _atom(self, atom: Atom) -> str:
        if atom.on_host:
            return self.signature.name(Integer(sizes.as_size(atom), 4))
        if atom.is_round:
            return self.signature.name(Round())
        return self._once(
            atom,
            atom.loops,
            not atom.reads_data,
            lambda: self.declare("const int", self._operation(atom), "i"),
        )

    def _operation(self, atom: Atom) -> str:
        assert atom.op != "loop", "a loop is used outside its scope"
        first = self.size(atom.args[0])
        match atom.op:
            case "data":
                return f"(int)max(min({self.value((atom.args[1],))}, (long){first} - 1), 0L)"
            case "sealed":
                return first
            case "negative":
                return f"{first} < 0"
            case "min" | "max":
                return f"{atom.op}({first}, {self.size(atom.args[1])})"
        divisor = self.size(sizes.maximum(atom.args[1], 1))
        if sizes.bounds(atom.args[0])[0] < 0:
            return f"floor_{atom.op}({first}, {divisor})"
        return f"(uint){first} {'/' if atom.op == 'div' else '%'} (uint){divisor}"

    # Values

    def value(self, lanes: Lanes) -> str:
        first, width = lanes[0], len(lanes)
        if width > 1 and all(lane is first for lane in lanes):
            return f"({syntax.type_name(first.dtype, width)})({self.value((first,))})"
        if width == 1 and first.op == "constant":
            return syntax.literal(first)
        loops = frozenset[Atom]().union(*(lane.loops for lane in lanes))
        return self._once(
            lanes, loops, width == 1 and first.op == "number", lambda: self._write(lanes)
        )

    def _write(self, lanes: Lanes) -> str:
        first, width = lanes[0], len(lanes)
        type_name = syntax.type_name(first.dtype, width)
        if width > 1 and not alike(lanes):
            text = f"({type_name})({', '.join(self.value((lane,)) for lane in lanes)})"
        elif first.op == "choose":
            return self._choose(lanes, type_name)
        elif first.op == "fold":
            return self._fold(lanes, type_name)
        else:
            text = self._expression(lanes)
        return self.declare(f"const {type_name}", text)

    def _expression(self, lanes: Lanes) -> str:
        first, width = lanes[0], len(lanes)
        match first.op:
            case "load":
                buffer, offset = first.args
                aligned = sizes.is_multiple(offset, width)
                return syntax.load(
                    self.signature.name(buffer), self.size(offset), buffer.dtype, width, aligned
                )
            case "size" if first.dtype == INT64:
                return self.signature.name(Integer(first.args[0], 8))
            case "size":
                return self.size(first.args[0])
            case "cast":
                return syntax.cast(
                    self.value(operand(lanes, 0)), first.args[0].dtype, first.dtype, width
                )
            case "number":
                bits = self.signature.name(Bits(first.args[0]))
                return f"as_float({bits})" if first.dtype.kind == "f" else bits
            case "view":
                return f"as_{syntax.type_name(first.dtype)}({self.value(first.args)})"
            case "checked":
                value, valid = self.value(operand(lanes, 0)), self.value(first.args[1:2])
                error, fault = (
                    self.signature.name(ErrorWord()),
                    self.signature.name(Fault(first.args[2])),
                )
                self.line(f"if (!{valid}) atomic_max({error}, {fault});")
                return f"{valid} ? {value} : ({syntax.type_name(first.dtype, width)})1"
            case "assume_finite":
                value, self.signature.assumes = self.value(operand(lanes, 0)), True
                fails = f"{'any' * (width > 1)}(!isfinite({value}))"
                self.line(f"refuted |= {fails} ? {Assumption.FINITE:d} : 0;")
                return value
            case "assume_half_range":
                value = self.value(operand(lanes, 0))
                self._track_largest(value, width, self.signature.largest(first.args[1]))
                return value
            case "where":
                sides = [self.value(operand(lanes, side)) for side in (1, 2)]
                return syntax.function(
                    "where", first.dtype, [self._mask(operand(lanes, 0)), *sides]
                )
        return self._call(lanes)

    def _track_largest(self, value: str, width: int, largest: str) -> None:
        # Zero times infinity is NaN, which fmax drops.
        top = f"fabs({value}) + 0 * {value}"
        while width > 1:
            vector = self.declare(f"const float{width}", top)
            top, width = f"fmax({vector}.lo, {vector}.hi)", width // 2
        self.line(f"{largest} = fmax({largest}, {top});")

    def _call(self, lanes: Lanes) -> str:
        first = lanes[0]
        operands = [self.value(operand(lanes, position)) for position in range(len(first.args))]
        return syntax.function(first.op, first.args[0].dtype, operands, len(lanes))

    def _mask(self, conditions: Lanes) -> str:
        return (
            self.value(conditions[:1])
            if len(set(conditions)) == 1
            else f"({self._call(conditions)})"
        )

    def _choose(self, lanes: Lanes, type_name: str) -> str:
        condition, _, other = lanes[0].args
        plain = all(lane.args[2] is other for lane in lanes) and other.op == "constant"
        result = self.declare(type_name, syntax.literal(other) if plain else "0")

        def assign(side: int) -> None:
            self.line(f"{result} = {self.value(operand(lanes, side))};")

        self.either(self.size(condition), lambda: assign(1), None if plain else lambda: assign(2))
        return result

    def _fold(self, lanes: Lanes, type_name: str) -> str:
        function, loops, extents, _ = lanes[0].args
        dtype = lanes[0].dtype
        result = self.declare(type_name, syntax.literal(identity(function, dtype)))

        def nest(level: int, carry: str = "") -> None:
            if level == len(loops):
                return self.accumulate(result, function, operand(lanes, 3))
            extent, inner = extents[level], sizes.product(extents[level + 1 :])
            # The innermost loop that makes the sum long does the carrying.
            if carry and is_long(extent * inner, dtype) and not is_long(inner, dtype):
                run = RUN // max(sizes.bounds(inner)[1], 1)
                with self.repeat_in_runs(loops[level], extent, run, carry):
                    nest(level + 1)
            else:
                with self.repeat(extent, loop=loops[level]):
                    nest(level + 1, carry)

        with self.summing(result, type_name, function, dtype, sizes.product(extents)) as carry:
            nest(0, carry)
        return result

    def accumulate(self, name: str, function: str, lanes: Lanes) -> None:
        dtype = lanes[0].dtype
        if function == "add" and dtype.kind == "f" and all(lane.op == "multiply" for lane in lanes):
            term = self._call(lanes)  # in one statement, so that it may become a fused multiply-add
        else:
            term = self.value(lanes)
        self.line(f"{name} = {syntax.function(function, dtype, [name, term], len(lanes))};")

    def store(self, stores: Sequence[Store]) -> None:
        buffer, width = stores[0].buffer, len(stores)
        value = self.value(tuple(store.value for store in stores))
        pointer = self.signature.name(buffer, writes=True)
        if stores[0].extremes:
            self.signature.extremes = self.signature.name(stores[0].extremes, writes=True)
            for position in range(width):
                self.line(f"widen(&extremes, {syntax.lane(f'({value})', position, width)});")
        if _consecutive([store.offset for store in stores]):
            aligned = sizes.is_multiple(stores[0].offset, width)
            self.line(
                syntax.store(
                    pointer, self.size(stores[0].offset), value, buffer.dtype, width, aligned
                )
            )
            return
        for position, store in enumerate(stores):
            lane = syntax.lane(f"({value})", position, width)
            self.line(syntax.store(pointer, self.size(store.offset), lane, buffer.dtype, 1, True))


def local(dtype: DType, loop: Size, width: int) -> Lanes:
    """Stand-ins for a template's variable, to `assume` in the scope that binds `loop`."""
    return tuple(Scalar("local", dtype, position, loop) for position in range(width))


def moved(store: Store, loops: Index, values: Index) -> Store:
    substitute = Substitution(loops, values)
    return replace(store, offset=substitute.size(store.offset), value=substitute(store.value))


def operand(lanes: Lanes, position: int) -> Lanes:
    return tuple(lane.args[position] for lane in lanes)


def _consecutive(offsets: Sequence[Size]) -> bool:
    return all(offset - offsets[0] == position for position, offset in enumerate(offsets))


def _shared(lanes: Lanes, part: Callable[[Scalar], Any]) -> bool:
    return len(set(map(part, lanes))) == 1


def alike(lanes: Lanes) -> bool:
    """Whether one vector operation can do the work of all lanes."""
    first = lanes[0]
    if not _shared(lanes, lambda lane: lane.op) or first.op in (
        "constant",
        "number",
        "size",
        "local",
    ):
        return False
    match first.op:
        case "load":
            return _shared(lanes, lambda v: v.args[0]) and _consecutive([v.args[1] for v in lanes])
        case "choose":
            return _shared(lanes, lambda lane: lane.args[0])
        case "fold":
            vectors = syntax.has_vector_form(first.args[0], first.dtype, first.dtype)
            return vectors and _shared(lanes, lambda lane: lane.args[:3])
        case "checked":
            return _shared(lanes, lambda lane: lane.args[1:])
        case "where":
            # A vector mask is as wide as what it compares, and must be as wide as what it picks.
            tests = operand(lanes, 0)
            compares = tests[0].op in ("less", "less_equal", "equal", "isnan")
            return len(set(tests)) == 1 or (
                compares
                and _shared(tests, lambda test: test.op)
                and all(test.args[0].dtype == first.dtype for test in tests)
            )
    source = first.args[0].dtype
    return _shared(lanes, lambda v: v.args[0].dtype) and syntax.has_vector_form(
        first.op, source, first.dtype
    )
