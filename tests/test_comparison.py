"""The rules by which `check` passes or fails an output."""

import numpy as np
import pytest

from armnn_ep.engine.comparison import compare
from tests.support import f32, i64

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


def test_quantised_outputs_are_compared_by_direction():
    assert compare("y", f32(1, 0.1), f32(1, 0), quantised=True).passed
    assert not compare("y", f32(1, 0.2), f32(1, 0), quantised=True).passed
