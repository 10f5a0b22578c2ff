"""Device memory for one session."""

import bisect
import weakref
from collections import deque
from dataclasses import dataclass

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.runtime.devices import Device
from armnn_ep.runtime.memory.sources import Allocator, Memory, from_allocator, from_driver
from armnn_ep.runtime.native import ffi, handle, library
from armnn_ep.runtime.workers.threads import Lock, RLock

GRANULE = 256  # bytes
LOOSEST_FIT = 1.5


@dataclass(frozen=True)
class MemoryUsage:
    current_bytes: int  # held from the driver or a user's allocator, in use or pooled
    peak_bytes: int
    bytes_to_device: int  # of inputs, outputs and device tensors, since the process began
    bytes_from_device: int


class _Meter:
    def __init__(self) -> None:
        self.current = self.peak = 0
        self._lock = RLock()  # A finalizer may run while it is held.

    def add(self, size: int) -> None:
        with self._lock:
            self.current += size
            self.peak = max(self.peak, self.current)

    def track(self, memory: Memory) -> None:
        self.add(memory.bytes)
        weakref.finalize(memory, self.add, -memory.bytes).atexit = False


_all_pools = _Meter()


def memory_usage() -> MemoryUsage:
    """Of all sessions and device tensors of this process."""
    return MemoryUsage(_all_pools.current, _all_pools.peak, *library.replay_bytes_copied)


class Allocation:
    """Returns to its pool when the last reference goes."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self.buffer, self.bytes = memory, memory.buffer, memory.bytes
        self.slot = ffi.new("void **", handle(memory.buffer))


class PoolAllocator:
    """Keeps freed buffers for reuse, but takes no more while it keeps more than are in use."""

    def __init__(
        self,
        device: Device,
        source: Allocator | None = None,
        limit: int | None = None,
        host_visible: bool = False,
    ) -> None:
        """`host_visible` is for a driver that shares with the host only what it allocates for that."""
        self.host_visible = host_visible
        self.meter, self.device, self._source = _Meter(), device, source
        self.limit = min(limit or device.info.global_memory, device.info.global_memory)
        self._lock = Lock()
        self._free: list[Memory] = []  # by size
        self._free_bytes = 0
        self._returned: deque[Memory] = deque()  # A finalizer may run while the lock is held.

    def allocate(self, size: int) -> Allocation:
        size = -(-max(size, 1) // GRANULE) * GRANULE
        with self._lock:
            self._collect()
            best = bisect.bisect_left(self._free, size, key=_size)
            fits = best < len(self._free) and self._free[best].bytes <= size * LOOSEST_FIT
            allocation = Allocation(self._take(best) if fits else self._create(size))
        weakref.finalize(
            allocation, _give_back, weakref.ref(self), allocation.memory
        ).atexit = False
        return allocation

    def release_pool(self) -> None:
        with self._lock:
            self._collect()
            self._free, self._free_bytes = [], 0

    def _collect(self) -> None:
        while self._returned:
            self._free_bytes += self._returned[0].bytes
            bisect.insort(self._free, self._returned.popleft(), key=_size)

    def _take(self, position: int) -> Memory:
        self._free_bytes -= self._free[position].bytes
        return self._free.pop(position)

    def _create(self, size: int) -> Memory:
        if size > self.device.info.max_buffer:
            raise ArmNNError(
                f"{size} bytes exceed the device's largest buffer, {self.device.info.max_buffer}"
            )
        while self._free and (
            2 * self._free_bytes > self.meter.current or self.meter.current + size > self.limit
        ):
            self._take(0)
        if self.meter.current + size > self.limit:
            raise ArmNNError(
                f"out of device memory: {size} more bytes, after {self.meter.current}, exceed "
                f"the memory_limit of {self.limit}"
            )
        try:
            memory = (
                from_allocator(self.device, self._source, size)
                if self._source
                else from_driver(self.device, size, self.host_visible)
            )
        except ArmNNError:
            if not self._free:
                raise
            self._free, self._free_bytes = [], 0
            return self._create(size)
        self.meter.track(memory)
        _all_pools.track(memory)
        return memory


def _size(memory: Memory) -> int:
    return memory.bytes


def _give_back(pool: "weakref.ref[PoolAllocator]", memory: Memory) -> None:
    if owner := pool():
        owner._returned.append(memory)
