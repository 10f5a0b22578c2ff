"""Attention as one kernel: scores, an online softmax and the weighted sum never leave the chip.

This is FlashAttention (Dao et al., 2022), on the softmax of Milakov and Gimelshein (2018).
"""

from armnn_ep.ir.nests import AttentionNest
from armnn_ep.ir.sizes import Size
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.target import Target

MOST_FEATURES = 192  # of a query and a value together, which a work-item keeps in registers


def fits(head_size: Size, value_size: Size) -> bool:
    """Whether heads of these sizes can be fused."""
    if not (isinstance(head_size, int) and isinstance(value_size, int)):
        return False
    are_vectors = head_size % 4 == value_size % 4 == 0 and 0 not in (head_size, value_size)
    return are_vectors and head_size + value_size <= MOST_FEATURES


def generate(nest: AttentionNest, target: Target) -> Kernel:
    return next(filter(None, (family(nest, target) for family in target.attention_families)))
