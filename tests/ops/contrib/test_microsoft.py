"""The corners of ONNX Runtime's own operators."""

import numpy as np
import pytest

from tests.support import (
    assert_close,
    assert_matches,
    i64,
    ints,
    matches,
    on_cpu,
    on_opencl,
    rand,
    untyped,
)

LOWEST = np.finfo(np.float32).min


def one_node(call, names, feeds, outputs="y", **constants):
    """Of the inputs in `names`, those that are not given are left out."""
    given = [name if name in feeds | constants else "" for name in names.split()]
    body = f"{', '.join(outputs.split())} = com.microsoft.{call}({', '.join(given).rstrip(', ')})"
    return untyped(body, feeds, outputs, **constants)


def typed(feeds, dtype):
    return {name: x.astype(dtype) if x.dtype.kind == "f" else x for name, x in feeds.items()}


def step(ends, count, stored=0, added=None, total=None, **more):
    """GroupQueryAttention's inputs, for sequences whose last tokens stand at `ends`."""
    batch, added = len(ends), count if added is None else added
    return {
        "q": rand(batch, count, 32),
        **{name: rand(batch, added, 16, seed=n) for n, name in enumerate(("k", "v"))},
        **{name: rand(batch, 1, stored, 16, seed=n) for n, name in enumerate(("pk", "pv"))},
        "ends": np.int32(ends),
        "total": np.array(total or max(ends) + 1, np.int32),
        "cos": np.cos(rand(20, 8)),
        "sin": np.sin(rand(20, 8)),
        **more,
    }


def grouped(attributes, feeds, outputs="y nk nv"):
    call = f"GroupQueryAttention<num_heads=2, kv_num_heads=1, {attributes}>"
    return one_node(call, "q k v pk pv ends total cos sin at bias sinks", feeds, outputs)


GROUPED = {
    "a first prompt counts on from its first position": (
        "do_rotary=1",
        step([2, 1], 3, at=ints(1, 9, 2, 3)),
        step([4], 3, 2, at=ints(1, 9, 1, 5)),
    ),
    "an empty window": ("local_window_size=0", step([4, 2], 1, 4)),
    "a window in a padded prompt": ("local_window_size=2", step([5, 1], 6, 8)),
    "a borrowed cache": (
        "do_rotary=1",
        step([2, 1], 3, 3, added=0),
        step([4, 2], 1, 8, added=0),
    ),
    "both directions": ("causal=0", step([2, 1], 3)),
    "bias and sinks": ("softcap=1.5", step([3, 1], 1, 8, bias=rand(2, 1, 1, 4), sinks=rand(2))),
}


@pytest.mark.parametrize("name", GROUPED)
def test_group_query_attention(name):
    attributes, *feeds = GROUPED[name]
    assert_matches(grouped(attributes, feeds[0]), *feeds)


def test_a_borrowed_cache_in_float16():
    feeds = typed(step([4], 3, 5, added=0, at=i64(7, 3, 9)[None]), np.float16)
    assert_matches(grouped("do_rotary=1, rotary_interleaved=1", feeds), feeds)


def test_a_sequence_longer_than_the_total_is_an_error():
    feeds = step([5, 1], 1, 8, total=4)
    with pytest.raises(Exception, match="seqlens_k is out of range"):
        on_opencl(grouped("scale=0.5", feeds)).session.run(None, feeds)


def multi_head(feeds, outputs="y", attributes="unidirectional=1"):
    call = f"MultiHeadAttention<num_heads=2, {attributes}>"
    return one_node(call, "q k v b mask bias pk pv", feeds, outputs)


TOKENS = {name: rand(2, 4, 8, seed=seed) for seed, name in enumerate("qkv")}
PAST = {name: rand(2, 2, 3, 4, seed=seed) for seed, name in enumerate(("pk", "pv"))}


def test_the_last_of_fewer_queries_sees_all_keys():
    feeds = TOKENS | {"q": rand(2, 3, 8)}
    assert_matches(multi_head(feeds), feeds)


def test_a_causal_row_that_is_wholly_masked_stays_finite():
    bias = np.zeros((2, 1, 4, 4), np.float32)
    bias[0, ..., :2], bias[1, ..., :1] = -np.inf, LOWEST
    assert_matches(multi_head(TOKENS | {"bias": bias}), TOKENS | {"bias": bias})


def test_the_past_counts_without_present_outputs():
    """The CPU provider loses it then, so its result with those outputs decides."""
    feeds = TOKENS | PAST
    (y,) = on_opencl(multi_head(feeds)).session.run(None, feeds)
    assert_close(y, on_cpu(multi_head(feeds, "y nk nv")).run(None, feeds)[0])


def attention(mask):
    feeds = {"x": rand(2, 3, 6), "mask": mask}
    call = "Attention<num_heads=2>"
    return one_node(call, "x w b mask", feeds, w=rand(6, 24), b=rand(24)), feeds


def test_a_mask_with_one_column_changes_nothing():
    assert_matches(*attention(np.int32([[1], [0]])))


