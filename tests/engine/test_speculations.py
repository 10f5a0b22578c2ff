"""Values that float16 or Winograd's method cannot take, and the second attempt that they cause."""

import numpy as np
import pytest

from armnn_ep.targets import generic
from tests.support import (
    PROFILES,
    assert_close,
    assert_matches,
    assert_nearly_matches,
    i64,
    launches,
    on_cpu,
    on_opencl,
    rand,
    untyped,
)

HALF = np.float16
pytestmark = pytest.mark.usefixtures("half_activations")


def compilations(ours):
    return sum(partition.planner.compilations for partition in ours.provider.partitions)


@pytest.mark.parametrize("scale", [10, 2e-4])
def test_a_stored_statistic_of_halves_keeps_its_range(scale, every_schedule):
    body = """q = Mul(x, x) s = ReduceSum(q, one) n = Sqrt(s) u = Transpose(n) d = Add(n, u)
              m = ReduceL2(x, one) y = Div(m, d)"""
    feeds = {"x": (rand(8, 1024) * scale).astype(HALF)}
    norms = np.linalg.norm(feeds["x"].astype(float), axis=1, keepdims=True)
    ours = on_opencl(untyped(body, feeds, one=i64(1)))
    assert_close(ours.session.run(None, feeds)[0], HALF(norms / (norms + norms.T)))
    assert compilations(ours) == 1


def two_products(outputs):
    feeds = [{"x": np.full((3, 32), value, HALF)} for value in (1, 300, 2)]
    weights = {"w": np.full((32, 32), 256, HALF), "v": np.full((32, 5), 2**-12, HALF)}
    return untyped("h = MatMul(x, w) y = MatMul(h, v)", feeds[0], outputs, **weights), feeds


@pytest.mark.parametrize("outputs", ["y", "y h"])
@pytest.mark.warns("too large or too small")
def test_an_activation_that_overflows_is_stored_as_float32_from_then_on(outputs, every_schedule):
    proto, feeds = two_products(outputs)
    ours = on_opencl(proto)
    for feed, count in zip(feeds, (1, 2, 2), strict=True):
        assert (ours.session.run(None, feed)[0] == feed["x"][0, 0] * 64).all()
        assert compilations(ours) == count


def tiny_products(rows):
    feeds = [{"x": np.full((rows, 32), value, HALF)} for value in (1, 0, 1e-4, 2)]
    weights = {"w": np.full((32, 32), 4e-6, HALF), "v": np.full((32, 4), 6e4, HALF)}
    gain = 1024 * float(weights["w"][0, 0]) * 6e4
    return untyped("h = MatMul(x, w) y = MatMul(h, v)", feeds[0], **weights), feeds, gain


@pytest.mark.parametrize("rows", [3, 700])
@pytest.mark.warns("too large or too small")
def test_an_activation_that_underflows_is_stored_as_float32_from_then_on(rows, every_schedule):
    proto, feeds, gain = tiny_products(rows)
    ours = on_opencl(proto)
    for feed, count in zip(feeds, (1, 1, 2, 2), strict=True):
        expected = np.full((rows, 4), gain * float(feed["x"][0, 0]))
        np.testing.assert_allclose(ours.session.run(None, feed)[0], expected, 1e-3)
        assert compilations(ours) == count


@pytest.mark.warns("too large or too small")
def test_one_tiny_element_among_zeros_is_noticed(every_schedule):
    proto, _, gain = tiny_products(700)
    x = np.zeros((700, 32), HALF)
    x[611] = 1e-4
    actual = on_opencl(proto).session.run(None, {"x": x})[0]
    np.testing.assert_allclose(actual, gain * x[:, :4].astype(float), 1e-3)


def test_tiny_values_among_normal_ones_stay_halves(every_schedule):
    x = rand(700, 32, dtype=HALF)
    x[:300], x[400:500] = 0, 1e-7
    weights = {"w": rand(32, 32, dtype=HALF) / 8, "v": rand(32, 4, dtype=HALF)}
    proto = untyped("h = MatMul(x, w) r = Relu(h) y = MatMul(r, v)", {"x": x}, **weights)
    assert compilations(assert_nearly_matches(proto, {"x": x})) == 1


