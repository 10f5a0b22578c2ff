"""Matmul and convolution in tiles of local memory, for desktop GPUs."""

from armnn_ep.kernels import syntax
from armnn_ep.kernels.jobs import Contraction, Space
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.matmul.schedules import Schedule
from armnn_ep.kernels.matmul.staging import Piece, Staging
from armnn_ep.kernels.signature import Kernel, render

WIDTH = 4


def generate(job: Contraction, schedule: Schedule, parts: Space) -> Kernel:
    staging = Staging(job, schedule, parts)
    writer, scalar = staging.writer, syntax.type_name(job.total.dtype)
    # In vectors. The padding spreads a tile's lines over the banks.
    pitch = {side.name: side.extent // WIDTH + 1 for side in staging.sides}
    start = {"left": 0, "right": schedule.depth * pitch["left"]}

    def deposit(piece: Piece) -> None:
        value, across = writer.value(piece.lanes), writer.size(piece.across)
        line = start[piece.side.name] + piece.depth * pitch[piece.side.name]
        if not piece.side.along_depth:
            return writer.line(f"filling[{writer.size(line + piece.across)}] = {value};")
        column = writer.declare(
            f"local {scalar} *const",
            f"(local {scalar} *)(filling + {writer.size(line)}) + {across}",
        )
        for lane in range(WIDTH):
            writer.line(f"{column}[{lane * WIDTH * pitch[piece.side.name]}] = ({value}).s{lane};")

    # Longer runs would collide in the banks when they are transposed into the tile.
    transfers = staging.transfers(WIDTH, run=4, deposit=deposit)
    body = render(
        "matmul/tiles", **transfers, **staging.template_values(WIDTH), pitch=pitch, start=start,
        scalar=scalar, vector=syntax.type_name(job.total.dtype, WIDTH), period=staging.steps_to_carry(RUN),
    )  # fmt: skip
    return writer.signature.finish("tiles", body, staging.groups, schedule.items)
