"""The fused transformer operators of `com.microsoft` that published models carry."""

import functools
import math
from collections.abc import Sequence

from armnn_ep.ir import sizes
from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.folding import sizes_of
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import holds, pin, require, same
from armnn_ep.ir.scalars import (
    FLOAT32,
    Scalar,
    checked,
    choose,
    constant,
    position,
    scalar,
    where,
)
from armnn_ep.ir.sizes import Index
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.ops.activations import gelu_erf, gelu_tanh, swish
from armnn_ep.ops.attention import (
    attended,
    cached_angle,
    capped,
    joined_heads,
    rotated,
    scores_of,
    split_heads,
    weights_of,
)
from armnn_ep.ops.building import (
    concatenated,
    converted,
    expect_shape,
    pointwise,
    reshaped,
    single,
    stretched,
    transposed,
)
from armnn_ep.ops.matmul import matrix_product
from armnn_ep.ops.normalisation import scaled, softmax, standardised
from armnn_ep.ops.registry import Lowering, operator
from armnn_ep.ops.views import narrowed

microsoft = functools.partial(operator, domain="com.microsoft")


def _only(node: Node, inputs: int, outputs: int, *unset: str) -> None:
    """Refuses the later inputs and outputs, and attributes that change the result."""
    if any(node.inputs[inputs:]) or any(node.outputs[outputs:]):
        raise Unsupported(f"only the first {inputs} inputs and {outputs} outputs are implemented")
    for name in unset:
        if node.attributes.get(name) not in (None, 0, "NONE"):
            raise Unsupported(f"{name} is not implemented")


def _plus(x: Tensor, bias: Tensor | None) -> Tensor:
    return Computed(x.shape, lambda i: x[i] + stretched(bias, i, x.shape)) if bias else x


@microsoft("FastGelu", "BiasGelu")
def biased_gelu(node: Node) -> Lowering:
    return lambda x, bias=None: pointwise(
        gelu_tanh if node.op_type == "FastGelu" else gelu_erf, _plus(x, bias)
    )


@microsoft("QuickGelu")
def quick_gelu(node: Node) -> Lowering:
    return functools.partial(
        pointwise, functools.partial(swish, alpha=node.attributes.get("alpha", 1.702))
    )


@microsoft("FusedMatMul")
def fused_matmul(node: Node) -> Lowering:
    def arranged(x: Tensor, side: str) -> Tensor:
        order = list(range(x.rank))
        if node.attributes.get(f"transBatch{side}") and x.rank > 2:
            order = [*order[1:-1], 0, order[-1]]
        if node.attributes.get(f"trans{side}"):
            order[-2:] = order[-2:][::-1]
        return transposed(x, order)

    alpha = node.attributes.get("alpha", 1.0)
    return lambda a, b: pointwise(
        lambda value: value * alpha, matrix_product(arranged(a, "A"), arranged(b, "B"))
    )


