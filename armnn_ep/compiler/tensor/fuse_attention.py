"""Finds attention, however an exporter spelled it: a GEMM, a softmax of it, and a second GEMM.

An `Attention` replaces the second GEMM. The first and the softmax stay only if others read them.
"""

import functools
from collections.abc import Collection

from armnn_ep.ir import sizes
from armnn_ep.ir.graphs.tensor_graph import TensorGraph
from armnn_ep.ir.rewriting import Replacement, Rewriter, Substitution
from armnn_ep.ir.scalars import (
    FLOAT32,
    Call,
    Cast,
    Param,
    Placeholder,
    Read,
    Scalar,
    Select,
    arithmetic_type,
    constant,
    find,
)
from armnn_ep.ir.tensors import Attention, Computed, Dot, Gemm, Softmax, Tensor
from armnn_ep.kernels import attention
from armnn_ep.kernels.attention.family import Heads
from armnn_ep.kernels.target import Target

MAX_BETWEEN = 12  # tensors between the first GEMM and the softmax, or that and the second


def fuse_attention(graph: TensorGraph, target: Target) -> TensorGraph:
    if not target.attention_families or not any(isinstance(t, Softmax) for t in graph.tensors):
        return graph
    return graph.with_replacements(lambda tensor: _as_attention(tensor, target))


def _as_attention(second: Tensor, target: Target) -> Attention | None:
    if not isinstance(second, Gemm) or not _is_plain(second):
        return None
    weights, clears_nan = _without_nan_test(_inlined_up_to(Softmax, second.a))
    if not isinstance(weights, Read) or not isinstance(softmax := weights.tensor, Softmax):
        return None
    (key,), index = second.k, weights.index
    keys = sizes.loops_in(key)
    is_over_keys = index[-1] == key and softmax.shape[-1] == second.k_shape[0]
    if not (keys and is_over_keys) or sizes.loops_in(*index[:-1]) & keys:
        return None

    score = _inlined_up_to(Gemm, softmax.scores[index])
    dots = [r for r in find(Read, score) if isinstance(r.tensor, Gemm) and r.loops & keys]
    if len(dots) != 1 or not isinstance(first := dots[0].tensor, Gemm) or not _is_plain(first):
        return None
    # The kernel reads queries and keys for every score, so the index must be valid for every one.
    if sizes.flatten(dots[0].index, first.shape) != sizes.flatten(index, softmax.shape):
        return None
    a, b = map(Substitution(first.axes, dots[0].index), first.expressions)
    query, other = (b, a) if a.loops & keys else (a, b)
    heads = _heads(second, first, score, other)
    if query.loops & keys or not heads or not attention.fits(heads, _with_mask(score), target):
        return None

    (query, query_scale), (other, key_scale) = _unscaled(query), _unscaled(other)
    loops = sorted(dots[0].loops, key=lambda loop: loop.serial)
    total = Placeholder(first.dtype, 0, tuple(map(sizes.as_size, loops)))
    return Attention(
        second,
        Replacement({dots[0]: total * (query_scale * key_scale)})(score),
        Dot(first.k[0], first.k_shape[0], query, other, total),
        "zero if nan" if clears_nan else softmax.mode,
    )


def _heads(second: Gemm, first: Gemm, score: Scalar, key: Scalar) -> Heads | None:
    """None unless a head has fixed sizes."""
    axes = [(sizes.loops_in(i), n) for i, n in zip(second.axes, second.shape, strict=True)]
    columns = [extent for loops, extent in axes if not loops <= score.loops]
    rows = [extent for loops, extent in axes if not loops & (key.loops | second.b.loops)]
    match first.k_shape, columns:
        case [int(head_size)], [int(value_size)]:
            queries = sizes.product(rows)
            batch = sizes.hint(second.count) // max(sizes.hint(queries) * value_size, 1)
            counts = batch, queries, second.k_shape[0], head_size, value_size
            return Heads.of_sizes(counts, second.b.dtype)
    return None


def _is_plain(gemm: Gemm) -> bool:
    is_float = arithmetic_type(gemm.dtype) == FLOAT32
    return is_float and len(gemm.k) == 1 and not isinstance(gemm, Attention)


class _Inliner(Rewriter):
    def __init__(self, tensors: Collection[Tensor]) -> None:
        super().__init__()
        self._tensors = tensors

    def rewrite(self, value: Scalar) -> Scalar:
        if isinstance(value, Read) and value.tensor in self._tensors:
            assert isinstance(value.tensor, Computed)
            return self(value.tensor.at(value.index))
        return super().rewrite(value)


def _inlined_up_to(kind: type[Tensor], value: Scalar) -> Scalar:
    """Inlines the element-wise tensors through which `value` reads a tensor of this kind."""
    on_the_way: set[Tensor] = set()

    @functools.cache
    def leads(tensor: Tensor, reach: int) -> bool:
        is_end = not reach or isinstance(tensor, kind | Softmax)
        if is_end or not isinstance(tensor, Computed) or tensor.reduces:
            return isinstance(tensor, kind)
        large = [s for s in tensor.sources if sizes.hint(s.count) == sizes.hint(tensor.count)]
        if leading := [source for source in large if leads(source, reach - 1)]:
            on_the_way.add(tensor)
        return bool(leading)

    if isinstance(value, Read):
        leads(value.tensor, MAX_BETWEEN)
    return _Inliner(on_the_way)(value)


def _with_mask(score: Scalar) -> Scalar:
    """As fusion will leave it, with the element-wise tensors that it reads inlined."""
    near: set[Tensor] = set()
    level = {read.tensor for read in find(Read, score)}
    for _ in range(MAX_BETWEEN):
        level = {each for each in level - near if isinstance(each, Computed) and not each.reduces}
        near |= level
        level = {source for each in level for source in each.sources}
    return _Inliner(near)(score)


def _without_nan_test(weights: Scalar) -> tuple[Scalar, bool]:
    """Takes off `where(isnan(w), 0, w)`, which exporters put after a softmax of masked rows."""
    match weights := _uncast(weights):
        case Select(condition=Call(function="isnan", arguments=[tested])) if (
            weights.then.literal == 0 and _uncast(tested) is _uncast(weights.otherwise)
        ):
            return _uncast(tested), True
    return weights, False


def _uncast(value: Scalar) -> Scalar:
    is_cast = isinstance(value, Cast) and value.is_exact and value.value.dtype.kind == "f"
    # Weights lie between 0 and 1, so rounding them to float16 loses only its usual digits.
    return _uncast(value.children[0]) if is_cast or value.op == "round_to_half" else value


def _is_mild(scale: Scalar) -> bool:
    """A huge or tiny one may be what keeps the products in range."""
    number = scale.number if isinstance(scale, Param) else scale.literal
    return not scale.loops and (number is None or 2**-10 <= abs(number) <= 2**10)


def _unscaled(side: Scalar) -> tuple[Scalar, Scalar]:
    """Exporters scale queries and keys. If the scores are scaled instead, Q, K and V fuse horizontally."""
    value = side
    for _ in range(MAX_BETWEEN):
        if not isinstance(value, Read) or not isinstance(tensor := value.tensor, Computed):
            break
        value = tensor.at(value.index)
        match value:
            case Call(function="multiply", arguments=[unscaled, scale]) if _is_mild(scale):
                return unscaled, scale
        if not tensor.is_view:
            break
    return side, constant(1, side.dtype)
