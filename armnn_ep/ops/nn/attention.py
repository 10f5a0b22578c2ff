"""Attention and rotary embeddings of the standard domain, and the parts that their variants share.

Scaled dot-product attention is from Vaswani et al., Attention Is All You Need (2017).
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require, specialise
from armnn_ep.ir.procedures import Procedure
from armnn_ep.ir.scalars import (
    BOOL,
    FLOAT32,
    INT64,
    Scalar,
    call,
    choose,
    constant,
    reduce,
    scalar,
    where,
)
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Gemm, Softmax, Tensor
from armnn_ep.ops.building import (
    agreed,
    concatenated,
    converted,
    expect_shape,
    pointwise,
    reduced,
    reshaped,
    stretched,
    transposed,
)
from armnn_ep.ops.indexing.gathers import gathered
from armnn_ep.ops.registry import Lowering, choice, operator


def split_heads(x: Tensor, heads: int | None) -> Tensor:
    """Views x as (batch, head, position, feature). One of rank 4 already is."""
    if x.rank == 4:
        return x
    require(
        x.rank == 3 and bool(heads), "an input must have rank 4, or rank 3 and a number of heads"
    )
    assert heads
    return transposed(reshaped(x, (*x.shape[:2], heads, x.shape[2] // heads)), (0, 2, 1, 3))


def joined_heads(x: Tensor) -> Tensor:
    return reshaped(transposed(x, (0, 2, 1, 3)), (x.shape[0], x.shape[2], x.shape[1] * x.shape[3]))


def _sharing(queries: Tensor, keys: Tensor) -> int:
    """How many query heads use one key head, as in grouped-query attention (Ainslie et al., 2023)."""
    agreed(queries.shape[0], keys.shape[0], "batch sizes")
    heads, shared = specialise(queries.shape[1]), specialise(keys.shape[1])
    require(shared > 0 and heads % shared == 0, "the key heads must divide the query heads")
    return max(heads // shared, 1)


def scores_of(q: Tensor, k: Tensor, scale: float | None) -> Tensor:
    """The scaled Q K^T. It is float32 at least, because the scores of float16 inputs can overflow."""
    group, head_size = _sharing(q, k), agreed(q.shape[3], k.shape[3], "head sizes")
    wide = q.dtype if q.dtype.itemsize > 2 else FLOAT32
    gemm = Gemm(
        (*q.shape[:3], k.shape[2]),
        [head_size],
        lambda i, d: q[i[:3] + d].cast(wide),
        lambda i, d: k[i[0], i[1] // group, i[3], d[0]].cast(wide),
    )
    factor = scale or 1 / math.sqrt(max(specialise(head_size), 1))
    return pointwise(lambda value: value * factor, gemm)


def capped(scores: Tensor, cap: float) -> Tensor:
    return pointwise(lambda value: call("tanh", value / cap) * cap, scores) if cap > 0 else scores


def weights_of(scores: Tensor, sink: Callable[[Index], Scalar] | None = None) -> Tensor:
    """Softmax in which a row with nothing to attend to gives zeros.

    A sink is one more score in each row, which counts in the denominator and has no value.
    """
    largest, lowest = reduced(scores, [3], "maximum"), float(np.finfo(scores.dtype).min)
    top = Computed(
        largest.shape, lambda i: call("maximum", largest[i], sink(i) if sink else lowest)
    )
    powers = pointwise(lambda value, peak: call("exp", value - peak), scores, top)
    total = reduced(powers, [3], "add")
    whole = Computed(
        total.shape, lambda i: total[i] + call("exp", sink(i) - top[i]) if sink else total[i]
    )
    weights = pointwise(lambda value, s: value * where(s.equals(0), 0, 1 / s), powers, whole)
    return weights if sink else Softmax(weights, scores, "zero if empty")


def attended(weights: Tensor, v: Tensor, last: Callable[[Size], Size] | None = None) -> Tensor:
    """Values past a sequence's `last` have no weight. They are not read, since they may be NaN."""
    group, length = (
        _sharing(weights, v),
        agreed(weights.shape[3], v.shape[2], "key and value lengths"),
    )
    gemm = Gemm(
        (*weights.shape[:3], v.shape[3]),
        [length],
        lambda i, t: weights[i[:3] + t],
        lambda i, t: v[
            i[0], i[1] // group, sizes.minimum(t[0], last(i[0])) if last else t[0], i[3]
        ],
    )
    return converted(gemm, v.dtype)


