"""Float arithmetic on integers that hold a float64's bits, as the size program's registers do.

A sum, product, quotient or root in float64, rounded to float32, is the float32 one (Figueroa, When
is double rounding innocuous?, 1995). `runtime/native/size_program.c` has the same operations.
"""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

INT64_RANGE = -(2**63), 2**63 - 1

FloatOperator: TypeAlias = Literal[
    "to_float", "floor", "narrow", "widen", "round_to_half", "sqrt",
    "float_add", "float_mul", "float_div", "float_min", "float_max", "float_less", "float_at_most",
]  # fmt: skip


def bits_of(number: float) -> int:
    return int(np.float64(number).view(np.int64))


def float_of(bits: int) -> np.float64:
    return np.int64(bits).view(np.float64)


def _on_floats(function: Callable[..., float]) -> Callable[..., int]:
    return lambda *operands: bits_of(function(*map(float_of, operands)))


def _floor(bits: int) -> int:
    number = float_of(bits)
    return int(np.floor(number)) if abs(number) < 2.0**63 else INT64_RANGE[0]


_OPERATIONS: dict[FloatOperator, Callable[..., int]] = {
    "to_float": bits_of,
    "floor": _floor,
    "narrow": lambda a: int(np.float32(float_of(a)).view(np.int32)),  # gives a float32's bits
    "widen": lambda a: bits_of(float(np.int32(a).view(np.float32))),
    "round_to_half": _on_floats(lambda a: float(np.float16(a))),
    "sqrt": _on_floats(np.sqrt),
    "float_add": _on_floats(np.add),
    "float_mul": _on_floats(np.multiply),
    "float_div": _on_floats(np.divide),
    "float_min": _on_floats(np.minimum),
    "float_max": _on_floats(np.maximum),
    "float_less": lambda a, b: int(float_of(a) < float_of(b)),
    "float_at_most": lambda a, b: int(float_of(a) <= float_of(b)),
}


def evaluate(operator: FloatOperator, *operands: int) -> int:
    with np.errstate(all="ignore"):
        return _OPERATIONS[operator](*operands)


def range_of(operator: FloatOperator) -> tuple[int, int]:
    if operator == "narrow":
        return -(2**31), 2**31 - 1
    return (0, 1) if operator in ("float_less", "float_at_most") else INT64_RANGE
