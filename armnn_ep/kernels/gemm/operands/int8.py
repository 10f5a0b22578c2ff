"""The operands that `compiler/tensor/multiply_int8.py` leaves a GEMM with."""

from typing import NamedTuple

from armnn_ep.ir.graph import DType
from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.scalars import INT32, Call, Cast, Scalar


class Byte(NamedTuple):
    value: Scalar  # int8 or uint8
    is_flipped: bool  # whether it stands for the other type, with its top bit flipped

    def has_sign(self) -> bool:
        return (self.value.dtype.kind == "i") != self.is_flipped


def byte_of(operand: Scalar) -> Byte | None:
    match operand:
        case Cast() if operand.dtype == INT32 and _is_byte(operand.value.dtype):
            return Byte(operand.value, False)
        case Call(function="add", arguments=[level, shift]) if byte := byte_of(level):
            is_flip = not byte.is_flipped and shift.literal == (128 if byte.has_sign() else -128)
            return Byte(byte.value, True) if is_flip else None
    return None


def has_bytes(nest: GemmNest, types: tuple[DType, DType] | None) -> bool:
    """Whether A and B are what a dot product of these types takes."""
    a, b = byte_of(nest.a), byte_of(nest.b)
    signs = [dtype.kind == "i" for dtype in types or ()]
    return bool(a and b and [a.has_sign(), b.has_sign()] == signs)


def _is_byte(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 1
