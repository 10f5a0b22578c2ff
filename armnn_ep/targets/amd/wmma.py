"""GEMM by RDNA 3's wave matrix multiply-accumulate, from double-buffered tiles of LDS."""

from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.kernels.gemm.cost_model import Rates
from armnn_ep.kernels.gemm.operands.raw_copies import CHUNK
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target
from armnn_ep.targets.amd.packed_family import PackedFamily
from armnn_ep.targets.amd.packed_staging import PackedStaging
from armnn_ep.targets.amd.pipeline import pipelined

WAVE = 32
PADDING = 2  # chunks in a line, so that the four lines that neighbours fill are in different banks

# Rows, columns, K in chunks, and a wave's rows and columns.
TILES = (
    (128, 128, 4, 64, 32), (128, 64, 4, 32, 32), (64, 64, 4, 32, 32), (128, 32, 4, 32, 32),
    (64, 32, 4, 16, 32), (32, 64, 8, 16, 32), (32, 32, 8, 16, 16), (16, 64, 8, 16, 16),
)  # fmt: skip


class Wmma(PackedFamily):
    subtile_items = WAVE

    @property
    def terms(self) -> int:
        """In a chunk."""
        return CHUNK // self.dtype.itemsize

    @property
    def tiles(self) -> list[Schedule]:
        in_chunks = (Schedule(self.name, *tile, subtile_items=WAVE) for tile in TILES)
        return [tile._replace(k=tile.k * self.terms) for tile in in_chunks]

    def local_bytes(self, tile: Schedule) -> int:
        return 2 * tile.k * self.dtype.itemsize * (tile.rows + tile.columns + 2 * PADDING)

    def rates(self, target: Target) -> Rates:
        """Both halves of a wave read each fragment."""
        rates = super().rates(target)
        return rates._replace(local_read=2 * rates.local_read)

    def kernel(self, staging: PackedStaging) -> Kernel:
        lines = staging.schedule.k // self.terms
        pitch = {side.name: side.extent + PADDING for side in staging.sides}
        start = {"a": 0, "b": lines * pitch["a"]}
        return pipelined(
            "targets/amd/wmma", staging, staging.packed_transfers(self.terms, start, pitch), 8,
            lines=lines, start=start, pitch=pitch, chunks=16 // self.terms, call=self.call,
        )  # fmt: skip
