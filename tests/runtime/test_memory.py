"""Allocators, imported memory and device tensors."""

import ctypes
import gc
import mmap
import os

import numpy as np
import onnxruntime as ort
import pyopencl as cl
import pytest

import armnn_ep
from armnn_ep import ArmNNError, tensors
from armnn_ep.ir.scalars import Scalar
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.devices import select_device
from armnn_ep.runtime.memory import device_tensors
from armnn_ep.runtime.replay import stream
from tests.support import (
    assert_close,
    assert_matches,
    i64,
    model,
    on_cpu,
    on_opencl,
    plans,
    rand,
    untyped,
)

WEIGHT = rand(64, 64) / 8
MODEL = model(
    "(float[N,64] x) => (float[N,64] y) { a = MatMul(x, w) b = Softmax(a) "
    "c = MatMul(b, w) d = Softmax(c) y = MatMul(d, w) }",
    w=WEIGHT,
)
X = rand(48, 64)
EXPECTED = on_cpu(MODEL).run(None, {"x": X})[0]


class Recording:
    """Hands out anonymous mappings, or memfds standing in for dma-bufs."""

    def __init__(self, source, shift=0, fails_after=None):
        self.memory_source, self.shift, self.fails_after = source, shift, fails_after
        self.live, self.given, self.freed = {}, 0, 0

    def allocate(self, size, alignment):
        if self.fails_after is not None and self.given >= self.fails_after:
            raise MemoryError("the pool is dry")
        self.given += 1
        if self.memory_source == "dma_buf":
            os.ftruncate(block := os.memfd_create("tensor"), size)
            self.live[block] = mmap.mmap(block, size)
        else:
            mapping = mmap.mmap(-1, size + alignment)
            block = ctypes.addressof(ctypes.c_char.from_buffer(mapping)) + self.shift
            self.live[block] = mapping
        return block

    def free(self, block):
        self.freed += 1
        self.live.pop(block).close()
        if self.memory_source == "dma_buf":
            os.close(block)


def with_device_tensors(proto, **options):
    armnn_ep.register(device_tensors=True)
    settings = ort.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return ort.InferenceSession(
        proto.SerializeToString(), settings, providers=[("ArmNNDeviceExecutionProvider", options)]
    )


def bound_run(session, x, y=None):
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    tensors.bind_output(binding, "y") if y is None else binding.bind_ortvalue_output("y", y)
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0]


def copied():
    usage = armnn_ep.memory_usage()
    return np.array([usage.bytes_to_device, usage.bytes_from_device])


def page_aligned(array, shift=0):
    aligned = np.frombuffer(
        mmap.mmap(-1, array.nbytes + shift), array.dtype, array.size, shift
    ).reshape(array.shape)
    aligned[...] = array
    return aligned


@pytest.mark.parametrize("source", ["malloc", "dma_buf"])
def test_all_memory_comes_from_the_users_allocator_and_is_freed_once(source, monkeypatch):
    """ExternallyManagedMemory"""
    monkeypatch.setattr("armnn_ep.runtime.memory.allocator.from_driver", None)
    armnn_ep.register_allocator("mine", allocator := Recording(source))
    session = with_device_tensors(MODEL, allocator="mine")
    session.run(None, {"x": rand(3, 64)})
    x = tensors.from_numpy(X, allocator="mine")
    y = bound_run(session, x)
    assert_close(y.numpy(), EXPECTED)
    if select_device(None).info.unified_memory:  # Elsewhere the driver may keep its own copy.
        assert any(WEIGHT[0, :8].tobytes() in mapping[:] for mapping in allocator.live.values())
    del session, x, y
    gc.collect()
    assert allocator.given == allocator.freed > 3 and not allocator.live


def test_misaligned_memory_is_refused_and_given_back():
    armnn_ep.register_allocator("shifted", allocator := Recording("malloc", shift=8))
    with pytest.raises(Exception, match="is not aligned to"):
        on_opencl(MODEL, allocator="shifted").session.run(None, {"x": X})
    assert allocator.given == allocator.freed > 0
    with pytest.raises(ArmNNError, match="is not aligned to"):
        tensors.import_array(page_aligned(X, shift=4))


