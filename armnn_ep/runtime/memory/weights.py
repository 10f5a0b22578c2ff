"""A session's constants: packed, with one copy of each form on the device and none on the host."""

import contextlib
import math
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyopencl as cl

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Array, DType
from armnn_ep.ir.plans.plan import Weight
from armnn_ep.runtime.memory.allocator import Allocation, PoolAllocator
from armnn_ep.runtime.memory.weight_files import FilePart, WeightFile
from armnn_ep.runtime.workers.threads import RLock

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
        if view.itemsize == view.strides[-1] == 1 and weight.k_vector == 4:
            return np.ascontiguousarray(view.view(np.uint32)).view(view.dtype)  # which is quicker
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
    home: Array | FilePart | tuple[Weight, Allocation]


class Weights:
    def __init__(self, allocator: PoolAllocator) -> None:
        self._allocator = allocator
        self._constants: dict[str, _Constant] = {}
        self._uploaded: weakref.WeakValueDictionary[Weight, Allocation] = (
            weakref.WeakValueDictionary()
        )
        self._files: weakref.WeakValueDictionary[Path, WeightFile] = weakref.WeakValueDictionary()
        self._lock = RLock()

    @cached_property
    def _queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self._allocator.device.context)

    @property
    def host_bytes(self) -> int:
        return sum(
            c.home.nbytes for c in self._constants.values() if isinstance(c.home, np.ndarray)
        )

    def add(self, name: str, content: Array) -> str:
        """Keeps a copy, and returns its name here: bodies may use one name for different constants."""
        return self._add(name, _Constant(content.shape, content.dtype, content.copy()))

    def add_from_file(
        self, name: str, path: Path, offset: int, shape: tuple[int, ...], dtype: DType
    ) -> str:
        """Like `add`. A large one is read when it is uploaded, so the host holds one at a time."""
        file = self._files[path] = self._files.get(path) or WeightFile(path)
        part = FilePart(file, offset, math.prod(shape) * dtype.itemsize)
        constant = _Constant(shape, dtype, part)
        if part.size <= SMALL:
            constant.home = self._content(constant)
        return self._add(name, constant)

    def _add(self, name: str, new: _Constant) -> str:
        while (known := self._constants.setdefault(name, new)) is not new:
            is_alike = (known.shape, known.dtype) == (new.shape, new.dtype)
            if is_alike and self._content(known).tobytes() == self._content(new).tobytes():
                break
            name += "'"
        return name

    def content(self, name: str) -> Array:
        return self._content(self._constants[name])

    def _content(self, constant: _Constant) -> Array:
        if isinstance(home := constant.home, np.ndarray):
            return home
        if isinstance(home, FilePart):
            return home.read().view(constant.dtype).reshape(constant.shape)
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
            constant = self._large_on_host(weight.source)
            if constant and not weight.half and _holds_all(weight, math.prod(constant.shape)):
                constant.home = weight, allocation

    def leave_files(self) -> None:
        """Reads what is still in one, such as the weights of a branch that was not taken."""
        for constant in tuple(self._constants.values()):
            if isinstance(constant.home, FilePart):
                with contextlib.suppress(ArmNNError):  # A run that needs it will say so.
                    constant.home = self._content(constant)

    def move_to_device(self, names: Iterable[str]) -> None:
        """Those that are there only transformed or in parts, since a later Plan may need another form."""
        for name in names:
            constant, most = self._large_on_host(name), self._allocator.device.info.max_buffer
            if constant and math.prod(constant.shape) * constant.dtype.itemsize <= most:
                content = self._content(constant)
                weight = Weight(name, 0, (content.size,), (1,))
                constant.home = weight, self.upload(weight, partial(pack, content=content))

    def _large_on_host(self, name: str) -> _Constant | None:
        constant = self._constants.get(name)
        if not constant or isinstance(constant.home, tuple):
            return None
        return constant if math.prod(constant.shape) * constant.dtype.itemsize > SMALL else None
