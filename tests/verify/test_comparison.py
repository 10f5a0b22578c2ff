"""The rules by which `check` passes or fails an output."""

import numpy as np
import pytest

from armnn_ep.verify.comparison import HALF_TOLERANCE, compare
from tests.support import f32, i64, ints, rand

RULES = [{}, {"tolerance": HALF_TOLERANCE}, {"quantised": True}]
EXPECTED = f32(100, 0, np.nan, np.inf)


@pytest.mark.parametrize(
    ("actual", "expected", "passes"),
    [
        (f32(100, 0.009, np.nan, np.inf), EXPECTED, True),
        (f32(100, 0.011, np.nan, np.inf), EXPECTED, False),
        (f32(100, 0, 0, np.inf), EXPECTED, False),
        (f32(100, 0, np.nan, -np.inf), EXPECTED, False),
        (f32(100, np.nan, np.nan, np.inf), EXPECTED, False),
        (EXPECTED[None], EXPECTED, False),
        (EXPECTED.astype(float), EXPECTED, False),
        (i64(2**60 + 1), i64(2**60), False),
        (f32(1e-5), f32(0), False),
        (f32(), f32(), True),
        ([f32(1), f32(2)], [f32(1), f32(3)], False),
        ([{"cat": 0.5}], [{"cat": 0.5}], True),
    ],
)
def test_compare(actual, expected, passes):
    assert compare("y", actual, expected).passed == passes


def test_scalars_and_absent_optionals():
    assert compare("y", np.float32(1e4), np.float32(1e4)).passed and compare("y", None, None).passed
    assert not compare("y", np.float32(1), np.float32(2), quantised=True).passed
    assert not compare("y", None, [f32(1)]).passed


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("classes", [1, 80])
@pytest.mark.parametrize("rule", RULES)
def test_each_channel_is_judged_at_its_own_scale(axis, classes, rule):
    expected = np.abs(rand(4 + classes, 2, 30)) / 1e3
    expected[:4] *= 2e5
    actual = expected * (1 + 1e-5 * rand(*expected.shape, seed=1))
    assert compare("y", *(np.moveaxis(x, 0, axis) for x in (actual, expected)), **rule).passed
    actual[4:] = 0
    assert not compare("y", *(np.moveaxis(x, 0, axis) for x in (actual, expected)), **rule).passed


@pytest.mark.parametrize(
    "masks", [[-1e4], [-np.inf], [-1e9] * 30, [-3e38, -1e9, -2e4, -1e4], [1e4]]
)
@pytest.mark.parametrize("logits", [f32(7), rand(8) * 20])
@pytest.mark.parametrize("rule", RULES)
def test_masks_do_not_set_the_scale(masks, logits, rule):
    expected = f32(*masks, *logits)
    assert compare("y", expected * np.float32(1 + 1e-5), expected, **rule).passed
    assert not compare("y", f32(*masks, *logits / 5), expected, **rule).passed


def test_large_outputs_are_no_masks_for_one_that_is_small_by_chance():
    expected = f32(*np.geomspace(2e3, 9e5, 99), 100).reshape(10, 10)
    assert compare("y", expected + 70, expected, HALF_TOLERANCE).passed


@pytest.mark.parametrize("rows", [1, 2, 16])
def test_logits_that_are_near_zero_by_chance_may_be_inexact(rows):
    expected = np.tile(rand(1000), (rows, 1))
    assert compare("y", expected + rand(1000, seed=1) / 500, expected, HALF_TOLERANCE).passed


@pytest.mark.parametrize(
    ("gain", "noise", "passes"),
    [
        (1, 0.1, True),
        (1, 0.2, False),
        (1.03, 0, False),
        (0.93, 0.1, False),
        (5, 0, False),
        (0, 0, False),
    ],
)
def test_quantised_floats_may_be_noisy_but_not_scaled(gain, noise, passes):
    expected = rand(40, 50)
    actual = expected * gain + rand(40, 50, seed=1) * noise
    assert compare("y", actual, expected, quantised=True).passed == passes


@pytest.mark.parametrize(
    ("count", "steps", "passes"), [(3, 1, True), (40, 1, True), (500, 1, False), (1, 2, False)]
)
def test_a_few_quantised_integers_may_be_off_by_one(count, steps, passes):
    expected = ints(0, 250, 1000, dtype=np.uint8)
    actual = expected + (np.arange(1000) < count) * np.uint8(steps)
    assert compare("y", actual, expected, quantised=True).passed == passes
    assert compare("y", expected, actual, quantised=True).passed == passes
    assert not compare("y", actual, expected).passed
