"""Attention and rotary embeddings of `com.microsoft`."""

import math
from collections.abc import Sequence

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import sizes_of
from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import holds, require, same, specialise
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
from armnn_ep.ir.updates import Update
from armnn_ep.ops.building import (
    concatenated,
    expect_shape,
    input_type,
    reshaped,
    single,
    stretched,
)
from armnn_ep.ops.contrib.microsoft import microsoft, plus
from armnn_ep.ops.contrib.windowed_cache import with_windowed_cache
from armnn_ep.ops.math.matmul import matrix_product
from armnn_ep.ops.nn.attention import (
    attended,
    cached_angle,
    capped,
    joined_heads,
    rotated,
    scores_of,
    split_heads,
    weights_of,
)
from armnn_ep.ops.nn.normalisation import softmax
from armnn_ep.ops.registry import Lowering
from armnn_ep.ops.schemas import Schema
from armnn_ep.ops.shape.views import narrowed


def _is_on(node: Node, switch: str) -> bool:
    """Whether the attribute is 1. As on the CPU provider, any other value is off."""
    return bool(node.attributes.get(switch) == 1)


@microsoft(
    "RotaryEmbedding",
    schema=Schema(
        "input position_ids cos_cache sin_cache",
        "output",
        "interleaved num_heads rotary_embedding_dim",
        inert="scale",  # The CPU provider does not apply it either.
        only={"is_packed_batching": 0},
    ),
)
def rotary_embedding(node: Node) -> Lowering:
    def lower(given: Tensor, positions: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        require(
            cos.rank == 2 and given.rank in (3, 4),
            "the input must have rank 3 or 4, and the caches rank 2",
        )
        width = node.attributes.get("rotary_embedding_dim") or 2 * cos.shape[1]
        require(width <= 2 * cos.shape[1], "the caches are too narrow")
        require(width > 0, "the caches are empty")
        heads = node.attributes.get("num_heads") or specialise(given.shape[-1] // width)
        x = split_heads(given, heads)

        def position_of(i: Index) -> Scalar:
            if positions.rank < 2:  # the first token's
                return single(positions) + i[2]
            return stretched(positions, (i[0], i[2]), (x.shape[0], x.shape[2]))

        y = rotated(
            x,
            width,
            _is_on(node, "interleaved"),
            cached_angle(node, cos, sin, position_of),
        )
        return y if given.rank == 4 else joined_heads(y)

    return lower


def _is_padding(mask: Tensor, i: Index, shape: sizes.Shape, past: sizes.Size) -> Scalar:
    batch, _, queries, keys = shape
    if mask.rank == 4:  # a square for the longest sequence
        require(
            (mask.shape[2] >= past + queries) * (mask.shape[3] >= keys), "the mask is too small"
        )
        return stretched(mask, (i[0], 0, past + i[2], i[3]), (batch, 1, *mask.shape[2:])) <= 0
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
    scores = plus(scores_of(q, k, node.attributes.get("scale")), bias)
    queries, keys = scores.shape[2:]
    if mask and mask.rank == 2 and same(mask.shape[1], 1):
        mask = None  # It shifts all scores of a row alike, which would only round them.

    def masked(i: Index) -> Scalar:
        score = scores[i]
        if mask:
            filler = node.attributes.get("mask_filter_value", -1e4)
            score = where(_is_padding(mask, i, scores.shape, past), score + filler, score)
        if not _is_on(node, "unidirectional"):
            return score
        # The schema leaves two things open, which follow the CPU provider: the last query sees
        # all keys, and a row that is wholly masked stays finite.
        later = (i[3] > i[2] + past) * (
            queries > 1 if holds(keys <= past + queries) else i[2] < queries - 1
        )
        lowest = constant(np.finfo(FLOAT32).min if mask or bias else -math.inf, score.dtype)
        return choose(later, lowest + scores[i] if bias else lowest, score)

    return joined_heads(attended(softmax(Computed(scores.shape, masked), [3]), v))


@microsoft(
    "MultiHeadAttention",
    schema=Schema(
        "query key value bias key_padding_mask attention_bias past_key past_value",
        "output present_key present_value",
        "mask_filter_value num_heads scale unidirectional",
    ),
)
def multi_head_attention(node: Node) -> Lowering:
    heads = node.attributes["num_heads"]

    def lower(query: Tensor, *rest: Tensor | None) -> Sequence[Tensor]:
        key, value, bias, mask, score_bias, past_key, past_value = (*rest, *[None] * 7)[:7]
        require(bool(past_key) == bool(past_value), "past_key and past_value go together")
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
                x = plus(x, narrowed(bias, 0, start, width))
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


@microsoft(
    "Attention",
    schema=Schema(
        "input weights bias mask_index past attention_bias",
        "output present",
        "mask_filter_value num_heads qkv_hidden_sizes scale unidirectional",
        inert="rotary_embedding_dim",  # without do_rotary
        only={"do_rotary": 0, "past_present_share_buffer": 0},
    ),
)
def attention(node: Node) -> Lowering:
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
        projected = plus(matrix_product(x, weights), bias)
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


@microsoft(
    "GroupQueryAttention",
    sizes=[6],
    schema=Schema(
        "query key value past_key past_value seqlens_k total_sequence_length "
        "cos_cache sin_cache position_ids attention_bias head_sink",
        "output present_key present_value",
        "causal do_rotary kv_num_heads local_window_size num_heads rotary_interleaved scale "
        "sliding_window_cache smooth_softmax softcap",
        inert="k_norm_epsilon q_norm_epsilon qk_norm_epsilon",  # without the weights of those norms
        only={
            "k_quant_type": "NONE",
            "v_quant_type": "NONE",
            "kv_cache_bit_width": 0,
            "qk_output": 0,
        },
    ),
)
def group_query_attention(node: Node) -> Lowering:
    get = node.attributes.get
    heads, shared, window = (
        node.attributes["num_heads"],
        node.attributes["kv_num_heads"],
        get("local_window_size", -1),
    )
    causal = get("causal", 1)
    if causal != 1 and (causal, window) != (0, -1):
        raise Unsupported(f"causal={causal} with local_window_size={window} is not implemented")
    if any(x and x.dtype != input_type(node) for x in (*node.inputs[3:5], *node.outputs[1:3])):
        raise Unsupported("a cache of another type than the query is not implemented")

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
        require(bool(key) == bool(value), "key and value go together")
        require(bool(past_key) == bool(past_value), "past_key and past_value go together")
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
        has_room = holds(stored >= total)
        room = stored if has_room else total

        # A layer with no keys of its own attends to another layer's cache, given as its past.
        added = 0 if same(k.shape[2], 0) else count

        def before(row: sizes.Size) -> Scalar:
            """The first query's position. A first prompt may be padded on the right."""
            end = ends[row]
            length = choose(total > count, end + 1 - count, 0)
            valid = (end >= 0) & choose(total > count, end < total, end < room) & (length >= 0)
            valid &= (end + 1 if added == 0 else length) <= stored
            length = checked(length, valid, f"{node.label}: seqlens_k is out of range")
            return where(valid, length, total - count)  # A run that fails spares the past.

        if _is_on(node, "do_rotary"):
            require(bool(cos and sin), "do_rotary needs both caches")
            assert cos and sin

            def position_of(i: Index) -> Scalar:
                if not positions:
                    return before(i[0]) + i[2]
                require(
                    positions.rank == 2 and positions.shape[1] >= count,
                    "position_ids does not cover the queries",
                )
                own = stretched(positions, (i[0], i[2]), (batch, positions.shape[1]))
                # A first prompt counts on from the first element, in all its sequences.
                return choose(total > count, own, positions[0, 0] + i[2])

            angle = cached_angle(node, cos, sin, position_of)
            q, k = (
                rotated(x, 2 * cos.shape[1], _is_on(node, "rotary_interleaved"), angle)
                for x in (q, k)
            )

        def present(past: Tensor | None, new: Tensor) -> Tensor:
            expect_shape(new, (batch, shared, added, size), "key and value")
            if past:
                expect_shape(past, (batch, shared, stored, size), "the past")

            def kept(i: Index) -> Scalar:
                old = choose(i[2] < stored, past[i], 0) if past else constant(0, new.dtype)
                return where(ends[i[0]] < i[2] if added == 0 else before(i[0]) <= i[2], 0, old)

            def element(i: Index) -> Scalar:
                offset = i[2] - before(i[0])
                fresh = new[i[0], i[1], position(offset, count), i[3]]
                return where(offset < 0, kept(i), where(offset < count, fresh, 0))

            if not (past and has_room):
                return Computed((batch, shared, room, size), kept if added == 0 else element)
            cache = Update(past, kept, 2, total, added)
            cache.each(
                (batch, shared, added, size),
                lambda i: ((*i[:2], position(before(i[0]) + i[2], room), i[3]), new[i]),
            )
            return cache

        k, v = present(past_key, k), present(past_value, v)
        scores = capped(scores_of(q, narrowed(k, 2, 0, total), get("scale")), get("softcap", 0))
        if bias:
            require(
                bias.rank == 4 and bias.shape[3] >= total, "attention_bias does not cover the keys"
            )
            scores = plus(scores, narrowed(bias, 3, 0, total))

        def masked(i: Index) -> Scalar:
            hidden = ends[i[0]] < i[3]
            age = before(i[0]) + i[2] - i[3]
            if causal:
                hidden = (age < 0) | hidden
            return where(hidden | (age >= window) if window >= 0 else hidden, -math.inf, scores[i])

        def sink(i: Index) -> Scalar:
            return scalar(reshaped(sinks, [heads])[i[1]] if sinks else 0, scores.dtype)

        weights = weights_of(
            Computed(scores.shape, masked),
            sink if sinks or _is_on(node, "smooth_softmax") else None,
        )
        y = attended(weights, narrowed(v, 2, 0, total), lambda row: position(ends[row], total))
        return joined_heads(y), k, v

    return with_windowed_cache(node, lower) if get("sliding_window_cache") else lower
