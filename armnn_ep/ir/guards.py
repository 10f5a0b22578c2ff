"""Symbols, and the conditions on them under which a Plan is valid."""

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.sizes import Size, Source, Symbol, as_size, atoms, equal, hint, on_host


class Guards:
    """Records every branch that lowering takes on a size."""

    def __init__(self, is_general: bool = False) -> None:
        self.is_general = is_general  # whether to prefer slower code to a guard that may fail
        self.node = ""  # that is being lowered
        self._conditions: dict[Size, str] = {}
        self._is_closed = False
        self.branches = 0  # taken on sizes that might have been others, and been valid

    def symbol(self, source: Source, value: int, low: int, high: int) -> Size:
        return as_size(Symbol(source, value, low, high, self))

    def record(self, condition: Size) -> None:
        assert not self._is_closed, "a pass after lowering must return its conditions"
        self._conditions.setdefault(condition, self.node)
        self.branches += 1

    def close(self) -> dict[Size, str]:
        """The conditions, each of which must be non-zero, and the node that first asked."""
        self._is_closed = True
        return self._conditions


def holds(condition: Size) -> bool:
    """Whether a condition is true now. The Plan is reused only while the answer is the same."""
    if isinstance(condition, int):
        return bool(condition)
    guards, answer = atoms(condition)[0].guards, hint(condition) != 0
    assert guards and on_host(condition), "only sizes known on the host can be branched on"
    guards.record(condition if answer else 1 - condition)
    return answer


def is_general(*sizes: Size) -> bool:
    """Whether these belong to a Plan that avoids guards."""
    return any(atom.guards and atom.guards.is_general for size in sizes for atom in atoms(size))


def specially(condition: Size) -> bool:
    """`holds`, for a faster way that works only then. A dynamic Plan takes the other way."""
    return not is_general(condition) and holds(condition)


def may_rely_on(condition: Size) -> bool:
    """Whether a kernel may be made faster at the price of this guard."""
    return hint(condition) != 0 and not is_general(condition)


def same(a: Size, b: Size) -> bool:
    return holds(equal(a, b))


def specialise(size: Size) -> int:
    """The present value, for what must be a literal, such as an axis. Another needs another Plan."""
    value = hint(size)
    holds(equal(size, value))
    return value


def require(condition: Size, message: str) -> None:
    if not holds(condition):
        raise InvalidInput(message)
    if not isinstance(condition, int) and (guards := atoms(condition)[0].guards):
        guards.branches -= 1  # Its other side is no valid input.
