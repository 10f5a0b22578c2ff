"""Every schedule, with AMD's instructions emulated."""

import numpy as np
import pytest

from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.kernels.gemm.instructions import PACKED_FMA
from armnn_ep.kernels.gemm.local_tiles import LocalTiles
from armnn_ep.kernels.gemm.packed_tiles import PackedTiles
from armnn_ep.targets.amd import costs, instructions
from armnn_ep.targets.amd.wmma import Wmma
from tests.engine.test_speculations import two_products
from tests.kernels.test_gemm_schedules import BODY, FEEDS, WEIGHTS
from tests.kernels.test_long_sums import assert_exact, tenths
from tests.support import (
    assert_matches,
    assert_nearly_matches,
    families,
    ints,
    on_opencl,
    rand,
    untyped,
)
from tests.targets.int8_gemms import assert_multiplies_bytes
from tests.test_random_graphs import check_graph

TILES, RATES = costs.LOCAL_TILES, costs.rates(60)
HALVES = (
    PackedTiles(instructions.DOT2, RATES),
    *(Wmma(each, RATES) for each in (instructions.WMMA_F16, instructions.WMMA12_F16)),
)
BYTES = (
    PackedTiles(instructions.SUDOT4, RATES),
    *(Wmma(each, RATES) for each in (instructions.WMMA_I8, instructions.WMMA12_I8)),
)
PACKED = PackedTiles(PACKED_FMA, RATES)
slow = pytest.mark.slow


def schedules(of):
    return [
        pytest.param(family, tile._replace(split_k=1 + n % 2), id=tile.name)
        for family in of
        for n, tile in enumerate(family.tiles)
    ]


@slow
@pytest.mark.parametrize("tile", TILES, ids=str)
def test_plain_tiles(tile, radeon, force):
    radeon("amd-rdna2-rusticl")
    force(LocalTiles(TILES, RATES), Schedule("local_tiles", *tile, 1 + TILES.index(tile) % 2))
    weights = WEIGHTS | {"v": rand(134, 16, 3, 3) / 12}
    ours = assert_matches(untyped(BODY, FEEDS, "y z", **weights), FEEDS)
    assert families(ours) == ["local_tiles"] * 3


@slow
@pytest.mark.parametrize("dtype", ["f8", "i4", "i8"])
def test_plain_tiles_of_other_types(dtype, radeon):
    radeon("amd-rdna2")
    feeds = {"a": ints(-99, 99, 37, 50, dtype=dtype), "b": ints(-99, 99, 50, 19, dtype=dtype)}
    assert families(assert_matches(untyped("y = MatMul(a, b)", feeds), feeds)) == ["local_tiles"]


@slow
@pytest.mark.parametrize(("family", "schedule"), schedules(HALVES))
def test_tiles_of_halves(family, schedule, radeon, force):
    radeon("amd-rdna3")
    force(family, schedule)
    weights = WEIGHTS | {"v": rand(136, 16, 3, 3) / 12}
    ours = assert_nearly_matches(untyped(BODY, FEEDS, "y z", **weights), FEEDS, precision="fp16")
    assert families(ours) == [family.name] * 3


@pytest.mark.needs_features
@pytest.mark.parametrize(("family", "schedule"), schedules([PACKED]))
def test_tiles_of_packed_halves(family, schedule, impersonate, force):
    impersonate("amd-rdna2-rusticl")
    force(family, schedule)
    ours = assert_nearly_matches(untyped(BODY, FEEDS, "y z", **WEIGHTS), FEEDS, precision="fp16")
    assert families(ours) == [family.name] * 3


@pytest.mark.needs_features
@pytest.mark.parametrize(
    ("x", "w", "options", "family"),
    [
        (1, 1, {"precision": "fp16"}, "packed_f16"),
        (300, 300, {"precision": "fp16"}, "local_tiles"),
        (1e-3, 1e-3, {"precision": "fp16"}, "local_tiles"),
        (1, 1, {}, "local_tiles"),
    ],
)
@pytest.mark.warns("too large or too small")
def test_packed_halves_need_leave_and_sums_within_range(x, w, options, family, impersonate):
    impersonate("amd-rdna2-rusticl")
    feeds = {"x": rand(40, 64) * np.float32(x)}
    proto = untyped("y = MatMul(x, w)", feeds, w=rand(64, 24) * np.float32(w))
    assert families(assert_nearly_matches(proto, feeds, **options)) == [family]


