"""Packs constants and keeps one copy of each form on the device."""

import weakref
from collections.abc import Mapping

import numpy as np
import pyopencl as cl

from armnn_ep.ir.graph import Array
from armnn_ep.ir.plan import Weight
from armnn_ep.ir.tensors import Constant
from armnn_ep.runtime.allocator import Allocation, PoolAllocator


def pack(weight: Weight, constants: Mapping[str, Constant]) -> Array:
    if not weight.source:
        return np.zeros(weight.shape, np.uint8)
    flat = constants[weight.source].array.reshape(-1)
    strides = [stride * flat.itemsize for stride in weight.strides]
    view = np.lib.stride_tricks.as_strided(
        flat[weight.offset :], weight.shape, strides, writeable=False
    )
    if weight.panels:
        batch, depth, columns = weight.panels
        view = view.reshape(weight.panels)
        if spare := -columns % weight.width:
            view = np.pad(view, ((0, 0), (0, 0), (0, spare)))
        view = view.reshape(batch, depth, -1, weight.width).swapaxes(1, 2)
    return np.ascontiguousarray(view, np.float16 if weight.half else None)


class Weights:
    """Shared by a partition's Plans."""

    def __init__(self, context: cl.Context, allocator: PoolAllocator) -> None:
        self._queue, self._allocator = cl.CommandQueue(context), allocator
        self._uploaded: weakref.WeakValueDictionary[Weight, Allocation] = (
            weakref.WeakValueDictionary()
        )

    def upload(self, weight: Weight, constants: Mapping[str, Constant]) -> Allocation:
        if (allocation := self._uploaded.get(weight)) is None:
            packed = pack(weight, constants)
            allocation = self._allocator.allocate(packed.nbytes)
            if packed.nbytes:
                cl.enqueue_copy(self._queue, allocation.buffer, packed)
                self._queue.finish()  # Other queues read it.
            self._uploaded[weight] = allocation
        return allocation
