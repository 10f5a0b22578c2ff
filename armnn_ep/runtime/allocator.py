"""Device memory for one session."""

import threading
import weakref
from collections import deque

import pyopencl as cl

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.runtime.native import ffi, handle

GRANULE = 256  # bytes
LOOSEST_FIT = 1.5


class Allocation:
    """Returns to its pool when the last reference goes."""

    def __init__(self, buffer: cl.Buffer) -> None:
        self.buffer, self.bytes = buffer, buffer.size
        self.slot = ffi.new("void **", handle(buffer))


class PoolAllocator:
    """Keeps freed buffers for reuse, but never more bytes of them than are in use."""

    def __init__(self, context: cl.Context) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._free: list[cl.Buffer] = []
        self._returned: deque[cl.Buffer] = deque()  # A finalizer may run while the lock is held.
        self._used = 0

    def allocate(self, size: int) -> Allocation:
        size = -(-max(size, 1) // GRANULE) * GRANULE
        with self._lock:
            while self._returned:
                self._free.append(self._returned.popleft())
                self._used -= self._free[-1].size
            fitting = [buffer for buffer in self._free if size <= buffer.size <= size * LOOSEST_FIT]
            if fitting:
                buffer = min(fitting, key=lambda buffer: buffer.size)
                self._free.remove(buffer)
            else:
                while sum(buffer.size for buffer in self._free) > self._used:
                    self._free.pop(0)
                buffer = self._create(size)
            self._used += buffer.size
        allocation = Allocation(buffer)
        weakref.finalize(allocation, self._returned.append, buffer).atexit = False
        return allocation

    def _create(self, size: int) -> cl.Buffer:
        try:
            return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
        except cl.Error as error:
            if not self._free:
                raise ArmNNError(
                    f"cannot allocate {size} bytes of device memory: {error}"
                ) from None
        self._free.clear()
        return self._create(size)
