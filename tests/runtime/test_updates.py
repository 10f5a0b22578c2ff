"""A key-value cache whose past and present are one buffer."""

import numpy as np
import onnxruntime as ort
import pytest

import armnn_ep
from benchmarks.decoding import on_host
from tests.ops.contrib.test_microsoft import grouped, step, typed
from tests.support import assert_close, i64, on_cpu, on_opencl, plans, python, rand, untyped

SHARED = {"pk": "nk", "pv": "nv"}


def run_shared(session, feeds, cache_of=on_host, shared=SHARED):
    """The result, and the caches."""
    binding, caches = session.io_binding(), []
    for name in feeds.keys() - shared:
        binding.bind_cpu_input(name, feeds[name])
    binding.bind_output("y")
    for past, present in shared.items():
        caches.append(cache_of(feeds[past]))
        binding.bind_ortvalue_input(past, caches[-1])
        binding.bind_ortvalue_output(present, caches[-1])
    session.run_with_iobinding(binding)
    return [binding.get_outputs()[0], *caches]


def misaligned(array):
    whole = np.empty(array.size + 64, array.dtype)
    start = next(n for n in range(64) if whole[n:].ctypes.data % 64 == 16)
    part = whole[start : start + array.size].reshape(array.shape)
    part[...] = array
    return ort.OrtValue.ortvalue_from_numpy(part)


def with_stale_rows(feeds, count):
    """NaN wherever the cache has no past."""
    for row, end in enumerate(feeds["ends"]):
        for name in SHARED:
            feeds[name][row, :, end + 1 - count :] = np.nan
    return feeds


def assert_shared_matches(session, proto, feeds, cache_of=on_host):
    ours, theirs = run_shared(session, feeds, cache_of), run_shared(on_cpu(proto), feeds)
    for actual, expected in zip(ours, theirs, strict=True):
        assert_close(actual.numpy(), expected.numpy())
    assert np.isfinite(ours[0].numpy()).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_only_the_new_rows_are_written_and_only_the_live_ones_read(dtype, every_schedule):
    steps = [(step([4, 2], 1, 18), 1), (step([13], 9, 18), 9)]
    steps = [typed(with_stale_rows(*each), dtype) for each in steps]
    proto = grouped("do_rotary=1", steps[0])
    session = on_opencl(proto).session
    for feeds in steps:
        assert_shared_matches(session, proto, feeds)


def test_a_borrowed_cache_is_left_alone():
    feeds = with_stale_rows(step([4, 2], 1, 8, added=0), 0)
    proto = grouped("do_rotary=1", feeds)
    y, *caches = run_shared(on_opencl(proto).session, feeds)
    assert_close(y.numpy(), on_cpu(proto).run(None, feeds)[0])
    for name, cache in zip(SHARED, caches, strict=True):
        assert_close(cache.numpy(), feeds[name])


def test_one_session_takes_caches_that_are_shared_or_not():
    feeds = step([4, 2], 1, 8)
    proto = grouped("do_rotary=1", feeds)
    ours, expected = on_opencl(proto), on_cpu(proto).run(None, feeds)
    for cache_of in (on_host, misaligned):
        assert_shared_matches(ours.session, proto, feeds, cache_of)
        for actual, wanted in zip(ours.session.run(None, feeds), expected, strict=True):
            assert_close(actual, wanted)
    crossed = run_shared(ours.session, feeds, shared={"pv": "nk", "pk": "nv"})
    for actual, wanted in zip(crossed, expected, strict=True):
        assert_close(actual.numpy(), wanted)
    assert ours.provider.partitions[0].planner.compilations == 1


