"""TopK, Unique and NonMaxSuppression, across the lengths at which their merges and tiles change."""

import numpy as np
import pytest

from armnn_ep.ops.nn import non_max_suppression
from tests.support import f32, i64, ints, matches, on_opencl, plans, rand, untyped

pytestmark = pytest.mark.usefixtures("every_schedule")
TOP = "v, i = TopK<axis={}, largest={}>(x, k)"
NMS = "y = NonMaxSuppression<center_point_box={}>(boxes, scores, most, overlap, least)"


def test_top_k_has_one_plan_for_all_lengths_and_counts():
    cases = [(700, 5), (2, 2), (17, 0), (17, 1), (33, 33), (129, 40), (1031, 3), (600, 599)]
    feeds = [{"x": ints(-40, 40, 2, n).astype(np.float32), "k": i64(k)} for n, k in cases]
    assert len(plans(matches(TOP.format(1, 1), *feeds, outputs="v i"))) == 1


def test_top_k_of_a_row_that_takes_many_work_groups():
    feeds = [{"x": rand(n), "k": i64(k)} for n, k in ((4200, 4100), (19, 2), (4097, 70))]
    assert len(plans(matches(TOP.format(0, 0), *feeds, outputs="v i"))) == 1


@pytest.mark.parametrize(("dtype", "length"), [("int32", 300), ("int64", 90), ("float16", 50)])
def test_top_k_of_other_types_and_fixed_lengths(dtype, length):
    x = ints(-99, 99, length, 3).astype(dtype)
    if x.dtype.kind == "i":
        x[5], x[9] = np.iinfo(dtype).min, np.iinfo(dtype).max
    matches(TOP.format(0, 1), {"x": x}, outputs="v i", dynamic=False, k=i64(7))


def test_nan_is_largest_and_the_zeros_are_equal():
    x = f32(0.0, -np.nan, -0.0, np.inf, -1, 0.0, np.nan, -np.inf)
    ours = on_opencl(untyped(TOP.format(0, 1), {"x": x}, "v i", k=i64(8)))
    assert ours.session.run(["i"], {"x": x})[0].tolist() == [1, 6, 3, 0, 2, 5, 4, 7]


def test_unique_rows_and_values():
    feeds = [{"x": ints(0, 4, n, 3, dtype=np.int8)} for n in (150, 7)]
    matches(
        "a, b, c, d = Unique(x) e, f, g, h = Unique<axis=0>(x)", *feeds, outputs="a b c d e f g h"
    )


def detections(images, classes, length, least=0.0, most=10**12):
    corners = rand(images, length, 2) * 4
    return {
        "boxes": np.concatenate([corners, corners + rand(images, length, 2, seed=1) * 3], 2),
        "scores": ints(-50, 50, images, classes, length).astype(np.float32),  # with ties
        "least": f32(least),
        "most": i64(most),
    }


def test_suppression_has_one_plan_for_all_lengths_and_limits(monkeypatch):
    monkeypatch.setattr(non_max_suppression, "STRETCH", 3)
    feeds = [
        detections(2, 2, 150),
        detections(2, 3, 5),
        detections(2, 2, 64, least=-99),
        detections(2, 2, 300, least=-99, most=33),
        detections(2, 2, 40, least=99),
        detections(2, 2, 40, most=0),
    ]
    assert len(plans(matches(NMS.format(0), *feeds, overlap=f32(0.2)))) == 1


@pytest.mark.parametrize("length", [1, 100])
def test_suppression_of_centred_boxes_with_a_fixed_limit(length):
    feeds = detections(1, 2, length, least=-30)
    feeds["boxes"] = abs(feeds["boxes"])
    del feeds["most"]
    matches(NMS.format(1), feeds, dynamic=False, most=i64(20), overlap=f32(0.4))


@pytest.mark.parametrize("shape", [(0, 2, 5), (2, 0, 5), (2, 2, 0)])
def test_suppression_of_nothing(shape):
    feeds = detections(*shape)
    ours = on_opencl(untyped(NMS.format(0), feeds, overlap=f32(0.5)))
    assert ours.session.run(None, feeds)[0].shape == (0, 3)
