"""MoE and QMoE."""

import numpy as np
import pytest

import armnn_ep
from tests.ops.contrib.test_microsoft import one_node, typed
from tests.support import assert_close, assert_matches, ints, on_cpu, on_opencl, plans, rand

EXPERTS, HIDDEN, INNER = 5, 32, 64
FLOATS = "x r w1 b1 w2 b2 w3 b3"
BYTES = "x r w1 s1 b1 w2 s2 b2 w3 s3 b3 z1 z2 z3 shares"
SWIGLU = 'activation_type="swiglu", activation_alpha=1.7, activation_beta=1.0, swiglu_limit=0.8'


def tokens(*shape):
    scores = rand(int(np.prod(shape)), EXPERTS)
    scores[:1] = [0, 1, 1, 1, 0]
    return {"x": rand(*shape, HIDDEN), "r": scores}


def floats(first=INNER):
    return {
        "w1": rand(EXPERTS, first, HIDDEN) / 8,
        "b1": rand(EXPERTS, first) / 4,
        "w2": rand(EXPERTS, HIDDEN, INNER) / 8,
        "b2": rand(EXPERTS, HIDDEN) / 4,
    }


def test_few_and_many_tokens(every_schedule):
    call = f"MoE<k=2, swiglu_fusion=1, normalize_routing_weights=1, {SWIGLU}>"
    feeds = [tokens(*shape) for shape in ((1, 1), (2, 3), (2, 45))]
    crowded = feeds[2] | {"r": np.zeros_like(feeds[2]["r"])}
    assert_matches(one_node(call, FLOATS, feeds[0], **floats(2 * INNER)), *feeds, crowded)


@pytest.mark.parametrize("name", ["relu", "gelu", "silu", "identity"])
def test_activations(name):
    call = f'MoE<k=3, activation_type="{name}">'
    assert_matches(one_node(call, FLOATS, tokens(3), **floats()), tokens(3))


def test_no_tokens():
    ours = on_opencl(one_node("MoE", FLOATS, tokens(0), **floats()))
    assert ours.session.run(None, tokens(0))[0].shape == (0, HIDDEN)


def test_nearby_counts_of_tokens_share_a_plan():
    ours = assert_matches(one_node("MoE", FLOATS, tokens(50), **floats()), tokens(50), tokens(67))
    assert len(plans(ours)) == 1


def test_a_score_of_nan_spoils_only_its_own_token():
    feeds = tokens(40)
    proto = one_node("MoE<k=2>", FLOATS, feeds, **floats())
    (expected,) = on_cpu(proto).run(None, feeds)
    feeds["r"][7, 1:3] = expected[7] = np.nan
    assert_close(on_opencl(proto).session.run(None, feeds)[0], expected)


@pytest.mark.parametrize("call", [f"swiglu_fusion=2, {SWIGLU}", SWIGLU, 'activation_type="silu"'])
def test_gates_that_are_not_interleaved(call):
    """The CPU provider lacks these, so it gets the same weights interleaved."""
    feeds, weights = tokens(4), floats(2 * INNER)
    same = SWIGLU if SWIGLU in call else 'activation_type="swiglu"'
    expected = on_cpu(one_node(f"MoE<swiglu_fusion=1, {same}>", FLOATS, feeds, **weights))
    for kind in "wb":
        gate, value = (weights[f"{kind}1"][:, start::2] for start in (0, 1))
        if "fusion" in call:
            weights[f"{kind}1"] = np.concatenate([gate, value], 1)
        else:
            weights[f"{kind}1"], weights[f"{kind}3"] = gate, value
    ours = on_opencl(one_node(f"MoE<{call}>", FLOATS, feeds, **weights))
    assert_close(ours.session.run(None, feeds)[0], expected.run(None, feeds)[0])


@pytest.mark.parametrize("name", ["relu2", "geglu"])
def test_activations_that_the_cpu_provider_lacks(name):
    feeds, w = tokens(3), floats(INNER * (1 + (name == "geglu")))
    feeds["r"][:, 2] = 99
    h = feeds["x"] @ w["w1"][2].T + w["b1"][2]
    g = h[:, ::2]
    gelu = g / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (g + 0.044715 * g**3)))
    h = gelu * h[:, 1::2] if name == "geglu" else np.maximum(h, 0) ** 2
    proto = one_node(f'MoE<activation_type="{name}", swiglu_fusion=1>', FLOATS, feeds, **w)
    assert_close(on_opencl(proto).session.run(None, feeds)[0], h @ w["w2"][2].T + w["b2"][2])