@operator("Attention")
def attention(node: Node) -> Lowering:
    get = node.attributes.get
    left, right = (
        get("left_window_size", -1),
        0 if get("is_causal") else get("right_window_size", -1),
    )

    def lower(
        query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None,
        past_key: Tensor | None = None, past_value: Tensor | None = None, lengths: Tensor | None = None,
    ) -> Sequence[Tensor]:  # fmt: skip
        q, k, v = (
            split_heads(query, get("q_num_heads")),
            *(split_heads(x, get("kv_num_heads")) for x in (key, value)),
        )
        if past_key and past_value:
            k, v = concatenated([past_key, k], 2), concatenated([past_value, v], 2)
        if lengths:
            expect_shape(lengths, q.shape[:1], "nonpad_kv_seqlen")
        raw = scores_of(q, k, get("scale"))
        limited = capped(raw, get("softcap", 0))

        def biased(i: Index) -> Scalar:
            score = limited[i]
            if mask:
                width = mask.shape[-1] if mask.rank else raw.shape[3]
                require(width <= raw.shape[3], "the mask is longer than the keys")
                entry = stretched(mask, i, (*raw.shape[:3], width))
                score = choose(
                    i[3] < width,
                    where(entry, score, -math.inf) if mask.dtype == BOOL else score + entry,
                    -math.inf,
                )
            own = (
                lengths[i[0]] - q.shape[2] + i[2]
                if lengths
                else scalar(i[2] + (past_key.shape[2] if past_key else 0), INT64)
            )
            hidden = [lengths[i[0]] <= i[3]] if lengths else []
            hidden += [own - left > i[3]] * (left >= 0) + [own + right < i[3]] * (right >= 0)
            for condition in hidden:
                score = where(condition, -math.inf, score)
            return score

        scores = Computed(raw.shape, biased)
        weights = weights_of(scores)
        y = attended(weights, v)
        shown = (raw, limited, scores, weights)[get("qk_matmul_output_mode", 0)]
        return (
            converted(y if query.rank == 4 else joined_heads(y), q.dtype),
            k,
            v,
            converted(shown, q.dtype),
        )

    return lower


def rotated(
    x: Tensor, width: Size, interleaved: bool, angle: Callable[[Index, Size], tuple[Scalar, Scalar]]
) -> Tensor:
    """Rotary position embedding (Su et al., RoFormer, 2021).

    It rotates pairs among each head's first `width` features. `angle` gives a pair's cosine and sine.
    """
    require(
        (width <= x.shape[3]) * (width % 2 < 1), "the rotary size must be even and fit the head"
    )
    half = specialise(width) // 2

    def element(i: Index) -> Scalar:
        pair, second = sizes.divide(i[3], 2) if interleaved else sizes.divide(i[3], half)[::-1]
        cos, sin = angle(i, pair)
        apart = 1 if interleaved else half
        other = choose(second < 1, -x[(*i[:3], i[3] + apart)], x[(*i[:3], i[3] - apart)])
        return choose(i[3] < 2 * half, x[i] * cos + other * sin, x[i])

    return Computed(x.shape, element)


def cached_angle(
    node: Node, cos: Tensor, sin: Tensor, position_of: Callable[[Index], Scalar]
) -> Callable[[Index, Size], tuple[Scalar, Scalar]]:
    require(cos.rank == 2, "the caches must have rank 2")
    expect_shape(sin, cos.shape, "sin_cache")

    def row(cache: Tensor, i: Index, pair: Size) -> Scalar:
        return gathered(
            node,
            [where(position_of(i) < 0, cos.shape[0], position_of(i))],
            cos.shape[:1],
            lambda p: cache[(*p, pair)],
        )

    return lambda i, pair: (row(cos, i, pair), row(sin, i, pair))