@microsoft("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def skip_layer_normalization(node: Node) -> Lowering:
    centred = node.op_type == "SkipLayerNormalization"

    def lower(x: Tensor, skip: Tensor, gain: Tensor, *rest: Tensor | None) -> Sequence[Tensor]:
        shift, bias = [*[None] * (not centred), *rest, None, None][:2]
        require(x.rank > 0, "the input cannot be a scalar")
        total = _plus(_plus(x, skip), bias)
        result, centre, inverse = standardised(
            total, [x.rank - 1], node.attributes.get("epsilon", 1e-12), centred
        )
        return (
            scaled(result, gain, shift),
            converted(centre, FLOAT32),
            converted(inverse, FLOAT32),
            total,
        )

    return lower


@microsoft("RotaryEmbedding")
def rotary_embedding(node: Node) -> Lowering:
    _only(node, 4, 1, "is_packed_batching")

    def lower(given: Tensor, positions: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        require(
            cos.rank == 2 and given.rank in (3, 4),
            "the input must have rank 3 or 4, and the caches rank 2",
        )
        width = node.attributes.get("rotary_embedding_dim") or 2 * cos.shape[1]
        require(width <= 2 * cos.shape[1], "the caches are too narrow")
        heads = node.attributes.get("num_heads") or pin(given.shape[-1] // width)
        x = split_heads(given, heads)

        def position_of(i: Index) -> Scalar:
            if positions.rank < 2:  # the first token's
                return single(positions) + i[2]
            return stretched(positions, (i[0], i[2]), (x.shape[0], x.shape[2]))

        y = rotated(
            x,
            width,
            bool(node.attributes.get("interleaved")),
            cached_angle(node, cos, sin, position_of),
        )
        return y if given.rank == 4 else joined_heads(y)

    return lower


def _is_padding(mask: Tensor, i: Index, shape: sizes.Shape) -> Scalar:
    batch, _, queries, keys = shape
    if mask.rank > 1:
        index, full = (
            ((i[0], i[3]), (batch, keys))
            if mask.rank == 2
            else ((i[0], *i[2:]), (batch, queries, keys))
        )
        return stretched(mask, index, full) <= 0
    require(mask.rank == 1 and mask.count >= batch, "the mask must have a length for each sequence")
    after = mask[i[0]] <= i[3]
    return after | (mask[batch + i[0]] > i[3]) if same(mask.count, 2 * batch) else after


def _masked_attention(
    node: Node,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    past: sizes.Size,
) -> Tensor:
    scores = _plus(scores_of(q, k, node.attributes.get("scale")), bias)

    def masked(i: Index) -> Scalar:
        score = scores[i]
        if mask:
            score = where(
                _is_padding(mask, i, scores.shape),
                score + node.attributes.get("mask_filter_value", -1e4),
                score,
            )
        if node.attributes.get("unidirectional"):
            score = choose(
                (i[3] > i[2] + past) * (q.shape[2] > 1), constant(-math.inf, score.dtype), score
            )
        return score

    return joined_heads(attended(softmax(Computed(scores.shape, masked), [3]), v))


@microsoft("MultiHeadAttention")
def multi_head_attention(node: Node) -> Lowering:
    _only(node, 8, 3)
    heads = node.attributes["num_heads"]

    def lower(query: Tensor, *rest: Tensor | None) -> Sequence[Tensor]:
        key, value, bias, mask, score_bias, past_key, past_value = (*rest, *[None] * 7)[:7]
        if not key or not value:  # packed as (batch, position, head, which, feature)
            packed, first = (key, 1) if key else (query, 0)
            require(
                packed.rank == 5 and sizes.equal(packed.shape[3], 3 - first),
                "a packed input has the wrong shape",
            )
            flat = (*packed.shape[:2], packed.shape[2] * packed.shape[4])
            query, key, value = (
                *[query] * first,
                *(reshaped(narrowed(packed, 3, n, 1), flat) for n in range(3 - first)),
            )
        parts = []
        start: sizes.Size = 0
        for x in (query, key, value):
            width = x.shape[-1] * (heads if x.rank == 4 else 1)
            if bias and x.rank == 3:
                require(bias.rank == 1 and bias.count >= start + width, "the bias is too short")
                x = _plus(x, narrowed(bias, 0, start, width))
            parts.append(split_heads(x, heads))
            start += width
        q, k, v = parts
        if past_key and past_value:
            k, v = concatenated([past_key, k], 2), concatenated([past_value, v], 2)
        return (
            _masked_attention(
                node, q, k, v, mask, score_bias, past_key.shape[2] if past_key else 0
            ),
            k,
            v,
        )

    return lower


@microsoft("Attention")
def attention(node: Node) -> Lowering:
    _only(node, 6, 2, "do_rotary", "past_present_share_buffer")
    heads = node.attributes["num_heads"]

    def lower(x: Tensor, weights: Tensor, *rest: Tensor | None) -> Sequence[Tensor]:
        bias, mask, past, score_bias = (*rest, *[None] * 4)[:4]
        require(
            x.rank == 3 and weights.rank == 2, "the input must have rank 3 and the weights rank 2"
        )
        widths = node.attributes.get("qkv_hidden_sizes") or [weights.shape[1] // 3] * 3
        require(
            len(widths) == 3 and sizes.equal(sizes.total(widths), weights.shape[1]),
            "the weights do not split in three",
        )
        projected = _plus(matrix_product(x, weights), bias)
        q, k, v = (
            split_heads(narrowed(projected, 2, sizes.total(widths[:n]), widths[n]), heads)
            for n in range(3)
        )
        if past:
            require(
                past.rank == 5 and sizes.equal(past.shape[0], 2), "past must hold keys and values"
            )
            k, v = (
                concatenated([reshaped(narrowed(past, 0, n, 1), past.shape[1:]), t], 2)
                for n, t in enumerate((k, v))
            )
        y = _masked_attention(node, q, k, v, mask, score_bias, past.shape[3] if past else 0)
        return (
            [y, concatenated([reshaped(t, (1, *t.shape)) for t in (k, v)], 0)]
            if node.has_output(1)
            else [y]
        )

    return lower


@microsoft("GroupQueryAttention", sizes=[6])
def group_query_attention(node: Node) -> Lowering:
    _only(node, 12, 3, "qk_output", "k_quant_type", "v_quant_type", "sliding_window_cache")
    get = node.attributes.get
    if not get("causal", 1):
        raise Unsupported("causal=0 is not implemented")
    heads, shared, window = (
        node.attributes["num_heads"],
        node.attributes["kv_num_heads"],
        get("local_window_size", -1),
    )

    def lower(
        query: Tensor,
        key: Tensor | None,
        value: Tensor | None,
        past_key: Tensor | None,
        past_value: Tensor | None,
        last: Tensor,
        longest: Tensor,
        *rest: Tensor | None,
    ) -> Sequence[Tensor]:
        cos, sin, positions, bias, sinks = (*rest, *[None] * 5)[:5]
        if key and value:
            q, k, v = (
                split_heads(query, heads),
                split_heads(key, shared),
                split_heads(value, shared),
            )
        else:
            packed = split_heads(query, heads + 2 * shared)
            q, k, v = (
                narrowed(packed, 1, *part)
                for part in ((0, heads), (heads, shared), (heads + shared, shared))
            )
        (batch, _, count, size), total = q.shape, sizes_of(reshaped(longest, [1]))[0]
        ends = reshaped(last, [batch])
        require(total >= count, "total_sequence_length is shorter than the input")
        stored = past_key.shape[2] if past_key and past_key.rank == 4 else 0
        room = stored if holds(stored >= total) else total

        def before(row: sizes.Size) -> Scalar:
            """How many tokens this sequence had. The first prompt may be padded on the right."""
            length = choose(total > count, ends[row] + 1 - count, 0)
            valid = (ends[row] >= 0) & (ends[row] < room) & (length >= 0) & (length <= stored)
            return checked(length, valid, f"{node.label}: seqlens_k is out of range")

        if get("do_rotary"):
            require(bool(cos and sin), "do_rotary needs both caches")
            assert cos and sin

            def position_of(i: Index) -> Scalar:
                return (
                    stretched(positions, (i[0], i[2]), (batch, count))
                    if positions
                    else before(i[0]) + i[2]
                )

            angle = cached_angle(node, cos, sin, position_of)
            q, k = (
                rotated(x, 2 * cos.shape[1], bool(get("rotary_interleaved")), angle) for x in (q, k)
            )

        def present(past: Tensor | None, new: Tensor) -> Tensor:
            expect_shape(new, (batch, shared, count, size), "key and value")
            if past:
                expect_shape(past, (batch, shared, stored, size), "the past")

            def element(i: Index) -> Scalar:
                offset = i[2] - before(i[0])
                old = choose(i[2] < stored, past[i], 0) if past else constant(0, new.dtype)
                return where(
                    offset < 0,
                    old,
                    where(offset < count, new[i[0], i[1], position(offset, count), i[3]], 0),
                )

            return Computed((batch, shared, room, size), element)

        k, v = present(past_key, k), present(past_value, v)
        scores = capped(scores_of(q, narrowed(k, 2, 0, total), get("scale")), get("softcap", 0))
        if bias:
            require(
                bias.rank == 4 and bias.shape[3] >= total, "attention_bias does not cover the keys"
            )
            scores = _plus(scores, narrowed(bias, 3, 0, total))

        def causal(i: Index) -> Scalar:
            age = before(i[0]) + i[2] - i[3]
            hidden = (age < 0) | (ends[i[0]] < i[3])
            return where(hidden | (age >= window) if window > 0 else hidden, -math.inf, scores[i])

        def sink(i: Index) -> Scalar:
            return scalar(reshaped(sinks, [heads])[i[1]] if sinks else 0, scores.dtype)

        weights = weights_of(
            Computed(scores.shape, causal), sink if sinks or get("smooth_softmax", 0) > 0 else None
        )
        return joined_heads(attended(weights, narrowed(v, 2, 0, total))), k, v

    return lower
