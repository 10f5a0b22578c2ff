"""Every matmul schedule that the tuner can pick, and the faster, less exact modes."""

import numpy as np
import pytest

from armnn_ep.kernels import matmul
from armnn_ep.kernels.matmul import schedules
from armnn_ep.kernels.matmul.attention_tiles import Tile
from armnn_ep.kernels.matmul.schedules import Schedule
from armnn_ep.runtime.programs import Program
from tests.kernels.test_kernels import ATTENTION, attention_feeds
from tests.support import (
    PROFILES,
    assert_matches,
    assert_nearly_matches,
    ints,
    launches,
    matches,
    on_cpu,
    on_opencl,
    plans,
    rand,
    untyped,
)

# A padded convolution with packed weights, and two inputs that lie the other way round.
BODY = "c = Conv<pads=[1,1,1,1]>(x, w, b) r = Relu(c) y = Conv(r, v) z = Gemm<transA=1, transB=1>(p, q)"
FEEDS = {"x": rand(1, 3, 7, 6), "p": rand(150, 21) / 8, "q": rand(38, 150)}
WEIGHTS = {"w": rand(16, 3, 3, 3) / 5, "b": rand(16), "v": rand(40, 16, 3, 3) / 12}


@pytest.mark.parametrize("tile", schedules.TILES, ids=str)
def test_tiles(tile, pretend, force):
    pretend(**PROFILES["desktop"])
    force(Schedule("tiles", *tile, parts=1 + schedules.TILES.index(tile) % 2))
    matches(BODY, FEEDS, outputs="y z", **WEIGHTS)


@pytest.mark.parametrize("tile", [Tile(16, 3, 5), Tile(16, 1, 5, across=16)], ids=str)
def test_attention_tiles(tile, pretend, monkeypatch):
    pretend(**PROFILES["desktop"])
    monkeypatch.setattr(matmul.attention, "float_tile", lambda *_: tile)
    feeds = attention_feeds(1, 2, 53, 91, 12, 44)
    assert_matches(
        untyped(ATTENTION.format("", "p"), feeds, dynamic=False, scale=np.float32(0.25)), feeds
    )


def test_a_kernel_that_is_refused_at_every_group_size_ends_in_an_error(pretend, force, monkeypatch):
    pretend(**PROFILES["desktop"])
    force(Schedule("tiles", *schedules.TILES[0]))
    monkeypatch.setattr(Program, "largest_group", lambda *_: 1)
    feeds = {"x": rand(4, 4)}
    with pytest.raises(Exception, match="cannot run in groups of"):
        on_opencl(untyped("y = MatMul(x, x)", feeds)).session.run(None, feeds)


@pytest.mark.parametrize(
    "block", [(6, 4, 16), (12, 1, 8), (4, 3, 8), (8, 2, 4), (1, 2, 4)], ids=str
)
def test_register_blocks(block, force):
    rows, vectors, width = block
    force(Schedule("blocks", rows, vectors * width, 1, rows, width))
    matches(BODY, FEEDS, outputs="y z", **WEIGHTS)


@pytest.mark.parametrize("tile", schedules.WARP_TILES, ids=str)
def test_tensor_core_tiles(tile, tensor_cores, force):
    force(Schedule("half", *tile, parts=1 + schedules.WARP_TILES.index(tile) % 2))
    assert_nearly_matches(untyped(BODY, FEEDS, "y z", **WEIGHTS), FEEDS, precision="fp16")


@pytest.mark.parametrize("tile", schedules.WARPGROUP_TILES, ids=str)
def test_tensor_core_tiles_of_warpgroups(tile, warpgroups, force):
    force(tile._replace(parts=1 + schedules.WARPGROUP_TILES.index(tile) % 2))
    assert_nearly_matches(untyped(BODY, FEEDS, "y z", **WEIGHTS), FEEDS, precision="fp16")


@pytest.mark.parametrize("tile", schedules.MAP_TILES, ids=str)
def test_tensor_core_tiles_fetched_by_maps(tile, warpgroups, pretend, monkeypatch):
    """A group takes several tiles, which pass the edge on every axis."""
    pretend(compute_units=3)
    other = Schedule("half", *schedules.WARP_TILES[0])
    monkeypatch.setattr(
        matmul,
        "choose_schedule",
        lambda job, *_: ("", tile if matmul.tensor_maps.arrays(job) else other),
    )
    body = """h = MatMul(x, t) a = MatMul(h, u) b = MatMul(h, v) c = Add(a, b) e = Erf(c) d = MatMul(e, w)
              y = Add(d, k)"""
    weights = {
        "t": rand(16, 136) / 4,
        "u": rand(136, 200) / 16,
        "v": rand(136, 200, seed=1) / 16,
        "w": rand(200, 70),
    }
    feeds = [{"x": rand(rows, 16), "k": rand(rows, 70)} for rows in (270, 130)]
    ours = assert_nearly_matches(untyped(body, feeds[0], **weights), *feeds, precision="fp16")
    assert ["fetch_tile" in launch.source for launch in launches(ours)] == [False, True, True, True]


@pytest.mark.parametrize(("refused", "family"), [(0, "maps"), (1, "warpgroups"), (2, "half")])
def test_tensor_cores_take_the_best_instructions_that_the_driver_builds(
    refused, family, warpgroups, pretend, monkeypatch
):
    pretend(compute_units=1)
    for generator in (matmul.tensor_maps, matmul.warpgroups)[:refused]:
        monkeypatch.setattr(generator, "render", lambda *_, **__: "not OpenCL C")
    feeds = {"x": rand(256, 1024, dtype=np.float16) / 32}
    proto = untyped("y = MatMul(x, w)", feeds, dynamic=False, w=rand(1024, 192, dtype=np.float16))
    assert launches(assert_nearly_matches(proto, feeds))[0].choice[1].startswith(family)


