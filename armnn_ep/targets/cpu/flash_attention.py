"""FlashAttention with a query in each lane of a vector, so that no step sums across lanes."""

import math

from armnn_ep.ir.graphs.nests import AttentionNest
from armnn_ep.kernels.attention.family import AttentionFamily, Heads
from armnn_ep.kernels.attention.scaffold import Scaffold
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.long_sums import RUN
from armnn_ep.kernels.target import Target

KEYS = 32  # in a tile


class FlashAttentionInLanes(AttentionFamily):
    name = "flash_attention"

    def applies(self, heads: Heads, target: Target) -> bool:
        return True

    def emit(self, nest: AttentionNest, target: Target) -> list[Kernel]:
        heads, width = Heads.of(nest), target.float_lanes
        vectors = 2 if heads.queries > width else 1
        block = 8 if width == 16 else 4  # The sums of a block take half the registers.
        widths = [math.gcd(size, width) for size in (heads.head_size, heads.value_size)]
        scaffold = Scaffold(nest, vectors * width)
        kernel = scaffold.kernel(
            self.name, "targets/cpu/flash_attention", 1,
            fetch=scaffold.fetch_floats(*widths), **scaffold.ending(RUN * KEYS), tile=KEYS,
            width=width, vectors=vectors, key_width=widths[0], value_width=widths[1],
            key_block=block, value_block=math.gcd(block, heads.value_size),
        )  # fmt: skip
        return [kernel]
