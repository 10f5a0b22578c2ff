"""Where a pool's buffers come from: the driver, or an allocator of the user's."""

import ctypes
import mmap
import weakref
from collections.abc import Callable
from typing import Protocol

import numpy as np
import pyopencl as cl

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.runtime.devices import Device
from armnn_ep.runtime.memory import dma_buf
from armnn_ep.runtime.native import adopt_buffer, ffi, handle, opencl

SOURCES = ("malloc", "dma_buf")
HUGE_PAGE = 2**21  # bytes


class Allocator(Protocol):
    memory_source: str

    def allocate(self, size: int, alignment: int) -> int:
        """An address for "malloc", or a file descriptor for "dma_buf"."""

    def free(self, block: int, /) -> None: ...


_registered: dict[str, Allocator] = {}


def register_allocator(name: str, allocator: Allocator) -> None:
    """Makes an allocator available to sessions whose `allocator` option is this name."""
    source = getattr(allocator, "memory_source", None)
    if source == "dma_buf_protected":
        raise ArmNNError(
            "protected memory is not supported: inputs, outputs and errors pass through the host"
        )
    if source not in SOURCES:
        raise ArmNNError(
            f"an allocator's memory_source must be one of {', '.join(SOURCES)}, not {source!r}"
        )
    if missing := [
        method for method in ("allocate", "free") if not callable(getattr(allocator, method, None))
    ]:
        raise ArmNNError(f"the allocator has no method {missing[0]}")
    _registered[name] = allocator


def registered_allocator(name: str) -> Allocator:
    if name not in _registered:
        raise ArmNNError(
            f"no allocator is registered as {name!r}. The allocators are: {', '.join(_registered) or 'none'}"
        )
    return _registered[name]


class Memory:
    """An OpenCL buffer. When the last reference goes it is released, and then what lies under it."""

    def __init__(
        self, buffer: cl.Buffer, owner: object = None, free: Callable[[], None] = lambda: None
    ) -> None:
        self.buffer, self.bytes = buffer, int(buffer.size)
        self.exchange: Callable[[], None] = lambda: None  # with other devices that use the memory
        weakref.finalize(self, _release, buffer, [owner], free).atexit = False


def _release(buffer: cl.Buffer, owner: list[object], free: Callable[[], None]) -> None:
    buffer.release()
    owner.clear()
    free()


def from_driver(device: Device, size: int, host_visible: bool) -> Memory:
    if device.is_pocl_cpu and size >= 2 * HUGE_PAGE:
        # PoCL's own memory comes in small pages, each with a fault at its first use. NumPy asks
        # the system for huge ones.
        block = np.empty(size + HUGE_PAGE, np.uint8)
        return from_address(device, block.ctypes.data + -block.ctypes.data % HUGE_PAGE, size, block)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR * host_visible
    try:
        return Memory(cl.Buffer(device.context, flags, size))
    except cl.Error as error:
        raise ArmNNError(f"the device is out of memory for {size} more bytes ({error})") from None


def from_allocator(device: Device, allocator: Allocator, size: int) -> Memory:
    try:
        block = allocator.allocate(size, device.alignment)
    except Exception as error:
        raise ArmNNError(f"the allocator failed to give {size} bytes: {error!r}") from error
    is_file = allocator.memory_source == "dma_buf"
    if not isinstance(block, int) or block < (not is_file):
        raise ArmNNError(
            f"the allocator gave {block!r} for {size} bytes, which is no {'file descriptor' if is_file else 'address'}"
        )
    try:
        return (from_file if is_file else from_address)(
            device, block, size, free=lambda: allocator.free(block)
        )
    except BaseException:
        allocator.free(block)
        raise


def from_address(
    device: Device,
    address: int,
    size: int,
    owner: object = None,
    free: Callable[[], None] = lambda: None,
) -> Memory:
    if address % device.alignment:
        raise ArmNNError(f"memory at {address:#x} is not aligned to {device.alignment} bytes")
    error = ffi.new("int32_t *")
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
    raw = opencl.clCreateBuffer(
        handle(device.context), flags, size, ffi.cast("void *", address), error
    )
    if error[0]:
        raise ArmNNError(f"the driver cannot import this memory (OpenCL error {error[0]})")
    return Memory(adopt_buffer(raw), owner, free)


def from_file(
    device: Device, descriptor: int, size: int, free: Callable[[], None] = lambda: None
) -> Memory:
    if buffer := dma_buf.import_buffer(device, descriptor, size):
        return Memory(buffer, None, free)
    try:
        mapping = (ctypes.c_char * size).from_buffer(mmap.mmap(descriptor, size))
    except (OSError, ValueError) as failure:
        raise ArmNNError(
            f"cannot map {size} bytes of file descriptor {descriptor}; it may be protected, "
            f"read-only or too small ({failure})"
        ) from None
    access = dma_buf.HostAccess(descriptor)

    def end_and_free() -> None:
        access.end()
        free()

    try:
        memory = from_address(device, ctypes.addressof(mapping), size, mapping, end_and_free)
    except BaseException:
        access.end()
        raise
    memory.exchange = access.exchange
    return memory