@pytest.mark.needs_features
def test_a_long_sum_of_packed_halves(impersonate, force):
    impersonate("amd-rdna2-rusticl")
    force(PACKED, PACKED.tiles[2])
    feeds = {"x": np.full((5, 40_000), 0.125, np.float32)}
    proto = untyped("y = MatMul(x, w)", feeds, w=np.ones((40_000, 9), "f4"))
    assert (on_opencl(proto, precision="fp16").session.run(None, feeds)[0] == 5000).all()


@slow
@pytest.mark.parametrize(("family", "schedule"), schedules(BYTES))
def test_tiles_of_bytes(family, schedule, radeon, force):
    radeon("amd-rdna3")
    force(family, schedule)
    assert_multiplies_bytes(family.name)


@slow
@pytest.mark.parametrize("gpu", ["amd-rdna2", "amd-rdna2-rusticl"])
def test_the_other_dot_products_of_bytes(gpu, radeon):
    radeon(gpu)
    assert_multiplies_bytes("dot4_i8")


@pytest.mark.parametrize(
    ("family", "gpu"),
    [
        ("dot2_f16", "amd-rdna2"),
        *(pytest.param("wmma_f16", f"amd-rdna{n}", marks=slow) for n in (3, 4)),
    ],
)
def test_stored_halves_either_way_round_pass_the_self_test(family, gpu, radeon, monkeypatch):
    radeon(gpu)
    monkeypatch.setattr(Wmma, "cost", lambda *_: 0)
    feeds = {"a": rand(40, 36, dtype="f2") / 8, "b": rand(36, 20, dtype="f2")}
    proto = untyped("y = MatMul(a, b) z = Gemm<transA=1>(b, b)", feeds, "y z", dynamic=False)
    assert families(assert_matches(proto, feeds)) == [family] * 2


@slow
@pytest.mark.parametrize("family", HALVES, ids=lambda family: family.name)
def test_long_sums_of_halves(family, radeon, force):
    """The sums pass float16's range. One accumulator takes all terms."""
    radeon("amd-rdna3")
    force(family, family.tiles[-1]._replace(sliced_k=1))
    feeds = {"a": tenths(3, 20_000, dtype="f2"), "b": tenths(20_000, 2, dtype="f2") * 470}
    feeds["a"][2, 5] = np.inf
    body = "p = Cast<to=1>(a) q = Cast<to=1>(b) y = MatMul(p, q)"
    expected = feeds["a"].astype(float) @ feeds["b"].astype(float)
    ours = assert_exact(untyped(body, feeds), feeds, expected, fast_math="on")
    assert families(ours) == [family.name]


@pytest.mark.parametrize("tile", [pytest.param(TILES[0], marks=slow), TILES[6]], ids=str)
def test_long_sums_with_totals_in_registers(tile, radeon, force):
    radeon("amd-rdna2-rusticl")
    force(LocalTiles(TILES, RATES), Schedule("local_tiles", *tile, split_k=2))
    feeds = {"a": tenths(2, 200_000) + np.float32([[0], [1]]), "b": np.ones((200_000, 3), "f4")}
    ours = assert_exact(untyped("y = MatMul(a, b)", feeds), feeds, [[20_000], [220_000]])
    assert families(ours) == ["local_tiles"]


@slow
@pytest.mark.warns("too large or too small")
def test_halves_that_overflow_go_on_in_float32(radeon):
    radeon("amd-rdna2")
    proto, feeds = two_products("y")
    ours = on_opencl(proto)
    for feed, second in zip(feeds, ("dot2_f16", "local_tiles"), strict=False):
        assert (ours.session.run(None, feed)[0] == feed["x"][0, 0] * 64).all()
        assert families(ours) == ["dot2_f16", second]


@slow
@pytest.mark.parametrize(
    ("gpu", "first"), [("amd-rdna2", 0), ("amd-rdna3", 10), ("amd-rdna3-rusticl", 20)]
)
@pytest.mark.warns("too large or too small")
def test_random_graphs(gpu, first, radeon):
    radeon(gpu)
    assert sum(map(check_graph, range(first, first + 10))) >= 5
