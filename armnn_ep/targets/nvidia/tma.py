"""wgmma fed by Hopper's Tensor Memory Accelerator (TMA), for a plain matrix of halves times weights.

TMA leaves the work-items nothing to fetch, so they can hold larger tiles of sums. The kernel is
persistent: a work-group for each compute unit takes tile after tile.
"""

import dataclasses
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import Buffer, GemmNest
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.gemm.epilogue import clamped_epilogue
from armnn_ep.kernels.gemm.family import GemmLaunch, GemmShape
from armnn_ep.kernels.gemm.operands.operand import HALF_PANEL, operands
from armnn_ep.kernels.half_range import stored_half
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.templates import render
from armnn_ep.kernels.writing.writer import Writer
from armnn_ep.targets.nvidia import costs, mma, wgmma

PRELUDE = "targets/nvidia/preludes/tma"
LINE = HALF_PANEL  # TMA moves lines of 128 bytes.
TENSOR_MAP_BYTES = 128


class Rates(NamedTuple):
    """In microseconds, the last two for each sum."""

    start: float
    step: float
    result: float


class Tma(wgmma.WarpgroupFamily):
    name, rates = "wgmma_tma", Rates(**costs.RATES["wgmma_tma"])
    tiles = tuple(
        wgmma.tile("wgmma_tma", *shape)
        for shape in [(128, 128, 6), (128, 192, 4), (128, 256, 4), (192, 128, 4), (192, 192, 3)]
    )

    def applies(self, nest: GemmNest, target: Target) -> bool:
        return super().applies(nest, target) and _arrays(nest) is not None

    def schedules(self, nest: GemmNest, shape: GemmShape, target: Target) -> Iterable[Schedule]:
        return (tile for tile in self.tiles if tile.items <= target.device.max_work_group)

    def cost(self, schedule: Schedule, shape: GemmShape, target: Target) -> float:
        """A unit works at nearly full rate, so what counts is how evenly the tiles go round."""
        tiles = math.ceil(shape.rows / schedule.rows) * math.ceil(shape.columns / schedule.columns)
        each = math.ceil(tiles / max(target.device.compute_units // shape.batch, 1))
        per_sum = math.ceil(shape.k / schedule.k) * self.rates.step + self.rates.result
        return self.rates.start + each * schedule.rows * schedule.columns * per_sum

    def emit(
        self, nest: GemmNest, schedule: Schedule, launch: GemmLaunch, target: Target
    ) -> Kernel:
        writer, arrays = Writer(), _arrays(nest)
        assert arrays
        size, name = writer.size, writer.signature.name
        writer.signature.include(mma.PRELUDE, wgmma.PRELUDE, PRELUDE)
        most_groups = max(target.device.compute_units // launch.copies, 1)
        across = sizes.ceil_div(nest.columns.count, schedule.columns)
        tiles = sizes.opaque(sizes.ceil_div(nest.rows.count, schedule.rows)) * across
        boxes = (LINE, schedule.rows, 1), (LINE, schedule.k, schedule.columns // LINE)
        sides = [
            {
                "data": f"{name(array.buffer)} + {size(array.start)}",
                "extents": ", ".join(map(size, array.extents)),
                "pitches": ", ".join(map(size, array.pitches)),
                "tile": ", ".join(map(str, box)),
            }
            for array, box in zip(arrays, boxes, strict=True)
        ]
        body = render(
            "targets/nvidia/tma",
            **clamped_epilogue(writer, nest, 0, mma.result_width(nest)),
            tile=schedule,
            sides=sides,
            maps=name(Buffer(np.dtype(np.uint8), most_groups * 2 * TENSOR_MAP_BYTES), writes=True),
            across=size(across),
            tiles=size(tiles),
            groups=most_groups,
            steps=size(sizes.ceil_div(nest.k.count, schedule.k)),
            setup=str(writer.top),
            reserve=writer.signature.reserve,
        )
        groups = sizes.minimum(tiles, most_groups)
        kernel = writer.signature.finish("gemm_wgmma_tma", body, groups, schedule.items)
        return dataclasses.replace(kernel, states_group_size=True)


class _Array(NamedTuple):
    """Its axes start with the innermost."""

    buffer: Buffer
    start: Size
    extents: tuple[Size, Size, Size]
    pitches: tuple[Size, Size]  # of the outer two


def _arrays(nest: GemmNest) -> tuple[_Array, _Array] | None:
    """A and B as TMA sees them, if it can fetch them."""
    rows, columns, terms = nest.rows.count, nest.columns.count, nest.k.count
    if nest.batch or not (nest.rows and isinstance(terms, int) and isinstance(columns, int)):
        return None
    row, column, k = sizes.loops((rows, columns, terms))
    a, b = (
        stored_half(side.at(0, across, nest.k.at(k)))
        for side, across in zip(operands(nest, LINE), (row, column), strict=True)
    )
    if a is None or b is None:
        return None
    pitch = sizes.stride_of(a.offset, row)
    if pitch is None or sizes.bounds(pitch)[0] < terms:
        return None
    start = a.offset - row * pitch - k
    if not (sizes.on_host(start) and sizes.is_multiple(start, 8) and sizes.is_multiple(pitch, 8)):
        return None
    panels = -(-columns // LINE)
    is_packed = b.offset == sizes.flatten((column // LINE, k, column % LINE), (panels, terms, LINE))
    if not is_packed or b.buffer.count != panels * terms * LINE:
        return None
    return (
        _Array(a.buffer, start, (terms, rows, 1), (pitch, pitch)),
        _Array(b.buffer, 0, (LINE, terms, panels), (LINE, terms * LINE)),
    )