def test_protected_memory_is_refused(tmp_path):
    """ProtectedContentAllocation"""
    with pytest.raises(ArmNNError, match="protected memory is not supported"):
        armnn_ep.register_allocator("secure", Recording("dma_buf_protected"))
    (tmp_path / "file").write_bytes(bytes(4096))
    with (
        (tmp_path / "file").open("rb") as unwritable,
        pytest.raises(ArmNNError, match="may be protected"),
    ):
        tensors.import_file(unwritable.fileno(), [8])


def test_an_allocator_that_raises_fails_one_run():
    armnn_ep.register_allocator("dry", allocator := Recording("malloc", fails_after=2))
    session = on_opencl(MODEL, allocator="dry").session
    with pytest.raises(Exception, match=r"the allocator failed .*the pool is dry"):
        session.run(None, {"x": X})
    allocator.fails_after = None
    assert_close(session.run(None, {"x": X})[0], EXPECTED)


def test_memory_limit_fails_one_run():
    ours = assert_matches(MODEL, {"x": X}, memory_limit="256KiB")
    with pytest.raises(Exception, match="exceed the memory_limit of 262144"):
        ours.session.run(None, {"x": rand(4000, 64)})
    assert_close(ours.session.run(None, {"x": X})[0], EXPECTED)
    assert ours.provider.partitions[0].state.allocator.meter.peak <= 262144


def test_a_tensor_above_the_largest_buffer_is_refused(pretend):
    pretend(max_buffer=2**16)
    with pytest.raises(Exception, match="exceeds the device's largest buffer"):
        on_opencl(MODEL).session.run(None, {"x": rand(400, 64)})


def test_memory_goes_with_the_session():
    gc.collect()
    before = armnn_ep.memory_usage().current_bytes
    session = ort.InferenceSession(MODEL.SerializeToString(), providers=[armnn_ep.get_ep_name()])
    session.run(None, {"x": X})
    assert (
        armnn_ep.memory_usage().peak_bytes
        >= armnn_ep.memory_usage().current_bytes
        > before + WEIGHT.nbytes
    )
    del session
    assert armnn_ep.memory_usage().current_bytes == before


def live_expressions():
    gc.collect()
    return sum(type(each) is Scalar for each in gc.get_objects())


@pytest.mark.parametrize(
    "body",
    [
        "y = MatMul(x, w)",
        "r = Gather(w, i) y = Mul(x, r)",
        "r = Gather(x, i) y = MatMul(r, w)",
        "t = MatMul(x, w) v, j = TopK(t, k) y = GatherElements<axis=1>(x, j)",
    ],
)
def test_nothing_of_a_compilation_outlives_its_session(body, request):
    """Device memory goes at once, and the rest when Python next collects its garbage."""
    feeds = {"x": X, "i": np.arange(len(X)), "k": i64(3)}
    expressions, before = live_expressions(), armnn_ep.memory_usage().current_bytes
    gc.disable()
    request.addfinalizer(gc.enable)
    ours = assert_matches(untyped(body, feeds, w=WEIGHT), feeds)
    usage = armnn_ep.memory_usage()
    assert usage.peak_bytes >= usage.current_bytes > before + WEIGHT.nbytes
    del ours
    assert armnn_ep.memory_usage().current_bytes == before
    assert live_expressions() <= expressions


def test_the_pool_reuses_buffers():
    tensors.empty([1000])
    before = armnn_ep.memory_usage().current_bytes
    assert tensors.empty([990]).shape() == [990]
    assert armnn_ep.memory_usage().current_bytes == before


def test_tensors_share_a_block_in_space_and_in_time():
    """MultiAxisPacking and SingleAxisPacking: six tensors of one size take one block of two."""
    ours = assert_matches(MODEL, {"x": X})
    (stream,) = ours.provider.partitions[0]._streams.values()
    assert (
        len(plans(ours)[0].arenas) == 1 and X.nbytes < stream.native.arena_bytes[0] <= 4 * X.nbytes
    )


