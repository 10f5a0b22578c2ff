"""Sums of any length, on every schedule. float64 decides, since the CPU provider drifts too.

Equal terms are the worst case: every addition rounds the same way.
"""

import numpy as np
import pytest

from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.kernels.gemm.local_tiles import LocalTiles
from armnn_ep.targets.generic.costs import LOCAL_TILES, RATES
from tests.support import PROFILES, i64, launches, on_opencl, rand, untyped


def tenths(*shape, dtype=np.float32):
    return np.full(shape, 0.1, dtype)


def assert_exact(proto, feeds, *expected, tolerance=2e-5, **options):
    ours = on_opencl(proto, **options)
    for actual, wanted in zip(ours.session.run(None, feeds), expected, strict=True):
        np.testing.assert_allclose(actual, np.broadcast_to(wanted, actual.shape), tolerance)
    return ours


def test_a_plan_made_for_short_sums_is_right_for_long_ones(every_schedule):
    feeds = [{"a": tenths(3, k), "b": tenths(k, 5) * 10} for k in (9, 500_001)]
    ours = on_opencl(untyped("y = MatMul(a, b)", feeds[0]))
    for feed in feeds:
        np.testing.assert_allclose(ours.session.run(None, feed)[0], len(feed["b"]) / 10, 2e-5)
    assert ours.provider.partitions[0].planner.compilations == 1


def test_a_convolution_with_many_short_taps(every_schedule):
    feeds = {"x": tenths(1, 5, 151, 402)}
    proto = untyped("y = Conv(x, w)", feeds, dynamic=False, w=np.ones((2, 5, 150, 400), "f4"))
    assert_exact(proto, feeds, 30_000)


def test_windows_and_strided_reductions(every_schedule):
    feeds = {"x": tenths(1, 4, 20_002, 9)}
    body = """d = Conv<group=4>(x, w) p = AveragePool<kernel_shape=[20000,3]>(x)
              r = ReduceSum(x, down) n = LpNormalization<axis=2, p=1>(x)"""
    proto = untyped(body, feeds, "d p r n", w=np.ones((4, 1, 20_000, 3), "f4"), down=i64(2))
    assert_exact(proto, feeds, 6000, 0.1, 2000.2, 1 / 20_002)


def test_infinity_and_nan_survive_the_carrying(every_schedule):
    a = tenths(4, 40_000)
    a[0, 5], a[1, 39_999], a[2, 7], a[2, 30_000] = np.inf, -np.inf, np.inf, -np.inf
    feeds = {"a": a, "b": np.ones((40_000, 1), "f4")}
    expected = np.array([[np.inf], [-np.inf], [np.nan], [4000]])
    proto = untyped("y = MatMul(a, b) z = ReduceSum(a, last)", feeds, "y z", last=i64(1))
    assert_exact(proto, feeds, expected, expected)


@pytest.mark.parametrize("tile", [LOCAL_TILES[n] for n in (0, 8, 16)], ids=str)
def test_tiles_with_any_sliced_k(tile, pretend, force):
    pretend(**PROFILES["desktop"])
    force(LocalTiles(LOCAL_TILES, RATES), Schedule("local_tiles", *tile, split_k=2))
    feeds = {"a": tenths(2, 200_000) + np.float32([[0], [1]]), "b": np.ones((200_000, 3), "f4")}
    assert_exact(untyped("y = MatMul(a, b)", feeds), feeds, [[20_000], [220_000]])


def attention(queries, keys):
    """Scores that rise and fall, so that the online softmax must rescale the carried totals too."""
    q, k = np.abs(rand(1, queries, 16)), np.zeros((1, keys, 16), np.float32)
    k[0, keys // 3 :], k[0, 5 * keys // 6 :], k[0, -3:] = 0.125, 0.0625, 0.25
    v = tenths(1, keys, 16) + k
    weights = np.exp(q.astype(float) @ k.swapaxes(1, 2))
    feeds = {"q": q, "k": k, "v": v}
    body = "t = Transpose<perm=[0,2,1]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v)"
    return untyped(body, feeds, dynamic=False), feeds, weights @ v / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize(("queries", "family"), [(5, "flash_decoding"), (9, "flash_attention")])
@pytest.mark.parametrize("profile", ["cpu", "desktop"])
def test_attention_over_many_keys(queries, family, profile, pretend):
    pretend(**PROFILES[profile])
    (launch,) = launches(assert_exact(*attention(queries, 300_007)))
    assert launch.name.rpartition("_")[0] == family
