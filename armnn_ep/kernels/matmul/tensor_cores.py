"""Matmul and convolution on NVIDIA's tensor cores, through inline PTX. Sums are float32."""

from collections.abc import Callable

from armnn_ep.ir import sizes
from armnn_ep.ir.assumptions import assume_half_range
from armnn_ep.ir.graph import DType
from armnn_ep.ir.scalars import FLOAT16, FLOAT32
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels import syntax
from armnn_ep.kernels.jobs import Buffer, Contraction, Space
from armnn_ep.kernels.long_sums import HALF_RUN, RUN
from armnn_ep.kernels.matmul.operands import is_exact_as_half
from armnn_ep.kernels.matmul.schedules import Schedule
from armnn_ep.kernels.matmul.staging import Piece, Staging
from armnn_ep.kernels.signature import Kernel, render
from armnn_ep.kernels.targets import Target
from armnn_ep.kernels.writer import Lanes, Writer

LOCAL_CHUNKS = 48 * 1024 // 16 - 1  # of 16 bytes; one is left for a store that finds extremes


def longest_run(job: Contraction, target: Target) -> int:
    """Of terms in one accumulator. Halves may be multiplied for a result in true float32."""
    return HALF_RUN if job.total.dtype == FLOAT16 or target.settings.is_relaxed else RUN


def generate(job: Contraction, schedule: Schedule, parts: Space, target: Target) -> Kernel:
    staging, dtype = (
        Staging(job, schedule, parts),
        FLOAT16 if schedule.family == "half" else FLOAT32,
    )
    writer, width = staging.writer, 16 // dtype.itemsize
    layouts, stage = {}, 0
    for side in staging.sides:  # The padding spreads the eight lines of a fragment over the banks.
        lines, pitch = (
            (side.extent, schedule.depth // width + 1)
            if side.along_depth
            else (schedule.depth, (side.extent + 8) // width)
        )
        layouts[side.name] = {"start": stage, "pitch": pitch, "along_depth": side.along_depth}
        stage += lines * pitch

    def place(piece: Piece) -> str:
        layout, (line, chunk) = layouts[piece.side.name], line_and_chunk(piece, width)
        return writer.size(layout["start"] + line * layout["pitch"] + chunk)

    transfers = copies(staging, dtype, place)
    staged = schedule.items // 32 * 16 * (schedule.unit_columns // 4 + 2)
    stages = min(4 if schedule.teams > 1 else 3, LOCAL_CHUNKS // stage)
    out = result_width(job)
    body = render(
        "matmul/tensor_cores", **transfers, **staging.template_values(out), **layouts, width=width, out=out,
        stage=stage, stages=stages, chunks=max(stages * stage, staged), scalar=syntax.type_name(job.total.dtype),
        period=staging.steps_to_carry(longest_run(job, target)),
    )  # fmt: skip
    return writer.signature.finish("tensor_cores", body, staging.groups, schedule.items)


def result_width(job: Contraction) -> int:
    return 8 if job.store.buffer.dtype == FLOAT16 and sizes.is_multiple(job.columns.count, 8) else 4


def line_and_chunk(piece: Piece, width: int) -> tuple[Size, Size]:
    """A tile's lines run the way that its side does in memory."""
    if piece.side.along_depth:
        return piece.across, piece.depth // width
    return piece.depth, piece.across


def copies(staging: Staging, dtype: DType, place: Callable[[Piece], str]) -> dict[str, str]:
    """The transfers of pieces of 16 bytes, each to its place in the template's `filling`."""
    return staging.transfers(
        width=16 // dtype.itemsize,
        run=8,
        deposit=lambda piece: write_copy(
            staging.writer, f"filling + {place(piece)}", piece.lanes, dtype, piece.side.name
        ),
        is_direct=lambda piece: _plain(piece.lanes, dtype) is not None,
    )


def write_copy(writer: Writer, target: str, lanes: Lanes, dtype: DType, tensor: str) -> None:
    """Puts 16 bytes in local memory: without waiting for them, if they need no arithmetic."""
    if plain := _plain(lanes, dtype):
        inside, buffer, offset = plain
        valid = writer.size(inside)
        writer.line(
            f"copy_async({target}, {writer.signature.name(buffer)} + ({valid} ? {writer.size(offset)} : 0), {valid});"
        )
    else:
        floats = tuple(lane.cast(FLOAT32) for lane in lanes)
        if dtype == FLOAT16 and not all(map(is_exact_as_half, lanes)):
            floats = tuple(assume_half_range(lane, tensor) for lane in floats)
        value = writer.value(floats)
        writer.line(f"*({target}) = {'pack_halves' if dtype == FLOAT16 else 'as_uint4'}({value});")


def _plain(lanes: Lanes, dtype: DType) -> tuple[Size, Buffer, Size] | None:
    """The condition and the place, if the lanes are 16 aligned bytes or else zeros."""
    inside: Size = 1
    while True:
        first = lanes[0]
        if all(
            v.op == "choose" and v.args[0] == first.args[0] and v.args[2].literal == 0
            for v in lanes
        ):
            inside, lanes = inside * first.args[0], tuple(lane.args[1] for lane in lanes)
        elif all(lane.op == "cast" and lane.dtype == FLOAT32 for lane in lanes):
            lanes = tuple(lane.args[0] for lane in lanes)
        else:
            break
    if any(
        v.op != "load" or v.args != (first.args[0], first.args[1] + i) for i, v in enumerate(lanes)
    ):
        return None
    buffer, offset = first.args
    safe = not sizes.reads_data(offset, inside)
    return (
        (inside, buffer, offset)
        if safe and buffer.dtype == dtype and sizes.is_multiple(offset, len(lanes))
        else None
    )
