"""Fused attention: scores, an online softmax and the weighted sum never leave the chip.

This is FlashAttention (Dao et al., 2022), on the softmax of Milakov and Gimelshein (2018).
"""

from collections.abc import Iterator

from armnn_ep.ir.graphs.nests import AttentionNest
from armnn_ep.ir.scalars import Scalar
from armnn_ep.kernels.attention.family import AttentionFamily, Heads
from armnn_ep.kernels.attention.flash_decoding import FlashDecoding
from armnn_ep.kernels.attention.visibility import is_masked
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target

LARGEST_HEAD = 256


def fits(heads: Heads, score: Scalar, target: Target) -> bool:
    """Whether such heads are fused."""
    widths = heads.head_size, heads.value_size
    are_vectors = all(width % 4 == 0 and 0 < width <= LARGEST_HEAD for width in widths)
    families = _applying(heads, target)
    return are_vectors and any(each.pays(heads, is_masked(score), target) for each in families)


def generate(nest: AttentionNest, target: Target) -> list[Kernel]:
    """Fusion may have shown heads to be more queries. Flash decoding is right for any number."""
    return next(_applying(Heads.of(nest), target), FlashDecoding()).emit(nest, target)


def _applying(heads: Heads, target: Target) -> Iterator[AttentionFamily]:
    """None if flash decoding is left out, since that is the last resort."""
    left_out = target.settings.without_families
    for family in () if FlashDecoding.name in left_out else target.attention_families:
        if family.name not in left_out and family.applies(heads, target):
            yield family
