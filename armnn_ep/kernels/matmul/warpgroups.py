"""Matmul and convolution of halves on the tensor cores of NVIDIA's Hopper.

There a warpgroup, which is four warps, multiplies straight from local memory while it does other work.
"""

from armnn_ep.ir.scalars import FLOAT16
from armnn_ep.kernels.jobs import Contraction, Space
from armnn_ep.kernels.matmul.schedules import Schedule
from armnn_ep.kernels.matmul.staging import Piece, Staging
from armnn_ep.kernels.matmul.tensor_cores import copies, line_and_chunk, result_width
from armnn_ep.kernels.signature import Kernel, render

LINE = 8  # chunks of 16 bytes, as the hardware expects; longer lines are cut into blocks


def generate(job: Contraction, schedule: Schedule, parts: Space) -> Kernel:
    staging = Staging(job, schedule, parts)
    left, right = staging.sides
    size = staging.writer.size

    def place(piece: Piece) -> str:
        line, chunk = line_and_chunk(piece, 8)
        line += chunk // LINE * schedule.depth + (left.extent if piece.side is right else 0)
        # The hardware's way to spread a column of chunks over the banks.
        return f"{size(line * LINE)} + ({size(chunk % LINE)} ^ {size(line % LINE)})"

    transfers, out = copies(staging, FLOAT16, place), result_width(job)
    body = render(
        "matmul/warpgroups", **transfers, **staging.template_values(out, is_clamped=True), left=left, right=right,
    )  # fmt: skip
    return staging.writer.signature.finish(
        "tensor_cores_warpgroups", body, staging.groups, schedule.items
    )
