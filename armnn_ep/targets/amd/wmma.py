"""GEMM by RDNA's wave matrix multiply-accumulate, from double-buffered tiles of LDS."""

from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.kernels.gemm.cost_model import Rates
from armnn_ep.kernels.gemm.family import GemmLaunch
from armnn_ep.kernels.gemm.instructions import Instruction
from armnn_ep.kernels.gemm.operands.packed_staging import PackedStaging
from armnn_ep.kernels.gemm.operands.raw_copies import CHUNK
from armnn_ep.kernels.gemm.packed_tiles import PackedTiles
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target

WAVE = 32
PADDING = 2  # chunks in a line, so that the four lines that neighbours fill are in different banks

# Rows, columns, K in chunks, and a wave's rows and columns.
SHAPES = (
    (128, 128, 4, 64, 32), (128, 64, 4, 32, 32), (64, 64, 4, 32, 32), (128, 32, 4, 32, 32),
    (64, 32, 4, 16, 32), (32, 64, 8, 16, 32), (32, 32, 8, 16, 16), (16, 64, 8, 16, 16),
)  # fmt: skip


class Wmma(PackedTiles):
    subtile_items, line_bytes = WAVE, CHUNK

    def __init__(self, instruction: Instruction, rates: Rates) -> None:
        # Before RDNA 4, both halves of a wave read each fragment.
        self._copies = 1 if "gfx12" in instruction.call else 2
        super().__init__(
            instruction, rates._replace(local_read=self._copies * rates.local_read), SHAPES
        )

    def local_bytes(self, tile: Schedule) -> int:
        return 2 * tile.k * self.dtype.itemsize * (tile.rows + tile.columns + 2 * PADDING)

    def emit(self, nest: GemmNest, tile: Schedule, launch: GemmLaunch, target: Target) -> Kernel:
        staging = PackedStaging(nest, tile, launch.split, self.instruction)
        pitch = {side.name: side.extent + PADDING for side in staging.sides}
        start = {"a": 0, "b": self.lines(tile) * pitch["a"]}
        return self.kernel(
            staging, staging.packed_transfers(self.terms, start, pitch), target, "targets/amd/wmma", 8,
            start=start, pitch=pitch, chunks=16 // self.terms, call=self.instruction.call,
            is_halved=self._copies == 1,
        )  # fmt: skip
