"""A session's constants: packed, with one copy of each form on the device and none on the host."""

import math
import threading
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyopencl as cl

from armnn_ep.ir.graph import Array, DType
from armnn_ep.ir.plan import Weight
from armnn_ep.runtime.allocator import Allocation, PoolAllocator

SMALL = 4096  # bytes; compiling reads such constants often, so they stay on the host


def _view(weight: Weight, flat: Array) -> Array:
    strides = [stride * flat.itemsize for stride in weight.strides]
    return np.lib.stride_tricks.as_strided(flat[weight.offset :], weight.shape, strides)


def pack(weight: Weight, content: Array) -> Array:
    view = _view(weight, content.reshape(-1))
    if weight.panels:
        batch, k, columns = weight.panels
        view = view.reshape(weight.panels)
        if spare := -columns % weight.width:
            view = np.pad(view, ((0, 0), (0, 0), (0, spare)))
        shape = batch, k // weight.k_vector, weight.k_vector, -1, weight.width
        view = view.reshape(shape).transpose(0, 3, 1, 4, 2)
    return np.ascontiguousarray(view, np.float16 if weight.half else None)


def unpack(weight: Weight, data: Array, shape: tuple[int, ...], dtype: DType) -> Array:
    packed = data.view(dtype)
    if weight.panels:
        batch, k, columns = weight.panels
        panels = (
            batch,
            -(-columns // weight.width),
            k // weight.k_vector,
            weight.width,
            weight.k_vector,
        )
        packed = (
            packed[: math.prod(panels)]
            .reshape(panels)
            .transpose(0, 2, 4, 1, 3)
            .reshape(batch, k, -1)[..., :columns]
            .reshape(-1)
        )
    content = np.empty(shape, dtype)
    _view(weight, content.reshape(-1))[...] = packed[: content.size].reshape(weight.shape)
    return content


def _holds_all(weight: Weight, count: int) -> bool:
    covered = 1
    for stride, extent in sorted(zip(weight.strides, weight.shape, strict=True)):
        covered = covered * extent if stride == covered else 0
    return covered == count and weight.offset == 0


@dataclass
class _Constant:
    shape: tuple[int, ...]
    dtype: DType
    home: Array | tuple[Weight, Allocation]


class Weights:
    def __init__(self, allocator: PoolAllocator) -> None:
        self._queue, self._allocator = cl.CommandQueue(allocator.device.context), allocator
        self._constants: dict[str, _Constant] = {}
        self._uploaded: weakref.WeakValueDictionary[Weight, Allocation] = (
            weakref.WeakValueDictionary()
        )
        self._lock = threading.RLock()

    @property
    def host_bytes(self) -> int:
        return sum(
            c.home.nbytes for c in self._constants.values() if isinstance(c.home, np.ndarray)
        )

    def add(self, name: str, content: Array) -> str:
        """Keeps a copy, and returns its name here: bodies may use one name for different constants."""
        while (known := self._constants.get(name)) is not None:
            if (known.shape, known.dtype) == (content.shape, content.dtype) and self.content(
                name
            ).tobytes() == content.tobytes():
                return name
            name += "'"
        self._constants[name] = _Constant(content.shape, content.dtype, content.copy())
        return name

    def content(self, name: str) -> Array:
        constant = self._constants[name]
        if isinstance(home := constant.home, np.ndarray):
            return home
        return unpack(home[0], self.read(home[1]), constant.shape, constant.dtype)

    def read(self, allocation: Allocation) -> Array:
        data = np.empty(allocation.bytes, np.uint8)
        cl.enqueue_copy(self._queue, data, allocation.buffer).wait()
        return data

    def upload(self, weight: Weight, packed: Callable[[Weight], Array]) -> Allocation:
        form = replace(weight, texels=0)  # An image only views it.
        with self._lock:
            if (allocation := self._uploaded.get(form)) is None:
                data = (
                    packed(weight)
                    if weight.source
                    else pack(weight, np.arange(256, dtype=np.uint8))
                )
                allocation = self._allocator.allocate(data.nbytes)
                if data.nbytes:
                    cl.enqueue_copy(self._queue, allocation.buffer, data).wait()
                    self._queue.finish()  # Other queues read it.
                self._uploaded[form] = allocation
            return allocation

    def drop_host_copies(self, uploaded: Iterable[tuple[Weight, Allocation]]) -> None:
        """Of those that one of these forms holds whole and exactly."""
        for weight, allocation in uploaded:
            content = self._large_host_copy(weight.source)
            if content is not None and not weight.half and _holds_all(weight, content.size):
                self._constants[weight.source].home = weight, allocation

    def move_to_device(self, names: Iterable[str]) -> None:
        """Those that are there only transformed or in parts, since a later Plan may need another form."""
        for name in names:
            if (content := self._large_host_copy(name)) is not None:
                weight = Weight(name, 0, (content.size,), (1,))
                self._constants[name].home = (
                    weight,
                    self.upload(weight, partial(pack, content=content)),
                )

    def _large_host_copy(self, name: str) -> Array | None:
        home = self._constants[name].home if name in self._constants else None
        return home if isinstance(home, np.ndarray) and home.nbytes > SMALL else None