def test_a_device_with_its_own_memory_is_sent_only_the_live_rows(pretend):
    pretend(unified_memory=False)
    feeds = step([4, 2], 1, 4096)
    proto, before = grouped("do_rotary=1", feeds), armnn_ep.memory_usage()
    assert_shared_matches(on_opencl(proto).session, proto, feeds)
    after, live = armnn_ep.memory_usage(), 2 * feeds["pk"][:, :, :5].nbytes
    others = sum(array.nbytes for name, array in feeds.items() if name not in SHARED)
    assert after.bytes_to_device - before.bytes_to_device <= live + others
    assert after.bytes_from_device - before.bytes_from_device == live + feeds["q"].nbytes


def test_a_run_that_fails_spares_the_past():
    feeds, caches = step([9], 1, 8, total=6), []

    def kept(array):
        caches.append(on_host(array))
        return caches[-1]

    with pytest.raises(Exception, match="seqlens_k is out of range"):
        run_shared(on_opencl(grouped("scale=0.5", feeds)).session, feeds, kept)
    assert_close(caches[0].numpy()[:, :, :5], feeds["pk"][:, :, :5])


@pytest.mark.parametrize(("mode", "starts"), [("linear", [0, 3]), ("circular", [11, 3])])
def test_tensor_scatter_is_in_place_too(mode, starts):
    feeds = {"past": rand(2, 3, 6, 8), "new": rand(2, 3, 2, 8), "at": i64(*starts)}
    body = f'present = TensorScatter<mode="{mode}">(past, new, at) y = Neg(new)'
    proto, shared = untyped(body, feeds, "y present", opset=24), {"past": "present"}
    ours, cache = on_opencl(proto), on_host(feeds["past"])
    with pytest.raises(Exception, match="TensorScatter"):
        run_shared(ours.session, feeds | {"at": i64(-1, -2)}, lambda _: cache, shared)
    run_shared(ours.session, feeds, lambda _: cache, shared)
    assert_close(cache.numpy(), on_cpu(proto).run(None, feeds)[1])
    assert any(output.update for output in plans(ours)[0].outputs)


def test_a_cache_on_the_device_has_no_second_copy():
    python("""
        import armnn_ep, onnxruntime as ort
        from armnn_ep import tensors
        from tests.runtime.test_updates import *
        armnn_ep.register(device_tensors=True)
        feeds = step([4, 2], 1, 2**14)
        proto, options = grouped("do_rotary=1", feeds), ort.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        providers = ["ArmNNDeviceExecutionProvider"]
        session = ort.InferenceSession(proto.SerializeToString(), options, providers=providers)
        y, *caches = run_shared(session, feeds, tensors.from_numpy)
        assert (usage := armnn_ep.memory_usage()).peak_bytes < 2.1 * feeds["pk"].nbytes, usage
        for actual, expected in zip([y, *caches], run_shared(on_cpu(proto), feeds), strict=True):
            assert_close(actual.numpy(), expected.numpy())""")


@pytest.mark.warns("too large or too small for float16")
@pytest.mark.parametrize("scale", [300, 1e-4])
def test_a_repeated_run_writes_only_the_rows_that_its_right_values_choose(scale, half_activations):
    feeds = {"x": rand(4, 64) * scale / 3, "cache": rand(4, 16, 64), "new": rand(4, 1, 64)}
    feeds = {name: array.astype(np.float16) for name, array in feeds.items()}
    body = """a = MatMul(x, w) scores = MatMul(a, v) slot = ArgMax<axis=1, keepdims=0>(scores)
        y = TensorScatter<axis=1>(cache, new, slot)"""
    w, v = (rand(64, 64) * scale).astype(np.float16), (rand(64, 16) / scale / 9).astype(np.float16)
    expected = feeds["cache"].copy()
    slots = (feeds["x"].astype(float) @ w @ v).argmax(1)
    expected[np.arange(4), slots] = feeds["new"][:, 0]
    session = on_opencl(untyped(body, feeds, opset=24, w=w, v=v)).session
    binding, values = (
        session.io_binding(),
        {n: ort.OrtValue.ortvalue_from_numpy(a) for n, a in feeds.items()},
    )
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_ortvalue_output("y", values["cache"])
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(values["cache"].numpy(), expected)
