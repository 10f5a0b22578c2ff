"""The benchmark of all operators still runs. Its times are not looked at."""

from benchmarks.operators.__main__ import timings
from benchmarks.operators.cases import CASES


def test_a_case_is_timed_at_both_sizes_on_this_provider():
    small, large = timings(CASES["CumSum of one row"], seconds=0.001)
    assert large.sizes == [10 * size for size in small.sizes]
