"""Warpgroups fed by Hopper's copy engine, for a plain matrix of halves times weights.

The engine leaves the work-items nothing to fetch, so they can hold larger tiles of sums.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.jobs import Buffer, Contraction
from armnn_ep.kernels.matmul.epilogue import clamped_epilogue
from armnn_ep.kernels.matmul.operands import HALF_PANEL, operands, stored_halves
from armnn_ep.kernels.matmul.schedules import Schedule
from armnn_ep.kernels.matmul.tensor_cores import result_width
from armnn_ep.kernels.signature import Kernel, render
from armnn_ep.kernels.writer import Writer

LINE = HALF_PANEL  # The engine moves lines of 128 bytes.
MAP_BYTES = 128


class _Array(NamedTuple):
    """Its axes start with the innermost."""

    buffer: Buffer
    start: Size
    extents: tuple[Size, Size, Size]
    pitches: tuple[Size, Size]  # of the outer two


def arrays(job: Contraction) -> tuple[_Array, _Array] | None:
    """Both sides as the engine sees them, if it can fetch them."""
    rows, columns, depth = job.rows.count, job.columns.count, job.depth.count
    if job.batch or not (job.rows and isinstance(depth, int) and isinstance(columns, int)):
        return None
    row, column, step = sizes.loops((rows, columns, depth))
    left, right = (
        stored_halves(side.at(0, across, job.depth.at(step)))
        for side, across in zip(operands(job, LINE), (row, column), strict=True)
    )
    if left is None or right is None:
        return None
    (matrix, offset), (weights, packed_offset) = left, right
    pitch = sizes.stride_of(offset, row)
    if pitch is None or sizes.bounds(pitch)[0] < depth:
        return None
    start = offset - row * pitch - step
    if not (sizes.on_host(start) and sizes.is_multiple(start, 8) and sizes.is_multiple(pitch, 8)):
        return None
    panels = -(-columns // LINE)
    index = (column // LINE, step, column % LINE)
    is_packed = packed_offset == sizes.flatten(index, (panels, depth, LINE))
    if not is_packed or weights.count != panels * depth * LINE:
        return None
    return (
        _Array(matrix, start, (depth, rows, 1), (pitch, pitch)),
        _Array(weights, 0, (LINE, depth, panels), (LINE, depth * LINE)),
    )


def generate(job: Contraction, schedule: Schedule, most_groups: int) -> Kernel:
    writer, found, out = Writer(), arrays(job), result_width(job)
    assert found
    size, name = writer.size, writer.signature.name
    across = sizes.ceil_div(job.columns.count, schedule.columns)
    tiles = sizes.sealed(sizes.ceil_div(job.rows.count, schedule.rows)) * across
    groups = sizes.minimum(tiles, most_groups)
    boxes = (LINE, schedule.rows, 1), (LINE, schedule.depth, schedule.columns // LINE)
    sides = [
        {
            "data": f"{name(array.buffer)} + {size(array.start)}",
            "extents": ", ".join(map(size, array.extents)),
            "pitches": ", ".join(map(size, array.pitches)),
            "tile": ", ".join(map(str, box)),
        }
        for array, box in zip(found, boxes, strict=True)
    ]
    body = render(
        "matmul/tensor_maps",
        **clamped_epilogue(writer, job, 0, out),
        tile=schedule,
        sides=sides,
        maps=name(Buffer(np.dtype(np.uint8), most_groups * 2 * MAP_BYTES), writes=True),
        across=size(across),
        tiles=size(tiles),
        groups=most_groups,
        steps=size(sizes.ceil_div(job.depth.count, schedule.depth)),
        setup=str(writer.top),
        reserve=writer.signature.reserve,
    )
    kernel = writer.signature.finish("tensor_cores_warpgroups_maps", body, groups, schedule.items)
    return dataclasses.replace(kernel, states_group_size=True)
