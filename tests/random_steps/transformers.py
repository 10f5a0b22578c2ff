"""Steps of transformers, spelled out and fused."""

import numpy as np

from tests.random_graphs import (
    FLOAT,
    INT32,
    fixed,
)
from tests.random_steps.drawing import step


@step(1)
def attend(g):
    x = g.pick(ranks=(3, 4), filled=True)
    q, k, v = (g.node("MatMul", x, g.operand([x.dims[-1], *fixed(8)])) for _ in range(3))
    swap = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    scores = g.node(
        "Mul", g.node("MatMul", q, g.node("Transpose", k, perm=swap)), g.constant(1 / 64, FLOAT)
    )
    g.node("MatMul", g.node("Softmax", scores, exact=False), v)


def tokens(g):
    """Small enough that a softmax of their products magnifies no rounding."""
    x = g.node("Tanh", g.some(3), exact=False)
    # Projections grow with the width. With scores of 300, the CPU provider is 1.3e-5 off float64.
    is_wide = max(x.dims[-1]) > 33
    return g.node("Mul", x, g.constant(0.25, FLOAT), exact=False) if is_wide else x


@step(3)
def fused_attention(g):
    x, way = tokens(g), g.random.randrange(3)
    (batch, length, _), heads, size = (
        x.dims,
        g.random.choice([1, 2, 4]),
        g.random.choice([3, 4, 16]),
    )
    before = g.dim() if g.random.random() < 0.4 else None
    total = tuple(np.add(length, before or 0))
    shared = g.random.choice([1, heads]) if way == 0 else heads
    pasts = [before and g.input([batch, *fixed(shared), before, *fixed(size)]) for _ in "kv"]
    bias = g.random.choice([None, g.input([batch, *fixed(heads), length, total])])
    ends = g.lengths(batch, total)
    causal, padding = g.random.randrange(2), g.random.choice([None, ends])
    if way == 2:
        weights = g.weights(x.dims[2][0], 3 * heads * size), g.weights(3 * heads * size)
        g.node(
            "com.microsoft.Attention",
            x,
            *weights,
            None if before else padding,
            num_heads=heads,
            unidirectional=causal,
            exact=False,
        )
        return
    q, k, v = (g.projected(x, count * size) for count in (heads, shared, shared))
    common = {"outputs": 3 if before else 1, "exact": False}
    if way == 0:
        g.node(
            "Attention", q, k, v, bias, *pasts, q_num_heads=heads, kv_num_heads=shared,
            is_causal=causal, softcap=g.random.choice([0.0, 0.0, 2.0]), **common,
        )  # fmt: skip
    else:
        g.node(
            "com.microsoft.MultiHeadAttention", q, k, v, None, padding, bias, *pasts,
            num_heads=heads, unidirectional=causal, **common,
        )  # fmt: skip


@step(1)
def grouped_attention(g):
    x, shared, before = tokens(g), g.random.choice([1, 2]), g.random.choice([0, 0, 5, 40])
    if before:  # Only one sequence may go on by several tokens.
        x = g.node(
            "Slice", x, g.constant([0]), g.constant([1]), g.constant([g.random.randrange(2)])
        )
    (batch, length, _), rotates = x.dims, g.random.randrange(2)
    q, k, v = (g.projected(x, count * 16) for count in (4, shared, shared))
    pasts = [g.input([batch, *fixed(shared, before, 16)]) if before else None for _ in "kv"]
    last = g.input([batch], make=lambda shape, run: np.full(shape, before + length[run] - 1, INT32))
    total = g.input([], make=lambda _, run: np.array(before + length[run], INT32))
    g.node(
        "com.microsoft.GroupQueryAttention", q, k, v, *pasts, last, total,
        *(g.weights(200, 8) for _ in range(2 * rotates)), num_heads=4, kv_num_heads=shared, do_rotary=rotates,
        local_window_size=g.random.choice([-1, -1, 3]), outputs=3, exact=False,
    )  # fmt: skip


@step(1)
def rotate(g):
    x = g.projected(g.some(3), 16)
    positions, caches = g.positions(x.dims[:2], fixed(20)[0]), [g.weights(20, 4) for _ in "cs"]
    attributes = {"num_heads": 2, "interleaved": g.random.randrange(2), "exact": False}
    if g.random.random() < 0.5:
        g.node("RotaryEmbedding", x, *caches, positions, **attributes)
    else:
        g.node(
            "com.microsoft.RotaryEmbedding",
            x,
            positions,
            *caches,
            rotary_embedding_dim=8,
            **attributes,
        )


@step(1)
def skip_and_normalise(g):
    x, centred = g.some(3), g.random.randrange(2)
    g.node(
        f"com.microsoft.Skip{'' if centred else 'Simplified'}LayerNormalization", x, g.operand(x.dims),
        *(g.operand(x.dims[2:]) for _ in range(g.random.randint(1, 2 + centred))), epsilon=0.1, exact=False,
    )  # fmt: skip
