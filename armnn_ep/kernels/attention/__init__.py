"""Fused attention: scores, an online softmax and the weighted sum never leave the chip.

This is FlashAttention (Dao et al., 2022), on the softmax of Milakov and Gimelshein (2018).
"""

from armnn_ep.ir.nests import AttentionNest
from armnn_ep.ir.scalars import Scalar
from armnn_ep.kernels.attention.family import Heads
from armnn_ep.kernels.attention.flash_decoding import FlashDecoding
from armnn_ep.kernels.attention.visibility import is_masked
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target

LARGEST_HEAD = 256


def fits(heads: Heads, score: Scalar, target: Target) -> bool:
    """Whether such heads are fused."""
    widths = heads.head_size, heads.value_size
    are_vectors = all(width % 4 == 0 and 0 < width <= LARGEST_HEAD for width in widths)
    families = (each for each in target.attention_families if each.applies(heads, target))
    return are_vectors and any(each.pays(heads, is_masked(score), target) for each in families)


def generate(nest: AttentionNest, target: Target) -> list[Kernel]:
    """Fusion may have shown heads to be more queries. Flash decoding is right for any number."""
    families = (each for each in target.attention_families if each.applies(Heads.of(nest), target))
    return next(families, FlashDecoding()).emit(nest, target)
