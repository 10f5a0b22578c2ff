"""Symbols, and the conditions on them under which a Plan is valid."""

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.sizes import Atom, Size, as_size, atoms, equal, hint, on_host


class Guards:
    """Records every branch that one compilation takes on a size."""

    def __init__(self) -> None:
        self.conditions: dict[Size, None] = {}  # each must be non-zero

    def symbol(self, source: tuple[str, int, int], value: int, low: int, high: int) -> Size:
        """A number read from the inputs: ("rank" | "size" | "element", input, position)."""
        atom = Atom("symbol", source, low, high)
        atom.hint, atom.on_host, atom.guards = value, True, self
        return as_size(atom)


def holds(condition: Size) -> bool:
    """Whether a condition is true now. The Plan is reused only while the answer is the same."""
    if isinstance(condition, int):
        return bool(condition)
    assert on_host(condition), "only sizes known on the host can be branched on"
    answer = hint(condition) != 0
    atoms(condition)[0].guards.conditions[condition if answer else 1 - condition] = None
    return answer


def same(a: Size, b: Size) -> bool:
    return holds(equal(a, b))


def pin(size: Size) -> int:
    """The present value, for what must be a literal, such as an axis. Another needs another Plan."""
    value = hint(size)
    holds(equal(size, value))
    return value


def require(condition: Size, message: str) -> None:
    if not holds(condition):
        raise InvalidInput(message)
