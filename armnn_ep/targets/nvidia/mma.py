"""GEMM on tensor cores through mma.sync, with a multistage pipeline as in CUTLASS. Sums have 32 bits."""

from collections.abc import Callable, Iterable

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.graphs.nests import Domain, GemmNest
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.scalars import FLOAT16, FLOAT32
from armnn_ep.kernels.gemm import cost_model
from armnn_ep.kernels.gemm.family import GemmFamily, GemmLaunch, GemmShape
from armnn_ep.kernels.gemm.operands.half import fits_half
from armnn_ep.kernels.gemm.operands.staging import Copy, Staging
from armnn_ep.kernels.gemm.split_k import with_splits
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.target import Target
from armnn_ep.kernels.templates import render
from armnn_ep.kernels.writing import syntax
from armnn_ep.targets.nvidia import async_copies, costs

PRELUDE = "targets/nvidia/preludes/mma"
WARP = 32
HALF_RUN = (
    32768  # Tensor cores truncate once in 16 terms, which adds up to half a float16's rounding.
)
LOCAL_CHUNKS = 48 * 1024 // 16 - 1  # of 16 bytes; one is left for a min/max

# Rows, columns, K in halves, the warp tile's rows and columns, and sliced-K.
TILES = (
    (128, 128, 32, 64, 32, 1), (128, 64, 32, 64, 32, 1), (128, 32, 32, 32, 32, 1),
    (64, 64, 32, 32, 32, 1), (64, 64, 64, 32, 32, 2), (64, 32, 64, 32, 32, 2),
    (32, 32, 64, 32, 32, 4), (32, 32, 64, 16, 32, 4), (32, 32, 128, 16, 32, 4),
    (16, 32, 64, 16, 32, 4), (16, 32, 128, 16, 32, 8),
)  # fmt: skip


class Mma(GemmFamily):
    speed, subtile_items = costs.TENSOR_CORE_SPEED, WARP
    is_optional = True

    def __init__(self, name: str, operand_type: str, staged: DType) -> None:
        """`staged` is how A and B lie in local memory."""
        self.name, self.operand_type, self.staged = name, operand_type, staged
        self.rates = cost_model.Rates(**costs.RATES[name])

    @property
    def tiles(self) -> list[Schedule]:
        whole = (Schedule(self.name, *tile, subtile_items=WARP) for tile in TILES)
        return [tile._replace(k=tile.k * 2 // self.staged.itemsize) for tile in whole]

    def applies(self, nest: GemmNest, target: Target) -> bool:
        if sizes.hint(nest.k.count) < 16:
            return False
        if self.staged == FLOAT16:
            return all(fits_half(side, target.settings) for side in (nest.a, nest.b))
        # TF32 has the precision of float16 and the range of float32.
        dtype = nest.total.dtype
        return dtype == FLOAT16 or (dtype == FLOAT32 and target.settings.is_relaxed)

    def schedules(self, nest: GemmNest, shape: GemmShape, target: Target) -> Iterable[Schedule]:
        fitting = (t for t in self.tiles if 2 * self._step_bytes(t) <= target.local_memory)
        return with_splits(fitting, shape, target)

    def cost(self, schedule: Schedule, shape: GemmShape, target: Target) -> float:
        most = target.unit.local_bytes // min(3 * self._step_bytes(schedule), 48_000)
        resident = cost_model.resident_by_registers(schedule, most, target)
        if self.staged.itemsize == 1:  # A step moves as many bytes as one of half as many halves.
            schedule, shape = (
                schedule._replace(k=schedule.k // 2),
                shape._replace(k=-(-shape.k // 2)),
            )
        return cost_model.microseconds(schedule, shape, target, self.rates, resident, self.speed)

    def _step_bytes(self, tile: Schedule) -> int:
        """Of local memory, whichever way the operands lie."""
        size, sides = self.staged.itemsize, (tile.rows, tile.columns)
        return sum(max(side * (tile.k * size + 16), tile.k * (side + 8) * size) for side in sides)

    def emit(
        self, nest: GemmNest, schedule: Schedule, launch: GemmLaunch, target: Target
    ) -> Kernel:
        staging = self._staging(nest, schedule, launch.split)
        writer, width = staging.writer, 16 // self.staged.itemsize
        writer.signature.include(PRELUDE)
        layouts, slot_size = {}, 0
        for side in staging.sides:  # The padding spreads a fragment's eight lines over the banks.
            lines, pitch = (
                (side.extent, schedule.k // width + 1)
                if side.along_k
                else (schedule.k, (side.extent + 8) // width)
            )
            layouts[side.name] = {"start": slot_size, "pitch": pitch, "along_k": side.along_k}
            slot_size += lines * pitch

        def place(copy: Copy) -> str:
            layout = layouts[copy.side.name]
            line, chunk = async_copies.line_and_chunk(copy, width)
            return writer.size(layout["start"] + line * layout["pitch"] + chunk)

        transfers, out = self._transfers(staging, place), result_width(nest)
        results = schedule.items // WARP * 16 * (schedule.subtile_columns // 4 + 2)
        slots = min(4 if schedule.sliced_k > 1 else 3, LOCAL_CHUNKS // slot_size)
        body = render(
            "targets/nvidia/mma", **transfers, **staging.template_values(out), **layouts,
            width=width, out=out, slot_size=slot_size, slots=slots, chunks=max(slots * slot_size, results),
            scalar=syntax.type_name(nest.total.dtype), flips=self._flips(nest),
            period=staging.steps_to_carry(longest_run(nest, target)),
        )  # fmt: skip
        return writer.signature.finish("gemm_mma", body, staging.groups, schedule.items)

    def _staging(self, nest: GemmNest, schedule: Schedule, split: Domain) -> Staging:
        return Staging(nest, schedule, split)

    def _transfers(self, staging: Staging, place: Callable[[Copy], str]) -> dict[str, str]:
        return async_copies.transfers(staging, self.staged, place)

    def _flips(self, nest: GemmNest) -> str:
        """The side whose bytes have their top bits flipped as they are read, if any."""
        return ""


FLOAT16_MMA, TF32_MMA = Mma("mma_f16", "float16", FLOAT16), Mma("mma_tf32", "tf32", FLOAT32)


def longest_run(nest: GemmNest, target: Target) -> int:
    """Of terms in one accumulator. Halves may be multiplied for a result in true float32."""
    return HALF_RUN if nest.total.dtype == FLOAT16 or target.settings.is_relaxed else RUN


def result_width(nest: GemmNest) -> int:
    are_halves = nest.store.buffer.dtype == FLOAT16
    return 8 if are_halves and sizes.is_multiple(nest.columns.count, 8) else 4
