"""Any GPU or accelerator, in OpenCL 1.2 alone: the safe choice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.kernels.attention.family import AttentionFamily
from armnn_ep.kernels.attention.flash_attention import FlashAttention
from armnn_ep.kernels.attention.flash_decoding import FlashDecoding
from armnn_ep.kernels.gemm.family import GemmFamily
from armnn_ep.kernels.gemm.local_tiles import LocalTiles
from armnn_ep.kernels.gemm.register_tiles import RegisterTiles
from armnn_ep.kernels.target import Target
from armnn_ep.targets.generic import costs

# Winograd's transforms take some 16 operations for a channel of a tile, and two more launches. Below
# these sizes, that outweighs the multiplications that it saves.
WINOGRAD_CHANNELS, WINOGRAD_TILES = 128, 1024


@dataclass(frozen=True)
class Generic(Target):
    may_use_local_memory: bool = True

    name = "generic"
    unit = costs.UNIT
    register_tiles: ClassVar = RegisterTiles(costs.REGISTER_TILES)

    @classmethod
    def recognises(cls, device: DeviceInfo) -> bool:
        return False  # Only the option chooses it.

    @property
    def local_tiles(self) -> LocalTiles:
        return LocalTiles(costs.LOCAL_TILES, costs.RATES)

    @property
    def has_room_for_tiles(self) -> bool:
        has_room = self.device.max_work_group >= 64 and self.device.local_memory >= 32768
        return has_room and self.may_use_local_memory

    @property
    def uses_local_memory(self) -> bool:
        """Where it is only ordinary memory, staging and barriers cost and gain nothing."""
        return self.has_room_for_tiles and self.device.dedicated_local_memory

    @property
    def preferred_group_size(self) -> int:
        return 256 if self.uses_local_memory else 64

    @property
    def gemm_families(self) -> Sequence[GemmFamily]:
        return (self.local_tiles if self.uses_local_memory else self.register_tiles,)

    @property
    def attention_families(self) -> Sequence[AttentionFamily]:
        return (FlashDecoding(), FlashAttention()) if self.uses_local_memory else (FlashDecoding(),)

    @property
    def stages_operands(self) -> bool:
        return self.uses_local_memory

    @property
    def transposes_operands(self) -> bool:
        return self.uses_local_memory  # on their way into it

    @property
    def most_for_fused_operands(self) -> int:
        return 2**27 if self.stages_operands else 0

    @property
    def fuses_horizontally(self) -> bool:
        return self.uses_local_memory

    @property
    def has_fast_local_atomics(self) -> bool:
        return self.uses_local_memory

    @property
    def uses_winograd(self) -> bool:
        return self.uses_local_memory

    def winograd_pays(self, channels: int, tiles: int) -> bool:
        return self.uses_winograd and channels >= WINOGRAD_CHANNELS and tiles >= WINOGRAD_TILES

    def without_a_feature(self) -> Self | None:
        return replace(self, may_use_local_memory=False) if self.uses_local_memory else None


TARGET = Generic
