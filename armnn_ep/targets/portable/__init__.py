"""Any GPU or accelerator, with whichever of Khronos's extensions its driver reports.

Vendors' targets build on this one. They add instructions, and say which switches start on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Flag
from typing import ClassVar, Self

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.plans.settings import Settings, Switch
from armnn_ep.kernels.attention.family import AttentionFamily
from armnn_ep.kernels.attention.vector_attention import VectorAttention
from armnn_ep.kernels.gemm.arithmetic import Arithmetic, DotProducts, PackedHalves
from armnn_ep.kernels.gemm.family import GemmFamily
from armnn_ep.kernels.gemm.image_tiles import ImageTiles
from armnn_ep.kernels.gemm.instructions import PACKED_FMA, SIGNED_DOT, Instruction
from armnn_ep.kernels.gemm.packed_tiles import SHAPES, PackedTiles
from armnn_ep.kernels.gemm.vector_tiles import Tiles, VectorTiles
from armnn_ep.kernels.reductions import sub_group_reduction
from armnn_ep.kernels.target import Query
from armnn_ep.targets.generic import Generic


@dataclass(frozen=True)
class Portable(Generic):
    # The vendor's own, in the order in which they are given up.
    features: Flag | None = field(default=None, kw_only=True)
    max_texels: int = field(default=0, kw_only=True)  # of an image over a buffer
    may_use_extensions: bool = True
    may_use_vector_tiles: bool = True

    name = "portable"
    # For the direct loop, best first. The first of each has the shape that Arm Compute Library uses.
    float_tiles: ClassVar[Tiles] = ((4, 4, 8), (4, 4, 4), (2, 8, 8), (1, 8, 8))
    half_tiles: ClassVar[Tiles] = ((4, 8, 8), (4, 8, 4), (2, 8, 8), (1, 16, 8))
    byte_tiles: ClassVar[Tiles] = ((4, 4, 16), (2, 8, 16), (2, 4, 16), (1, 8, 16))

    @classmethod
    def open(cls, device: DeviceInfo, settings: Settings, query: Query) -> Self:
        return cls(device, settings, max_texels=query("image_max_buffer_size") or 0)

    # Switches

    @property
    def priors(self) -> Switch:
        """The switches that are on until the tuner finds otherwise."""
        # Mesa's driver calls all local memory global.
        is_real = self.device.dedicated_local_memory or self.is_mesa
        return Switch.LOCAL_MEMORY if is_real else Switch.NONE

    def _is_on(self, switch: Switch) -> bool:
        return switch in self.priors ^ self.settings.flipped

    @property
    def switches(self) -> Switch:
        possible = {
            Switch.LOCAL_MEMORY: self.has_room_for_tiles,
            Switch.IMAGES: self.max_texels and not self.uses_local_memory,
            Switch.SUB_GROUPS: self.has("cl_khr_subgroups"),
            Switch.WINOGRAD: True,
        }
        return Switch(sum(switch.value for switch in possible if possible[switch]))

    @property
    def uses_local_memory(self) -> bool:
        return self.has_room_for_tiles and self._is_on(Switch.LOCAL_MEMORY)

    @property
    def reduces_in_sub_groups(self) -> bool:
        is_left_out = sub_group_reduction.FAMILY in self.settings.without_families
        return self.has("cl_khr_subgroups") and self._is_on(Switch.SUB_GROUPS) and not is_left_out

    @property
    def uses_winograd(self) -> bool:
        return self.uses_local_memory != (Switch.WINOGRAD in self.settings.flipped)

    # Features

    @property
    def is_mesa(self) -> bool:
        return self.device.platform == "rusticl"

    def has(self, extension: str) -> bool:
        return self.may_use_extensions and extension in self.device.extensions

    @property
    def has_native_half(self) -> bool:
        return self.has("cl_khr_fp16")

    @property
    def dot(self) -> Instruction | None:
        """The dot product of bytes that it has an instruction for."""
        return SIGNED_DOT if self.has("cl_khr_integer_dot_product") else None

    @property
    def build_options(self) -> str:
        if self.dot and self.dot.needs_opencl_3:
            return f"{super().build_options} -cl-std=CL3.0"
        return super().build_options + (" -cl-std=CL2.0" if self.reduces_in_sub_groups else "")

    def without_a_feature(self) -> Self | None:
        if self.features:
            return replace(self, features=self.features & ~next(iter(self.features)))
        if self._uses_images:
            return replace(self, max_texels=0)
        if self.dot or self.has_native_half or self.reduces_in_sub_groups:
            return replace(self, may_use_extensions=False)
        if self.uses_local_memory:
            return super().without_a_feature()
        return replace(self, may_use_vector_tiles=False) if self.may_use_vector_tiles else None

    # Kernel families

    @property
    def _is_direct(self) -> bool:
        return self.may_use_vector_tiles and not self.uses_local_memory

    @property
    def _uses_images(self) -> bool:
        return self._is_direct and self.max_texels > 0 and self._is_on(Switch.IMAGES)

    @property
    def hides_strides(self) -> bool:
        return False

    @property
    def packed_instructions(self) -> Sequence[Instruction]:
        """For local tiles, best first."""
        return [each for each in (PACKED_FMA if self.has_native_half else None, self.dot) if each]

    @property
    def gemm_families(self) -> Sequence[GemmFamily]:
        if self._is_direct:
            return self._direct_families()
        if self.group_size < 128 or not self.uses_local_memory:  # as the least packed tiles need
            return super().gemm_families
        # Where float32's thread tiles are small, larger ones spill, and take minutes to build.
        floats = self.local_tiles
        most = max(shape[3] * shape[4] for shape in floats.shapes)
        shapes = [shape for shape in SHAPES if shape[3] * shape[4] <= most]
        return (
            *(PackedTiles(each, floats.rates, shapes) for each in self.packed_instructions),
            floats,
        )

    def _direct_families(self) -> list[GemmFamily]:
        kinds: list[tuple[Arithmetic, Tiles]] = [(Arithmetic(), self.float_tiles)]
        if self.has_native_half:
            kinds.insert(0, (PackedHalves(), self.half_tiles))
        if self.dot:
            kinds.insert(0, (DotProducts(self.dot), self.byte_tiles))
        families: list[GemmFamily] = []
        for kind in kinds:
            if self._uses_images:
                families.append(ImageTiles(*kind, self.max_texels))
            families.append(VectorTiles(*kind, self.hides_strides))
        return families

    @property
    def attention_families(self) -> Sequence[AttentionFamily]:
        shared = super().attention_families
        return (*shared, VectorAttention()) if self._is_direct else shared


TARGET = Portable
