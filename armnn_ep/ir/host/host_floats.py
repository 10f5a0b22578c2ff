"""Floats that are computed from sizes, and stay symbolic so that no size is pinned.

Each function gives None for what it cannot do.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.guards import holds, require
from armnn_ep.ir.host.float_bits import FloatOperator, bits_of, float_of
from armnn_ep.ir.scalars import BOOL, FLOAT16, FLOAT32, FLOAT64
from armnn_ep.ir.sizes import Size, on_floats

EXACT = 2**23  # Below this, float32 counts exactly and no quotient rounds to a wrong integer.


class Ratio(NamedTuple):
    """As in `ceil(length / 4.0)`. It gives back plain sizes, which simplify."""

    top: Size
    bottom: int


class Bits(NamedTuple):
    """Any other float, rounded step by step in the size program."""

    bits: Size  # of a float64


Float: TypeAlias = float | Ratio | Bits


def from_size(size: Size, dtype: DType) -> Float:
    if dtype != FLOAT16 and _is_exact(size):
        return Ratio(size, 1)
    return _rounded(on_floats("to_float", size), dtype)


def from_bits(bits: Size, dtype: DType) -> Float:
    return Bits(on_floats("widen", bits) if dtype == FLOAT32 else bits)


def bits_in(value: Float, dtype: DType) -> Size:
    """Those of the float64 that equals this value of that type."""
    if isinstance(value, Ratio):
        top = on_floats("to_float", value.top)
        return _rounded(on_floats("float_div", top, bits_of(value.bottom)), dtype).bits
    return value.bits if isinstance(value, Bits) else bits_of(value)


def apply(
    function: str, operands: Sequence[Float], source: DType, target: DType
) -> Float | Size | None:
    """A cast to an integer type gives a size, which may not fit that type."""
    if (exact := _on_ratios(function, operands, target)) is not None:
        return exact
    bits = [bits_in(operand, source) for operand in operands]
    if function == "cast" and target.kind != "f":
        return 1 - _equal(bits[0], 0) if target == BOOL else _truncated(bits[0])
    if function in _COMPARISONS:
        return _COMPARISONS[function](*bits)
    return _rounded(_ARITHMETIC[function](*bits), target) if function in _ARITHMETIC else None


def _is_exact(size: Size) -> bool:
    return holds(sizes.within(size + EXACT, 2 * EXACT))


def _as_ratio(value: Float) -> Ratio | None:
    """None unless it is held without rounding."""
    if isinstance(value, float) and math.isfinite(value):
        value = Ratio(*value.as_integer_ratio())
    is_held = isinstance(value, Ratio) and value.bottom.bit_count() == 1 and value.bottom < EXACT
    return value if is_held and isinstance(value, Ratio) else None


def _on_ratios(function: str, operands: Sequence[Float], target: DType) -> Float | Size | None:
    if target in (FLOAT16, BOOL):
        return None
    if isinstance(first := operands[0], Ratio):
        top, bottom = first
        if function in ("floor", "ceil"):
            return Ratio(top // bottom if function == "floor" else sizes.ceil_div(top, bottom), 1)
        if function == "cast" and target.kind == "f":
            return _as_ratio(first)
        if function == "cast":
            return top // bottom if bottom == 1 or holds(top >= 0) else -(-top // bottom)
    if len(operands) != 2 or not (a := _as_ratio(first)) or not (b := _as_ratio(operands[1])):
        return None
    if function in ("add", "subtract"):
        sign = 1 if function == "add" else -1
        result = Ratio(a.top * b.bottom + sign * b.top * a.bottom, a.bottom * b.bottom)
    elif function == "multiply":
        result = Ratio(a.top * b.top, a.bottom * b.bottom)
    elif function == "divide" and isinstance(b.top, int) and b.top > 0:
        result = Ratio(a.top * b.bottom, a.bottom * b.top)
    else:
        return None
    # With a long constant, ordinary sizes would lie on both sides of the guard.
    is_short = all(abs(c) < 2**11 for c in (result.bottom, *sizes.terms(result.top).values()))
    return result if is_short and _is_exact(result.top) else None


def _rounded(bits: Size, dtype: DType) -> Bits:
    if dtype != FLOAT64:
        bits = on_floats("widen", on_floats("narrow", bits))
    return Bits(on_floats("round_to_half", bits) if dtype == FLOAT16 else bits)


def _negative(a: Size) -> Size:
    return on_floats("float_mul", a, bits_of(-1))


def _absolute(a: Size) -> Size:
    return on_floats("float_max", a, _negative(a))


def _equal(a: Size, b: Size) -> Size:
    return on_floats("float_at_most", a, b) * on_floats("float_at_most", b, a)


def _floor(a: Size) -> Size:
    fits = on_floats("float_less", _absolute(a), bits_of(2.0**63))
    require(fits, f"{float_of(sizes.hint(a))} cannot be a size")
    return on_floats("floor", a)


def _truncated(a: Size) -> Size:
    return -_floor(_negative(a)) if holds(on_floats("float_less", a, 0)) else _floor(a)


def _nearest_even(a: Size) -> Size:
    """Between 2^52 and 2^53, float64 holds just the whole numbers."""
    shift = 1.5 * 2**52
    return on_floats("float_add", on_floats("float_add", a, bits_of(shift)), bits_of(-shift))


def _plainly(operator: FloatOperator) -> Callable[..., Size]:
    return lambda *operands: on_floats(operator, *operands)


_COMPARISONS: dict[str, Callable[..., Size]] = {
    "less": _plainly("float_less"),
    "less_equal": _plainly("float_at_most"),
    "equal": _equal,
}
# IEEE 754 fixes their results. Others, such as `log`, differ between libraries.
_ARITHMETIC: dict[str, Callable[..., Size]] = {
    "cast": lambda a: a,
    "add": _plainly("float_add"),
    "subtract": lambda a, b: on_floats("float_add", a, _negative(b)),
    "multiply": _plainly("float_mul"),
    "divide": _plainly("float_div"),
    "minimum": _plainly("float_min"),
    "maximum": _plainly("float_max"),
    "sqrt": _plainly("sqrt"),
    "negative": _negative,
    "absolute": _absolute,
    "floor": lambda a: on_floats("to_float", _floor(a)),
    "ceil": lambda a: on_floats("to_float", -_floor(_negative(a))),
    "rint": _nearest_even,
}