def test_weights_as_inputs_and_inputs_as_constants():
    """NonConstWeights and ConstantTensorsAsInputs"""
    assert_matches(
        untyped("y = Conv(x, w)", feeds := {"w": rand(4, 3, 2, 2)}, x=rand(1, 3, 5, 5)),
        feeds,
        {"w": rand(4, 3, 2, 2, seed=1)},
    )


def test_the_capabilities_say_what_these_tests_show():
    """AsyncExecution is in test_load.py."""
    assert [name for name, holds in armnn_ep.backend_capabilities().items() if not holds] == [
        "ProtectedContentAllocation"
    ]


def test_a_later_plan_repacks_a_weight_whose_host_copy_is_gone(draw_schedules):
    proto = model(
        "(float[N,64] x, float[M,64] z) => (float[N,M] y) { a = MatMul(x, w) t = Transpose(z) y = MatMul(a, t) }",
        w=WEIGHT,
    )
    ours = assert_matches(proto, {"x": X, "z": X})
    (partition,) = ours.provider.partitions
    assert partition.state.weights.host_bytes == 0
    draw_schedules(lambda options: options[-1])  # other panels
    assert_close(
        ours.session.run(None, feeds := {"x": X[:1], "z": X})[0], on_cpu(proto).run(None, feeds)[0]
    )
    np.testing.assert_array_equal(partition.state.weights.content("weight:w"), WEIGHT)


@pytest.mark.parametrize("limit", [{}, {"memory_limit": 2**26}])
def test_a_weight_that_kernels_read_only_transformed_leaves_the_host_unless_memory_is_limited(
    limit,
):
    weight, feeds = rand(64, 3, 3, 3), [{"x": rand(1, 3, 9, 9)}, {"x": rand(2, 3, 8, 8)}]
    ours = assert_matches(untyped("y = Conv(x, w)", feeds[0], w=weight), *feeds, **limit)
    assert len(plans(ours)) == 2
    assert ours.provider.partitions[0].state.weights.host_bytes == weight.nbytes * bool(limit)


def test_tensors_stay_on_the_device_between_runs_and_sessions():
    first, second, x = with_device_tensors(MODEL), with_device_tensors(MODEL), tensors.from_numpy(X)
    before = copied()
    y = bound_run(second, bound_run(first, x))
    assert (copied() == before).all()
    assert_close(y.numpy(), on_cpu(MODEL).run(None, {"x": EXPECTED})[0])


def test_one_tensor_as_input_and_output():
    proto = model("(float[64,64] x) => (float[64,64] y) { t = Transpose(x) y = Add(t, x) }")
    x = tensors.from_numpy(WEIGHT)
    bound_run(with_device_tensors(proto), x, x)
    assert_close(x.numpy(), WEIGHT + WEIGHT.T)


def test_device_tensors_as_sizes_and_with_sizes_from_data():
    proto = untyped(
        "r = Reshape(x, s) p = Relu(r) n = NonZero(p) y = Neg(n)",
        feeds := {"x": rand(12), "s": i64(3, 4)},
    )
    assert_close(with_device_tensors(proto).run(None, feeds)[0], on_cpu(proto).run(None, feeds)[0])


def test_map_and_copy():
    a, b, host = tensors.from_numpy(X), tensors.empty(X.shape), np.empty_like(X)
    with tensors.mapped(a) as array:
        array *= 2
    tensors.copy(b, a)
    tensors.copy(host, b)
    np.testing.assert_array_equal(host, 2 * X)
    with pytest.raises(ArmNNError, match=r"cannot copy float32\[48, 64\] to float32\[3\]"):
        tensors.copy(tensors.empty([3]), a)


def test_imported_tensors_are_bound_once_and_never_copied():
    """PreImportIOTensors"""
    os.ftruncate(descriptor := os.memfd_create("output"), X.nbytes)
    x, y = tensors.import_array(page_aligned(0 * X)), tensors.import_file(descriptor, X.shape)
    session, before = with_device_tensors(MODEL), copied()
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    for data in (2 * X, X):
        with tensors.mapped(x) as array:
            array[...] = data
        session.run_with_iobinding(binding)
    tensors.sync(y)
    assert_close(
        np.frombuffer(os.pread(descriptor, X.nbytes, 0), np.float32).reshape(X.shape), EXPECTED
    )
    assert (copied() == before).all()


