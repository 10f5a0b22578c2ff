"""Symbols, and the conditions on them under which a Plan is valid."""

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.sizes import Size, Source, Symbol, as_size, atoms, equal, hint, on_host


class Guards:
    """Records every branch that lowering takes on a size."""

    def __init__(self) -> None:
        self._conditions: dict[Size, None] = {}
        self._is_closed = False

    def symbol(self, source: Source, value: int, low: int, high: int) -> Size:
        return as_size(Symbol(source, value, low, high, self))

    def record(self, condition: Size) -> None:
        assert not self._is_closed, "a pass after lowering must return its conditions"
        self._conditions[condition] = None

    def close(self) -> tuple[Size, ...]:
        """The conditions, each of which must be non-zero."""
        self._is_closed = True
        return tuple(self._conditions)


def holds(condition: Size) -> bool:
    """Whether a condition is true now. The Plan is reused only while the answer is the same."""
    if isinstance(condition, int):
        return bool(condition)
    guards, answer = atoms(condition)[0].guards, hint(condition) != 0
    assert guards and on_host(condition), "only sizes known on the host can be branched on"
    guards.record(condition if answer else 1 - condition)
    return answer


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