@pytest.mark.warns("too large or too small")
def test_the_tuner_meets_an_overflow(tmp_path):
    proto, (_, feed, _) = two_products("y")
    ours = on_opencl(proto, tuning_level=1, tuning_file=tmp_path / "tuning.json")
    assert (ours.session.run(None, feed)[0] == 300 * 64).all()


@pytest.mark.warns("too large or too small")
def test_a_second_attempt_reads_an_input_that_is_also_the_output_as_it_was():
    x = np.full((3, 32), 300, HALF)
    weights = {"w": np.full((32, 32), 256, HALF), "v": np.full((32, 32), 2**-14, HALF)}
    ours = on_opencl(untyped("h = MatMul(x, w) y = MatMul(h, v)", {"x": x}, **weights))
    binding = ours.session.io_binding()
    binding.bind_input("x", "cpu", 0, HALF, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, HALF, x.shape, x.ctypes.data)
    ours.session.run_with_iobinding(binding)
    assert (x == 300 * 16).all() and compilations(ours) == 2


def test_only_a_cast_of_the_models_own_rounds_to_half():
    body = """m = ReduceMean(x) c = CumSum(x, zero) r = Div(c, c)
              h = Cast<to=10>(f) i = IsInf(h)"""
    feeds = {"x": np.full(70_000, 2, HALF), "f": np.float32([65519, 65520])}
    ours = on_opencl(untyped(body, feeds, "m r i", zero=np.int64(0)))
    mean, ratio, is_infinite = ours.session.run(None, feeds)
    assert mean == 2 and (ratio == 1).all() and is_infinite.tolist() == [False, True]


@pytest.mark.parametrize("scale", [1e5, 1e-9])
@pytest.mark.warns("too large or too small")
def test_fp16_takes_a_bright_or_a_faint_image(scale, every_schedule):
    feeds = {"x": rand(1, 3, 9, 8) * scale}
    assert_nearly_matches(
        untyped("y = Conv(x, w)", feeds, w=rand(4, 3, 3, 3)), feeds, precision="fp16"
    )


def test_fp16_keeps_the_exact_weight_for_other_readers():
    weight, feeds = rand(64, 64), {"x": rand(3, 64)}
    body = "a = MatMul(x, w) s = Sign(a) r = ReduceMax(s) y = Mul(w, r)"
    ours = on_opencl(untyped(body, feeds, w=weight), ["Sign"], precision="fp16", exclude="Sign")
    np.testing.assert_array_equal(ours.session.run(None, feeds)[0], weight)


@pytest.mark.parametrize("extreme", [np.inf, np.nan, 3e38])
@pytest.mark.warns("infinity or NaN")
def test_winograd_gives_way_to_the_direct_method(extreme, pretend, monkeypatch):
    pretend(**PROFILES["desktop"])
    monkeypatch.setattr(generic, "WINOGRAD_CHANNELS", 8)
    monkeypatch.setattr(generic, "WINOGRAD_TILES", 4)
    plain, x = rand(2, 9, 7, 8), rand(2, 9, 7, 8)
    x[0, 3, 2, 1:3] = extreme
    proto = untyped("c = Conv(x, w) y = Relu(c)", {"x": x}, w=np.abs(rand(10, 9, 3, 3)) / 9)
    ours = assert_matches(proto, {"x": plain})
    assert "winograd" in str([launch.arguments for launch in launches(ours)])
    assert_close(ours.session.run(None, {"x": x})[0], on_cpu(proto).run(None, {"x": x})[0])
    assert "winograd" not in str([launch.arguments for launch in launches(ours)])


@pytest.mark.warns("infinity or NaN")
def test_fast_math_keeps_an_infinity_to_the_windows_that_hold_it(every_schedule):
    x = rand(1, 3, 9, 12)
    x[0, 0, 4, 5] = np.inf
    proto = untyped("y = Conv<strides=[2,2]>(x, w)", {"x": x}, w=np.abs(rand(4, 3, 3, 3)))
    assert_nearly_matches(proto, {"x": x}, fast_math="on")
