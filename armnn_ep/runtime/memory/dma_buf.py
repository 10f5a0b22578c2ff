"""Linux's dma-bufs: imported through `cl_arm_import_memory`, or kept coherent by the host."""

import contextlib
import errno
import os
import struct

import pyopencl as cl

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.runtime import host
from armnn_ep.runtime.devices import Device
from armnn_ep.runtime.native import adopt_buffer, ffi, handle, opencl

_IMPORT = "void *(*)(void *, uint64_t, intptr_t *, int *, size_t, int32_t *)"
_TYPE, _TYPE_DMA_BUF, _CONSISTENCY_WITH_HOST = 0x40B2, 0x40B4, 0x41E3
_IOCTL_SYNC, _SYNC_READ_WRITE, _SYNC_END = 0x40086200, 3, 4  # linux/dma-buf.h


def import_buffer(device: Device, descriptor: int, size: int) -> cl.Buffer | None:
    """None unless the driver makes one that works like any other buffer."""
    if "cl_arm_import_memory_dma_buf" not in device.info.extensions or not _is_writable(descriptor):
        return None
    platform = handle(device.raw.platform)
    address = opencl.clGetExtensionFunctionAddressForPlatform(platform, b"clImportMemoryARM")
    if not address:
        return None
    raw = ffi.cast(_IMPORT, address)(
        handle(device.context),
        cl.mem_flags.READ_WRITE,
        [_TYPE, _TYPE_DMA_BUF, _CONSISTENCY_WITH_HOST, True, 0],
        [descriptor],
        size,
        ffi.NULL,
    )
    return buffer if raw and _takes_commands(device, buffer := adopt_buffer(raw)) else None


def _is_writable(descriptor: int) -> bool:
    """An import of a read-only one would succeed, and stay read-only."""
    with contextlib.suppress(OSError, ValueError):
        return host.is_open_to_write(descriptor)
    return False


def _takes_commands(device: Device, buffer: cl.Buffer) -> bool:
    """Before version 1.1 of the extension only kernels may use it, and no copy, fill or map."""
    queue, byte = cl.CommandQueue(device.context), ffi.new("char *")
    return not opencl.clEnqueueReadBuffer(
        handle(queue), handle(buffer), True, 0, 1, byte, 0, ffi.NULL, ffi.NULL
    )


class HostAccess:
    """Tells Linux that the host uses a mapping of the file, whose caches other devices do not see."""

    def __init__(self, descriptor: int) -> None:
        _sync(descriptor, 0)
        self._descriptor = os.dup(descriptor)  # The caller may close its own.

    def exchange(self) -> None:
        """Shows other devices what the host wrote, and the host what they wrote."""
        _sync(self._descriptor, _SYNC_END)
        _sync(self._descriptor, 0)

    def end(self) -> None:
        with contextlib.suppress(ArmNNError):  # Nobody is left to tell.
            _sync(self._descriptor, _SYNC_END)
        os.close(self._descriptor)


def _sync(descriptor: int, flags: int) -> None:
    while True:
        try:
            host.ioctl(descriptor, _IOCTL_SYNC, struct.pack("Q", _SYNC_READ_WRITE | flags))
            return
        except (InterruptedError, BlockingIOError):
            continue
        except OSError as error:
            if error.errno in (errno.ENOTTY, errno.EINVAL, errno.ENOSYS):  # It is no dma-buf.
                return
            raise ArmNNError(f"cannot synchronise a dma-buf with the host ({error})") from None
