"""Steps along time: recurrences, caches and Fourier transforms."""

import numpy as np

from tests.random_graphs import (
    FLOAT,
    INT64,
    fixed,
)
from tests.random_steps.drawing import step


@step(3)
def recur(g):
    x, (op_type, gates) = g.some(3), g.random.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction, hidden = (
        g.random.choice(["forward", "reverse", "bidirectional"]),
        g.random.choice([1, 3, 8]),
    )
    ways = 1 + (direction == "bidirectional")
    x = g.projected(g.clipped(x, -2, 2), g.random.choice([2, 5]))
    w, r = (g.weights(ways, gates * hidden, size) for size in (x.dims[2][0], hidden))
    lengths = g.lengths(x.dims[1], x.dims[0])
    optional = [
        g.weights(ways, 2 * gates * hidden),
        lengths,
        g.input([*fixed(ways), x.dims[1], *fixed(hidden)]),
    ]
    g.node(
        op_type, x, w, r, *(g.random.choice([value, None]) for value in optional), hidden_size=hidden,
        direction=direction, outputs=g.random.randint(1, 2 + (gates == 4)), exact=False,
        **{"linear_before_reset": g.random.randrange(2)} if gates == 3 else {},
    )  # fmt: skip


@step(3)
def carry_state(g):
    x, way = g.some(3), g.random.randrange(4)
    if way == 0:
        g.node("ReverseSequence", x, g.lengths(x.dims[1], x.dims[0], INT64))
    elif way == 1:
        cache = g.operand([x.dims[0], tuple(size + 3 for size in x.dims[1]), x.dims[2]])
        g.node(
            "TensorScatter",
            cache,
            x,
            g.positions(x.dims[:1], fixed(4)[0]),
            mode=g.random.choice(["linear", "circular"]),
        )
    elif way == 2:
        taps = g.random.randint(2, 4)
        past = g.random.choice([None, g.operand(x.dims[:2] + fixed(taps - 1))])
        g.node(
            "CausalConvWithState", x, g.operand([x.dims[1], *fixed(1, taps)]), g.operand(x.dims[1:2]), past,
            activation=g.random.choice(["none", "silu"]), outputs=2, exact=False,
        )  # fmt: skip
    else:
        rule = g.random.choice(["linear", "gated", "delta", "gated_delta"])
        q, k, v = (g.node("Tanh", g.projected(x, width), exact=False) for width in (8, 4, 6))
        decay = g.node("Neg", g.node("Abs", g.projected(x, 4))) if "gated" in rule else None
        rate = g.node("Sigmoid", g.projected(x, 2), exact=False) if "delta" in rule else None
        g.node(
            "LinearAttention",
            q,
            k,
            v,
            None,
            decay,
            rate,
            q_num_heads=4,
            kv_num_heads=2,
            update_rule=rule,
            outputs=2,
            exact=False,
        )


@step(3)
def transform(g):
    way, length = g.random.randrange(4), g.random.choice([4, 6, 8, 16])
    op_type = g.random.choice(["HannWindow", "HammingWindow", "BlackmanWindow"])
    if way == 0:
        x = g.projected(g.some(3), g.random.choice([1, 2]))
        one_sided = x.dims[2][0] == 1 and g.random.random() < 0.5
        g.node(
            "DFT", x, g.random.choice([None, g.constant(length)]), g.constant(g.random.randrange(2)),
            onesided=int(one_sided), inverse=int(not one_sided and g.random.random() < 0.5), exact=False,
        )  # fmt: skip
    elif way == 1:
        x = g.node("Tile", g.projected(g.some(3), 1), g.constant([1, length, 1]))
        taper = g.node(op_type, g.constant(length), exact=False)
        g.node(
            "STFT",
            x,
            g.constant(g.random.randint(2, 9)),
            taper,
            onesided=g.random.randrange(2),
            exact=False,
        )
    elif way == 2:
        size = g.input([], make=lambda _, run: np.array(length + run))
        g.node(op_type, size, periodic=g.random.randrange(2), exact=False)
    else:
        size = g.input([], make=lambda _, run: np.array(4 * length + 8 * run))
        edges = g.constant(20, FLOAT), g.constant(g.random.choice([3700, 7600]), FLOAT)
        g.node("MelWeightMatrix", g.constant(length), size, g.constant(16000), *edges, exact=False)
