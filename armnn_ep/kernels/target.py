"""The questions that shared code asks about hardware. Each folder of `targets` answers them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.errors import KernelRefused
from armnn_ep.ir.graph import DType
from armnn_ep.ir.plans.plan import Launch
from armnn_ep.ir.plans.settings import Settings, Switch
from armnn_ep.ir.plans.size_program import SizeProgram
from armnn_ep.kernels.kernel import Kernel

if TYPE_CHECKING:
    from armnn_ep.kernels.attention.family import AttentionFamily
    from armnn_ep.kernels.gemm.family import GemmFamily

# Asks the driver for a property of the device, by pyopencl's name for it or its number in hexadecimal.
Query: TypeAlias = Callable[[str], Any]


class ComputeUnit(NamedTuple):
    """What OpenCL does not tell about one."""

    multiply_adds: int  # of float32, in a cycle
    busy_items: int  # work-items that it takes to hide their waits
    registers: int  # of 32 bits
    local_bytes: int  # that its work-groups share out
    max_items: int = 0  # that it holds at once, if that and its local memory limit its work-groups


@dataclass(frozen=True)
class Target(ABC):
    """A kind of device, for one device and one compilation. Its answers steer speed, never results."""

    device: DeviceInfo
    settings: Settings
    reserved_local_bytes: int = 0

    name: ClassVar[str]

    # Recognition

    @classmethod
    @abstractmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        """By vendor and name, since drivers misreport features."""

    @classmethod
    def open(cls, device: DeviceInfo, settings: Settings, query: Query) -> Self:
        """With the features that this device has. It may be one that is not recognised."""
        return cls(device, settings)

    # Limits

    unit: ClassVar[ComputeUnit]
    vector: ClassVar[int] = 4  # elements that one work-item handles at once
    item_registers: ClassVar[int] = 128  # that a work-item is sure to get
    most_unrolled_taps: ClassVar[int | None] = None  # of a window; a larger one goes row by row
    # The totals of a GEMM's long sums, which are otherwise `volatile` and so out of the way.
    keeps_totals_in_registers: ClassVar[bool] = False
    # The registers left for the rows of a product with quantised weights, if too few for a full tile.
    matrix_vector_registers: ClassVar[int | None] = None

    @property
    @abstractmethod
    def preferred_group_size(self) -> int: ...

    @property
    def group_size(self) -> int:
        """A power of two."""
        return min(self.preferred_group_size, 1 << (self.device.max_work_group.bit_length() - 1))

    @property
    def float_lanes(self) -> int:
        """Of the vectors that a work-item should keep sums in."""
        return 4

    @property
    def is_serial(self) -> bool:
        """Whether work-groups have one work-item, which then takes a long run of elements."""
        return self.group_size == 1

    @property
    def local_memory(self) -> int:
        """The bytes that a kernel family may take."""
        return self.device.local_memory - self.reserved_local_bytes

    @property
    def busy_items(self) -> int:
        """How many work-items it takes to keep the device busy."""
        return self.device.compute_units * self.unit.busy_items

    @property
    def resident_groups(self) -> int:
        """How many work-groups may wait for each other, since they all run at once."""
        return 0

    # Kernel families

    @property
    @abstractmethod
    def gemm_families(self) -> Sequence["GemmFamily"]:
        """Best first. The last must apply to every GEMM."""

    @property
    def attention_families(self) -> Sequence["AttentionFamily"]:
        """Best first. Attention to which none applies is not fused."""
        return ()

    @property
    def switches(self) -> Switch:
        """Those that could be flipped."""
        return Switch.NONE

    @property
    def is_tried(self) -> bool:
        """Whether our tests have run on such a device. If not, optional families test themselves."""
        return False

    # What the passes ask

    @property
    def int8_operands(self) -> tuple[DType, DType] | None:
        """The types of A and B that its best family of integer dot products takes."""
        usable = (f for f in self.gemm_families if f.name not in self.settings.without_families)
        return next(filter(None, (family.int8_operands for family in usable)), None)

    # Bytes are multiplied only if K's innermost loop is a multiple of this. Otherwise floats are faster.
    int8_run: ClassVar[int] = 1

    @property
    def stages_operands(self) -> bool:
        """Whether a GEMM computes an element of A or B once for a whole tile of results."""
        return False

    @property
    def transposes_operands(self) -> bool:
        """Whether a GEMM is as fast with a B whose columns are not neighbours in memory."""
        return False

    @property
    def most_for_fused_operands(self) -> int:
        """The multiplications of GEMMs up to which computing an operand in them beats a launch."""
        return 0

    @property
    def has_registers_to_spare(self) -> bool:
        """Whether a work-item can hold loads that are under way, as it does when it stages tiles."""
        return self.stages_operands

    @property
    def most_rows_for_packed_weights(self) -> int:
        """With more, a GEMM gains by having its quantised weights unpacked into memory first.

        Staged tiles soon make up for that traffic. Register tiles are only a little faster.
        """
        return 8 if self.stages_operands else 128

    @property
    def scratch_bytes(self) -> int:
        """How much of the weights to unpack at a time."""
        return min(2**26, self.device.max_buffer // 4)

    @property
    def fuses_horizontally(self) -> bool:
        """Whether a launch costs more than the registers that choose among siblings' buffers."""
        return False

    @property
    def half_activations_pay(self) -> bool:
        """Whether storing activations as float16 saves more time than converting them takes."""
        return True

    @property
    def has_fast_local_atomics(self) -> bool:
        return False

    @property
    def reduces_in_sub_groups(self) -> bool:
        """Whether long rows combine their sums by cl_khr_subgroups, and not in a tree."""
        return False

    def operand_vector(self, dtype: DType) -> int:
        """How many neighbours along K a GEMM loads at once."""
        return 4

    def winograd_pays(self, channels: int, tiles: int) -> bool:
        """For a float32 convolution with this many channels or more on both sides."""
        return False

    def launch_microseconds(self, operations: float) -> float:
        """What one more launch costs, after a kernel that takes as long as so many float32 operations."""
        return 10

    def merge_launches(
        self, kernels: Sequence[Kernel], launches: Sequence[Launch], program: SizeProgram
    ) -> Sequence[Launch]:
        """Given a launch for each kernel. A merged one lists them as its `stages`."""
        return launches

    # Building and running

    needs_group_sizes: ClassVar[bool] = False  # whether each kernel must state its own

    @property
    def has_native_half(self) -> bool:
        """Whether kernels may convert halves by cl_khr_fp16, which needs no private memory."""
        return False

    @property
    def build_options(self) -> str:
        exact = " -cl-fp32-correctly-rounded-divide-sqrt" * self.device.exact_division
        return f"-w{exact}{' -DNATIVE_HALF' * self.has_native_half}"

    @property
    def preludes(self) -> tuple[str, ...]:
        """Templates that all its programs start with."""
        return ()

    def binary_patch(self, preludes: Sequence[str]) -> Callable[[bytes], bytes] | None:
        """What the binary of a program with these preludes must go through before it is loaded."""
        return None

    @property
    def finish_reports_failures(self) -> bool:
        """Whether `clFinish` fails once a kernel was killed. Otherwise each command needs an event."""
        return False

    @property
    def hides_killed_jobs(self) -> bool:
        """Whether the driver reports a job as complete that the system killed. Mesa's Rusticl does."""
        return self.device.platform == "rusticl" and self.device.kind == "gpu"

    @property
    def shares_only_its_own_memory(self) -> bool:
        """Whether the driver copies memory that the host allocated, though the device could reach it."""
        return False

    # Fallbacks

    def after_refusal(self, refusal: KernelRefused) -> Self | None:
        """Each answer takes something away, so a driver that refuses everything ends in None."""
        if (group_size := min(refusal.group_size, self.device.max_work_group)) > 1:
            return replace(self, device=replace(self.device, max_work_group=group_size // 2))
        return self.without_a_feature()

    def without_a_feature(self) -> Self | None:
        """Without the one that a driver is likeliest to refuse."""
        return None

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=replace(self.settings, **changes))
