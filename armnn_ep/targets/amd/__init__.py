"""AMD's RDNA, under ROCm or Mesa's Rusticl. None has run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.graph import DType
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.kernels.attention.family import AttentionFamily
from armnn_ep.kernels.attention.flash_attention import FlashAttention
from armnn_ep.kernels.gemm.family import GemmFamily
from armnn_ep.kernels.target import Query
from armnn_ep.targets.amd import costs, instructions
from armnn_ep.targets.amd.dot_tiles import DotTiles, HalfTiles
from armnn_ep.targets.amd.features import Feature, features_of, isa_version
from armnn_ep.targets.amd.plain_tiles import PlainTiles
from armnn_ep.targets.amd.wmma import Wmma
from armnn_ep.targets.featured import Featured

AMD = 0x1002  # its PCI vendor number
# It keeps its totals in registers, since ROCm puts `volatile` ones in scratch memory. Of a
# work-item's 256, the rest hold addresses.
_ATTENTION = FlashAttention(registers=128)
_FAMILIES = (
    (Feature.WMMA, Wmma(instructions.WMMA_F16)),
    (Feature.WMMA, Wmma(instructions.WMMA_I8)),
    (Feature.DOT2, DotTiles(instructions.DOT2)),
    (Feature.PACKED_FMA, HalfTiles(instructions.PACKED_FMA)),
    (Feature.SDOT4, DotTiles(instructions.SDOT4)),
    (Feature.SUDOT4, DotTiles(instructions.SUDOT4)),
    (Feature.KHRONOS_DOT, DotTiles(instructions.KHRONOS_DOT)),
)


@dataclass(frozen=True)
class Amd(Featured):
    features: Feature = Feature.NONE

    name = "amd"
    unit = costs.UNIT
    needs_group_sizes = True  # Otherwise Mesa shares the registers out for a group of 1,024.

    @classmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        return device.kind == "gpu" and device.vendor_id == AMD

    @classmethod
    def open(cls, device: DeviceInfo, settings: Settings, query: Query) -> Self:
        # On RDNA, ROCm counts work-group processors, of two units each. Rusticl calls the LDS global.
        units = device.compute_units * (2 if isa_version(device) >= (10,) else 1)
        device = replace(device, compute_units=units, dedicated_local_memory=True)
        return cls(device, settings, features=features_of(device))

    @property
    def _packed_families(self) -> Sequence[GemmFamily]:
        has_room = self.uses_local_memory and self.group_size >= 128  # as their least tiles need
        return [family for needed, family in _FAMILIES if has_room and needed in self.features]

    @property
    def gemm_families(self) -> Sequence[GemmFamily]:
        if not self.uses_local_memory:
            return super().gemm_families
        return (*self._packed_families, PlainTiles(self.device.compute_units))

    @property
    def attention_families(self) -> Sequence[AttentionFamily]:
        shared = super().attention_families
        return [_ATTENTION if isinstance(f, FlashAttention) else f for f in shared]

    @property
    def int8_operands(self) -> tuple[DType, DType] | None:
        """RDNA 2 cannot mix signs, and symmetric weights have one."""
        usable = (f for f in self._packed_families if f.name not in self.settings.without_families)
        has_dot = any(family.operand_type == "int8" for family in usable)
        return (instructions.INT8, instructions.INT8) if has_dot else None

    @property
    def has_native_half(self) -> bool:
        return "cl_khr_fp16" in self.device.extensions

    @property
    def build_options(self) -> str:
        """Some drivers declare Khronos's dot products for OpenCL C 3.0 alone."""
        return super().build_options + " -cl-std=CL3.0" * (Feature.KHRONOS_DOT in self.features)


TARGET = Amd
