"""Which float32 tensors `precision=fp16` stores as float16, and how it computes them faster.

Those are the activations: what products read and write, and what follows from that at a similar
size. Statistics, masks, positions and coordinates keep their range and precision.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial

from armnn_ep.compiler.fusion import Group
from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import FLOAT32, Rewriter, Scalar, call, walk
from armnn_ep.ir.tensors import Computed, Product, Tensor

SHRINKING = 8  # A tensor this much smaller than its source counts as a statistic of it.


def halved_tensors(groups: Sequence[Group], outputs: Collection[Tensor]) -> set[Tensor]:
    halved: set[Tensor] = set()
    for group in groups:
        if group.product:
            halved.add(group.root)
            # A mask inside attention's scores is no operand, and its queries, keys and values come from products.
            for side in [] if group.product.softmax else group.expressions()[1:]:
                parts = walk(side)
                # What a side is worked out from may have a larger range than the side itself.
                if all(part.op in ("read", "choose", "constant") for part in parts):
                    halved.update(part.args[0] for part in parts if part.op == "read")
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


def _rough_erf(x: Scalar) -> Scalar:
    """Within 4e-5: the tanh of an odd polynomial, fitted up to 4 and straight from there."""
    square = call("fmin", x * x, 16)
    slope = call("mad", square, call("mad", square, -0.00515468, 0.30031483), 3.2551337)
    return call("mad", call("native_recip", 1 + call("native_exp2", x * slope)), -2, 1)


_ROUGH: dict[str, Callable[..., Scalar]] = {
    "divide": partial(call, "native_divide"),
    "exp": partial(call, "native_exp"),
    "erf": _rough_erf,
}
# A step, as in a rounding or a comparison, would make a small error large.
_SMOOTH = {
    *_ROUGH, "add", "subtract", "multiply", "negative", "minimum", "maximum", "tanh",
    "choose", "fold", "load", "constant", "number", "local",
}  # fmt: skip


def roughened(value: Scalar) -> Scalar:
    """With faster functions, for a value that is about to be rounded to float16 anyway."""
    is_smooth = all(part.op in _SMOOTH and part.dtype == FLOAT32 for part in walk(value))
    return _Roughening()(value) if is_smooth else value


class _Roughening(Rewriter):
    def rewrite(self, value: Scalar) -> Scalar:
        value = super().rewrite(value)
        return _ROUGH[value.op](*value.args) if value.op in _ROUGH else value
