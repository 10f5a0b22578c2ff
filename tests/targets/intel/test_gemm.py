"""Every family and schedule, on a driver that executes sub-groups, halves and dot products."""

import numpy as np
import pytest

from armnn_ep.targets.generic import Generic
from armnn_ep.targets.intel import broadcasts, xmx
from armnn_ep.targets.intel.broadcasts import DP4A, FMA
from tests.kernels.test_gemm_schedules import BODY, FEEDS, WEIGHTS
from tests.kernels.test_long_sums import assert_exact, tenths
from tests.support import (
    assert_matches,
    assert_nearly_matches,
    families,
    ints,
    launches,
    on_opencl,
    rand,
    untyped,
)

pytestmark = pytest.mark.needs_features

# The first has a K that fills no word, the second is read in blocks, and the last has a signed A.
BYTES = """y = ConvInteger<pads=[1,1,1,1]>(x, w, zero) z = ConvInteger<pads=[1,1,1,1]>(p, v, zero)
           u = MatMulInteger(q, t)"""
BYTE_FEEDS = {
    "x": ints(0, 256, 1, 3, 9, 9, dtype=np.uint8),
    "p": ints(0, 256, 1, 16, 9, 9, dtype=np.uint8),
    "q": ints(-128, 128, 141, 160, dtype=np.int8),
}
BYTE_WEIGHTS = {
    "w": ints(-128, 128, 5, 3, 3, 3, dtype=np.int8),
    "v": ints(-128, 128, 40, 16, 3, 3, dtype=np.int8),
    "t": ints(-128, 128, 160, 133, dtype=np.int8),
    "zero": np.uint8(7),
}


def each_tile(*kinds):
    """Every other one with split-K."""
    cases = [(f, t._replace(split_k=1 + n % 2)) for f in kinds for n, t in enumerate(f.tiles)]
    return pytest.mark.parametrize(("family", "tile"), cases, ids=lambda each: each.name)


def ran(ours):
    """The families, as the kernels' own names give them."""
    names = (launch.name.rpartition("_")[0] for launch in launches(ours))
    return [name.removeprefix("gemm_") for name in names if name.startswith("gemm_")]


@each_tile(FMA, xmx.FLOAT16, xmx.WIDE_FLOAT16)
def test_float_tiles(family, tile, arc, force):
    force(family, tile)
    feeds = FEEDS | {"a": rand(141, 48) / 8}
    proto = untyped(f"{BODY} u = MatMul(a, t)", feeds, "y z u", t=rand(48, 133), **WEIGHTS)
    if family is FMA:
        assert ran(assert_matches(proto, feeds)) == [family.name] * 4
    else:
        assert ran(assert_nearly_matches(proto, feeds, precision="fp16")) == [family.name] * 4


@each_tile(DP4A, xmx.INT8, xmx.WIDE_INT8)
def test_byte_tiles(family, tile, arc, force):
    force(family, tile)
    proto = untyped(BYTES, BYTE_FEEDS, "y z u", **BYTE_WEIGHTS)
    assert ran(assert_matches(proto, BYTE_FEEDS)) == [family.name] * 3


@pytest.mark.parametrize(("gpu", "family"), [("xe", FMA), ("arc", xmx.FLOAT16)])
@pytest.mark.parametrize("k", [17, 18, 20, 64])
def test_stored_halves(gpu, family, k, request):
    request.getfixturevalue(gpu)
    feeds = [{"x": rand(rows, k, dtype="f2") / 4} for rows in (21, 1)]
    proto = untyped("y = MatMul(x, w)", feeds[0], w=rand(k, 37, dtype="f2"))
    assert families(assert_matches(proto, *feeds)) == [family.name]


@pytest.mark.parametrize(("gpu", "family"), [("xe", DP4A), ("arc", xmx.INT8)])
def test_unsigned_weights_with_a_zero_point(gpu, family, request):
    request.getfixturevalue(gpu)
    feeds = {"a": ints(0, 256, 300, 701, dtype=np.uint8)}
    b = ints(0, 256, 701, 130, dtype=np.uint8)
    proto = untyped("y = MatMulInteger(a, b, za, zb)", feeds, b=b, za=np.uint8(1), zb=np.uint8(99))
    assert families(assert_matches(proto, feeds)) == [family.name]


