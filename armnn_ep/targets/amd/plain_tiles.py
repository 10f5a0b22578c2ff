"""GEMM by plain multiply-adds: the portable tiles, written so that nothing goes to scratch memory."""

from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.kernels.gemm import local_tiles
from armnn_ep.kernels.gemm.family import GemmLaunch, GemmShape
from armnn_ep.kernels.gemm.operands.staging import Staging
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target
from armnn_ep.targets.amd import costs
from armnn_ep.targets.amd.pipeline import pipelined
from armnn_ep.targets.generic.costs import LOCAL_TILES

# These two fetch so much for each work-item that a long sum takes up to all 256 registers.
_CROWDED = (64, 128, 16, 8, 8, 1), (128, 64, 16, 8, 8, 1)
TILES = tuple(tile for tile in LOCAL_TILES if tile not in _CROWDED)


class PlainTiles(local_tiles.LocalTiles):
    def __init__(self, units: int) -> None:
        super().__init__(TILES, costs.rates(units))

    def cost(self, schedule: Schedule, shape: GemmShape, target: Target) -> float:
        local_bytes = 4 * local_tiles.local_elements(schedule)
        return costs.microseconds(schedule, shape, target, self.rates, local_bytes)

    def emit(self, nest: GemmNest, schedule: Schedule, launch: GemmLaunch, _: Target) -> Kernel:
        staging = Staging(nest, schedule, launch.split)
        start, pitch = local_tiles.layout(staging, schedule.k)
        return pipelined(
            "targets/amd/thread_tiles", staging, local_tiles.transfers(staging), local_tiles.WIDTH,
            lines=schedule.k, start=start, pitch=pitch, call="{a} * {b} + {c}",
        )  # fmt: skip