def test_a_mask_for_the_longest_sequence():
    """The CPU provider lacks this form, so it gets the corner that is in use."""
    mask = ints(0, 2, 2, 1, 5, 5, dtype=np.int32) | np.eye(5, dtype=np.int32)
    (proto, feeds), (plain, corner) = attention(mask), attention(mask[:, 0, :3, :3].copy())
    assert_close(on_opencl(proto).session.run(None, feeds)[0], on_cpu(plain).run(None, corner)[0])


def test_a_rotary_cache_may_be_as_wide_as_half_a_head():
    """The CPU provider misplaces its rows, so it gets the columns that are in use."""
    wide = {"x": rand(2, 3, 32), "at": ints(0, 9, 2, 3), "cos": rand(9, 8), "sin": rand(9, 8) / 2}
    narrow = wide | {name: wide[name][:, :4].copy() for name in ("cos", "sin")}
    proto = one_node("RotaryEmbedding<num_heads=2, rotary_embedding_dim=8>", "x at cos sin", wide)
    assert_close(on_opencl(proto).session.run(None, wide)[0], on_cpu(proto).run(None, narrow)[0])


@pytest.mark.parametrize("kind", ["", "Simplified"])
def test_the_statistics_of_a_float16_sum_are_float32(kind):
    feeds = typed({"x": rand(2, 3, 8) * 3e3, "skip": rand(3, 8) * 3e3, "g": rand(8)}, np.float16)
    call = f"Skip{kind}LayerNormalization"
    assert_matches(one_node(call, "x skip g", feeds, "y mean inverse sum"), feeds)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_matmul_n_bits_without_weights_gives_its_bias(dtype):
    full = {"a": rand(2, 40), "b": ints(0, 256, 5, 3, 8, dtype=np.uint8), "s": rand(5, 3) / 16}
    empty = [
        full | {"b": np.zeros(shape, np.uint8), "s": rand(0, 0), "a": full["a"] * np.nan}
        for shape in ((0, 3, 8), (5, 0, 0))
    ]
    feeds = [typed(each, dtype) for each in (*empty, full)]
    bias = {"c": rand(5, dtype=dtype)} if dtype == np.float32 else {}
    proto = one_node("MatMulNBits<K=40, N=5, block_size=16>", "a b s z g c", feeds[0], **bias)
    ours = assert_matches(proto, *feeds)
    with pytest.raises(Exception, match="an empty B has the wrong shape"):
        ours.session.run(None, feeds[0] | {"b": np.zeros((0, 2, 8), np.uint8)})


def reordered(feeds, **more):
    weights = {"b": ints(0, 256, 21, 3, 8, dtype=np.uint8), "s": rand(21, 3) / 16} | more
    return one_node("MatMulNBits<K=48, N=21, block_size=16>", "a b s z g", feeds, **weights)


def test_matmul_n_bits_takes_each_rows_scale_from_g_idx(every_schedule):
    feeds = [{"a": rand(rows, 48), "g": ints(0, 3, 48, dtype=np.int32)} for rows in (1, 40)]
    ours = assert_matches(reordered(feeds[0]), *feeds)
    with pytest.raises(Exception, match="g_idx is out of range"):
        ours.session.run(None, feeds[0] | {"g": feeds[0]["g"] + 1})


def test_packed_zero_points_count_beside_g_idx():
    """The CPU provider drops them then, so it gets them as floats."""
    feeds, g = {"a": rand(5, 48)}, ints(0, 3, 48, dtype=np.int32)
    packed = ints(0, 256, 21, 2, dtype=np.uint8)
    floats = np.float32([packed[:, 0] & 15, packed[:, 0] >> 4, packed[:, 1] & 15]).T
    (y,) = on_opencl(reordered(feeds, g=g, z=packed)).session.run(None, feeds)
    assert_close(y, on_cpu(reordered(feeds, g=g, z=floats)).run(None, feeds)[0])


def test_dynamic_quantize_lstm_is_the_float_lstm_of_its_weights():
    feeds = {"x": rand(4, 2, 5)}
    w, r = (ints(0, 60, 1, n, 12, dtype=np.uint8) for n in (5, 3))
    proto = one_node(
        "DynamicQuantizeLSTM<hidden_size=3>", "x w r b l h c p s z s z", feeds,
        w=w, r=r, s=np.float32([1 / 64]), z=np.uint8([30]),
    )  # fmt: skip
    w, r = ((np.float32(q) - 30).swapaxes(1, 2) / 64 for q in (w, r))
    plain = untyped("y = LSTM<hidden_size=3>(x, w, r)", feeds, w=w, r=r)
    assert_close(on_opencl(proto).session.run(None, feeds)[0], on_cpu(plain).run(None, feeds)[0])


def test_mean_variance_normalization_before_opset_9():
    body = """y = MeanVarianceNormalization<across_channels=1>(x)
              z = MeanVarianceNormalization<normalize_variance=0>(x)"""
    matches(body, {"x": rand(2, 3, 4, 5)}, outputs="y z", opset=8)
