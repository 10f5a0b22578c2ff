"""Intel's Xe and Arc. None has run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.graph import DType
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.kernels.attention.family import AttentionFamily
from armnn_ep.kernels.attention.flash_decoding import FlashDecoding
from armnn_ep.kernels.gemm.family import GemmFamily
from armnn_ep.kernels.gemm.instructions import MIXED_DOT, Instruction
from armnn_ep.kernels.gemm.local_tiles import LocalTiles
from armnn_ep.kernels.target import Query
from armnn_ep.targets.intel import attention, broadcasts, costs, xmx
from armnn_ep.targets.intel.features import Feature, features_of
from armnn_ep.targets.portable import Portable

INTEL = 0x8086  # its PCI vendor number
_FAMILIES = (
    (Feature.WIDE_XMX, xmx.WIDE_INT8),
    (Feature.XMX, xmx.INT8),
    (Feature.DP4A, broadcasts.DP4A),
    (Feature.WIDE_XMX, xmx.WIDE_FLOAT16),
    (Feature.XMX, xmx.FLOAT16),
    (Feature.SUB_GROUPS, broadcasts.FMA),
)


@dataclass(frozen=True)
class Intel(Portable):
    """Its device's compute units are Xe-cores, which is what a work-group runs on."""

    features: Feature = Feature.NONE

    name = "intel"
    unit = costs.UNIT
    item_registers = 64  # at SIMD16, which its compiler takes even if that spills a little
    matrix_vector_registers = 64  # at SIMD8. With 72, `make gpus` finds spills.

    @classmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        return device.kind == "gpu" and device.vendor_id == INTEL

    @classmethod
    def open(cls, device: DeviceInfo, settings: Settings, query: Query) -> Self:
        features = features_of(device, query)
        if device.platform.startswith("Intel"):  # Its own driver counts EUs. Mesa's does not.
            eus = costs.WIDE_EUS if Feature.WIDE_XMX in features else costs.EUS
            device = replace(device, compute_units=-(-device.compute_units // eus))
        return replace(super().open(device, settings, query), features=features)

    @property
    def local_tiles(self) -> LocalTiles:
        return LocalTiles(costs.LOCAL_TILES, costs.LOCAL_RATES)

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
        return (FlashDecoding(), tiled) if self.uses_local_memory else super().attention_families

    @property
    def dot(self) -> Instruction | None:
        return MIXED_DOT if super().dot else None

    @property
    def packed_instructions(self) -> Sequence[Instruction]:
        return () if self._uses(Feature.SUB_GROUPS) else super().packed_instructions

    @property
    def fuses_horizontally(self) -> bool:
        """Buffers that are chosen at run time take 64-bit addresses, and then GEMMs spill."""
        return False

    @property
    def most_for_fused_operands(self) -> int:
        """Quantising an operand in the main loop takes more registers than there are."""
        return 0

    @property
    def transposes_operands(self) -> bool:
        return super().transposes_operands and not self._uses(Feature.SUB_GROUPS)

    def operand_vector(self, dtype: DType) -> int:
        is_narrow = dtype.itemsize < 4 or self.settings.half
        return 8 if is_narrow and self._uses(Feature.XMX | Feature.WIDE_XMX) else 4


TARGET = Intel
