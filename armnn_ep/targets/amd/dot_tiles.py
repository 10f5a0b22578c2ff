"""GEMM by dot products: the portable tiles, with two halves or four bytes in each word."""

from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.kernels.gemm import local_tiles
from armnn_ep.kernels.gemm.arithmetic import PackedHalves, may_sum_halves
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target
from armnn_ep.targets.amd.packed_family import PackedFamily
from armnn_ep.targets.amd.packed_staging import PackedStaging
from armnn_ep.targets.amd.pipeline import pipelined

# Rows, columns, K in words, the thread tile's rows and columns, and sliced-K.
TILES = (
    (128, 128, 8, 8, 8, 1), (128, 64, 8, 8, 4, 1), (64, 64, 8, 4, 4, 1), (64, 64, 16, 8, 4, 1),
    (128, 32, 8, 4, 4, 1), (64, 32, 16, 4, 4, 2), (32, 32, 32, 4, 4, 4), (16, 32, 32, 4, 4, 8),
    (4, 32, 64, 4, 4, 16),
)  # fmt: skip


class DotTiles(PackedFamily):
    @property
    def terms(self) -> int:
        """In a word."""
        return 4 // self.dtype.itemsize

    @property
    def tiles(self) -> list[Schedule]:
        in_words = (Schedule(self.name, *tile) for tile in TILES)
        return [tile._replace(k=tile.k * self.terms) for tile in in_words]

    def local_bytes(self, tile: Schedule) -> int:
        return 4 * local_tiles.local_elements(tile._replace(k=tile.k // self.terms))

    def kernel(self, staging: PackedStaging, **values: object) -> Kernel:
        lines = staging.schedule.k // self.terms
        start, pitch = local_tiles.layout(staging, lines)
        return pipelined(
            "targets/amd/thread_tiles", staging, staging.packed_transfers(self.terms, start, pitch),
            local_tiles.WIDTH, lines=lines, start=start, pitch=pitch, call=self.call, **values,
        )  # fmt: skip


class HalfTiles(DotTiles):
    """For a compiler that offers no dot product of halves. It rounds as `PackedHalves` does."""

    def applies(self, nest: GemmNest, target: Target) -> bool:
        return may_sum_halves(target.settings) and super().applies(nest, target)

    def kernel(self, staging: PackedStaging, **values: object) -> Kernel:
        tile, signature = staging.schedule, staging.writer.signature
        signature.include(*PackedHalves.preludes)
        period = PackedHalves.run * self.terms * tile.sliced_k // tile.k
        return super().kernel(staging, period=period, range_test=signature.largest("sums"))
