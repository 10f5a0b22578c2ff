"""How types, literals and scalar functions are spelled in OpenCL C."""

import math
from collections.abc import Sequence

import numpy as np

from armnn_ep.ir.functions import Function
from armnn_ep.ir.graph import DType
from armnn_ep.ir.scalars import BOOL, FLOAT16, FLOAT64, Bitcast, Cast, Op, Scalar

_TYPES = {
    "bool": "uchar", "int8": "char", "uint8": "uchar", "int16": "short", "uint16": "ushort",
    "int32": "int", "uint32": "uint", "int64": "long", "uint64": "ulong",
    "float16": "float", "float32": "float", "float64": "double",
}  # fmt: skip

# A function that is in no table has the same name in NumPy and OpenCL.
_ANY_TYPE = {
    "add": "{0} + {1}", "subtract": "{0} - {1}", "multiply": "{0} * {1}", "negative": "-{0}",
    "divide": "{0} / {1}", "less": "{0} < {1}", "less_equal": "{0} <= {1}", "equal": "{0} == {1}",
}  # fmt: skip
_FLOATS = {
    **_ANY_TYPE,
    "absolute": "fabs({0})", "power": "pow({0}, {1})", "arctan2": "atan2({0}, {1})",
    "exact_quotient": "exact_quotient_{t}({0}, {1}, {2})", "exact_root": "exact_root_{t}({0}, {1})",
    "round_to_half": "round_to_half{n}({0})",
    # Some drivers' tanh stops just short of 1, or overflows, far from zero.
    "tanh": "fabs({0}) > 20 ? copysign(({t})1, {0}) : tanh({0})",
    # fmax and fmin would drop NaN.
    "maximum": "({0} < {1} || {1} != {1}) ? {1} : {0}",
    "minimum": "({1} < {0} || {1} != {1}) ? {1} : {0}",
    **{f"arc{name}": f"a{name}({{0}})" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}  # fmt: skip
_INTEGERS = {
    **_ANY_TYPE,
    "maximum": "max({0}, {1})", "minimum": "min({0}, {1})", "fmod": "{0} % {1}",
    "absolute": "{0} < ({t})0 ? -{0} : {0}", "power": "({t})integer_power({0}, {1})",
    "bitwise_and": "{0} & {1}", "bitwise_or": "{0} | {1}", "bitwise_xor": "{0} ^ {1}",
    "shift_down": "{0} >> {1}",  # by less than the width, which needs no test
    "left_shift": "({u}){1} < {bits} ? ({t})(({u}){0} << {1}) : 0",
    "right_shift": "({u}){1} < {bits} ? {0} >> {1} : {0} < ({t})0 ? -1 : 0",
}  # fmt: skip
_SIGNED = {
    **_INTEGERS,
    # The lowest value divided by -1 traps on CPUs.
    "divide": "{1} == -1 ? ({t})(0 - ({u}){0}) : {0} / {1}", "fmod": "{1} == -1 ? 0 : {0} % {1}",
}  # fmt: skip
PRELUDES = dict.fromkeys(("exact_quotient", "exact_root"), "kernels/preludes/rounding")
_INTEGER_VECTORS = {
    "add",
    "subtract",
    "multiply",
    "maximum",
    "minimum",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "shift_down",
}


def type_name(dtype: DType, width: int = 1) -> str:
    return _TYPES[dtype.name] + (str(width) if width > 1 else "")


def size_of(name: str) -> int:
    """In bytes, of what `type_name` gave."""
    scalar = name.rstrip("0123456789")
    itemsize = max(np.dtype(dtype).itemsize for dtype, known in _TYPES.items() if known == scalar)
    return itemsize * int(name.removeprefix(scalar) or 1)


def stored_type(dtype: DType) -> str:
    return "half" if dtype == FLOAT16 else type_name(dtype)


def lane(vector: str, position: int, width: int) -> str:
    return f"{vector}.s{position:x}" if width > 1 else vector


def literal(value: Scalar) -> str:
    number, name = value.literal, type_name(value.dtype)
    if value.dtype.kind != "f":
        if number == -(2**63):
            return "LONG_MIN"
        return f"(({name}){int(number)}{'UL' if number >= 2**63 else ''})"
    if not math.isfinite(number):
        return f"(({name}){'NAN' if math.isnan(number) else 'INFINITY' if number > 0 else '-INFINITY'})"
    # Without its suffix a literal is a double, which many devices lack.
    text = repr(number) if value.dtype == FLOAT64 else f"{np.float32(number)!s}f"
    return f"({text})" if text.startswith("-") else text


def has_vector_form(op: Op, source: DType, result: DType) -> bool:
    if BOOL in (source, result):
        return False
    return op in (Cast, Bitcast) or source.kind == "f" or op in _INTEGER_VECTORS


def function(name: Function, dtype: DType, operands: Sequence[str], width: int = 1) -> str:
    table = {"f": _FLOATS, "i": _SIGNED}.get(dtype.kind, _INTEGERS)
    if name not in table:
        return f"{name}({', '.join(operands)})"
    unsigned = "u" + type_name(dtype).removeprefix("u")
    return table[name].format(
        *operands,
        t=type_name(dtype, width),
        n=width if width > 1 else "",
        u=unsigned,
        bits=8 * dtype.itemsize,
    )


def cast(operand: str, source: DType, target: DType, width: int) -> str:
    if target == BOOL:
        return f"{operand} != 0"
    suffix = width if width > 1 else ""
    if source.kind == "f" and target.kind != "f" and target.itemsize < 4:
        operand = f"convert_int{suffix}({operand})"  # wraps around, as on the CPU provider
    return f"convert_{type_name(target, width)}({operand})"


def load(pointer: str, offset: str, dtype: DType, width: int, aligned: bool) -> str:
    at = f"{pointer} + {offset}"
    if width == 1:
        return f"vload_half(0, {at})" if dtype == FLOAT16 else f"{pointer}[{offset}]"
    if dtype == FLOAT16:
        return f"load_{'aligned_' * aligned}halves{width}({at})"
    # Some compilers split vloadN into scalar loads.
    return (
        f"*(global const {type_name(dtype, width)} *)({at})"
        if aligned
        else f"vload{width}(0, {at})"
    )


def store(pointer: str, offset: str, value: str, dtype: DType, width: int, aligned: bool) -> str:
    at = f"{pointer} + {offset}"
    if width == 1:
        return (
            f"vstore_half({value}, 0, {at});"
            if dtype == FLOAT16
            else f"{pointer}[{offset}] = {value};"
        )
    if dtype == FLOAT16:
        return f"store_{'aligned_' * aligned}halves{width}({value}, {at});"
    return (
        f"*(global {type_name(dtype, width)} *)({at}) = {value};"
        if aligned
        else f"vstore{width}({value}, 0, {at});"
    )