@pytest.mark.parametrize("shift", [0, 4])
def test_shared_memory_copies_only_what_is_misaligned(shift):
    session, before = on_opencl(MODEL).session, copied()
    assert_close(session.run(None, {"x": page_aligned(X, shift)})[0], EXPECTED)
    shared = select_device(None).info.unified_memory
    assert (copied() - before).tolist() == [
        X.nbytes * bool(shift or not shared),
        X.nbytes * (not shared),
    ]


def test_a_driver_that_would_copy_the_hosts_memory_allocates_what_is_shared(monkeypatch, replace):
    monkeypatch.setattr(Target, "shares_only_its_own_memory", True)
    monkeypatch.setattr(tensors, "_pool", tensors._pool.__wrapped__)
    wrapped = []
    replace("clCreateBuffer", lambda original, *a: wrapped.append(a) or original(*a))
    session, before = with_device_tensors(MODEL), copied()
    x = tensors.empty(X.shape)
    with tensors.mapped(x) as array:
        array[...] = X
    y = bound_run(session, x)
    with tensors.mapped(y) as array:
        assert_close(array, EXPECTED)
    assert (copied() == before).all()
    for tensor in (x, y):
        _, allocation = device_tensors._slots[device_tensors._slot_of(tensor.data_ptr())]
        assert allocation.buffer.flags & cl.mem_flags.ALLOC_HOST_PTR

    assert_close(on_opencl(MODEL).session.run(None, {"x": page_aligned(X)})[0], EXPECTED)
    assert (copied() - before).tolist() == [X.nbytes, X.nbytes] and not wrapped


def test_large_tensors_pass_through_pinned_memory(pretend):
    pretend(unified_memory=False)
    feeds = [{"x": rand(n), "z": rand(3)} for n in (1_500_001, 5, 2_000_003)]
    assert_matches(untyped("y = Neg(x) w = Abs(z)", feeds[0], "y w"), *feeds)


def test_a_cache_on_the_device_costs_no_bytes_per_token():
    """The generation example, on a model with SmolLM2's interface."""
    from examples.generate_text import generate

    proto = model(
        """(int64[1,S] input_ids, int64[1,S] position_ids, int64[1,T] attention_mask,
            float[1,1,P,8] "past_key_values.0.key")
                     => (float[1,1,50] logits, float[1,1,?,8] "present.0.key") {
        e = Gather(table, input_ids) n = Unsqueeze(e, one) "present.0.key" = Concat<axis=2>("past_key_values.0.key", n)
        m = ReduceMean<keepdims=0>("present.0.key", two) logits = MatMul(m, head) }""",
        table=rand(50, 8),
        head=rand(8, 50),
        one=i64(1),
        two=i64(2),
    )
    tokens, moved, before = [3, 4], [], copied()
    for token in generate(with_device_tensors(proto), [3, 4], 20):
        assert token == (rand(50, 8)[tokens].mean(0) @ rand(8, 50)).argmax()
        moved.append(tuple(copied() - before))
        tokens, before = [*tokens, token], copied()
    assert all(
        sent <= 8 * (2 + total) and fetched == 4 * 50
        for total, (sent, fetched) in enumerate(moved[1:], 3)
    )


@pytest.mark.parametrize("options", [{}, {"shapes": "N=2..4096"}], ids=["default", "named sizes"])
def test_arenas_shrink_once_runs_stay_small_unless_the_sizes_were_named(options, monkeypatch):
    monkeypatch.setattr(stream, "LARGE_ARENAS", 2**16)
    proto = model("(float[N,64] x) => (float[N,64] y) { y = Relu(x) }")
    ours = on_opencl(proto, **options)
    meter = ours.provider.partitions[0].state.allocator.meter

    def held_after(rows, times):
        for _ in range(times):
            assert_close(ours.session.run(None, {"x": (x := rand(rows, 64))})[0], x.clip(0))
        return meter.current

    large = held_after(4096, 1)
    assert held_after(2, 10) == held_after(4096, 1) == held_after(2, 10) == large
    assert (held_after(2, 10) < large / 10) == (not options)
    assert held_after(4096, 1) >= 2 * 4096 * 64 * 4
