"""Attention for few queries, with a few registers for each work-item whatever the heads' size.

The shared flash decoding keeps a whole query and its sums in each, which spills here.
"""

from armnn_ep.ir.nests import AttentionNest
from armnn_ep.kernels.attention.scaffold import Heads, Scaffold
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.target import Target


def flash_decoding(nest: AttentionNest, target: Target) -> Kernel:
    items = target.group_size
    shares = min(items // (Heads.of(nest).value_size // 4), 32)
    each = items // shares  # keys of a tile in a share
    scaffold = Scaffold(nest, 1)
    return scaffold.kernel(
        "flash_decoding", "targets/intel/flash_decoding", items, RUN // each * each * shares,
        fetch=scaffold.fetch_floats(), shares=shares, each=each,
    )  # fmt: skip
