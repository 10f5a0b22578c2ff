"""NVIDIA's GPUs. Their own driver takes inline PTX, which reaches the tensor cores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.graph import DType
from armnn_ep.ir.plans.plan import Launch
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.ir.plans.size_program import SizeProgram
from armnn_ep.ir.plans.speculations import Speculation
from armnn_ep.ir.scalars import FLOAT32
from armnn_ep.kernels.attention.family import AttentionFamily
from armnn_ep.kernels.gemm.family import GemmFamily
from armnn_ep.kernels.gemm.local_tiles import LocalTiles
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Query
from armnn_ep.targets.generic.costs import LOCAL_TILES
from armnn_ep.targets.nvidia import costs, launch_merging, mma, sm_90a, tma, wgmma
from armnn_ep.targets.nvidia.features import PLATFORM, Feature, features_of
from armnn_ep.targets.nvidia.flash_attention import FlashAttentionMma
from armnn_ep.targets.nvidia.int8_mma import INT8_MMA
from armnn_ep.targets.portable import Portable

NVIDIA = 0x10DE  # its PCI vendor number
_FAMILIES = (
    (Feature.MMA, INT8_MMA),
    (Feature.MMA, mma.FLOAT16_MMA),
    (Feature.WGMMA, wgmma.Wgmma()),
    (Feature.TMA, tma.Tma()),
    (Feature.MMA, mma.TF32_MMA),
)


@dataclass(frozen=True)
class Nvidia(Portable):
    features: Feature = Feature.NONE

    name = "nvidia"
    unit = costs.UNIT

    @classmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        return device.kind == "gpu" and device.vendor_id == NVIDIA

    @classmethod
    def open(cls, device: DeviceInfo, settings: Settings, query: Query) -> Self:
        # Its own driver has the tensor cores for halves and bytes, and older cards are slow at halves.
        opened, is_own = super().open(device, settings, query), device.platform == PLATFORM
        return replace(opened, features=features_of(device, query), may_use_extensions=not is_own)

    @property
    def local_tiles(self) -> LocalTiles:
        return LocalTiles(LOCAL_TILES, costs.LOCAL_RATES)

    @property
    def _uses_tensor_cores(self) -> bool:
        return Feature.MMA in self.features and self.uses_local_memory and self.group_size >= 128

    @property
    def _uses_megakernels(self) -> bool:
        may_wait = Speculation.SHORT_WAITS in self.settings.speculations
        return may_wait and Feature.MEGAKERNELS in self.features

    @property
    def gemm_families(self) -> Sequence[GemmFamily]:
        own = [family for needed, family in _FAMILIES if needed in self.features]
        return (*(own if self._uses_tensor_cores else ()), *super().gemm_families)

    @property
    def attention_families(self) -> Sequence[AttentionFamily]:
        own = (
            (FlashAttentionMma(),)
            if self._uses_tensor_cores and not self.settings.without_families
            else ()
        )
        return (*own, *super().attention_families)

    @property
    def is_tried(self) -> bool:
        return Feature.WGMMA in self.features

    @property
    def resident_groups(self) -> int:
        return self.device.compute_units if self._uses_megakernels else 0

    def operand_vector(self, dtype: DType) -> int:
        may_round = dtype != FLOAT32 or self.settings.is_relaxed
        return 8 if self._uses_tensor_cores and may_round else 4

    def winograd_pays(self, channels: int, tiles: int) -> bool:
        uses_tf32 = self._uses_tensor_cores and self.settings.fast_math
        return not uses_tf32 and super().winograd_pays(channels, tiles)

    def launch_microseconds(self, operations: float) -> float:
        is_stage = self._uses_megakernels and launch_merging.is_little(operations, self.device)
        return costs.STAGE if is_stage else costs.LAUNCH

    def merge_launches(
        self, kernels: Sequence[Kernel], launches: Sequence[Launch], program: SizeProgram
    ) -> Sequence[Launch]:
        if not self._uses_megakernels:
            return launches
        return list(launch_merging.merged(kernels, launches, program, self))

    def binary_patch(self, preludes: Sequence[str]) -> Callable[[bytes], bytes] | None:
        return sm_90a.patched if wgmma.PRELUDE in preludes else None

    @property
    def finish_reports_failures(self) -> bool:
        """A planted `trap` fails it on an H200. Its events would take 4 µs each."""
        return self.device.platform == PLATFORM


TARGET = Nvidia
