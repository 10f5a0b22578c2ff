"""Attention for few queries: a work-item takes one query and a share of the keys.

As in Flash-Decoding (Dao et al., 2023), the shares' softmaxes are merged at the end. Here that
happens within a work-group.
"""

from armnn_ep.ir.nests import AttentionNest
from armnn_ep.kernels.attention.scaffold import Heads, Scaffold
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.target import Target


def flash_decoding(nest: AttentionNest, target: Target) -> Kernel:
    heads = Heads.of(nest)
    rows = min(8, 1 << (max(heads.queries, 1) - 1).bit_length())
    key_bytes = (heads.head_size + heads.value_size + 8) * 4
    tile = 64 if 64 * key_bytes <= target.local_memory else 32
    shares = max(1, min(min(target.group_size, 128) // rows, tile))
    scaffold = Scaffold(nest, rows)
    return scaffold.kernel(
        "flash_decoding", "kernels/attention/flash_decoding", rows * shares, RUN * shares,
        fetch=scaffold.fetch_floats(), rows=rows, shares=shares, tile=min(tile, 16 * shares),
    )  # fmt: skip
