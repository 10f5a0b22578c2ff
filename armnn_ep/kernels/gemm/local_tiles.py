"""GEMM in double-buffered tiles of local memory, with a thread tile of sums in registers.

The scheme is that of CUTLASS's "Efficient GEMM" guide, for plain multiply-adds.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.scalars import arithmetic_type
from armnn_ep.kernels.gemm import cost_model
from armnn_ep.kernels.gemm.family import GemmFamily, GemmLaunch, GemmShape
from armnn_ep.kernels.gemm.operands.staging import Copy, Staging
from armnn_ep.kernels.gemm.split_k import with_splits
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.templates import render
from armnn_ep.kernels.writing import syntax

WIDTH = 4
MAX_RESIDENT = 16  # work-groups on a compute unit


@dataclass
class LocalTiles(GemmFamily):
    tiles: Sequence[tuple[int, int, int, int, int, int]]  # the fields of `Schedule`, up to sliced_k
    rates: cost_model.Rates

    name = "local_tiles"

    def schedules(self, nest: GemmNest, shape: GemmShape, target: Target) -> Iterable[Schedule]:
        room = target.local_memory // arithmetic_type(nest.total.dtype).itemsize
        tiles = (Schedule(self.name, *tile) for tile in self.tiles)
        return with_splits((t for t in tiles if local_elements(t) <= room), shape, target)

    def cost(self, schedule: Schedule, shape: GemmShape, target: Target) -> float:
        resident = cost_model.resident_by_registers(schedule, MAX_RESIDENT, target)
        return cost_model.microseconds(schedule, shape, target, self.rates, resident)

    def emit(self, nest: GemmNest, schedule: Schedule, launch: GemmLaunch, _: Target) -> Kernel:
        staging = Staging(nest, schedule, launch.split)
        start, pitch = layout(staging, schedule.k)
        body = render(
            "kernels/gemm/local_tiles", **transfers(staging), **staging.template_values(WIDTH),
            pitch=pitch, start=start, period=staging.steps_to_carry(RUN),
            vector=syntax.type_name(nest.total.dtype, WIDTH),
        )  # fmt: skip
        signature = staging.writer.signature
        return signature.finish("gemm_local_tiles", body, staging.groups, schedule.items)


def layout(staging: Staging, lines: int) -> tuple[dict[str, int], dict[str, int]]:
    """Each side's start and pitch, in vectors. The padding spreads a tile's lines over the banks."""
    pitch = {side.name: side.extent // WIDTH + 1 for side in staging.sides}
    return {"a": 0, "b": lines * pitch["a"]}, pitch


def transfers(staging: Staging) -> dict[str, str]:
    """Into tiles that have a line for each term."""
    writer, scalar = staging.writer, syntax.type_name(staging.nest.total.dtype)
    start, pitch = layout(staging, staging.schedule.k)

    def deposit(copy: Copy) -> None:
        value, across = writer.value(copy.lanes), writer.size(copy.across)
        line = start[copy.side.name] + copy.k * pitch[copy.side.name]
        if not copy.side.along_k:
            return writer.line(f"filling[{writer.size(line + copy.across)}] = {value};")
        place = f"(local {scalar} *)(filling + {writer.size(line)}) + {across}"
        column = writer.declare(f"local {scalar} *const", place)
        for lane in range(WIDTH):
            writer.line(f"{column}[{lane * WIDTH * pitch[copy.side.name]}] = ({value}).s{lane};")

    # Longer runs would collide in the banks when they are transposed into the tile.
    return staging.transfers(WIDTH, run=4, deposit=deposit)


def local_elements(tile: Schedule) -> int:
    slices = tile.sliced_k * tile.rows * tile.columns if tile.sliced_k > 1 else 0
    return max(2 * tile.k * (tile.rows + tile.columns + 2 * WIDTH), slices)
