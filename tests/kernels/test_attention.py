"""Fused attention with shared heads, wide heads, and masks that hide whole tiles of keys."""

import numpy as np
import pytest

from armnn_ep.kernels.attention import flash_attention
from tests.support import (
    PROFILES,
    assert_close,
    assert_matches,
    launches,
    model,
    on_cpu,
    on_opencl,
    rand,
    untyped,
)


def grouped(ends, count, heads, shared, size, window=-1, dtype=np.float32):
    """GroupQueryAttention for sequences whose last tokens stand at `ends`, and its inputs."""
    batch, total = len(ends), max(ends) + 1
    feeds = {
        "x": rand(batch, count, (heads + 2 * shared) * size, dtype=dtype),
        "pk": rand(batch, shared, total + 3, size, dtype=dtype),
        "pv": rand(batch, shared, total + 3, size, seed=1, dtype=dtype),
        "ends": np.int32(ends),
        "total": np.array(total, np.int32),
    }
    attributes = f"num_heads={heads}, kv_num_heads={shared}, local_window_size={window}"
    call = f"com.microsoft.GroupQueryAttention<{attributes}>"
    body = f'y, nk, nv = {call}(x, "", "", pk, pv, ends, total)'
    return untyped(body, feeds, "y nk nv", dynamic=False), feeds


def attention_of(ours):
    (launch,) = (each for each in launches(ours) if each.name.startswith("flash"))
    return launch


@pytest.mark.parametrize(
    ("ends", "count", "heads", "shared", "size", "window", "dtype"),
    [
        ([150, 3], 1, 8, 2, 128, -1, np.float16),
        ([200], 3, 6, 2, 40, 70, np.float32),
        ([66], 1, 9, 1, 16, -1, np.float32),
        ([70], 1, 2, 2, 256, -1, np.float32),
    ],
)
def test_decoding(ends, count, heads, shared, size, window, dtype, every_schedule):
    launch = attention_of(assert_matches(*grouped(ends, count, heads, shared, size, window, dtype)))
    assert launch.name.startswith("flash_decoding")
    assert heads != 8 or "for 4 queries" in launch.source


def test_few_queries_and_few_keys(every_schedule):
    feeds = {name: rand(3, 2, 5, 32, seed=seed) for seed, name in enumerate("qkv")}
    proto = untyped("y = Attention<is_causal=1>(q, k, v)", feeds, opset=23, dynamic=False)
    assert "of 16 keys" in attention_of(assert_matches(proto, feeds)).source


@pytest.mark.parametrize(("size", "window"), [(128, -1), (256, 20), (16, 9)])
@pytest.mark.parametrize("profile", ["cpu", "desktop"])
def test_prompts(size, window, profile, pretend):
    pretend(**PROFILES[profile])
    launch = attention_of(assert_matches(*grouped([110], 45, 2, 1, size, window)))
    assert launch.name.startswith("flash_attention")


@pytest.mark.parametrize(("share", "is_fused"), [(128, False), (2**60, True)])
def test_unmasked_wide_heads_are_fused_only_to_save_memory(share, is_fused, pretend, monkeypatch):
    pretend(**PROFILES["desktop"])
    monkeypatch.setattr(flash_attention, "SCORES_SHARE", share)
    feeds = {name: rand(1, 1, 40, 128, seed=seed) for seed, name in enumerate("qkv")}
    ours = assert_matches(untyped("y = Attention(q, k, v)", feeds, opset=23, dynamic=False), feeds)
    assert any(each.name.startswith("flash") for each in launches(ours)) == is_fused


@pytest.mark.parametrize("count", [1, 40])
def test_keys_before_the_window_are_not_read(count, pretend):
    pretend(**PROFILES["desktop"])
    proto, feeds = grouped([210], count, 2, 1, 16, window=20)
    expected = on_cpu(proto).run(None, feeds)[0]
    feeds["pv"][:, :, :64] = np.nan
    assert_close(on_opencl(proto).session.run(None, feeds)[0], expected)


@pytest.mark.parametrize(
    "node", ["Attention<is_causal=1, q_num_heads=1, kv_num_heads=1>",
             "com.microsoft.MultiHeadAttention<unidirectional=1, num_heads=1>"],
)  # fmt: skip
def test_keys_after_a_tile_of_queries_are_not_read(node, pretend):
    pretend(**PROFILES["desktop"])
    feeds = {name: rand(1, 200, 8, seed=seed) for seed, name in enumerate("qkv")}
    proto = untyped(f"y = {node}(q, k, v)", feeds, opset=23, dynamic=False)
    (expected,), session = on_cpu(proto).run(None, feeds), on_opencl(proto).session
    assert_close(session.run(None, feeds)[0], expected)
    feeds["v"][:, -1] = np.nan
    assert_close(session.run(None, feeds)[0][:, :80], expected[:, :80])


@pytest.mark.parametrize(
    "mask",
    [
        "o = Expand(one, square) t = Trilu<upper=0>(o) e = Equal(t, zero) m = Where(e, never, zero)",
        "o = Expand(never, square) m = Trilu(o, diagonal)",
        "o = Expand(yes, square) t = Trilu<upper=0>(o) e = Not(t) m = Where(e, never, zero)",
        "o = Expand(yes, square) t = Trilu<upper=0>(o) m = Where(t, zero, never)",
    ],
)
@pytest.mark.parametrize("size", [8, 128])
def test_keys_that_an_added_causal_mask_hides_are_not_read(mask, size, pretend):
    pretend(**PROFILES["desktop"])
    feeds = {"q": rand(1, 200, size) / 4, "k": rand(1, size, 200), "v": rand(1, 200, size, seed=1)}
    body = f"""s = MatMul(q, k) square = Shape<start=1>(s) {mask}
      a = Add(s, m) p = Softmax(a) y = MatMul(p, v)"""
    numbers = {name: np.float32(n) for name, n in (("zero", 0), ("one", 1), ("never", -np.inf))}
    ends = (
        f"(float[1,L,{size}] q, float[1,{size},L] k, float[1,L,{size}] v) => (float[1,L,{size}] y)"
    )
    proto = model(f"{ends} {{ {body} }}", yes=np.bool_(True), diagonal=np.int64(1), **numbers)
    (expected,), session = on_cpu(proto).run(None, feeds), on_opencl(proto).session
    assert_close(session.run(None, feeds)[0], expected)
    feeds["v"][:, -1] = np.nan
    assert_close(session.run(None, feeds)[0][:, :80], expected[:, :80])


@pytest.mark.parametrize("size", [4, 8])
def test_one_query_with_a_tiny_head(size, every_schedule):
    feeds = {"q": rand(1, size), "k": rand(size, 300), "v": rand(300, size) + 3}
    proto = untyped("s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v)", feeds, dynamic=False)
    assert attention_of(assert_matches(proto, feeds, feeds)).name.startswith("flash_decoding")
