"""What the GEMM families for halves and bytes share."""

from abc import abstractmethod
from collections.abc import Iterable

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.scalars import FLOAT16, FLOAT32
from armnn_ep.kernels.gemm.cost_model import Rates
from armnn_ep.kernels.gemm.family import GemmFamily, GemmLaunch, GemmShape
from armnn_ep.kernels.gemm.operands.half import fits_half
from armnn_ep.kernels.gemm.operands.int8 import bytes_of
from armnn_ep.kernels.gemm.split_k import with_splits
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target
from armnn_ep.targets.amd import costs
from armnn_ep.targets.amd.instructions import Instruction
from armnn_ep.targets.amd.packed_staging import PackedStaging

SHORTEST = 16  # terms; with fewer, a step would be mostly padding


class PackedFamily(GemmFamily):
    is_optional = True

    def __init__(self, instruction: Instruction) -> None:
        self.name, self.dtype, self.speed, self.call = instruction
        self.operand_type = self.dtype.name

    @property
    @abstractmethod
    def tiles(self) -> list[Schedule]: ...

    @abstractmethod
    def local_bytes(self, tile: Schedule) -> int: ...

    @abstractmethod
    def kernel(self, staging: PackedStaging) -> Kernel: ...

    def applies(self, nest: GemmNest, target: Target) -> bool:
        if sizes.hint(nest.k.count) < SHORTEST:
            return False
        if self.dtype != FLOAT16:
            return bytes_of(nest, target) is not None
        # Not for true float32: even small whole sums are inexact (ROCm/rocm-systems, issue 12056).
        dtype, settings = nest.total.dtype, target.settings
        may_round = dtype == FLOAT16 or (dtype == FLOAT32 and settings.is_relaxed)
        return may_round and fits_half(nest.a, settings) and fits_half(nest.b, settings)

    def schedules(self, nest: GemmNest, shape: GemmShape, target: Target) -> Iterable[Schedule]:
        fitting = (tile for tile in self.tiles if self.local_bytes(tile) <= target.local_memory)
        return with_splits(fitting, shape, target)

    def rates(self, target: Target) -> Rates:
        return costs.rates(target.device.compute_units, self.dtype.itemsize, self.speed)

    def cost(self, schedule: Schedule, shape: GemmShape, target: Target) -> float:
        rates = self.rates(target)
        return costs.microseconds(schedule, shape, target, rates, self.local_bytes(schedule))

    def emit(self, nest: GemmNest, schedule: Schedule, launch: GemmLaunch, _: Target) -> Kernel:
        return self.kernel(PackedStaging(nest, schedule, launch.split, self.dtype))
