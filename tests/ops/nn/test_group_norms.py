"""Group and instance norms, also as PyTorch exports them."""

import numpy as np
import pytest

from tests.compiler.passes import compiled
from tests.support import i64, launches, matches, on_opencl, rand, untyped

EXPORTED = """c = Conv(x, w) apart = Reshape(c, groups) n = InstanceNormalization(apart, one, zero)
  shape = Shape(c) whole = Reshape(n, shape) r = Relu(whole) y = Conv(r, v)"""
CONSTANTS = {
    "w": rand(24, 3, 1, 1), "v": rand(8, 24, 1, 1) / 4,
    "groups": i64(0, 4, -1), "one": rand(4), "zero": rand(4, seed=1),
}  # fmt: skip


def test_an_exported_group_norm_at_small_and_large_sizes(every_schedule):
    feeds = [{"x": rand(*shape)} for shape in ((2, 3, 50, 45), (3, 3, 41, 47), (1, 3, 5, 7))]
    matches(EXPORTED, *feeds, **CONSTANTS)


def test_an_exported_group_norm_keeps_images_channels_last():
    feeds = {"x": rand(2, 3, 50, 45)}
    proto = untyped(EXPORTED, feeds, **CONSTANTS)
    fused = compiled(proto, feeds).ir["choose_layouts"]
    images = [each.root for each in fused.fusions if each.root.shape[1:2] == (24,)]
    assert [fused.layouts[image] for image in images] == [(0, 2, 3, 1)] * 2


@pytest.mark.parametrize(
    ("node", "groups"), [("GroupNormalization<num_groups=2>", 2), ("InstanceNormalization", 6)]
)
def test_a_large_mean_cancels_nothing(node, groups):
    x = rand(2, 6, 9001) + np.float32(1000) + np.linspace(0, 3, 9001, dtype=np.float32)
    constants = {"s": np.ones(6, np.float32), "b": np.zeros(6, np.float32)}
    ours = on_opencl(untyped(f"y = {node}(x, s, b)", {"x": x}, dynamic=False, **constants))
    apart = x.astype(float).reshape(2, groups, -1)
    expected = (apart - apart.mean(2, keepdims=True)) / apart.std(2, keepdims=True)
    (y,) = ours.session.run(None, {"x": x})
    np.testing.assert_allclose(y, expected.reshape(x.shape), atol=5e-4)
    assert len(launches(ours)) == 3


@pytest.mark.parametrize("shape", [(2, 0, 5), (2, 0, 9000), (0, 4, 9000), (2, 4, 0)])
@pytest.mark.parametrize("node", ["GroupNormalization<num_groups=2>", "InstanceNormalization"])
def test_an_empty_input(node, shape):
    feeds = {"x": rand(*shape), "s": rand(shape[1])}
    (y,) = on_opencl(untyped(f"y = {node}(x, s, s)", feeds)).session.run(None, feeds)
    assert y.shape == shape
