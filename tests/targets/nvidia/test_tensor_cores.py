"""Every schedule on tensor cores. Without an NVIDIA GPU, their PTX is emulated."""

import numpy as np
import pytest

from armnn_ep.targets.generic import Generic
from armnn_ep.targets.nvidia import Nvidia, mma, tma, wgmma
from armnn_ep.targets.nvidia.int8_mma import INT8_MMA
from armnn_ep.verify.comparison import compare
from tests.engine.test_speculations import two_products
from tests.kernels.test_attention import attention_of, grouped
from tests.kernels.test_gemm_schedules import BODY, FEEDS, WEIGHTS
from tests.kernels.test_kernels import ATTENTION, attention_feeds
from tests.kernels.test_long_sums import assert_exact, attention, tenths
from tests.kernels.test_matrix_vector import n_bits
from tests.support import (
    assert_matches,
    assert_nearly_matches,
    families,
    ints,
    launches,
    on_cpu,
    on_opencl,
    rand,
    untyped,
)
from tests.targets.int8_gemms import assert_multiplies_bytes, assert_takes_both_signs

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("tile", mma.FLOAT16_MMA.tiles, ids=lambda tile: tile.name)
def test_mma_tiles(tile, tensor_cores, force):
    force(mma.FLOAT16_MMA, tile._replace(split_k=1 + mma.FLOAT16_MMA.tiles.index(tile) % 2))
    assert_nearly_matches(untyped(BODY, FEEDS, "y z", **WEIGHTS), FEEDS, precision="fp16")


@pytest.mark.parametrize("tile", wgmma.Wgmma.tiles, ids=lambda tile: tile.name)
def test_wgmma_tiles(tile, hopper, force):
    force(wgmma.Wgmma(), tile._replace(split_k=1 + wgmma.Wgmma.tiles.index(tile) % 2))
    assert_nearly_matches(untyped(BODY, FEEDS, "y z", **WEIGHTS), FEEDS, precision="fp16")


@pytest.mark.parametrize("tile", tma.Tma.tiles, ids=lambda tile: tile.name)
def test_tma_tiles(tile, hopper, pretend, monkeypatch):
    """A group takes several tiles, which pass the edge on every axis."""
    pretend(compute_units=3)
    monkeypatch.setattr(tma.Tma, "cost", lambda _, each, *__: 0 if each == tile else 1e9)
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
    assert ["tma_load" in launch.source for launch in launches(ours)] == [False, True, True, True]


@pytest.mark.parametrize(("refused", "family"), [(0, "wgmma_tma"), (1, "wgmma"), (2, "mma_f16")])
@pytest.mark.falls_back
def test_tensor_cores_take_the_best_instructions_that_the_driver_builds(
    refused, family, hopper, pretend, monkeypatch
):
    pretend(compute_units=1)
    for generator in (tma, wgmma)[:refused]:
        monkeypatch.setattr(generator, "render", lambda *_, **__: "not OpenCL C")
    feeds = {"x": rand(256, 1024, dtype=np.float16) / 32}
    proto = untyped("y = MatMul(x, w)", feeds, dynamic=False, w=rand(1024, 192, dtype=np.float16))
    assert families(assert_nearly_matches(proto, feeds)) == [family]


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
def test_tma_takes_only_views_of_aligned_rows(view, shape, is_mapped, hopper, monkeypatch):
    monkeypatch.setattr(tma.Tma, "cost", lambda *_: 0)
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
    assert launch.choice.schedule.name.startswith("wgmma_tma") == is_mapped


def test_fast_math_uses_tensor_cores_and_the_default_does_not(tensor_cores):
    proto = untyped(BODY, FEEDS, "y z", **WEIGHTS)
    for kind, ours in (
        ("mma_tf32", assert_nearly_matches(proto, FEEDS, fast_math="on")),
        ("local_tiles", assert_matches(proto, FEEDS)),
    ):
        assert families(ours) == [kind] * 3


@pytest.mark.parametrize("tile", INT8_MMA.tiles, ids=lambda tile: tile.name)
def test_tiles_of_bytes(tile, tensor_cores, force):
    force(INT8_MMA, tile._replace(split_k=1 + INT8_MMA.tiles.index(tile) % 2))
    assert_multiplies_bytes("mma_i8")


@pytest.mark.parametrize("channels", [7, 12, 24])
def test_bytes_of_both_signs(channels, tensor_cores):
    assert_takes_both_signs("mma_i8", channels)


@pytest.mark.parametrize(("is_weight", "family"), [(True, "mma_i8"), (False, "mma_f16")])
def test_bytes_multiply_exactly_on_tensor_cores(is_weight, family, tensor_cores):
    """The sums pass 2^24, which float32 could not count to."""
    a, b = ints(250, 256, 3, 700, dtype=np.uint8), ints(-128, -120, 700, 9, dtype=np.int8)
    feeds, weights = ({"a": a}, {"b": b}) if is_weight else ({"a": a, "b": b}, {})
    body = "y = MatMulInteger(a, b, za, zb)"
    ours = on_opencl(
        untyped(body, feeds, dynamic=False, za=np.uint8(1), zb=np.int8(127), **weights)
    )
    np.testing.assert_array_equal(
        ours.session.run(None, feeds)[0], (a.astype(int) - 1) @ (b.astype(int) - 127)
    )
    assert families(ours) == [family]


