"""What a way to run GEMMs must tell about itself."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.graphs.nests import Domain, GemmNest
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target

NOMINAL_MEGAHERTZ = 1000


class GemmShape(NamedTuple):
    """For the present inputs."""

    batch: int
    rows: int
    columns: int
    k: int

    @staticmethod
    def of(nest: GemmNest, copies: int) -> "GemmShape":
        domains = (nest.batch, nest.rows, nest.columns, nest.k)
        batch, *others = (max(1, sizes.hint(domain.count)) for domain in domains)
        return GemmShape(batch * copies, *others)


def peak_microseconds(multiply_adds: float, target: Target) -> float:
    """On one compute unit."""
    return multiply_adds / (target.unit.multiply_adds * NOMINAL_MEGAHERTZ)


def ranked_microseconds(rank: int, shape: GemmShape, target: Target) -> float:
    """For a family that knows only the order of its tiles."""
    return peak_microseconds(math.prod(shape) / target.device.compute_units, target) * (
        1 + rank / 16
    )


class GemmLaunch(NamedTuple):
    split: Domain  # the loop of split-K, if there is one; the nest's store depends on it
    copies: int  # of the nest, which share the launch


class GemmFamily(ABC):
    name: str
    # What it multiplies: "exact", "float16", "tf32" or "int8". Families compete only if that is equal.
    operand_type = "exact"
    int8_operands: tuple[DType, DType] | None = None  # the types of A and B, for "int8"
    is_optional = False  # whether it needs more than OpenCL 1.2, and so must pass a self-test
    speed = 1.0  # of its arithmetic, in multiples of float32's
    subtile_items = 1  # as in its schedules

    def applies(self, nest: GemmNest, target: Target) -> bool:
        return True

    @abstractmethod
    def schedules(self, nest: GemmNest, shape: GemmShape, target: Target) -> Iterable[Schedule]:
        """Those that fit the device."""

    def unranked_schedules(
        self, nest: GemmNest, shape: GemmShape, target: Target
    ) -> Iterable[Schedule]:
        """More of them, which only the tuner tries."""
        return ()

    @abstractmethod
    def cost(self, schedule: Schedule, shape: GemmShape, target: Target) -> float:
        """An estimate of its time, in microseconds."""

    @abstractmethod
    def emit(
        self, nest: GemmNest, schedule: Schedule, launch: GemmLaunch, target: Target
    ) -> Kernel: ...
