"""GEMM of halves through Hopper's wgmma.

A warpgroup, which is four warps, multiplies straight from local memory while it does other work.
"""

from collections.abc import Iterable

from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.guards import may_rely_on
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.scalars import FLOAT16
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.gemm import cost_model
from armnn_ep.kernels.gemm.family import GemmFamily, GemmLaunch, GemmShape
from armnn_ep.kernels.gemm.operands.staging import Copy, Staging
from armnn_ep.kernels.gemm.split_k import with_splits
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.templates import render
from armnn_ep.targets.nvidia import async_copies, costs, mma

PRELUDE = "targets/nvidia/preludes/wgmma"
LINE = 8  # chunks of 16 bytes, as the hardware expects; longer lines are cut up


def tile(family: str, rows: int, columns: int, slots: int) -> Schedule:
    return Schedule(family, rows, columns, 64, 16, columns, 1, 1, slots, mma.WARP)


def is_one_run(nest: GemmNest, target: Target) -> Size:
    """A warpgroup cannot pause to carry its sums."""
    return nest.k.count <= mma.longest_run(nest, target)


class WarpgroupFamily(GemmFamily):
    operand_type, speed, subtile_items = "float16", costs.TENSOR_CORE_SPEED, mma.WARP
    is_optional = True

    def applies(self, nest: GemmNest, target: Target) -> bool:
        is_short = may_rely_on(is_one_run(nest, target))
        return is_short and nest.total.dtype.kind == "f" and mma.FLOAT16_MMA.applies(nest, target)


class Wgmma(WarpgroupFamily):
    name, rates = "wgmma", cost_model.Rates(**costs.RATES["wgmma"])
    tiles = tuple(
        tile("wgmma", rows, columns, slots)
        for rows, columns, choices in [(128, 128, (3, 5)), (128, 64, (3, 6)), (64, 64, (3, 7))]
        for slots in choices
    )

    def schedules(self, nest: GemmNest, shape: GemmShape, target: Target) -> Iterable[Schedule]:
        return with_splits(self.tiles, shape, target)

    def cost(self, schedule: Schedule, shape: GemmShape, target: Target) -> float:
        local_bytes = schedule.pipeline_stages * schedule.k * (schedule.rows + schedule.columns) * 2
        resident = target.unit.local_bytes // local_bytes
        return cost_model.microseconds(
            schedule, shape, target, self.rates, resident, self.speed, _ahead(schedule)
        )

    def emit(
        self, nest: GemmNest, schedule: Schedule, launch: GemmLaunch, target: Target
    ) -> Kernel:
        staging = Staging(nest, schedule, launch.split)
        (a, b), size, signature = staging.sides, staging.writer.size, staging.writer.signature
        signature.include(mma.PRELUDE, PRELUDE)
        signature.rely_on(is_one_run(nest, target))

        def place(copy: Copy) -> str:
            line, chunk = async_copies.line_and_chunk(copy, 8)
            line += chunk // LINE * schedule.k + (a.extent if copy.side is b else 0)
            # The 128-byte swizzle, which spreads a column of chunks over the banks.
            return f"{size(line * LINE)} + ({size(chunk % LINE)} ^ {size(line % LINE)})"

        transfers = async_copies.transfers(staging, FLOAT16, place)
        values = staging.template_values(mma.result_width(nest), is_clamped=True)
        body = render(
            "targets/nvidia/wgmma", **transfers, **values, a=a, b=b, ahead=_ahead(schedule)
        )
        return signature.finish("gemm_wgmma", body, staging.groups, schedule.items)


def _ahead(schedule: Schedule) -> int:
    """How many of the pipeline's slots are being fetched. The others are being multiplied."""
    return max(2, schedule.pipeline_stages - 2)
