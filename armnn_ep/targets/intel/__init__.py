"""Intel's Xe and Arc. None has run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.graph import DType
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.kernels.attention.family import AttentionFamily
from armnn_ep.kernels.attention.flash_decoding import FlashDecoding
from armnn_ep.kernels.gemm.family import GemmFamily
from armnn_ep.kernels.gemm.local_tiles import LocalTiles
from armnn_ep.kernels.target import Query
from armnn_ep.targets.featured import Featured
from armnn_ep.targets.intel import attention, broadcasts, costs, xmx
from armnn_ep.targets.intel.features import Feature, features_of

INTEL = 0x8086  # its PCI vendor number
_FAMILIES = (
    (Feature.XMX, xmx.INT8),
    (Feature.DP4A, broadcasts.DP4A),
    (Feature.XMX, xmx.FLOAT16),
    (Feature.SUB_GROUPS, broadcasts.FMA),
)


@dataclass(frozen=True)
class Intel(Featured):
    """Its device's compute units are Xe-cores, which is what a work-group runs on."""

    features: Feature = Feature.NONE

    name = "intel"
    unit = costs.UNIT
    item_registers = 64  # at SIMD16, which its compiler takes even if that spills a little
    matrix_vector_registers = 64  # at SIMD8. With 72, `make gpus` finds spills.
    local_tiles: ClassVar = LocalTiles(costs.LOCAL_TILES, costs.LOCAL_RATES)

    @classmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        return device.kind == "gpu" and device.vendor_id == INTEL

    @classmethod
    def open(cls, device: DeviceInfo, settings: Settings, query: Query) -> Self:
        if device.platform.startswith("Intel"):  # Its own driver counts EUs. Mesa's does not.
            device = replace(device, compute_units=-(-device.compute_units // costs.EUS))
        return cls(device, settings, features=features_of(device))

    def _uses(self, features: Feature) -> bool:
        """Whether it uses any of them."""
        return bool(features & self.features) and self.uses_local_memory

    @property
    def gemm_families(self) -> Sequence[GemmFamily]:
        own = (family for needed, family in _FAMILIES if self._uses(needed))
        return (*own, *super().gemm_families)

    @property
    def attention_families(self) -> Sequence[AttentionFamily]:
        tiled = attention.NarrowAttention(at_simd8=self._uses(Feature.SIMD8))
        return (FlashDecoding(), tiled) if self.uses_local_memory else (FlashDecoding(),)

    @property
    def int8_operands(self) -> tuple[DType, DType] | None:
        has_dots = self._uses(Feature.DP4A | Feature.XMX)
        return (np.dtype("uint8"), np.dtype("int8")) if has_dots else None

    @property
    def has_native_half(self) -> bool:
        return Feature.HALF in self.features

    @property
    def fuses_horizontally(self) -> bool:
        """Buffers that are chosen at run time take 64-bit addresses, and then GEMMs spill."""
        return False

    @property
    def transposes_operands(self) -> bool:
        return super().transposes_operands and not self._uses(Feature.SUB_GROUPS)

    def operand_vector(self, dtype: DType) -> int:
        return 8 if self._uses(Feature.XMX) and (dtype.itemsize < 4 or self.settings.half) else 4

    @property
    def build_options(self) -> str:
        """The compiler declares integer dot products in OpenCL C 3.0 alone."""
        return super().build_options + " -cl-std=CL3.0" * self._uses(Feature.DP4A)


TARGET = Intel
