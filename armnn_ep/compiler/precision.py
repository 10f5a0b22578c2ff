"""Which tensors lie in memory as float16. Kernels compute those, like all others, in float32.

They are the activations of a float16 model or of `precision=fp16`: what products read and write, and
what follows from that at a similar size. Statistics, masks, positions and coordinates keep float32's
range and precision.
"""

import dataclasses
from collections.abc import Sequence

from armnn_ep.compiler.fusion import Group
from armnn_ep.compiler.lowering import Lowered
from armnn_ep.compiler.rough_functions import roughened
from armnn_ep.ir import sizes
from armnn_ep.ir.assumptions import Assumption, assume_half_range
from armnn_ep.ir.graph import DType
from armnn_ep.ir.scalars import FLOAT16, FLOAT32, Scalar, arithmetic_type, call, walk
from armnn_ep.ir.settings import Settings
from armnn_ep.ir.tensors import Computed, Constant, Input, Product, Softmax, Tensor, Trimmed, needed
from armnn_ep.kernels.matmul.operands import is_exact_as_half

SHRINKING = 8  # A tensor this much smaller than its source counts as a statistic of it.
HALF_MAX, HALF_LEAST_NORMAL = 65504, 2**-14
_MOVES = {"read", "choose", "constant", "assume_finite"}


def with_copied_outputs(lowered: Lowered) -> Lowered:
    """Float16 outputs become copies, so that other tensors are not made from what overflowed there."""

    def copied(tensor: Tensor) -> Tensor:
        if tensor.dtype != FLOAT16 or isinstance(tensor, Input | Constant | Trimmed):
            return tensor
        copy = Computed(tensor.shape, tensor.__getitem__)
        copy.node = tensor.node
        return copy

    return dataclasses.replace(lowered, outputs=list(map(copied, lowered.outputs)))


class Precision:
    def __init__(self, groups: Sequence[Group], lowered: Lowered, settings: Settings) -> None:
        self._is_fp16, self._ends = settings.half, {*lowered.inputs, *lowered.results}
        self._read = {source for group in groups for source in group.sources}
        activations = _activations(groups)
        # Scores hold masks, which are often at the very end of float16's range.
        scores = {t.scores for t in needed(lowered.results) if isinstance(t, Softmax)}
        checked = {t for t in activations - scores if t.dtype == FLOAT16}
        self._clamped: set[Tensor] = set()
        if settings.half:
            copies = {group.root for group in groups if _only_moves_inputs(group)}
            floats = {t for t in activations if t.dtype == FLOAT32}
            checked, self._clamped = checked | (floats & copies), floats - copies - self._ends
        assumes_range = Assumption.HALF_RANGE in settings.assumptions
        self._halved = self._clamped | checked if assumes_range else self._clamped

    def stored_type(self, tensor: Tensor) -> DType:
        if tensor in self._ends:
            return tensor.dtype
        return FLOAT16 if tensor in self._halved else arithmetic_type(tensor.dtype)

    def stored_value(self, tensor: Tensor, value: Scalar) -> Scalar:
        if tensor in self._clamped:  # A huge finite value, such as a mask's, must stay finite.
            return call("minimum", call("maximum", roughened(value), -HALF_MAX), HALF_MAX)
        is_last_use = tensor in self._ends and tensor not in self._read
        if self.stored_type(tensor) != FLOAT16 or is_last_use or is_exact_as_half(value):
            return value
        return assume_half_range(value, "result")

    def halves_weight(self, weight: Constant) -> bool:
        if not self._is_fp16 or weight.dtype != FLOAT32:
            return False
        largest = max(weight.array.max(), -weight.array.min())
        return bool(largest == 0 or HALF_LEAST_NORMAL <= largest <= HALF_MAX)


def _activations(groups: Sequence[Group]) -> set[Tensor]:
    found: set[Tensor] = set()
    for group in groups:
        if group.product:
            found.add(group.root)
            # A mask inside attention's scores is no operand, and its queries, keys and values come from products.
            for side in [] if group.product.softmax else group.expressions()[1:]:
                parts = walk(side)
                # What a side is worked out from may have a larger range than the side itself.
                if all(part.op in _MOVES or part.op == "cast" for part in parts):
                    found.update(part.args[0] for part in parts if part.op == "read")
        elif any(
            source in found and sizes.hint(source.count) < SHRINKING * sizes.hint(group.root.count)
            for source in group.sources
        ):
            found.add(group.root)
    return {tensor for tensor in found if isinstance(tensor, Computed | Product)}


def _only_moves_inputs(group: Group) -> bool:
    reads_inputs = not group.product and any(isinstance(s, Input) for s in group.sources)
    return reads_inputs and all(part.op in _MOVES for part in walk(*group.expressions()))