def test_four_bit_weights(xe, monkeypatch):
    monkeypatch.setattr(Generic, "most_for_fused_operands", 0)  # so that many rows unpack them
    body = "y = com.microsoft.MatMulNBits<K=96, N=37, bits=4, block_size=32>(x, w, s)"
    weights = {"w": ints(0, 256, 37, 3, 16, dtype=np.uint8), "s": rand(37 * 3) / 16}
    for rows, family in ((1, "matrix_vector"), (21, FMA.name)):
        feeds = {"x": rand(rows, 96)}
        assert families(assert_matches(untyped(body, feeds, **weights), feeds)) == [family]


@pytest.mark.parametrize("tile", [FMA.tiles[n] for n in (0, 5, -1)], ids=lambda tile: tile.name)
def test_long_sums_and_their_infinities(tile, xe, force):
    force(FMA, tile._replace(split_k=2))
    a = tenths(5, 200_001) + np.float32([[0], [1], [0], [0], [0]])
    a[2, 5], a[3, -1], a[4, 7], a[4, 3000] = np.inf, -np.inf, np.inf, -np.inf
    feeds = {"a": a, "b": np.ones((200_001, 3), "f4")}
    expected = [[20_000.1], [220_001.1], [np.inf], [-np.inf], [np.nan]]
    assert ran(assert_exact(untyped("y = MatMul(a, b)", feeds), feeds, expected)) == [FMA.name]


def test_a_plan_made_for_short_sums_is_right_for_long_ones(xe):
    feeds = [{"a": tenths(3, k), "b": tenths(k, 5) * 10} for k in (9, 500_001)]
    ours = on_opencl(untyped("y = MatMul(a, b)", feeds[0]))
    for feed in feeds:
        np.testing.assert_allclose(ours.session.run(None, feed)[0], len(feed["b"]) / 10, 2e-5)
    assert families(ours) == [FMA.name]


@pytest.mark.parametrize(("result", "tolerance"), [(1, 2e-5), (10, 1e-3)], ids=["fp32", "fp16"])
def test_long_sums_of_halves(result, tolerance, arc, force):
    force(xmx.FLOAT16, xmx.FLOAT16.tiles[5])
    feeds = {"a": tenths(2, 70_000, dtype="f2"), "b": tenths(70_000, 2, dtype="f2") * 7}
    body = f"p = Cast<to={result}>(a) q = Cast<to={result}>(b) y = MatMul(p, q)"
    expected = feeds["a"].astype(float) @ feeds["b"].astype(float)
    ours = assert_exact(untyped(body, feeds), feeds, expected, tolerance=tolerance)
    assert ran(ours) == ["xmx_f16"]


@pytest.mark.parametrize(("x", "w"), [(1e5, 1), (1e-9, 1e4), (1, 1e5), (300, 300)])
@pytest.mark.warns("too large or too small")
def test_fp16_leaves_the_matrix_engines_for_values_beyond_its_range(x, w, arc):
    feeds = {"x": rand(9, 32) * np.float32(x)}
    proto = untyped("y = MatMul(x, w)", feeds, w=rand(32, 8) * np.float32(w))
    ours = assert_nearly_matches(proto, feeds, precision="fp16")
    assert families(ours) == ["xmx_f16" if x == w else FMA.name]


@pytest.mark.falls_back
def test_a_family_that_multiplies_wrongly_is_left_out(xe, pretend, monkeypatch):
    pretend(name="An Xe with a fault")  # Verdicts are kept by name.
    monkeypatch.setattr(broadcasts.Fma, "multiply_add", "fma(x, -y, sums[i])")
    feeds = {"x": rand(40, 32)}
    ours = assert_matches(untyped("y = MatMul(x, w)", feeds, w=rand(32, 24)), feeds)
    assert families(ours) == ["local_tiles"]
