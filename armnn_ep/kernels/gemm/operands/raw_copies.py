"""Copies that move halves or bytes into a tile as they lie in memory, without unpacking them."""

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.scalars import FLOAT16, FLOAT32, Branch, Cast, Const, Load, Param
from armnn_ep.kernels.writing.lanes import Lanes, alike, children
from armnn_ep.kernels.writing.writer import Writer

CHUNK = 16  # bytes, the most that one instruction loads
NARROWEST = 4  # elements of a copy


def copy_width(nest: GemmNest, dtype: DType) -> int:
    """A copy should not straddle two taps of a convolution."""
    widths = (n for n in (16, 8) if n * dtype.itemsize <= CHUNK)
    return next((n for n in widths if sizes.is_multiple(nest.k.extents[-1], n)), NARROWEST)


def is_raw(lanes: Lanes, dtype: DType) -> bool:
    """Whether they are an aligned vector as it lies in memory, or padding."""
    first = lanes[0]
    if is_padding(lanes):
        return first.literal == 0 or dtype != FLOAT16
    if not alike(lanes):
        return False
    if isinstance(first, Load):
        stored = (FLOAT16,) if dtype == FLOAT16 else ("int8", "uint8")
        is_aligned = sizes.is_multiple(first.offset, len(lanes))
        return first.buffer.dtype in stored and is_aligned and not sizes.reads_data(first.offset)
    is_widened = isinstance(first, Cast) and first.is_exact and first.dtype == FLOAT32
    is_padded = isinstance(first, Branch) and not sizes.reads_data(first.condition)
    return (is_widened or is_padded) and all(is_raw(each, dtype) for each in children(lanes))


def is_padding(lanes: Lanes) -> bool:
    """A zero or a zero point, which may be read under any condition."""
    first = lanes[0]
    is_fixed = isinstance(first, Const | Param) or (isinstance(first, Load) and first.offset == 0)
    return is_fixed and len(set(lanes)) == 1


def packed_bytes(writer: Writer, lanes: Lanes) -> str:
    return f"as_{bits_type(len(lanes))}(convert_uchar{len(lanes)}({writer.value(lanes)}))"


def bits_type(size: int) -> str:
    return {1: "uchar", 2: "ushort", 4: "uint", 8: "uint2", 16: "uint4", 32: "uint8"}[size]
