"""Which float32 tensors `precision=fp16` stores as float16.

Those are the activations: what products read and write, and what follows from that at a similar
size. Statistics, masks, positions and coordinates keep their range and precision.
"""

from collections.abc import Collection, Sequence

from armnn_ep.compiler.fusion import Group
from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import FLOAT32, walk
from armnn_ep.ir.tensors import Computed, Product, Tensor

SHRINKING = 8  # A tensor this much smaller than its source counts as a statistic of it.


def halved_tensors(groups: Sequence[Group], outputs: Collection[Tensor]) -> set[Tensor]:
    halved: set[Tensor] = set()
    for group in groups:
        if group.product:
            sides = group.expressions()[1:]
            operands = [value.args[0] for value in walk(*sides) if value.op == "read"]
            # A mask inside attention's scores is no operand, and its queries, keys and values come from products.
            halved.update([group.root] if group.product.softmax else [group.root, *operands])
        elif any(
            source in halved and sizes.hint(source.count) < SHRINKING * sizes.hint(group.root.count)
            for source in group.sources
        ):
            halved.add(group.root)
    return {
        t
        for t in halved
        if isinstance(t, Computed | Product) and t.dtype == FLOAT32 and t not in outputs
    }
