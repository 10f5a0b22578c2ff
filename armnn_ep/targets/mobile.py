"""What the GPUs of phones and boards have in common: few registers, and GEMMs in vector tiles."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from armnn_ep.ir.graph import DType
from armnn_ep.kernels.attention.family import AttentionFamily
from armnn_ep.kernels.attention.vector_attention import VectorAttention
from armnn_ep.kernels.gemm.arithmetic import Arithmetic, DotProducts, PackedHalves
from armnn_ep.kernels.gemm.family import GemmFamily
from armnn_ep.kernels.gemm.vector_tiles import Tiles, VectorTiles
from armnn_ep.targets.generic import Generic


class Dot(NamedTuple):
    """A dot product of bytes."""

    prelude: str
    a: str  # the types that it takes
    b: str
    build_options: str = ""


SIGNED_DOT = Dot("kernels/preludes/signed_dot", "int8", "int8", " -cl-std=CL3.0")
MIXED_DOT = Dot("kernels/preludes/mixed_dot", "uint8", "int8", " -cl-std=CL3.0")


@dataclass(frozen=True)
class Mobile(Generic):
    may_use_local_memory: bool = False
    may_use_extensions: bool = True
    may_use_vector_tiles: bool = True

    float_tiles: ClassVar[Tiles]
    half_tiles: ClassVar[Tiles]
    byte_tiles: ClassVar[Tiles]

    @property
    @abstractmethod
    def dot(self) -> Dot | None:
        """The one that it has an instruction for."""

    @property
    def hides_strides(self) -> bool:
        return False

    @property
    def is_mesa(self) -> bool:
        return self.device.platform == "rusticl"

    @property
    def preludes(self) -> tuple[str, ...]:
        return ("kernels/preludes/lean_erf", "kernels/preludes/lean_exp") if self.is_mesa else ()

    def has(self, extension: str) -> bool:
        return self.may_use_extensions and extension in self.device.extensions

    @property
    def arithmetics(self) -> Sequence[tuple[Arithmetic, Tiles]]:
        """Best first."""
        kinds: list[tuple[Arithmetic, Tiles]] = []
        if self.dot:
            kinds.append((DotProducts(self.dot.prelude), self.byte_tiles))
        if self.has_native_half:
            kinds.append((PackedHalves(), self.half_tiles))
        return [*kinds, (Arithmetic(), self.float_tiles)]

    @property
    def vector_tiles(self) -> Sequence[GemmFamily]:
        return [VectorTiles(*kind, self.hides_strides) for kind in self.arithmetics]

    @property
    def gemm_families(self) -> Sequence[GemmFamily]:
        return self.vector_tiles if self.may_use_vector_tiles else super().gemm_families

    @property
    def attention_families(self) -> Sequence[AttentionFamily]:
        return (*super().attention_families, *[VectorAttention()] * self.may_use_vector_tiles)

    @property
    def int8_operands(self) -> tuple[DType, DType] | None:
        return (np.dtype(self.dot.a), np.dtype(self.dot.b)) if self.dot else None

    @property
    def has_native_half(self) -> bool:
        return self.has("cl_khr_fp16")

    @property
    def build_options(self) -> str:
        return super().build_options + (self.dot.build_options if self.dot else "")

    def without_a_feature(self) -> Self | None:
        if self.may_use_extensions:
            return replace(self, may_use_extensions=False)
        return replace(self, may_use_vector_tiles=False) if self.may_use_vector_tiles else None
