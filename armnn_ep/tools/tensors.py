"""OrtValues on an OpenCL device, for sessions on `ArmNNDeviceExecutionProvider`.

All take `device` (an index or part of a name; the best one by default). Copies and runs finish
before they return, so there is nothing to wait for.
"""

import contextlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import DTypeLike

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import DTYPES, Array
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.plugin.device_memory import next_allocation
from armnn_ep.plugin.registration import register
from armnn_ep.runtime.devices import Device, select_device
from armnn_ep.runtime.memory import device_tensors
from armnn_ep.runtime.memory.allocator import Allocation, PoolAllocator
from armnn_ep.runtime.memory.sources import from_address, from_file, registered_allocator
from armnn_ep.runtime.native import library
from armnn_ep.targets import target_for

OrtValue = Any


def empty(
    shape: Sequence[int],
    dtype: DTypeLike = np.float32,
    device: int | str | None = None,
    allocator: str | None = None,
) -> OrtValue:
    """A tensor that is not initialised. `allocator` is a name given to `register_allocator`."""
    chosen = _device(device)
    pool = PoolAllocator(chosen, registered_allocator(allocator)) if allocator else _pool(chosen)
    return _tensor(shape, dtype, chosen, pool.allocate)


def from_numpy(
    array: Array, device: int | str | None = None, allocator: str | None = None
) -> OrtValue:
    tensor = empty(array.shape, array.dtype, device, allocator)
    copy(tensor, array)
    return tensor


def import_array(array: Array, device: int | str | None = None) -> OrtValue:
    """A tensor in the array's own memory, which must be page-aligned. See `sync`."""
    if not (array.flags.c_contiguous and array.flags.writeable):
        raise ArmNNError("only a contiguous, writeable array can be imported")
    chosen = _device(device)
    return _tensor(
        array.shape,
        array.dtype,
        chosen,
        lambda size: Allocation(from_address(chosen, array.ctypes.data, size, array)),
    )


def import_file(
    descriptor: int,
    shape: Sequence[int],
    dtype: DTypeLike = np.float32,
    device: int | str | None = None,
) -> OrtValue:
    """A tensor in a dma-buf or another file that can be mapped. See `sync`."""
    chosen = _device(device)
    return _tensor(
        shape, dtype, chosen, lambda size: Allocation(from_file(chosen, descriptor, size))
    )


def bind_output(binding: Any, name: str, device: int | str | None = None) -> None:
    """Has the next run leave this output on the device, whatever its shape turns out to be."""
    # IOBinding.bind_output has no way to name a vendor.
    place = onnxruntime.OrtDevice.make("gpu", _device(device).info.index, library.VENDOR_ID)
    binding._iobinding.bind_output(name, place._get_c_device())


def copy(target: OrtValue | Array, source: OrtValue | Array) -> None:
    """Copies between two tensors, or a tensor and an array, of one shape and type."""
    source = np.asarray(source, order="C") if isinstance(source, np.ndarray) else source
    if isinstance(target, np.ndarray) and not (
        target.flags.c_contiguous and target.flags.writeable
    ):
        raise ArmNNError("the target must be a contiguous, writeable array")
    (to, shape, dtype), (origin, *layout) = _describe(target), _describe(source)
    if [shape, dtype] != layout:
        raise ArmNNError(f"cannot copy {layout[1]}{list(layout[0])} to {dtype}{list(shape)}")
    device_tensors.copy(to, origin, math.prod(shape) * dtype.itemsize)


@contextlib.contextmanager
def mapped(tensor: OrtValue) -> Iterator[Array]:
    """The tensor as an array to read and write. The array is valid only inside the `with`."""
    address, shape, dtype = _describe(tensor)
    if not math.prod(shape):
        yield np.empty(shape, dtype)
        return
    with device_tensors.mapped(address, math.prod(shape) * dtype.itemsize) as data:
        yield data.view(dtype).reshape(shape)


def sync(tensor: OrtValue) -> None:
    """Brings an imported tensor's host memory up to date. To change that memory, use `mapped`."""
    with mapped(tensor):
        pass


@cache
def _registered() -> None:
    register(device_tensors=True)


def _device(wanted: int | str | None) -> Device:
    return _selected(os.getenv("ARMNN_EP_DEVICE") if wanted is None else str(wanted))


_selected = cache(select_device)


@cache
def _pool(device: Device) -> PoolAllocator:
    target = target_for(device.info, Settings(), device.query)
    return PoolAllocator(device, host_visible=target.shares_only_its_own_memory)


def _describe(tensor: OrtValue | Array) -> tuple[int, tuple[int, ...], Any]:
    if isinstance(tensor, np.ndarray):
        return tensor.ctypes.data, tensor.shape, tensor.dtype
    return tensor.data_ptr(), tuple(tensor.shape()), DTYPES[tensor.element_type()]


def _tensor(
    shape: Sequence[int], dtype: DTypeLike, device: Device, allocate: Callable[[int], Allocation]
) -> OrtValue:
    _registered()
    size = math.prod(shape) * np.dtype(dtype).itemsize
    allocation = allocate(size) if size else None  # here, where a failure can be raised
    token = next_allocation.set(allocation)
    try:
        return onnxruntime.OrtValue.ortvalue_from_shape_and_type(
            list(shape), np.dtype(dtype).type, "gpu", device.info.index, library.VENDOR_ID
        )
    finally:
        next_allocation.reset(token)
