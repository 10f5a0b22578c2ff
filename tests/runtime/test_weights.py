"""Packing weights for the device, and getting them back."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from armnn_ep.ir.plans.plan import Weight
from armnn_ep.runtime.memory.weights import pack, unpack
from armnn_ep.tools.sessions import open_observed
from tests.support import assert_close, model, on_cpu, on_opencl, rand, untyped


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
    assert ours.provider.partitions[0].state.weights.host_bytes == 0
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


@pytest.mark.parametrize("options", [{}, {"precision": "fp16"}, {"memory_limit": "1GiB"}])
def test_after_the_first_run_the_file_is_not_read_even_for_a_branch_not_taken(options, tmp_path):
    proto = model(
        """(float[n,64] x, bool c) => (float[n,64] y) { y = If(c) <
            then_branch = t () => (float[n,64] p) { p = MatMul(x, w) },
            else_branch = e () => (float[n,64] q) { q = MatMul(x, v) }> }""",
        w=np.eye(64, dtype="f4") * 2,
        v=np.eye(64, dtype="f4") * 4,
    )
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    ours = open_observed(tmp_path / "m.onnx", options)
    ours.session.run(None, {"x": rand(8, 64), "c": np.array(True)})
    (data := tmp_path / "m.data").write_bytes(bytes(data.stat().st_size))
    for taken, factor, rows in ((False, 4, 8), (True, 2, 1)):
        x = np.ones((rows, 64), "f4")
        assert (ours.session.run(None, {"x": x, "c": np.array(taken)})[0] == factor).all()
    assert all(partition.has_run for partition in ours.provider.partitions)