@operator("RotaryEmbedding")
def rotary_embedding(node: Node) -> Lowering:
    def lower(given: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None = None) -> Tensor:
        x = split_heads(given, node.attributes.get("num_heads"))
        width, tokens = (
            node.attributes.get("rotary_embedding_dim") or x.shape[3],
            (x.shape[0], x.shape[2]),
        )
        for cache in (cos, sin):
            expect_shape(cache, (*(cos.shape[:1] if positions else tokens), width // 2), "a cache")

        def per_token(i: Index, pair: Size) -> tuple[Scalar, Scalar]:
            return cos[i[0], i[2], pair], sin[i[0], i[2], pair]

        angle = (
            cached_angle(node, cos, sin, lambda i: stretched(positions, (i[0], i[2]), tokens))
            if positions
            else per_token
        )
        y = rotated(x, width, bool(node.attributes.get("interleaved")), angle)
        return y if given.rank == 4 else joined_heads(y)

    return lower


@operator("LinearAttention")
def linear_attention(node: Node) -> Lowering:
    """As a recurrence over a state of head size by value size (Katharopoulos et al., 2020).

    The gated delta rule is from Yang et al., Gated Delta Networks (2024).
    """
    rule = choice(node, "update_rule", "gated_delta", "linear", "gated", "delta")
    heads, shared = node.attributes["q_num_heads"], node.attributes["kv_num_heads"]

    def lower(
        query: Tensor,
        key: Tensor,
        value: Tensor,
        past: Tensor | None = None,
        decay: Tensor | None = None,
        rate: Tensor | None = None,
    ) -> Sequence[Tensor]:
        require(query.rank == key.rank == value.rank == 3, "query, key and value must have rank 3")
        q, k, v = (
            converted(split_heads(x, n), FLOAT32)
            for x, n in ((query, heads), (key, shared), (value, shared))
        )
        group, (batch, _, steps, head_size), width = _sharing(q, k), q.shape, v.shape[3]
        expect_shape(k, (batch, shared, steps, head_size), "key")
        expect_shape(v, (batch, shared, steps, width), "value")
        require(
            bool(decay) >= ("gated" in rule) and bool(rate) >= ("delta" in rule),
            f"{rule} lacks an input",
        )
        gates = split_heads(decay, shared) if decay and "gated" in rule else None
        if past:
            expect_shape(past, (batch, shared, head_size, width), "past_state")

        # The state's columns are independent. The rows hold the state, the correction, then the outputs.
        work = Procedure((batch, shared, head_size + 1 + steps * group, width), FLOAT32)
        work.each(
            (batch, shared, head_size, width),
            lambda i: (i, past[i] if past else constant(0, FLOAT32)),
        )
        with work.repeat(steps) as t:

            def decayed(i: Index) -> Scalar:
                return (
                    work[i] * call("exp", stretched(gates, (*i[:2], t, i[2]), k.shape))
                    if gates
                    else work[i]
                )

            def correction(i: Index) -> Scalar:
                target = v[i[0], i[1], t, i[2]]
                if not rate or "delta" not in rule:
                    return target
                recalled = reduce(
                    "add",
                    [head_size],
                    lambda d: decayed((*i[:2], d[0], i[2])) * k[i[0], i[1], t, d[0]],
                )
                return (target - recalled) * stretched(
                    rate, (i[0], t, i[1]), (batch, steps, shared)
                )

            def output(i: Index) -> Scalar:
                return reduce(
                    "add",
                    [head_size],
                    lambda d: q[i[0], i[1] * group + i[2], t, d[0]] * work[i[0], i[1], d[0], i[3]],
                )

            work.each((batch, shared, width), lambda i: ((*i[:2], head_size, i[2]), correction(i)))
            work.each(
                (batch, shared, head_size, width),
                lambda i: (
                    i,
                    decayed(i) + k[i[0], i[1], t, i[2]] * work[i[0], i[1], head_size, i[3]],
                ),
            )
            work.each(
                (batch, shared, group, width),
                lambda i: ((*i[:2], head_size + 1 + t * group + i[2], i[3]), output(i)),
            )

        scale = node.attributes.get("scale") or 1 / math.sqrt(max(specialise(head_size), 1))
        y = Computed(
            (batch, heads, steps, width),
            lambda i: (
                work[i[0], i[1] // group, head_size + 1 + i[2] * group + i[1] % group, i[3]] * scale
            ),
        )
        state = Computed((batch, shared, head_size, width), work.__getitem__)
        return converted(joined_heads(y), query.dtype), converted(
            state, past.dtype if past else query.dtype
        )

    return lower
