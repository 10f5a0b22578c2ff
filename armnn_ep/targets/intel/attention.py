"""Attention that fits the registers."""

from dataclasses import replace

from armnn_ep.ir.nests import AttentionNest
from armnn_ep.kernels.attention import flash_attention as shared
from armnn_ep.kernels.attention.scaffold import Heads, Scaffold
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.target import Target

REGISTERS = 68  # of a work-item's 128 at SIMD8; the rest hold addresses


def flash_attention(nest: AttentionNest, target: Target, at_simd8: bool) -> Kernel | None:
    """Left to choose, the compiler takes SIMD16 even if that spills a little."""
    kernel = shared.flash_attention(nest, target, REGISTERS)
    return kernel and replace(kernel, attributes=("intel_reqd_sub_group_size(8)",) * at_simd8)


def flash_decoding(nest: AttentionNest, target: Target) -> Kernel:
    """The shared one keeps a whole query and its sums in each work-item. This keeps one vector."""
    items = target.group_size
    shares = min(items // (Heads.of(nest).value_size // 4), 32)
    each = items // shares  # keys of a tile in a share
    scaffold = Scaffold(nest, 1)
    return scaffold.kernel(
        "flash_decoding", "targets/intel/flash_decoding", items, RUN // each * each * shares,
        fetch=scaffold.fetch_floats(), shares=shares, each=each,
    )  # fmt: skip