@pytest.mark.parametrize(
    ("view", "shape", "is_mapped"),
    [
        ("Slice(x, eight, end, last)", (40, 32), True),
        ("Slice(x, zero, end, zero, two)", (80, 24), True),
        ("Slice(x, two, end, last)", (40, 26), False),
        ("Slice(x, zero, end, last, two)", (40, 48), False),
        ("Slice(x, end, start, zero, last)", (40, 24), False),
        ("Transpose(x)", (24, 40), False),
    ],
)
def test_tensor_cores_map_only_views_of_aligned_rows(
    view, shape, is_mapped, warpgroups, monkeypatch
):
    monkeypatch.setattr(matmul.ranking, "microseconds", lambda tile, *_: tile.family != "maps")
    bounds = {"zero": 0, "two": 2, "eight": 8, "last": -1, "start": -999, "end": 999}
    weights = {name: np.array([bound]) for name, bound in bounds.items()}
    feeds = {"x": rand(*shape, dtype=np.float16)}
    proto = untyped(
        f"v = {view} y = MatMul(v, w)",
        feeds,
        dynamic=False,
        w=rand(24, 9, dtype=np.float16),
        **weights,
    )
    (launch,) = launches(assert_nearly_matches(proto, feeds))
    assert launch.choice[1].startswith("maps") == is_mapped


def test_fast_math_uses_tensor_cores_and_the_default_does_not(tensor_cores):
    proto = untyped(BODY, FEEDS, "y z", **WEIGHTS)
    for kind, ours in (
        ("tf32", assert_nearly_matches(proto, FEEDS, fast_math="on")),
        ("tiles", assert_matches(proto, FEEDS)),
    ):
        products = [launch.choice[1] for launch in launches(ours) if launch.choice]
        assert [name.split("-")[0] for name in products] == [kind] * 3


def test_bytes_multiply_exactly_on_tensor_cores(tensor_cores):
    """The sums pass 2^24, which float32 could not count to."""
    a, b = ints(250, 256, 3, 700, dtype=np.uint8), ints(-128, -120, 700, 9, dtype=np.int8)
    ours = on_opencl(
        untyped("y = MatMulInteger(a, b, za, zb)", {"a": a}, b=b, za=np.uint8(1), zb=np.int8(127))
    )
    np.testing.assert_array_equal(
        ours.session.run(None, {"a": a})[0], (a.astype(int) - 1) @ (b.astype(int) - 127)
    )
    assert launches(ours)[0].name.startswith("tensor_cores")


@pytest.mark.parametrize(
    ("queries", "keys", "depth", "width"), [(37, 170, 16, 32), (90, 33, 176, 16), (8, 5, 16, 48)]
)
def test_attention_on_tensor_cores(queries, keys, depth, width, tensor_cores, pretend):
    pretend(compute_units=2)
    feeds = attention_feeds(1, 2, queries, keys, depth, width)
    proto = untyped(ATTENTION.format("", "p"), feeds, dynamic=False, scale=np.float32(depth**-0.5))
    assert (
        "multiply_half" in launches(assert_nearly_matches(proto, feeds, precision="fp16"))[0].source
    )


def test_fp16_halves_the_weights_and_activations_but_not_statistics(every_schedule):
    body = (
        "a = MatMul(x, u) n = LayerNormalization(a, g) big = Mul(n, k) "
        "m = ReduceSumSquare(big, last) y = MatMul(n, v)"
    )
    weights = {
        "u": rand(32, 64),
        "g": rand(64),
        "v": rand(64, 16),
        "k": np.float32(1e3),
        "last": np.array([-1]),
    }
    feeds = {"x": rand(9, 32)}
    (plan,) = plans(
        assert_nearly_matches(untyped(body, feeds, "y m", **weights), feeds, precision="fp16")
    )
    halved = {
        a.source for launch in plan.launches for a in launch.arguments if getattr(a, "half", False)
    }
    assert halved == {"weight:u", "weight:v"}


def test_fp16_takes_faster_functions_only_where_no_step_follows(every_schedule):
    x = np.concatenate([np.arange(-96, 97) / 8, [np.nan, np.inf, 1e4, -1e4]])
    feeds = {
        name: np.float32([values, values]).T.copy()
        for name, values in (("x", x), ("n", range(0, 90, 3)))
    }
    body = """a = MatMul(x, one) e = Erf(a) y = MatMul(e, one) s = Sigmoid(x) z = MatMul(s, one)
              m = MatMul(n, one) d = Div(m, three) f = Floor(d) w = MatMul(f, one)"""
    proto = untyped(body, feeds, "y z w", three=np.float32(3), one=np.full((2, 2), 0.5, np.float32))
    ours = on_opencl(proto, precision="fp16")
    for actual, expected in zip(
        ours.session.run(None, feeds), on_cpu(proto).run(None, feeds), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2**-11)
    sources = [launch.source for launch in launches(ours)]
    assert any("native_exp2" in source for source in sources)
    assert not any("native_" in source and "floor(" in source for source in sources)


def test_fp16_stores_a_mean_and_not_its_sum(every_schedule):
    feeds = {"x": 100 + rand(1, 6, 40, 40)}
    body = "p = GlobalAveragePool(x) f = Flatten(p) y = MatMul(f, w)"
    assert_nearly_matches(untyped(body, feeds, w=rand(6, 4)), feeds, precision="fp16")
