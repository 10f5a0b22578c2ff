"""Reductions in sub-groups, which only Qualcomm's own driver offers."""

import numpy as np
import pytest

from armnn_ep.autotune.fallbacks import REFUSED
from armnn_ep.kernels.reductions import sub_group_reduction
from armnn_ep.runtime.programs.builder import Programs
from tests.support import assert_matches, launches, on_opencl, rand, untyped

pytestmark = pytest.mark.needs_features

NORM = "n = LayerNormalization(x, w) y = Softmax(n)"


@pytest.fixture
def adreno(impersonate):
    impersonate("adreno-660-qualcomm")


def reductions(ours):
    return {each.name.rpartition("_")[0] for each in launches(ours) if "reduction" in each.name}


@pytest.mark.parametrize("size", [4, 16, 64])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_norms_and_softmaxes_with_any_size_of_sub_group(size, dtype, adreno, monkeypatch):
    get, kernel = Programs.get, "kernel void sub_group"
    sized = f"__attribute__((intel_reqd_sub_group_size({size}))) {kernel}"
    monkeypatch.setattr(
        Programs, "get", lambda self, text, *rest: get(self, text.replace(kernel, sized), *rest)
    )
    feeds = [{"x": rand(rows, 771, dtype=dtype)} for rows in (5, 2)]
    ours = assert_matches(untyped(NORM, feeds[0], w=rand(771, dtype=dtype)), *feeds)
    assert reductions(ours) == {"sub_group_reduction"}


def test_extremes_keep_nan(adreno):
    x = rand(4, 1000)
    x[1, 999] = x[2, 0] = np.nan
    body = "y = ReduceMax<keepdims=0>(x, a) z = ReduceMin<keepdims=0>(x, a)"
    ours = on_opencl(untyped(body, {"x": x}, "y z", a=np.array([1])))
    np.testing.assert_array_equal(ours.session.run(None, {"x": x}), [x.max(1), x.min(1)])
    assert reductions(ours) == {"sub_group_reduction"}


@pytest.mark.parametrize("x", [rand(5, 100), np.arange(5000).reshape(5, 1000)])
def test_short_rows_and_integers_take_the_tree(x, adreno):
    ours = assert_matches(untyped("y = ReduceSum(x, a)", {"x": x}, a=np.array([1])), {"x": x})
    assert reductions(ours) == {"reduction"}


@pytest.mark.falls_back
@pytest.mark.parametrize(
    ("function", "fault"),
    [("add", "{0}"), ("maximum", "sub_group_reduce_min({0})"), ("add", "junk")],
)
def test_faulty_sub_groups_are_left_out(function, fault, adreno, monkeypatch, caplog, tmp_path):
    monkeypatch.setitem(sub_group_reduction._CALLS, function, fault)
    feeds = {"x": rand(5, 771)}
    ours = assert_matches(untyped(NORM, feeds, w=rand(771)), feeds, cache_dir=tmp_path)
    assert reductions(ours) == {"reduction"}
    warnings = [message for message in caplog.messages if message.startswith(REFUSED)]
    assert len(warnings) == 1 and "sub_group_reduction failed its test" in warnings[0]
