"""Sizes and expressions as text, for people. Each level of the IR lays out its own `lines`."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Protocol

from armnn_ep.ir import scalars as s
from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.scalars import Scalar
from armnn_ep.ir.sizes import Atom, Gathered, Given, Index, Loop, Operation, Shape, Size, Symbol

_INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "less_equal": "<=",
    "equal": "==", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "shift_down": ">>",
    "div": "//", "mod": "%",
}  # fmt: skip


class Printable(Protocol):
    def lines(self, printer: "Printer") -> Iterable[str]: ...


def text_of(ir: Printable) -> str:
    """Names are numbered in order of appearance, so equal IR gives equal text."""
    printer, lines = Printer(), []
    for line in ir.lines(printer):
        lines += [*printer.take_definitions(), line]
    return "".join(f"{line}\n" for line in lines)


class Printer:
    def __init__(self) -> None:
        self._names: dict[Hashable, str] = {}
        self._counts: Counter[str] = Counter()
        self._definitions: list[str] = []

    def name(self, thing: Hashable, prefix: str = "t") -> str:
        if thing not in self._names:
            self._names[thing] = f"{prefix}{self._counts[prefix]}"
            self._counts[prefix] += 1
        return self._names[thing]

    def take_definitions(self) -> list[str]:
        """Of the host's sizes that were named since the last call."""
        taken, self._definitions = self._definitions, []
        return taken

    def start_statement(self) -> None:
        """Loops and shared values are numbered anew in each."""
        self._names = {k: v for k, v in self._names.items() if not isinstance(k, Loop | Scalar)}
        for prefix in "ikr%":
            del self._counts[prefix]

    def type(self, dtype: DType, shape: Shape) -> str:
        return f"{dtype}[{self.index(shape)}]"

    def index(self, index: Index) -> str:
        return ", ".join(map(self.size, index))

    def ranges(self, loops: Index, extents: Shape, prefix: str = "i") -> str:
        pairs = [(sizes.sole_atom(loop), n) for loop, n in zip(loops, extents, strict=True)]
        return ", ".join(f"{self.name(loop, prefix)} < {self.size(n)}" for loop, n in pairs if loop)

    def size(self, size: Size) -> str:
        match sizes.atoms(size):
            case (Operation(operator="negative") as first, _) if size == sizes.equal(
                first.left, -1
            ):
                return self._comparison(first.left + 1, "==")
        parts = []
        for monomial, coefficient in sorted(sizes.terms(size).items(), key=lambda t: not t[0]):
            factors = [str(abs(coefficient))] * (abs(coefficient) != 1 or not monomial)
            parts += ["-+"[coefficient > 0], "*".join([*factors, *map(self._atom, monomial)])]
        return " ".join(parts).removeprefix("+ ") or "0"

    def _factor(self, size: Size) -> str:
        is_simple = isinstance(size, int) or sizes.sole_atom(size)
        return self.size(size) if is_simple else f"({self.size(size)})"

    def _atom(self, atom: Atom) -> str:
        match atom:
            case Symbol(source=(kind, input, position)):
                return f"in{input}.{kind}" + f"[{position}]" * (kind != "rank")
            case Given():
                return f"given({atom.hint})"
            case Gathered():
                return f"clamp({self.scalar(atom.value)}, {self.size(atom.extent)})"
            case Operation() if not atom.on_host or atom.operator == "negative":
                return self._operation(atom)
            case Operation() if atom not in self._names:
                text = self._operation(atom)
                self._definitions.append(f"size {self.name(atom, 'n')} = {text}")
        return self.name(atom, "i")

    def _operation(self, atom: Operation) -> str:
        if atom.operator in _INFIX:
            return f"({self._factor(atom.left)} {_INFIX[atom.operator]} {self._factor(atom.right)})"
        if atom.operator == "negative":
            return f"({self._comparison(atom.left, '<')})"
        return f"{atom.operator}({self.index(atom.operands)})"

    def _comparison(self, difference: Size, sign: str) -> str:
        left = sizes.polynomial({m: c for m, c in sizes.terms(difference).items() if c > 0})
        return f"{self.size(left)} {sign} {self.size(left - difference)}"

    def assignments(self, values: Mapping[str, Scalar]) -> Iterator[str]:
        """What several places use gets a name, such as %0, and a line of its own."""
        nodes = s.walk(*values.values())
        uses = Counter([*values.values(), *(each for node in nodes for each in node.operands)])
        for node in sorted(nodes, key=lambda node: node.depth):
            if uses[node] > 1 and node.operands and node not in self._names:
                text = self._statement(node)
                yield f"  {self.name(node, '%')} = {text}"
        for target, value in values.items():
            yield f"  {target} = {self._statement(value)}"

    def _statement(self, value: Scalar) -> str:
        text = self.scalar(value)
        return text[1:-1] if value.op in _INFIX and value not in self._names else text

    def scalar(self, value: Scalar) -> str:
        if value in self._names:
            return self._names[value]
        match value:
            case s.Const():
                return f"{value.literal:.9g}"
            case s.Param():
                return f"param({value.number:.9g})"
            case s.SizeValue():
                return self._factor(value.size)
            case s.Read():
                return f"{self.name(value.tensor)}[{self.index(value.index)}]"
            case s.Load():
                return f"{self.name(value.buffer, 'b')}[{self.size(value.offset)}]"
            case s.Reduction():
                ranges = self.ranges(value.axes, value.extents, "r")
                return f"reduce_{value.function}({ranges}: {self._statement(value.term)})"
            case s.Iteration():
                steps, start = (
                    self.ranges(value.axes, (value.steps,), "r"),
                    self.scalar(value.start),
                )
                state = self.name(value.state, "%")
                return f"iterate({steps}, {state} = {start}: {self._statement(value.next)})"
            case s.Branch():
                then, otherwise = map(self.scalar, value.children)
                return f"({then} if {self.size(value.condition)} else {otherwise})"
            case s.Call() if value.function in _INFIX:
                return f"({f' {_INFIX[value.function]} '.join(map(self.scalar, value.arguments))})"
        arguments = ", ".join(map(self._statement, value.children))
        if isinstance(value, s.Cast):
            return f"{value.dtype}({arguments})"
        return (
            f"{value.function if isinstance(value, s.Call) else type(value).__name__}({arguments})"
        )

    def call_it(self, value: Scalar, name: str) -> None:
        """For the rest of the statement."""
        self._names[value] = name