@pytest.mark.parametrize(
    ("queries", "keys", "head_size", "value_size"),
    [(37, 170, 16, 32), (90, 33, 176, 16), (8, 5, 16, 48), (40, 70, 40, 24)],
)
def test_attention_on_tensor_cores(queries, keys, head_size, value_size, tensor_cores, pretend):
    pretend(compute_units=2)
    feeds = attention_feeds(1, 2, queries, keys, head_size, value_size)
    proto = untyped(
        ATTENTION.format("", "p"), feeds, dynamic=False, scale=np.float32(head_size**-0.5)
    )
    assert "mma_f16" in launches(assert_nearly_matches(proto, feeds, precision="fp16"))[0].source


@pytest.mark.warns("too large or too small")
def test_halves_that_overflow_go_on_with_tf32_on_tensor_cores(tensor_cores):
    proto, feeds = two_products("y")
    ours = on_opencl(proto)
    for feed, expected in zip(
        feeds, (["mma_f16", "mma_f16"], ["mma_f16", "mma_tf32"]), strict=False
    ):
        assert (ours.session.run(None, feed)[0] == feed["x"][0, 0] * 64).all()
        assert families(ours) == expected


@pytest.mark.parametrize(("x", "w"), [(1e5, 1), (1e-9, 1e4), (1, 1e5), (300, 300), (1e3, 1e-9)])
@pytest.mark.warns("too large or too small")
def test_fp16_takes_inputs_and_weights_beyond_its_range_on_tensor_cores(x, w, tensor_cores):
    feeds = {"x": rand(9, 32) * np.float32(x)}
    proto = untyped("y = MatMul(x, w)", feeds, w=rand(32, 8) * np.float32(w))
    ours = assert_nearly_matches(proto, feeds, precision="fp16")
    assert families(ours) == ["mma_f16" if x == w else "mma_tf32"]


@pytest.mark.warns("too large or too small")
def test_fp16_attention_takes_large_values_on_tensor_cores(tensor_cores):
    feeds = {"q": rand(1, 9, 16), "k": rand(1, 16, 20) / 4, "v": rand(1, 20, 16) * 1e5}
    body = "s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v)"
    assert_nearly_matches(untyped(body, feeds, dynamic=False), feeds, precision="fp16")


@pytest.mark.parametrize(("result", "tolerance"), [(1, 2e-5), (10, 1e-3)], ids=["fp32", "fp16"])
def test_long_sums(result, tolerance, hopper):
    feeds = {"a": tenths(2, 70_000, dtype="f2"), "b": tenths(70_000, 2, dtype="f2") * 7}
    body = f"p = Cast<to={result}>(a) q = Cast<to={result}>(b) y = MatMul(p, q)"
    expected = feeds["a"].astype(float) @ feeds["b"].astype(float)
    ours = assert_exact(untyped(body, feeds), feeds, expected, tolerance=tolerance)
    assert launches(ours)[0].choice.schedule.name.startswith("mma_f16")


def test_attention_over_many_keys_on_tensor_cores(tensor_cores):
    ours = assert_exact(*attention(8, 70_000), tolerance=1e-3, precision="fp16")
    assert launches(ours)[0].name.startswith("flash_attention_mma")


@pytest.mark.parametrize(("size", "window"), [(128, -1), (256, 20), (32, 9)])
def test_masked_attention_with_wide_heads_on_tensor_cores(size, window, tensor_cores):
    ours = assert_matches(*grouped([110], 45, 2, 1, size, window, np.float16))
    assert attention_of(ours).name.startswith("flash_attention_mma")


def test_tiles_inside_a_window_skip_its_mask(tensor_cores):
    """The window is wide enough for whole tiles of keys between two that it cuts."""
    ours = assert_matches(*grouped([300], 70, 2, 1, 16, 170, np.float16))
    assert "if (first >= " in attention_of(ours).source


@pytest.mark.parametrize(("level", "family"), [(4, "mma_f16"), (1, "local_tiles")])
def test_a_float32_prompt_takes_tensor_cores_if_its_accuracy_level_allows(
    level, family, tensor_cores, monkeypatch
):
    monkeypatch.setattr(Generic, "most_for_fused_operands", 0)
    node, weights = n_bits(64, 64)
    feeds, body = {"x": rand(40, 64)}, node.replace("bits=", "accuracy_level={}, bits=")
    ours = on_opencl(untyped(body.format(level), feeds, "t", **weights))
    (expected,) = on_cpu(untyped(body.format(1), feeds, "t", **weights)).run(None, feeds)
    tolerance = 1e-3 if level == 4 else 1e-5
    assert compare("t", ours.session.run(None, feeds)[0], expected, tolerance).passed
    assert families(ours) == [family]


@pytest.mark.parametrize("small", ["row", "column"])
def test_four_bit_prompts_keep_a_small_row_or_column(small, tensor_cores, monkeypatch):
    monkeypatch.setattr(Nvidia, "most_for_fused_operands", 0)
    feeds, scales = {"x": rand(40, 64)}, abs(rand(64, 2)) / 50 + 0.01
    (feeds["x"] if small == "row" else scales)[1] *= 1e-8
    feeds["x"][2] *= 1e7
    node = "y = com.microsoft.MatMulNBits<K=64, N=64, bits=4, block_size=32, accuracy_level={}>(x, w, s)"
    weights = {"w": ints(0, 256, 64, 2, 16, dtype=np.uint8), "s": scales}
    ours = on_opencl(untyped(node.format(4), feeds, **weights))
    (y,), (exact,) = (
        ours.session.run(None, feeds),
        on_cpu(untyped(node.format(1), feeds, **weights)).run(None, feeds),
    )
    assert ("mma_f16" in families(ours) or "wgmma" in str(families(ours))) == (small == "row")
    scale = abs(exact).max(1, keepdims=True)
    for part in (np.s_[:], np.s_[:, 1]):
        assert abs((y - exact) / scale)[part].max() <= 2e-3 * abs(exact / scale)[part].max()
