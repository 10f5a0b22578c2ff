"""GroupQueryAttention with a cache that keeps only the latest positions."""

import numpy as np
import onnxruntime as ort
import pytest

from tests.ops.contrib.test_microsoft import grouped, step
from tests.support import assert_close, ints, on_cpu, on_opencl, plans

WINDOW = 4
ATTRIBUTES = f"sliding_window_cache=1, local_window_size={WINDOW}, do_rotary=1"


def resident(length, capacity):
    """How many rows count, by the schema's formula."""
    stride = capacity - WINDOW + 1
    return length - stride * -(-max(length - capacity, 0) // stride)


def assert_same_step(results, expected, feeds):
    for row, end in enumerate(feeds["ends"]):
        rows = resident(end + 1, feeds["pk"].shape[2])
        assert_close(results[0][row], expected[0][row])
        for ours, theirs in zip(results[1:], expected[1:], strict=True):
            assert_close(ours[row, :, :rows], theirs[row, :, :rows])


STEPS = {
    "sequences of different lengths": [step(ends, 1, 6) for ends in ([2, 5], [3, 6], [8, 9])],
    "a prompt beyond the capacity": [step([10, 10], 11, 5)],
    "a later chunk": [step([16], 7, 4), step([13], 2, 6)],
    "given positions": [
        step([9], 2, 4, at=ints(0, 20, 1, 2)),
        step([6], 7, 4, at=ints(0, 9, 1, 7)),
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STEPS)
def test_a_step(name):
    proto = grouped(ATTRIBUTES, STEPS[name][0])
    ours, cpu = on_opencl(proto).session, on_cpu(proto)
    for feeds in STEPS[name]:
        assert_same_step(ours.run(None, feeds), cpu.run(None, feeds), feeds)


def test_decoding_past_the_window_in_one_buffer():
    first = step([0], 1, 6)
    proto = grouped(ATTRIBUTES, first)
    ours, cpu = on_opencl(proto), on_cpu(proto)
    past = {name: first[name] for name in ("pk", "pv")}
    caches = [ort.OrtValue.ortvalue_from_numpy(array.copy()) for array in past.values()]
    for end in range(14):
        feeds = step([end], 1, 6) | past
        feeds |= {name: np.roll(feeds[name], end) for name in "qkv"}
        binding = ours.session.io_binding()
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("y")
        for name, cache in zip("kv", caches, strict=True):
            binding.bind_ortvalue_input(f"p{name}", cache)
            binding.bind_ortvalue_output(f"n{name}", cache)
        ours.session.run_with_iobinding(binding)
        expected = cpu.run(None, feeds)
        assert_same_step([x.numpy() for x in (binding.get_outputs()[0], *caches)], expected, feeds)
        past = dict(zip(past, expected[1:], strict=True))
    assert len(plans(ours)) <= 4


def test_a_cache_shorter_than_the_window_is_an_error():
    feeds = step([1], 1, WINDOW - 1)
    with pytest.raises(Exception, match="shorter than local_window_size"):
        on_opencl(grouped(ATTRIBUTES, feeds)).session.run(None, feeds)
