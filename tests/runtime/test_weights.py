"""Packing weights for the device, and getting them back."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from armnn_ep.ir.plan import Weight
from armnn_ep.runtime.weights import pack, unpack
from tests.support import assert_close, on_cpu, on_opencl, rand, untyped


@pytest.mark.parametrize("k_vector", [1, 2, 4])
def test_panels(k_vector):
    content = np.arange(2 * 5 * 8, dtype=np.int16).reshape(2, 5, 8)  # batch, columns, K
    weight = Weight("w", 0, (2, 8, 5), (40, 1, 8), (2, 8, 5), 3, k_vector=k_vector)
    packed = pack(weight, content)
    assert packed[1, 1, 6 // k_vector, 1, 6 % k_vector] == content[1, 4, 6]
    assert not packed[:, 1, :, 2].any()
    restored = unpack(weight, packed.reshape(-1).view(np.uint8), content.shape, content.dtype)
    np.testing.assert_array_equal(restored, content)


@pytest.fixture
def saved(tmp_path):
    """A session that has not run, its model's file of weights, an input and the right result."""
    feeds = {"x": rand(3, 64)}
    proto = untyped("y = MatMul(x, w)", feeds, w=rand(64, 64) / 8)
    (expected,) = on_cpu(proto).run(None, feeds)
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    return on_opencl(tmp_path / "model.onnx"), tmp_path / "weights", feeds, expected


@pytest.mark.parametrize("change", [Path.unlink, Path.touch], ids=["deleted", "touched"])
def test_weights_stay_in_their_file_until_they_are_uploaded(change, saved):
    ours, file, feeds, expected = saved
    assert ours.provider.partitions[0].resources.weights.host_bytes == 0
    change(file)
    assert_close(ours.session.run(None, feeds)[0], expected)


@pytest.mark.parametrize(("size", "message"), [(2**14, "has changed"), (9, "too short")])
def test_a_file_that_is_overwritten_before_the_first_run_is_an_error(size, message, saved):
    ours, file, feeds, _ = saved
    file.write_bytes(bytes(size))
    with pytest.raises(Exception, match=message):
        ours.session.run(None, feeds)


def test_the_file_is_not_needed_after_the_first_run(saved):
    ours, file, feeds, expected = saved
    ours.session.run(None, feeds)
    file.write_bytes(b"")
    assert_close(ours.session.run(None, {"x": feeds["x"][:1]})[0], expected[:1])
