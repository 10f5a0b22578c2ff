"""Matmul and convolution in tiles of local memory, for desktop GPUs."""

from armnn_ep.kernels import syntax
from armnn_ep.kernels.jobs import Contraction, Space
from armnn_ep.kernels.matmul.schedules import Schedule
from armnn_ep.kernels.matmul.staging import Staging
from armnn_ep.kernels.signature import Kernel, render


def generate(job: Contraction, schedule: Schedule, parts: Space) -> Kernel:
    staging = Staging(job, schedule, parts)
    writer, pieces = staging.writer, []
    with writer.scope(conditional=True) as fetch:
        # Longer runs would collide in the banks when they are transposed into the tile.
        for number, piece in enumerate(staging.pieces(width=4, run=4)):
            writer.line(f"piece{number} = {writer.value(piece.lanes)};")
            pieces.append(
                {
                    "side": piece.side,
                    **{n: writer.size(getattr(piece, n)) for n in ("depth", "across", "exists")},
                }
            )
    body = render(
        "matmul/tiles", **staging.template_values(4), pieces=pieces, fetch=str(fetch),
        scalar=syntax.type_name(job.total.dtype), vector=syntax.type_name(job.total.dtype, 4),
    )  # fmt: skip
    return writer.signature.finish("tiles", body, staging.groups, schedule.items)
