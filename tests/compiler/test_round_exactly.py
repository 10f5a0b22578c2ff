"""What feeds a rounding step is right on a device that is only as exact as OpenCL demands."""

import itertools

import numpy as np
import pytest

from armnn_ep.ir import scalars
from armnn_ep.kernels.writing import syntax
from tests.support import f32, i64, launches, matches, on_cpu, on_opencl, rand, untyped


@pytest.fixture(autouse=True)
def rough_device(monkeypatch):
    """It fuses every product with the sum that follows, and its `pow` and `exp10` are too low."""
    plain = scalars.call

    def fusing(function, *operands):
        value = plain(function, *operands)
        if value.op in ("add", "subtract") and value.dtype.kind == "f":
            a, b = value.arguments
            sign = 1 if value.op == "add" else -1
            if a.op == "multiply":
                return plain("fma", *a.arguments, b * sign)
            if b.op == "multiply":
                return plain("fma", b.arguments[0] * sign, b.arguments[1], a)
        return value

    monkeypatch.setattr(scalars, "call", fusing)
    monkeypatch.setitem(syntax._FLOATS, "power", "pow({0}, {1}) * 0.9999995f")
    monkeypatch.setitem(syntax._FLOATS, "exp10", "exp10({0}) * 0.9999999f")


def pairs(bases, exponents, dtype, exponent_type=None):
    x, e = zip(*itertools.product(bases, exponents), strict=True)
    return {"x": np.array(x, dtype), "e": np.array(e, exponent_type or dtype)}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_power_that_a_float_can_hold_is_exact(dtype):
    cases = [
        (10, 2, 100), (10, 7, 1e7), (3, 15, 3**15), (-7, 5, -(7**5)), (2, 100, 2.0**100),
        (2, -30, 2.0**-30), (0.5, -9, 512), (10, -2, 0.01), (1.5, 3, 3.375), (-1, 1001, -1),
        (9, 0.5, 3), (9, 1.5, 27), (81, 0.75, 27), (4, -0.5, 0.5), (16777215, 1, 16777215),
        (0.3, 0, 1),
    ]  # fmt: skip
    x, e, expected = (np.array(column, dtype) for column in zip(*cases, strict=True))
    feeds = {"x": x, "e": e}
    (y,) = on_opencl(untyped("y = Pow(x, e)", feeds)).session.run(None, feeds)
    np.testing.assert_array_equal(y, expected)


def test_other_powers_keep_their_meaning():
    special = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan]
    feeds = pairs(
        [*special, -2, 0.999, 1.1, 3, 1e-19, 1e19],
        [*special, -2, 3, 0.5, -0.25, 0.3, 40, 300, 1e9],
        np.float32,
    )
    matches("y = Pow(x, e) z = Pow(x, half)", feeds, outputs="y z", half=np.float32(0.5))


@pytest.mark.parametrize("exponent_type", [np.float32, np.int64])
def test_powers_of_integers(exponent_type):
    feeds = pairs([-3, 1, 2, 7, 10], [-1, 0, 1, 2, 9, 15], np.int64, exponent_type)
    matches("y = Pow(x, e) z = Pow(squares, half)", feeds | {"squares": np.arange(99) ** 2},
            outputs="y z", half=np.float32(0.5))  # fmt: skip


def test_a_float16_base_does_not_round_its_exponent():
    matches("y = Pow(x, e)", pairs([-1, 1], [2049], np.float16, np.int32))


@pytest.mark.parametrize(
    ("coordinates", "rounding"),
    [
        ("half_pixel", "round_prefer_floor"),
        ("asymmetric", "round_prefer_ceil"),
        ("half_pixel_symmetric", "floor"),
        ("tf_crop_and_resize", "floor"),
    ],
)
def test_nearest_resize_picks_the_same_pixels(coordinates, rounding):
    feeds = [
        {"x": np.arange(before, dtype=np.float32), "like": np.zeros(after, bool)}
        for before, after in itertools.permutations(range(2, 32), 2)
    ]
    body = f"""s = Shape(like) y = Resize<coordinate_transformation_mode="{coordinates}",
               nearest_mode="{rounding}">(x, region, , s)"""
    matches(body, *feeds, region=f32(0.1, 1))


def test_linear_resize_keeps_flat_integers_flat():
    """The CPU provider does not."""
    feeds = {"x": np.tile(np.arange(256, dtype=np.uint8)[:, None, None], (1, 1, 13, 17))}
    proto = untyped('y = Resize<mode="linear">(x, , , s)', feeds, s=i64(1, 256, 20, 31))
    assert (on_opencl(proto).session.run(None, feeds)[0] == feeds["x"][..., :1, :1]).all()


