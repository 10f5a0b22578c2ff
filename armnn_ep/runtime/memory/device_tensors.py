"""The memory of OrtValues on the device.

ONNX Runtime does arithmetic on the pointers that an allocator returns, so each buffer gets a range
of made-up addresses. `transfers.c` turns one back into a buffer and an offset.
"""

import contextlib
from collections.abc import Iterator
from functools import cache

import numpy as np
import pyopencl as cl

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Array
from armnn_ep.runtime.devices import Device
from armnn_ep.runtime.memory.allocator import Allocation
from armnn_ep.runtime.native import ffi, handle, library

_slots: dict[int, tuple[Device, Allocation]] = {}
_free_slots = list(reversed(range(library.DEVICE_SLOTS)))


def publish(device: Device, allocation: Allocation) -> int:
    """Returns the address, and keeps the allocation until it is withdrawn."""
    try:
        slot = _free_slots.pop()
    except IndexError:
        raise ArmNNError(
            f"there cannot be more than {library.DEVICE_SLOTS} device tensors"
        ) from None
    _slots[slot], library.replay_device_buffers[slot] = (device, allocation), allocation.slot[0]
    library.replay_device_queues[slot] = handle(_queue(device))
    return int(library.DEVICE_TAG << library.TAG_SHIFT | slot << library.SLOT_SHIFT)


def withdraw(address: int) -> None:
    slot = _slot_of(address)
    if slot is not None:
        del _slots[slot]
        _free_slots.append(slot)


def copy(target: int, source: int, size: int) -> None:
    """Between any two addresses, of which one is on a device."""
    if error := library.transfer_tensor(
        ffi.cast("void *", target), ffi.cast("void *", source), size
    ):
        raise ArmNNError(ffi.string(error).decode().removeprefix("armnn_ep: "))


@contextlib.contextmanager
def mapped(address: int, size: int) -> Iterator[Array]:
    slot = _slot_of(address)
    if slot is None:
        raise ArmNNError("this is not a device tensor")
    (device, allocation), offset = _slots[slot], address % (1 << library.SLOT_SHIFT)
    flags = cl.map_flags.READ | cl.map_flags.WRITE
    data = cl.enqueue_map_buffer(
        _queue(device), allocation.buffer, flags, offset, (size,), np.uint8
    )[0]
    try:
        allocation.memory.exchange()
        yield data
        allocation.memory.exchange()
    finally:
        data.base.release(_queue(device)).wait()


def _slot_of(address: int) -> int | None:
    tag, slot = divmod(address >> library.SLOT_SHIFT, library.DEVICE_SLOTS)
    return slot if tag == library.DEVICE_TAG else None


@cache
def _queue(device: Device) -> cl.CommandQueue:
    return cl.CommandQueue(device.context)
