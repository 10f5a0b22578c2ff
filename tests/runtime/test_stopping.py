"""Runs that the caller terminates, and commands that the driver fails."""

import threading

import numpy as np
import onnxruntime as ort
import pytest

import armnn_ep
from armnn_ep import tensors
from armnn_ep.runtime.native import ffi
from tests.support import EP, RUSTICL, assert_close, assert_matches, i64, on_cpu, rand, untyped
from tests.test_load import slow_model, slow_session


@pytest.mark.parametrize("victim", [0, 1])
def test_a_kernel_that_the_driver_kills_is_an_error_and_the_next_run_works(
    victim, replace, monkeypatch
):
    feeds, events, doomed = {"x": rand(5, 8)}, [], [victim]
    proto = untyped("h = MatMul(x, w) y = MatMul(h, w)", feeds, w=rand(8, 8) / 4)
    session = assert_matches(proto, feeds, target="generic").session

    def launch(original, *arguments):
        error = original(*arguments)
        events.append(ffi.cast("void **", arguments[-1])[0])
        return error

    def status(original, event, what, size, value, returned):
        error = original(event, what, size, value, returned)
        if doomed and event == events[victim % len(events)]:
            ffi.cast("int32_t *", value)[0] = -14
        return error

    replace("clEnqueueNDRangeKernel", launch)
    replace("clGetEventInfo", status)
    with pytest.raises(Exception, match=r"failed to run a kernel.*-14"):
        session.run(None, feeds)
    doomed.clear()
    assert_close(session.run(None, feeds)[0], on_cpu(proto).run(None, feeds)[0])


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_size_that_cannot_be_read_from_the_device_is_an_error(is_warm, replace):
    armnn_ep.register(device_tensors=True)
    proto = untyped("y = ConstantOfShape(n)", {"n": i64(3)}, dynamic=False)
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = ort.InferenceSession(
        proto.SerializeToString(), options, providers=["ArmNNDeviceExecutionProvider"]
    )
    binding = session.io_binding()
    binding.bind_ortvalue_input("n", tensors.from_numpy(i64(3)))
    tensors.bind_output(binding, "y")
    if is_warm:
        session.run_with_iobinding(binding)
    replace("clEnqueueReadBuffer", lambda *_: -30)
    with pytest.raises(Exception, match="OpenCL error -30"):
        session.run_with_iobinding(binding)


def test_a_count_that_cannot_be_read_from_the_device_is_an_error(replace):
    feeds = {"x": rand(9)}
    session = assert_matches(untyped("y = NonZero(x)", feeds), feeds).session
    replace("clEnqueueReadBuffer", lambda *_: -30)
    with pytest.raises(Exception, match="OpenCL error -30"):
        session.run(None, feeds)


def terminated_after(seconds):
    options = ort.RunOptions()
    options.log_severity_level = 4
    threading.Timer(seconds, setattr, (options, "terminate", True)).start()
    return options


def test_terminate_stops_its_own_run_only():
    session, short, long = slow_session()
    expected, results, is_done = session.run(None, short)[0], [], threading.Event()

    def serve():
        while not is_done.is_set():
            results.append(session.run(None, short)[0])

    (other := threading.Thread(target=serve)).start()
    with pytest.raises(Exception, match="armnn_ep: exiting due to the terminate flag"):
        session.run(None, long, terminated_after(2))
    assert other.is_alive()
    is_done.set()
    other.join()
    assert results and all(np.array_equal(result, expected) for result in results)


def test_terminate_stops_a_run_in_parallel_execution():
    proto, _, long = slow_model()
    options = ort.SessionOptions()
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    session = ort.InferenceSession(proto.SerializeToString(), options, providers=[EP])
    with pytest.raises(Exception, match="armnn_ep: exiting due to the terminate flag"):
        session.run(None, long, terminated_after(2))


@pytest.mark.parametrize("victim", [0, 1, 2])
def test_a_killed_job_that_the_driver_calls_complete_is_an_error(victim, replace, pretend):
    """As under Rusticl. The job's last work-group never runs, and later jobs do."""
    pretend(**RUSTICL)
    feeds, launched = {"x": rand(300, 40), "at": np.arange(300) % 7}, []
    body = "h = MatMul(x, w) s = Softmax(h) y = CumSum(s, axis) z = Gather(y, at)"
    proto = untyped(body, feeds, "z", w=rand(40, 40) / 8, axis=np.int64(0))
    ours = assert_matches(proto, feeds, feeds)

    def launch(original, queue, kernel, rank, offset, items, group, *rest):
        launched.append(kernel)
        count = items[0] - group[0] * (len(launched) == victim + 1)
        if not count:
            return 0
        return original(queue, kernel, rank, offset, ffi.new("size_t *", count), group, *rest)

    replace("clEnqueueNDRangeKernel", launch)
    with pytest.raises(Exception, match="killed a kernel"):
        ours.session.run(None, feeds)
    assert_close(ours.session.run(None, feeds)[0], on_cpu(proto).run(None, feeds)[0])


@pytest.mark.parametrize("lacking", ["input", "output", "pool"])
def test_device_tensors_that_get_no_memory_fail_the_run(lacking):
    class Scarce:
        memory_source, blocks, is_full = "malloc", [], False

        def allocate(self, size, alignment):
            if self.is_full:
                raise MemoryError("my pool is full")
            self.blocks.append(block := np.empty(size + alignment, np.uint8))
            return block.ctypes.data + -block.ctypes.data % alignment

        def free(self, address):
            pass

    armnn_ep.register(device_tensors=True)
    armnn_ep.register_allocator(lacking, scarce := Scarce())
    small, large = ({"x": rand(n), "n": i64(2, n)} for n in (4, 2**20))
    if lacking == "output":
        large = small | {"n": i64(2**20, 4)}
    proto = untyped("y = Expand(x, n)", small)
    options = {"memory_limit": "1MiB"} if lacking == "pool" else {"allocator": lacking}
    session = ort.InferenceSession(
        proto.SerializeToString(), providers=[("ArmNNDeviceExecutionProvider", options)]
    )
    session.run(None, small)
    scarce.is_full = True
    with pytest.raises(Exception, match=r"my pool is full|out of device memory"):
        session.run(None, large)
    scarce.is_full = False
    assert_close(session.run(None, small)[0], on_cpu(proto).run(None, small)[0])
