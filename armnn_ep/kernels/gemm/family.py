"""What a way to run GEMMs must tell about itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from armnn_ep.ir import sizes
from armnn_ep.ir.nests import Domain, GemmNest
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target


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


class Schedule(NamedTuple):
    """A work-group sums a tile of `rows` by `columns`, `k` terms to a step.

    Split-K and sliced-K are as in CUTLASS's "Efficient GEMM" guide.
    """

    family: str
    rows: int
    columns: int
    k: int
    subtile_rows: int  # of the thread tile, or of a sub-group's on matrix units
    subtile_columns: int
    sliced_k: int = 1  # how many ways a work-group shares out each step's terms
    split_k: int = 1  # how many ways the launch shares out all of K
    pipeline_stages: int = 0  # how many steps local memory holds, if the family has a choice
    subtile_items: int = 1  # work-items that share a subtile

    @property
    def name(self) -> str:
        """Tuning files hold these."""
        stages = f"-{self.pipeline_stages}" if self.pipeline_stages else ""
        return "{}-{}x{}x{}-{}x{}-{}-{}".format(*self) + stages

    @property
    def tile(self) -> str:
        """Its name without split-K, which does not change how fast a step is."""
        return self._replace(split_k=1).name

    @property
    def items(self) -> int:
        subtiles = self.rows // self.subtile_rows * (self.columns // self.subtile_columns)
        return subtiles * self.sliced_k * self.subtile_items


class GemmLaunch(NamedTuple):
    split: Domain  # the loop of split-K, if there is one; the nest's store depends on it
    copies: int  # of the nest, which share the launch


class GemmFamily(ABC):
    name: str
    # What it multiplies: "exact", "float16", "tf32" or "int8". Families compete only if that is equal.
    operand_type = "exact"
    is_optional = False  # whether it needs more than OpenCL 1.2, and so must pass a self-test
    speed = 1.0  # of its arithmetic, in multiples of float32's
    subtile_items = 1  # as in its schedules

    def applies(self, nest: GemmNest, target: Target) -> bool:
        return True

    @abstractmethod
    def schedules(self, nest: GemmNest, shape: GemmShape, target: Target) -> Iterable[Schedule]:
        """Those that fit the device."""

    @abstractmethod
    def cost(self, schedule: Schedule, shape: GemmShape, target: Target) -> float:
        """In microseconds, or in any other unit of time that its competitors share."""

    @abstractmethod
    def emit(
        self, nest: GemmNest, schedule: Schedule, launch: GemmLaunch, target: Target
    ) -> Kernel: ...
