"""Picks a tile, and how many slices to cut the depth into, from a model of the time taken."""

import math
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import arithmetic_type
from armnn_ep.kernels.jobs import Contraction
from armnn_ep.kernels.targets import Target


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int
    item_rows: int
    item_columns: int

    @property
    def items(self) -> int:
        return self.rows // self.item_rows * (self.columns // self.item_columns)

    def local_bytes(self, element_bytes: int) -> int:
        return 2 * self.depth * (self.rows + self.columns + 8) * element_bytes


# The share of a busy device's peak that each tile reaches.
TILES = {
    Tile(128, 128, 8, 8, 8): 0.70,
    Tile(128, 64, 16, 8, 8): 0.66,
    Tile(64, 64, 16, 8, 4): 0.55,
    Tile(128, 32, 16, 8, 4): 0.50,
    Tile(32, 64, 16, 4, 4): 0.40,
    Tile(32, 32, 16, 4, 4): 0.35,
}
SLICES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)

# In cycles of one compute unit.
MULTIPLY_ADDS_PER_CYCLE = 128
STEP_LATENCY = 700
LAUNCH = 5000
BYTES_PER_CYCLE = 8


def choose_tile(job: Contraction, target: Target) -> tuple[Tile, int]:
    batch, rows, columns, depth = (
        max(1, sizes.hint(space.count)) for space in (job.batch, job.rows, job.columns, job.depth)
    )
    units, element_bytes = target.device.compute_units, arithmetic_type(job.total.dtype).itemsize

    def cycles(tile: Tile, slices: int) -> float:
        groups = batch * math.ceil(rows / tile.rows) * math.ceil(columns / tile.columns) * slices
        steps = math.ceil(depth / tile.depth / slices) + 2
        per_step = tile.rows * tile.columns * tile.depth / MULTIPLY_ADDS_PER_CYCLE / TILES[tile]
        summing = (
            LAUNCH + 2 * slices * batch * rows * columns * element_bytes / units / BYTES_PER_CYCLE
        )
        return steps * (math.ceil(groups / units) * per_step + STEP_LATENCY) + summing * (
            slices > 1
        )

    fitting = [
        tile
        for tile in TILES
        if tile.items <= target.group
        and tile.local_bytes(element_bytes) <= target.device.local_memory
    ]
    return min(((tile, slices) for tile in fitting for slices in SLICES), key=lambda c: cycles(*c))