def unpacked(packed, bits):
    fields = packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & 2**bits - 1
    return np.float32(fields).reshape(*packed.shape[:-1], -1)


def quantised(widths, block, has_zeros):
    """QMoE's weights, and MoE's of the same values."""
    packed, plain = floats(2 * INNER), floats(2 * INNER)
    for n, bits in enumerate(widths, 1):
        _, columns, depth = plain[f"w{n}"].shape
        shape = (EXPERTS, columns, depth // block) if block else (EXPERTS, columns)
        w = ints(0, 256, EXPERTS, columns, depth * bits // 8, dtype=np.uint8)
        scales, zeros = rand(*shape) / 2 ** (bits + 2), np.full(shape, 2 ** (bits - 1), np.float32)
        packed |= {f"w{n}": w, f"s{n}": scales}
        if has_zeros:
            packed[f"z{n}"] = ints(0, 256, *shape[:-1], -(-shape[-1] * bits // 8), dtype=np.uint8)
            zeros = unpacked(packed[f"z{n}"], bits)[..., : shape[-1]]
        levels = unpacked(w, bits).reshape(*shape, -1) - zeros[..., None]
        plain[f"w{n}"] = (levels * scales[..., None]).reshape(EXPERTS, columns, depth)
    return packed, plain


@pytest.mark.slow
@pytest.mark.parametrize(
    ("widths", "block", "has_zeros"),
    [((4, 4), 0, True), ((4, 4), 32, True), ((8, 8), 16, False), ((2, 8), 16, True)],
)
def test_quantised_experts_are_the_float_ones_of_their_weights(widths, block, has_zeros):
    """The CPU provider rounds the activations for some widths."""
    (packed, plain), feeds = quantised(widths, block, has_zeros), (tokens(2), tokens(30))
    shared = f"k=2, swiglu_fusion=1, normalize_routing_weights=1, {SWIGLU}"
    own = f"expert_weight_bits={widths[0]}, fc2_expert_weight_bits={widths[1]}, block_size={block}"
    ours = on_opencl(one_node(f"QMoE<{shared}, {own}>", BYTES, feeds[0], **packed))
    cpu = on_cpu(one_node(f"MoE<{shared}>", FLOATS, feeds[0], **plain))
    for feed in feeds:
        assert_close(ours.session.run(None, feed)[0], cpu.run(None, feed)[0])


@pytest.mark.parametrize(
    ("block", "normalises", "has_shares", "dtype"),
    [(0, 0, False, np.float32), (16, 0, True, np.float32), (32, 1, True, np.float16)],
)
def test_quantised_experts(block, normalises, has_shares, dtype):
    feeds = typed(tokens(6) | ({"shares": abs(rand(6, EXPERTS)) / 2} if has_shares else {}), dtype)
    blocks = f"block_size={block}, " if block else ""
    call = f"QMoE<k=2, {blocks}swiglu_fusion=1, normalize_routing_weights={normalises}, {SWIGLU}>"
    weights = typed(quantised((4, 4), block, True)[0], dtype)
    assert_matches(one_node(call, BYTES, feeds, **weights), feeds)


def test_gpt_osss_form_is_interleaved():
    feeds, (weights, _) = tokens(3), quantised((4, 4), 16, False)
    ours, plain = (
        one_node(f"QMoE<k=2, block_size=16, {fusion}{SWIGLU}>", BYTES, feeds, **weights)
        for fusion in ("", "swiglu_fusion=1, ")
    )
    assert_close(on_opencl(ours).session.run(None, feeds)[0], on_cpu(plain).run(None, feeds)[0])


@pytest.mark.parametrize("form", ["prepacked", "whole blocks"])
def test_layouts_that_are_not_implemented_are_declined(form):
    feeds, (weights, _) = tokens(3), quantised((4, 4), 16, False)
    experts, columns, depth = weights["w1"].shape
    if form == "prepacked":
        weights["w1"] = weights["w1"].reshape(experts, 2 * depth, columns // 2)
    else:
        weights["s1"] = np.ones((experts, columns, depth - 1), np.float32)
    proto = one_node(
        f"QMoE<k=2, block_size=16, swiglu_fusion=1, {SWIGLU}>", BYTES, feeds, **weights
    )
    (node,) = armnn_ep.get_capabilities(proto).refused
    assert form in node.reason