def test_grid_sample_between_two_pixels():
    feeds = []
    for width in (7, 97, 257):
        borders = np.arange(width + 1, dtype=np.float32) * 2 / width - 1
        grid = np.stack([borders, 0 * borders], -1)[None, None]
        feeds.append({"x": rand(1, 1, 3, width), "grid": grid})
    matches('y = GridSample<mode="nearest">(x, grid)', *feeds)


def test_roi_align_takes_as_many_samples():
    corners = np.arange(40, dtype=np.float32)[:, None] + f32(0, 0, 20, 40)
    feeds = {"x": rand(1, 1, 9, 9), "rois": corners, "images": np.zeros(40, np.int64)}
    matches("y = RoiAlign<spatial_scale=0.1, output_height=2>(x, rois, images)", feeds)


def test_an_overlap_at_the_threshold():
    """In each image, one box is half of the other."""
    sides = abs(rand(200, 1, 2)) + 0.1
    boxes = np.concatenate([np.zeros((200, 2, 2), np.float32), sides * f32([1, 1], [1, 2])], -1)
    feeds = {"boxes": boxes, "scores": np.tile(f32(2, 1), (200, 1, 1))}
    matches("y = NonMaxSuppression(boxes, scores, most, half)", feeds, most=i64(2), half=f32(0.5))


def test_mel_bands_start_in_the_same_bins():
    body = "y = MelWeightMatrix(bands, length, rate, low, high)"
    sizes = {"bands": np.array(20), "length": np.array(399), "rate": np.array(16000)}
    edges = [{"low": np.array(low, "f"), "high": np.array(7900, "f")} for low in (0, 120, 700)]
    matches(body, *(sizes | each for each in edges))


def test_a_float_range_does_not_drift():
    """The CPU provider's does, so the specification decides."""
    feeds = {"a": np.array(0.7, "f"), "b": np.array(1000.65, "f"), "d": np.array(0.1, "f")}
    proto = untyped("y = Range(a, b, d)", feeds)
    (y,), (drifted,) = on_opencl(proto).session.run(None, feeds), on_cpu(proto).run(None, feeds)
    np.testing.assert_allclose(y, 0.7 + 0.1 * np.arange(len(drifted)), rtol=2e-7)


def test_quotients_and_roots_are_correctly_rounded_where_the_drivers_are_not(pretend):
    pretend(exact_division=False)
    special = [0.0, -0.0, 1, -3, np.inf, -np.inf, np.nan, 1e-20, 1e30]
    feeds = pairs(special, special, np.float32)
    whole, count = np.arange(1, 4000, dtype=np.float32), 300_001
    spread = np.exp2(rand(count) * 6).astype(np.float32)
    x = np.concatenate([feeds["x"], whole, whole * whole, rand(count, seed=1) * spread])
    e = np.concatenate([feeds["e"], whole, whole, rand(count, seed=2)])
    feeds = {"x": x, "e": e}
    ours = on_opencl(untyped("q = Div(x, e) r = Sqrt(x) i = Reciprocal(e)", feeds, "q r i"))
    with np.errstate(all="ignore"):
        expected = x / e, np.sqrt(x), 1 / e
        assert (x * (1 / e) != x / e).mean() > 0.1
    for actual, wanted in zip(ours.session.run(None, feeds), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


def test_pixels_and_quantised_steps_are_right_where_division_is_not(pretend):
    pretend(exact_division=False)
    body = """y = Resize<mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , , size)
              q = QuantizeLinear(t, step)"""
    feeds = {"x": rand(1, 1, 60, 60), "t": (np.arange(255, dtype=np.float32) + 0.5) * f32(0.3)}
    matches(body, feeds, outputs="y q", size=i64(1, 1, 100, 100), step=np.float32(0.3))


@pytest.mark.parametrize("outputs", ["y", "y s"], ids=["fused", "stored"])
def test_a_product_of_one_node_is_rounded_before_the_sum_of_the_next(outputs):
    a, b = rand(999), rand(999, seed=1)
    feeds = {"a": a, "b": b, "c": -(a * b)}
    ours = matches("p = Mul(a, b) s = Add(p, c) y = Floor(s)", feeds, outputs=outputs)
    assert "fma(" in launches(ours)[0].source
