"""Qualcomm's Adreno, under its own driver or Mesa's Rusticl. No Adreno has run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.kernels.gemm.family import GemmFamily
from armnn_ep.kernels.gemm.vector_tiles import VectorTiles
from armnn_ep.kernels.reductions import sub_group_reduction
from armnn_ep.kernels.target import ComputeUnit, Query
from armnn_ep.targets.adreno.image_tiles import ImageTiles
from armnn_ep.targets.mobile import MIXED_DOT, Dot, Mobile

QUALCOMM = 0x5143  # the number that both drivers give


@dataclass(frozen=True)
class Adreno(Mobile):
    most_texels: int = 0  # of an image over a buffer

    name = "adreno"
    # Round numbers for one of an a660's three shader processors, from its 1.5 TFLOP/s or so.
    unit = ComputeUnit(multiply_adds=256, busy_items=2048, registers=65536, local_bytes=32768)
    # A work-item may take 192 registers, but then too few waves run to hide their waits.
    float_tiles = ((4, 8, 4), (4, 4, 8), (8, 4, 4), (1, 8, 8))
    half_tiles = ((4, 8, 8), (8, 8, 4), (4, 16, 4), (1, 16, 8))
    byte_tiles = ((4, 8, 16), (4, 4, 16), (2, 8, 16), (1, 8, 16))

    @classmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        return device.kind == "gpu" and (device.vendor_id == QUALCOMM or "Adreno" in device.name)

    @classmethod
    def open(cls, device: DeviceInfo, settings: Settings, query: Query) -> Self:
        return cls(device, settings, most_texels=query("image_max_buffer_size") or 0)

    @property
    def vector_tiles(self) -> Sequence[GemmFamily]:
        pairs = ((ImageTiles(*k, self.most_texels), VectorTiles(*k)) for k in self.arithmetics)
        return [family for pair in pairs for family in pair]

    @property
    def preludes(self) -> tuple[str, ...]:
        needs_fma = self.is_mesa and not self.device.float64
        return (*super().preludes, *["targets/adreno/preludes/split_fma"] * needs_fma)

    @property
    def dot(self) -> Dot | None:
        """Mesa emulates the signed one."""
        return MIXED_DOT if self.has("cl_khr_integer_dot_product") else None

    @property
    def reduces_in_sub_groups(self) -> bool:
        is_left_out = sub_group_reduction.FAMILY in self.settings.without_families
        return self.has("cl_khr_subgroups") and not is_left_out

    @property
    def build_options(self) -> str:
        """Sub-groups need OpenCL C 2.0 or later, which dot products have already asked for."""
        needs_version = self.reduces_in_sub_groups and not self.dot
        return super().build_options + " -cl-std=CL2.0" * needs_version

    def without_a_feature(self) -> Self | None:
        return replace(self, most_texels=0) if self.most_texels else super().without_a_feature()


TARGET = Adreno
