"""dma-bufs, with memfds for them and stand-ins for `cl_arm_import_memory` and for Linux's ioctl."""

import ctypes
import errno
import gc
import mmap
import os
import struct
import types

import pyopencl as cl
import pytest

import armnn_ep
from armnn_ep import ArmNNError, tensors
from armnn_ep.runtime.memory import dma_buf
from armnn_ep.runtime.native import ffi, opencl
from tests.runtime.test_memory import EXPECTED, MODEL, Recording, X, bound_run, with_device_tensors
from tests.support import assert_close

INVALID_OPERATION, INVALID_PROPERTY = -59, -64
START, END = 3, 7  # for reading and writing


@pytest.fixture
def descriptor():
    os.ftruncate(file := os.memfd_create("frame"), X.nbytes)
    os.pwrite(file, X.tobytes(), 0)
    yield file
    os.close(file)


@pytest.fixture
def driver(pretend, replace):
    state = types.SimpleNamespace(requests=[], mappings=[], error=0, takes_commands=True)
    imported = []

    @ffi.callback("void *(void *, uint64_t, intptr_t *, int *, size_t, int32_t *)")
    def import_memory(context, flags, properties, file, size, error):
        state.requests.append((flags, ffi.unpack(properties, 5), file[0], size))
        if state.error:
            return ffi.NULL
        state.mappings.append(mapping := mmap.mmap(file[0], size))
        address = ffi.cast("void *", ctypes.addressof(ctypes.c_char.from_buffer(mapping)))
        flags |= cl.mem_flags.USE_HOST_PTR
        raw = opencl.clCreateBuffer(context, flags, size, address, error)
        imported.append(cl.Buffer.from_int_ptr(int(ffi.cast("uintptr_t", raw))))  # never reused
        return raw

    def read(original, queue, memory, *rest):
        is_imported = int(ffi.cast("uintptr_t", memory)) in [each.int_ptr for each in imported]
        refuses = is_imported and not state.takes_commands
        return INVALID_OPERATION if refuses else original(queue, memory, *rest)

    def find(_original, _platform, name):
        return import_memory if ffi.string(name) == b"clImportMemoryARM" else ffi.NULL

    pretend(extensions=("cl_arm_import_memory", "cl_arm_import_memory_dma_buf"))
    replace("clGetExtensionFunctionAddressForPlatform", find)
    replace("clEnqueueReadBuffer", read)
    yield state
    gc.collect()


@pytest.fixture
def linux(monkeypatch):
    state = types.SimpleNamespace(syncs=[], errors=[])

    def ioctl(file, request, argument):
        assert request == 0x40086200 and os.fstat(file)
        if state.errors:
            raise OSError(state.errors.pop(), "refused")
        state.syncs.extend(struct.unpack("Q", argument))

    gc.collect()
    monkeypatch.setattr(dma_buf.host, "ioctl", ioctl)
    return state


def test_an_import_asks_the_driver_to_keep_the_host_consistent(driver, linux, descriptor):
    x = tensors.import_file(descriptor, X.shape)
    assert_close(bound_run(with_device_tensors(MODEL), x).numpy(), EXPECTED)
    tensors.sync(x)
    properties = [0x40B2, 0x40B4, 0x41E3, 1, 0]
    assert driver.requests == [(cl.mem_flags.READ_WRITE, properties, descriptor, X.nbytes)]
    assert not linux.syncs


@pytest.mark.parametrize(
    ("error", "takes_commands"), [(0, True), (0, False), (INVALID_PROPERTY, True)]
)
def test_a_session_runs_in_dma_bufs_with_any_version_of_the_extension(
    error, takes_commands, driver, linux
):
    driver.error, driver.takes_commands = error, takes_commands
    armnn_ep.register_allocator("heap", allocator := Recording("dma_buf"))
    session = with_device_tensors(MODEL, allocator="heap")
    assert_close(session.run(None, {"x": X})[0], EXPECTED)
    del session
    gc.collect()
    assert allocator.given == allocator.freed == len(driver.requests) > 0
    mapped = allocator.given * bool(error or not takes_commands)
    assert linux.syncs.count(START) == linux.syncs.count(END) == mapped


def test_a_read_only_file_is_not_imported(driver, descriptor):
    with (
        open(f"/proc/self/fd/{descriptor}", "rb") as file,
        pytest.raises(ArmNNError, match="read-only"),
    ):
        tensors.import_file(file.fileno(), X.shape)
    assert not driver.requests


def test_the_host_uses_a_mapping_only_between_a_start_and_an_end(linux, descriptor):
    linux.errors = [errno.EINTR, errno.EAGAIN]
    x = tensors.import_file(own := os.dup(descriptor), X.shape)
    os.close(own)
    assert linux.syncs == [START]
    with tensors.mapped(x) as array:
        assert linux.syncs == [START, END, START]
        assert_close(array, X)
    del x, array
    assert linux.syncs == [START, END] * 3


def test_a_sync_that_fails_is_an_error(linux, descriptor):
    x, linux.errors = tensors.import_file(descriptor, X.shape), [errno.EIO]
    with pytest.raises(ArmNNError, match="cannot synchronise a dma-buf"):
        tensors.sync(x)
