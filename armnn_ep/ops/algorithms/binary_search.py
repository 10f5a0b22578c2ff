"""Binary search, and the logarithms of sizes that say how many steps it takes."""

from collections.abc import Callable

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import INT32, Scalar, call, constant, iterate, where
from armnn_ep.ir.sizes import Size


def power_of_two(exponent: Size) -> Scalar:
    return call("left_shift", constant(1, INT32), exponent)


def doublings(start: int, goal: Size) -> Size:
    """How often `start` must be doubled to reach the goal."""
    most = min(sizes.bounds(goal)[1], sizes.MAX_ELEMENTS)
    return sizes.opaque(sizes.total(goal > start << n for n in range(31) if most > start << n))


def bisect(low: Scalar, high: Scalar, steps: Size, is_past: Callable[[Scalar], Scalar]) -> Scalar:
    """The first number from `low` on that is past what is sought, or `high`. Under 2^steps away."""

    def step(number: Size, found: Scalar) -> Scalar:
        further = found + power_of_two(steps - 1 - number)
        return where((further > high) | is_past(further - 1), found, further)

    return iterate(steps, low, step)
