"""Attention that fits the registers."""

from dataclasses import dataclass, replace

from armnn_ep.ir.graphs.nests import AttentionNest
from armnn_ep.kernels.attention.flash_attention import FlashAttention
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target


@dataclass(frozen=True)
class NarrowAttention(FlashAttention):
    registers: float = 68  # of a work-item's 128 at SIMD8; the rest hold addresses
    at_simd8: bool = (
        False  # Left to choose, the compiler takes SIMD16 even if that spills a little.
    )

    def emit(self, nest: AttentionNest, target: Target) -> list[Kernel]:
        attributes = ("intel_reqd_sub_group_size(8)",) * self.at_simd8
        return [replace(kernel, attributes=attributes) for kernel in super().emit(nest, target)]
