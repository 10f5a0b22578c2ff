"""Attention with its totals in registers, since ROCm puts `volatile` ones in scratch memory."""

from dataclasses import dataclass, replace

from armnn_ep.ir.nests import AttentionNest
from armnn_ep.kernels.attention.flash_attention import FlashAttention
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target


@dataclass(frozen=True)
class RoomyAttention(FlashAttention):
    registers: float = 128  # of a work-item's 256; the rest hold addresses

    def emit(self, nest: AttentionNest, target: Target) -> list[Kernel]:
        # Otherwise Mesa shares the registers out for a group of 1,024.
        return [replace(kernel, states_group_size=True) for kernel in super().emit(nest, target)]
