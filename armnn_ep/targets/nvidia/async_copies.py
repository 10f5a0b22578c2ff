"""Fills tiles of local memory in chunks of 16 bytes, by cp.async where no arithmetic is needed."""

from collections.abc import Callable

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.scalars import FLOAT16, FLOAT32, Branch, Cast, Load, choose
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.gemm.operands.half import floats_to_round
from armnn_ep.kernels.gemm.operands.staging import Copy, Staging
from armnn_ep.kernels.writing.lanes import Lanes, alike, all_of, children
from armnn_ep.kernels.writing.writer import Writer


def line_and_chunk(copy: Copy, width: int) -> tuple[Size, Size]:
    """A tile's lines run the way that its operand does in memory."""
    return (copy.across, copy.k // width) if copy.side.along_k else (copy.k, copy.across)


def transfers(staging: Staging, dtype: DType, place: Callable[[Copy], str]) -> dict[str, str]:
    """Each chunk goes to its place in the template's `filling`."""

    def deposit(copy: Copy) -> None:
        write_copy(staging.writer, f"filling + {place(copy)}", copy.lanes, dtype, copy.side.name)

    return staging.transfers(
        width=16 // dtype.itemsize,
        run=8,
        deposit=deposit,
        is_direct=lambda copy: _plain(copy.lanes, dtype) is not None,
    )


def write_copy(
    writer: Writer, to: str, lanes: Lanes, dtype: DType, role: str, exists: Size = 1
) -> None:
    """Zeros unless it `exists`. The lanes must be safe to read even then."""
    if plain := _plain(lanes, dtype):
        inside, first = plain
        valid, buffer = writer.size(inside * exists), writer.signature.name(first.buffer)
        source = f"{buffer} + ({valid} ? {writer.size(first.offset)} : 0)"
        return writer.line(f"copy_async({to}, {source}, {valid});")
    lanes = tuple(choose(exists, lane, 0) for lane in lanes)
    if dtype == FLOAT16:
        return writer.line(f"*({to}) = pack_halves({writer.value(floats_to_round(lanes, role))});")
    floats = tuple(lane.cast(FLOAT32) for lane in lanes)
    writer.line(f"*({to}) = as_uint4({writer.value(floats)});")


def _plain(lanes: Lanes, dtype: DType) -> tuple[Size, Load] | None:
    """The condition and the first load, if the lanes are 16 aligned bytes or else zeros."""
    inside: Size = 1
    while True:
        branches = all_of(Branch, lanes)
        if branches and alike(lanes) and all(lane.otherwise.literal == 0 for lane in branches):
            inside *= branches[0].condition
        elif not all(
            isinstance(lane, Cast) and lane.is_exact and lane.dtype == FLOAT32 for lane in lanes
        ):
            break
        lanes = children(lanes)[0]
    if not isinstance(first := lanes[0], Load) or not alike(lanes):
        return None
    is_chunk = first.buffer.dtype == dtype and sizes.is_multiple(first.offset, len(lanes))
    is_safe = inside == 1 or not sizes.reads_data(first.offset, inside)  # to work out anywhere
    return (inside, first) if is_chunk and is_safe else None
