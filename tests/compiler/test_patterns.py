"""A pass may look only through operations that keep values."""

import itertools

import numpy as np
import pytest

from tests.support import assert_matches, f32, i64, ints, matches, plans, rand, untyped

BOOL, INT8, UINT8, INT16 = 9, 3, 2, 5


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("is_weight", [False, True])
def test_casts_of_bytes_before_a_product(dtype, is_weight, every_schedule):
    levels = ints(0, 256, 32, 8).astype(dtype)
    feeds = {"x": ints(0, 256, 5, 32).astype(dtype), "f": rand(5, 32) / 256, "m": levels}
    lines, outputs = [], []
    for code in (BOOL, INT8, UINT8, INT16):
        source, product = ("m", "f, g#") if is_weight else ("x", "g#, d")
        text = f"c# = Cast<to={code}>({source}) g# = Cast<to=1>(c#) y# = MatMul({product})"
        lines.append(text.replace("#", str(code)))
        outputs.append(f"y{code}")
    body = " ".join(["d = DequantizeLinear(w, scale)", *lines])
    w = ints(-9, 9, 32, 8, dtype=np.int8)
    matches(body, feeds, outputs=" ".join(outputs), w=w, scale=np.float32(2**-6))


def test_a_difference_of_bytes_wraps_before_a_product(every_schedule):
    feeds = {"x": ints(-2, 3, 5, 32).astype(np.float32), "m": ints(-128, 128, 32, 8, dtype=np.int8)}
    body = "d = Sub(m, zero) f = Cast<to=1>(d) y = MatMul(x, f)"
    matches(body, feeds, zero=np.int8(100))


def spelled_attention(mask, **constants):
    feeds = {"q": rand(2, 200, 16), "k": rand(2, 16, 200, seed=1), "v": rand(2, 200, 16, seed=2)}
    feeds |= {"limit": i64(np.iinfo(np.int64).max), "count": np.array(200)}
    body = f"""one = Constant<value_int=1>() zero = Constant<value_int=0>() shape = Shape(v)
        m = Gather(shape, one) n = Min(m, count) j = Range(zero, n, one) i = Unsqueeze(j, last) s = MatMul(q, k)
        {mask} t = Where(keep, s, lowest) p = Softmax(t) y = MatMul(p, v)"""
    proto = untyped(body, feeds, dynamic=False, last=i64(1), lowest=f32(-np.inf), **constants)
    assert any("attention" in name for name in plans(assert_matches(proto, feeds))[-1].families)


@pytest.mark.parametrize(
    "mask",
    [
        "a = Cast<to=3>(j) b = Cast<to=7>(a) keep = LessOrEqual(b, i)",  # Positions wrap around.
        "keep = LessOrEqual(j, limit)",
        """a = LessOrEqual(j, i) b = Where(a, two, half) c = Cast<to=6>(b) d = Cast<to=9>(c)
           e = Not(d) f = Equal(j, zero) keep = Or(e, f)""",
    ],
    ids=["narrow", "far", "truncated"],
)
def test_attention_skips_no_key_that_its_mask_shows(mask, every_schedule):
    spelled_attention(mask, two=f32(2), half=f32(0.5))


@pytest.mark.parametrize("queries", [1, 20])
def test_a_wholly_masked_row_is_the_same_fused_or_not(queries, every_schedule):
    """A finite mask shifts all scores alike, however low it is. Minus infinity gives zeros."""
    feeds = {name: rand(1, 2, n, 16) for name, n in zip("qkv", (queries, 20, 20), strict=True)}
    feeds["m"] = np.zeros((queries, 20), np.float32)
    sessions = []
    for dynamic in (False, True):  # Heads of an open size are not fused.
        proto = untyped("y = Attention(q, k, v, m)", feeds, opset=23, dynamic=dynamic)
        sessions.append(ours := assert_matches(proto, feeds))
        assert dynamic != any("flash" in f or "attention" in f for f in plans(ours)[-1].families)
    for low, ours in itertools.product([np.finfo("f4").min, -3.2e38, -1e30, -np.inf], sessions):
        feeds["m"][0] = low
        expected = feeds["v"].mean(2) if np.isfinite(low) else 0 * feeds["v"][:, :, 0]
        np.testing.assert_allclose(ours.session.run(None, feeds)[0][:, :, 0], expected, atol=1e-5)
