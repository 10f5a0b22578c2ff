import numpy as np
import pytest

from tests.ops.field_cases import CASES
from tests.support import assert_close, assert_matches, on_opencl

LEFT_TO_CPU = {"partition_cycle": ["Cast", "Cast"], "if_reads_outer_scope": ["If", "If"]}


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"int64_beyond_32_bits"}))
def test_field_case(name, every_schedule):
    model, feeds = CASES[name]()
    assert_matches(model, *feeds, left_to_cpu=LEFT_TO_CPU.get(name, ()))


def test_int64_beyond_32_bits(every_schedule):
    """Against NumPy, because the Max of ONNX Runtime 1.30's CPU provider is wrong here."""
    model, (feed,) = CASES["int64_beyond_32_bits"]()
    a, b = feed["a"], feed["b"]
    expected = [a + b, a * 3, np.maximum(a, b), a == b, a < b]
    for actual, wanted in zip(on_opencl(model).session.run(None, feed), expected, strict=True):
        assert_close(actual, wanted)
