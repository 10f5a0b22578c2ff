"""Cuts a weight that is too large for one of the device's buffers into parts.

A GEMM becomes one for each part of its columns, so that all still pack their weights. Any other
reader chooses the part for each element.
"""

import functools
import math
from collections.abc import Sequence

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import Array
from armnn_ep.ir.graphs.tensor_graph import TensorGraph
from armnn_ep.ir.rewriting import Replacement, Rewriter, Substitution
from armnn_ep.ir.scalars import Read, Scalar, find
from armnn_ep.ir.sizes import Index
from armnn_ep.ir.tensors import Computed, Concatenation, Constant, Gemm, Tensor
from armnn_ep.ir.weight_forms import weight_form
from armnn_ep.kernels.gemm.operands.operand import HALF_PANEL
from armnn_ep.kernels.target import Target

FULLEST = 7 / 8  # of a buffer; packing may add padding


def split_weights(graph: TensorGraph, target: Target) -> TensorGraph:
    room = FULLEST * target.device.max_buffer
    if not any(_is_large(tensor, room) for tensor in graph.tensors):
        return graph
    graph = graph.with_replacements(functools.partial(_by_columns, room=room))
    graph = graph.with_replacements(functools.partial(_in_parts, room=room))
    for reader in graph.tensors:  # No node made a weight, so its first reader takes the credit.
        for source in reader.sources:
            source.take_name(reader.node)
    return graph


def _bytes(weight: Constant) -> int:
    return math.prod(weight.extents) * weight.dtype.itemsize


def _is_large(tensor: Tensor, room: float) -> bool:
    return isinstance(tensor, Constant) and _bytes(tensor) > room


def _spans(weight: Constant, axis: int, room: float) -> list[range]:
    """About equal ones, in whole panels where they are that long. None if one slice is too large."""
    extent = weight.extents[axis]
    if not (longest := int(room * extent / _bytes(weight))):
        return []
    unit = HALF_PANEL if longest >= HALF_PANEL else 1
    units = math.ceil(extent / unit)
    length = math.ceil(units / math.ceil(units / (longest // unit))) * unit
    return [range(start, min(start + length, extent)) for start in range(0, extent, length)]


@weight_form
def _slice(weight: Array, axis: int, start: int, stop: int) -> Array:
    return weight[(*[slice(None)] * axis, slice(start, stop))]


def _part(weight: Constant, axis: int, span: range) -> Constant:
    shape = (*weight.extents[:axis], len(span), *weight.extents[axis + 1 :])
    return weight.derived(_slice, shape, axis, span.start, span.stop)


def _in_parts(weight: Tensor, room: float) -> Tensor | None:
    if not isinstance(weight, Constant) or not _is_large(weight, room):
        return None
    for axis in range(weight.rank):
        if spans := _spans(weight, axis, room):
            return Concatenation(weight.shape, [_part(weight, axis, s) for s in spans], axis)
    return None


class _ToWeights(Rewriter):
    """Inlines the views and the dequantisation through which weights are read."""

    def rewrite(self, value: Scalar) -> Scalar:
        match value:
            case Read(tensor=Computed() as tensor) if _is_of_weights(tensor):
                return self(tensor.at(value.index))
        return super().rewrite(value)


def _is_of_weights(tensor: Tensor) -> bool:
    if type(tensor) is Computed and not tensor.reduces:
        return all(map(_is_of_weights, tensor.sources))
    return isinstance(tensor, Constant)


def _by_columns(gemm: Tensor, room: float) -> Tensor | None:
    if type(gemm) is not Gemm:
        return None
    b = _ToWeights()(gemm.b)
    match [read for read in find(Read, b) if _is_large(read.tensor, room)]:
        case [Read(tensor=Constant() as weight) as read]:
            for column, loop in reversed(list(enumerate(gemm.axes))):
                if loop in read.index and not sizes.loops_in(loop) <= gemm.a.loops:
                    axis = read.index.index(loop)
                    if gemm.shape[column] == weight.shape[axis]:
                        return _split(gemm, b, read, column, _spans(weight, axis, room))
    return None


def _split(gemm: Gemm, b: Scalar, read: Read, column: int, spans: Sequence[range]) -> Tensor | None:
    """Along its axis `column`, which is also one of the weight that `b` reads."""
    weight, axis = read.tensor, read.index.index(gemm.axes[column])
    assert isinstance(weight, Constant)

    def part(span: range) -> Gemm:
        within = [i - span.start * (n == axis) for n, i in enumerate(read.index)]
        own_b = Replacement({read: _part(weight, axis, span)[within]})(b)

        def at(value: Scalar, index: Index, k: Index) -> Scalar:
            moved = tuple(i + span.start * (n == column) for n, i in enumerate(index))
            return Substitution(gemm.axes + gemm.k, moved + k)(value)

        shape = (*gemm.shape[:column], len(span), *gemm.shape[column + 1 :])
        return Gemm(shape, gemm.k_shape, *(functools.partial(at, v) for v in (gemm.a, own_b)))

    return Concatenation(gemm.shape, list(map(part, spans)), column) if spans else None
