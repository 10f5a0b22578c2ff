"""ONNX Runtime's allocator and data-transfer interfaces, for the provider with device tensors."""

from contextvars import ContextVar
from functools import cache
from typing import Any

from armnn_ep.plugin.api import get, ort
from armnn_ep.runtime.devices import Device, all_devices
from armnn_ep.runtime.memory import device_tensors
from armnn_ep.runtime.memory.allocator import Allocation, PoolAllocator
from armnn_ep.runtime.native import library

_GPU, _DEFAULT_MEMORY, _DEVICE_ALLOCATOR = 1, 0, 0

# Lets a helper supply the memory of the next tensor that this thread makes.
next_allocation: ContextVar[Allocation | None] = ContextVar("next_allocation", default=None)


@cache
def memory_info(index: int) -> Any:
    return get(
        ort.CreateMemoryInfo_V2,
        b"OpenCL",
        _GPU,
        library.VENDOR_ID,
        index,
        _DEFAULT_MEMORY,
        0,
        _DEVICE_ALLOCATOR,
    )


@cache
def shared_pool(device: Device) -> PoolAllocator:
    """The pool for tensors that belong to no session."""
    return PoolAllocator(device)


def device_of(info: Any) -> Device:
    return all_devices()[get(ort.MemoryInfoGetId, info, kind="int")]  # type: ignore[no-any-return]


def allocate(pool: PoolAllocator, size: int) -> int:
    return device_tensors.publish(pool.device, next_allocation.get() or pool.allocate(size))
