"""ScatterND whose indices name a box needs no kernel of its own."""

import numpy as np
import pytest

from tests.support import assert_matches, i64, launches, matches, plans, rand, untyped

# x[1:, 2:4] = u, as PyTorch exports it
ASSIGNMENT = """shape = Shape(x) height = Gather(shape, zero) all = Range(zero, height, one)
  rows = Slice(all, ones, far) column = Reshape(rows, upright) sum = Add(column, columns)
  grid = Shape(sum) a = Expand(column, grid) b = Expand(columns, grid)
  first = Unsqueeze(a, last) second = Unsqueeze(b, last) indices = Concat<axis=-1>(first, second)
  s = ScatterND(x, indices, u) y = Relu(s)"""


@pytest.mark.parametrize(
    ("columns", "is_box"), [((2, 3), True), ((3, 2), False), ((-2, -1), False)]
)
def test_an_assignment_to_slices(columns, is_box):
    feeds = [{"x": rand(n, 5, 3), "u": rand(n - 1, 2, 3)} for n in (6, 9)]
    numbers = {"zero": np.int64(0), "one": np.int64(1), "ones": i64(1), "far": i64(2**40)}
    ours = matches(
        ASSIGNMENT, *feeds, columns=i64(*columns), upright=i64(-1, 1), last=i64(-1), **numbers
    )
    assert (len(launches(ours)) == 1) == is_box


@pytest.mark.parametrize(
    ("indices", "is_box"),
    [
        ([[[1, 2], [2, 2]], [[1, 3], [2, 3]]], True),
        ([[[3, 0], [3, 1]]], True),
        ([[[0, 0], [1, 1]]], False),
        ([[[1, 2], [1, 2]]], False),
    ],
    ids=["transposed", "one row", "diagonal", "repeated"],
)
def test_constant_indices(indices, is_box):
    indices = np.int64(indices)
    feeds = {"x": rand(4, 5), "u": rand(*indices.shape[:-1])}
    ours = matches("y = ScatterND(x, indices, u)", feeds, dynamic=False, indices=indices)
    assert (len(launches(ours)) == 1) == is_box


def test_indices_from_data_add_no_guard_on_their_count():
    feeds = [{"x": rand(4), "i": np.arange(n)[:, None], "u": rand(n)} for n in (2, 1, 0, 3)]
    proto = untyped("y = ScatterND(x, i, u)", feeds[0])
    assert len(plans(assert_matches(proto, *feeds, rebuilds="off"))) == 2
