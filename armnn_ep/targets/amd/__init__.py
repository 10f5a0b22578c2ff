"""AMD's GPUs, under ROCm or Mesa's Rusticl. None has run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.kernels.attention.family import AttentionFamily
from armnn_ep.kernels.attention.flash_attention import FlashAttention
from armnn_ep.kernels.gemm.family import GemmFamily
from armnn_ep.kernels.gemm.instructions import Instruction
from armnn_ep.kernels.gemm.local_tiles import LocalTiles
from armnn_ep.kernels.target import Query
from armnn_ep.targets.amd import costs, instructions
from armnn_ep.targets.amd.features import Feature, features_of, isa_version
from armnn_ep.targets.amd.wmma import Wmma
from armnn_ep.targets.portable import Portable

AMD = 0x1002  # its PCI vendor number
# It keeps its totals in registers, since ROCm puts `volatile` ones in scratch memory. Of a
# work-item's 256, the rest hold addresses.
_ATTENTION = FlashAttention(registers=128)
_MATRICES = {
    Feature.WMMA: (instructions.WMMA_F16, instructions.WMMA_I8),
    Feature.WMMA12: (instructions.WMMA12_F16, instructions.WMMA12_I8),
}


@dataclass(frozen=True)
class Amd(Portable):
    features: Feature = Feature.NONE

    name = "amd"
    unit = costs.UNIT
    most_unrolled_taps = 9  # LLVM loads all of them before it multiplies, so more would spill.
    keeps_totals_in_registers = True
    needs_group_sizes = True  # Otherwise Mesa shares the registers out for a group of 1,024.

    @classmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        return device.kind == "gpu" and device.vendor_id == AMD

    @classmethod
    def open(cls, device: DeviceInfo, settings: Settings, query: Query) -> Self:
        # On RDNA, ROCm counts work-group processors, of two units each.
        units = device.compute_units * (2 if isa_version(device) >= (10,) else 1)
        opened = super().open(replace(device, compute_units=units), settings, query)
        return replace(opened, features=features_of(device))

    @property
    def local_tiles(self) -> LocalTiles:
        return LocalTiles(costs.LOCAL_TILES, costs.rates(self.device.compute_units))

    @property
    def dot(self) -> Instruction | None:
        if Feature.SUDOT4 in self.features:
            return instructions.SUDOT4
        return instructions.SDOT4 if Feature.SDOT4 in self.features else super().dot

    @property
    def packed_instructions(self) -> Sequence[Instruction]:
        shared = super().packed_instructions
        return [instructions.DOT2, *shared] if Feature.DOT2 in self.features else shared

    @property
    def gemm_families(self) -> Sequence[GemmFamily]:
        has_room = self.uses_local_memory and self.group_size >= 128
        own = (each for f in self.features for each in _MATRICES.get(f, ()) if has_room)
        return (*(Wmma(each, self.local_tiles.rates) for each in own), *super().gemm_families)

    @property
    def attention_families(self) -> Sequence[AttentionFamily]:
        shared = super().attention_families
        return [_ATTENTION if isinstance(f, FlashAttention) else f for f in shared]


TARGET = Amd
