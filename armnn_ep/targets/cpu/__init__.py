"""CPUs, through a driver such as PoCL. It runs a work-group as a loop, so groups have one item."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.graph import DType
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.kernels.attention.family import AttentionFamily
from armnn_ep.kernels.attention.flash_decoding import FlashDecoding
from armnn_ep.kernels.gemm.family import GemmFamily
from armnn_ep.kernels.gemm.register_tiles import RegisterTiles
from armnn_ep.kernels.target import ComputeUnit, Query, Target
from armnn_ep.runtime import pocl
from armnn_ep.targets.cpu.flash_attention import FlashAttentionInLanes
from armnn_ep.targets.cpu.int8_tiles import Int8Tiles, host_has_vnni

# By floats in a vector. The first tile's sums take 24 of AVX-512's 32 registers, 12 of AVX2's 16,
# and 24 of NEON's 32, which leaves enough for a row of B and an element of A.
_FAMILIES = {
    16: RegisterTiles(((6, 4, 16), (12, 2, 16), (8, 3, 16), (6, 2, 16))),
    8: RegisterTiles(((6, 2, 8), (4, 3, 8), (12, 1, 8), (5, 2, 8))),
    4: RegisterTiles(((6, 4, 4), (8, 2, 4), (6, 2, 4), (4, 4, 4))),
}


@dataclass(frozen=True)
class Cpu(Target):
    has_vnni: bool = False

    name = "cpu"
    unit = ComputeUnit(multiply_adds=16, busy_items=1, registers=512, local_bytes=0)
    vector = 16
    int8_run = Int8Tiles.terms

    @classmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        return device.kind == "cpu"

    @classmethod
    def open(cls, device: DeviceInfo, settings: Settings, query: Query) -> Self:
        # PoCL builds with Clang, which takes assembly.
        is_the_host = (
            device.platform == pocl.PLATFORM and device.kind == "cpu" and device.unified_memory
        )
        return cls(device, settings, has_vnni=is_the_host and host_has_vnni(device.vector_width))

    @property
    def preferred_group_size(self) -> int:
        return 1

    @property
    def float_lanes(self) -> int:
        return self.device.vector_width if self.device.vector_width in _FAMILIES else 4

    @property
    def gemm_families(self) -> Sequence[GemmFamily]:
        floats = _FAMILIES[self.float_lanes]
        return (Int8Tiles(floats.tiles), floats) if self.has_vnni else (floats,)

    @property
    def attention_families(self) -> Sequence[AttentionFamily]:
        return FlashDecoding(), FlashAttentionInLanes()

    @property
    def most_rows_for_packed_weights(self) -> int:
        return 16

    @property
    def scratch_bytes(self) -> int:
        return 2**23  # which stay in the last cache

    def operand_vector(self, dtype: DType) -> int:
        return 1

    @property
    def half_activations_pay(self) -> bool:
        return False  # A GEMM would convert each element of A alone, once for every panel.

    @property
    def preludes(self) -> tuple[str, ...]:
        return "targets/cpu/rint", "kernels/preludes/lean_erf"

    def without_a_feature(self) -> Self | None:
        return replace(self, has_vnni=False) if self.has_vnni else None


TARGET = Cpu
