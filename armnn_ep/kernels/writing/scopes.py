"""Writes a kernel's blocks, loops and index arithmetic.

An expression is written once, in the outermost scope that it is valid in. That is common
subexpression elimination and loop-invariant code motion, which not every driver does well.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from armnn_ep.ir import sizes
from armnn_ep.ir.plans.plan import Round
from armnn_ep.ir.sizes import Atom, Gathered, Loop, Operation, Size
from armnn_ep.kernels.kernel import Integer
from armnn_ep.kernels.writing.lanes import Lanes
from armnn_ep.kernels.writing.signature import Signature

UNROLLED_STEPS = 7


@dataclass
class Scope:
    loops: set[Atom] = field(default_factory=set)
    conditional: bool = False
    lines: list[str] = field(default_factory=list)
    names: dict[Hashable, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n".join(self.lines)


class ScopeWriter(ABC):
    def __init__(self, most_unrolled_taps: int | None = None) -> None:
        self.signature, self._most_taps = Signature(), most_unrolled_taps
        self.top = Scope()
        self._scopes = [self.top]
        self._serials = itertools.count()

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
        self,
        extent: Size,
        start: str = "0",
        step: int = 1,
        loop: Size | None = None,
        unrolls: bool = True,
        taps: Size = 1,
    ) -> Iterator[Size]:
        """`taps` is how many of a window's each round reads."""
        if extent == 1 and start == "0" and loop is None:
            yield 0
            return
        name = self.fresh("i")
        header = f"for (int {name} = {start}; {name} < {self.size(extent)}; {name} += {step})"
        unrolled = unrolls and start == "0" and sizes.bounds(extent)[1] <= UNROLLED_STEPS
        is_large = self._most_taps and sizes.bounds(extent * taps)[1] > self._most_taps
        pragma = '_Pragma("unroll 1") ' if is_large else '_Pragma("unroll") '
        with self.block(pragma * unrolled + header, conditional=False):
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

    def bind(self, loop: Size, name: str) -> Size:
        """Says that a C variable of this scope holds the loop's position."""
        if atom := sizes.sole_atom(loop):
            self._scopes[-1].loops.add(atom)
            self._scopes[-1].names[atom] = name
        return loop

    def variable(self, extent: Size, value: str) -> Size:
        """A position that is below `extent` for all work-items that get here."""
        return self.bind(sizes.loop(extent), self.declare("const int", value, "i"))

    def hoisted(self, type_name: str, value: str) -> str:
        """A variable of the outermost scope. Equal declarations are one."""
        key = type_name, value
        return self._once(key, sizes.NO_LOOPS, True, lambda: self.declare(type_name, value))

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

    @abstractmethod
    def value(self, lanes: Lanes) -> str:
        """An index may be read from a tensor."""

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
            join = " & " if coefficient == 1 and all(map(_is_condition, monomial)) else " * "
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
        if isinstance(atom, Loop) and atom.is_round:
            return self.signature.name(Round())
        return self._once(
            atom,
            atom.loops,
            not atom.reads_data,
            lambda: self.declare("const int", self._operation(atom), "i"),
        )

    def _operation(self, atom: Atom) -> str:
        if isinstance(atom, Gathered):
            extent = self.size(atom.extent)
            return f"(int)max(min({self.value((atom.value,))}, (long){extent} - 1), 0L)"
        assert isinstance(atom, Operation), "a loop is used outside its scope"
        left = self.size(atom.left)
        match atom.operator:
            case "opaque":
                return left
            case "negative":
                return f"{left} < 0"
            case "min" | "max":
                return f"{atom.operator}({left}, {self.size(atom.right)})"
        divisor = self.size(sizes.maximum(atom.right, 1))
        if sizes.bounds(atom.left)[0] < 0:
            return f"floor_{atom.operator}({left}, {divisor})"
        return f"(uint){left} {'/' if atom.operator == 'div' else '%'} (uint){divisor}"


def _is_condition(atom: Atom) -> bool:
    return isinstance(atom, Operation) and atom.operator == "negative"
