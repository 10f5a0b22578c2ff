"""GEMM in double-buffered tiles of local memory, with a thread tile of sums in registers.

The scheme is that of CUTLASS's "Efficient GEMM" guide. staged_loop.cl has its loop over K.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from armnn_ep.ir import sizes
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
# No group's number has its top bit set. It is the same for a whole group, as a barrier needs.
OPAQUE_ZERO = "(group_id >> 31)"


@dataclass
class LocalTiles(GemmFamily):
    shapes: Sequence[tuple[int, ...]]  # the fields of `Schedule`, up to sliced_k
    rates: cost_model.Rates

    name = "local_tiles"

    @property
    def tiles(self) -> list[Schedule]:
        return [Schedule(self.name, *shape) for shape in self.shapes]

    def local_bytes(self, tile: Schedule) -> int:
        """If each sum takes a word."""
        slices = tile.sliced_k * tile.rows * tile.columns if tile.sliced_k > 1 else 0
        return 4 * max(2 * self.lines(tile) * (tile.rows + tile.columns + 2 * WIDTH), slices)

    def lines(self, tile: Schedule) -> int:
        """Of each operand's tile."""
        return tile.k

    def schedules(self, nest: GemmNest, shape: GemmShape, target: Target) -> Iterable[Schedule]:
        room = target.local_memory * 4 // arithmetic_type(nest.total.dtype).itemsize
        return with_splits((t for t in self.tiles if self.local_bytes(t) <= room), shape, target)

    def cost(self, schedule: Schedule, shape: GemmShape, target: Target) -> float:
        unit, most = target.unit, MAX_RESIDENT
        if unit.max_items:
            most = min(
                unit.max_items // schedule.items, unit.local_bytes // self.local_bytes(schedule)
            )
        resident = cost_model.resident_by_registers(schedule, most, target)
        return cost_model.microseconds(schedule, shape, target, self.rates, resident)

    def emit(self, nest: GemmNest, tile: Schedule, launch: GemmLaunch, target: Target) -> Kernel:
        staging = Staging(nest, tile, launch.split)
        start, pitch = layout(staging, tile.k)
        transfers = _transfers(staging, start, pitch)
        return self.kernel(staging, transfers, target, start=start, pitch=pitch, call=None)

    def kernel(
        self, staging: Staging, transfers: Mapping[str, str], target: Target,
        template: str = "kernels/gemm/local_tiles", width: int = WIDTH, **values: object,
    ) -> Kernel:  # fmt: skip
        """`width` is that of the template's vectors of sums."""
        nest, tile, signature = staging.nest, staging.schedule, staging.writer.signature
        # Each vector's epilogue is written out, so it is spared the loop for a partial one.
        out = next(n for n in (width, 4, 2, 1) if sizes.is_multiple(nest.columns.count, n))
        parts = ["01234567"[lane : lane + out] for lane in range(0, width, out)]
        values = {"period": staging.steps_to_carry(RUN), "range_test": None} | values
        body = render(
            template, **transfers, **staging.template_values(out), **values, out=out, parts=parts,
            lines=self.lines(tile), scalar=syntax.type_name(nest.total.dtype),
            opaque_zero=OPAQUE_ZERO, totals_in_registers=target.keeps_totals_in_registers,
        )  # fmt: skip
        return signature.finish(f"gemm_{self.name}", body, staging.groups, tile.items)


def layout(staging: Staging, lines: int) -> tuple[dict[str, int], dict[str, int]]:
    """Each side's start and pitch, in vectors. The padding spreads a tile's lines over the banks."""
    pitch = {side.name: side.extent // WIDTH + 1 for side in staging.sides}
    return {"a": 0, "b": lines * pitch["a"]}, pitch


def _transfers(
    staging: Staging, start: Mapping[str, int], pitch: Mapping[str, int]
) -> dict[str, str]:
    """Into tiles that have a line for each term."""
    writer, scalar = staging.writer, syntax.type_name(staging.nest.total.dtype)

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
