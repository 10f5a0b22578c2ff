"""Local tiles with two halves or four bytes in each word, which one instruction multiplies."""

from collections.abc import Sequence
from typing import Any

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.scalars import FLOAT16, FLOAT32
from armnn_ep.kernels.gemm.arithmetic import PackedHalves, may_sum_halves
from armnn_ep.kernels.gemm.cost_model import Rates
from armnn_ep.kernels.gemm.family import GemmLaunch
from armnn_ep.kernels.gemm.instructions import PACKED_FMA, Instruction
from armnn_ep.kernels.gemm.local_tiles import LocalTiles, layout
from armnn_ep.kernels.gemm.operands.half import fits_half
from armnn_ep.kernels.gemm.operands.int8 import has_bytes
from armnn_ep.kernels.gemm.operands.packed_staging import PackedStaging
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target

SHORTEST = 16  # terms; with fewer, a step would be mostly padding
# Rows, columns, K in lines, the thread tile's rows and columns, and sliced-K.
SHAPES = (
    (128, 128, 8, 8, 8, 1), (128, 64, 8, 8, 4, 1), (64, 64, 8, 4, 4, 1), (64, 64, 16, 8, 4, 1),
    (128, 32, 8, 4, 4, 1), (64, 32, 16, 4, 4, 2), (32, 32, 32, 4, 4, 4), (16, 32, 32, 4, 4, 8),
    (4, 32, 64, 4, 4, 16),
)  # fmt: skip


class PackedTiles(LocalTiles):
    is_optional = True
    line_bytes = 4  # of a row or column

    def __init__(
        self, instruction: Instruction, rates: Rates, shapes: Sequence[tuple[int, ...]] = SHAPES
    ) -> None:
        """Given the rates for float32."""
        self.instruction, self.dtype = instruction, instruction.operands[1]
        self.name, self.operand_type = instruction.family, self.dtype.name
        self.int8_operands = None if self.dtype == FLOAT16 else instruction.operands
        self.terms = self.line_bytes // self.dtype.itemsize  # in a line
        super().__init__(shapes, rates.scaled(instruction.speed, self.dtype.itemsize))

    @property
    def tiles(self) -> list[Schedule]:
        items = self.subtile_items
        return [t._replace(k=t.k * self.terms, subtile_items=items) for t in super().tiles]

    def lines(self, tile: Schedule) -> int:
        return tile.k // self.terms

    def applies(self, nest: GemmNest, target: Target) -> bool:
        if sizes.hint(nest.k.count) < SHORTEST:
            return False
        if self.int8_operands:
            return has_bytes(nest, self.int8_operands)
        dtype, settings = nest.total.dtype, target.settings
        if self.instruction == PACKED_FMA and not may_sum_halves(settings):
            return False
        # Not for true float32: some GPUs' dot products are inexact even for small whole sums.
        may_round = dtype == FLOAT16 or (dtype == FLOAT32 and settings.is_relaxed)
        return may_round and fits_half(nest.a, settings) and fits_half(nest.b, settings)

    def emit(self, nest: GemmNest, tile: Schedule, launch: GemmLaunch, target: Target) -> Kernel:
        staging = PackedStaging(nest, tile, launch.split, self.instruction)
        start, pitch = layout(staging, self.lines(tile))
        values: dict[str, Any] = {"start": start, "pitch": pitch, "call": self.instruction.call}
        if self.instruction == PACKED_FMA:  # It rounds as `PackedHalves` does.
            values["period"] = PackedHalves.run * self.terms * tile.sliced_k // tile.k
            values["range_test"] = staging.writer.signature.largest("sums")
        transfers = staging.packed_transfers(self.terms, start, pitch)
        return self.kernel(staging, transfers, target, **values)
