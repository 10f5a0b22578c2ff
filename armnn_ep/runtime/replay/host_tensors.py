"""Arrays as the replay loop takes them, for runs outside ONNX Runtime, and the other way round."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armnn_ep.ir.graph import Array, DType
from armnn_ep.ir.plans.example import Sample
from armnn_ep.runtime.native import ffi


def host_tensors(arrays: Sequence[Array]) -> Any:
    """The result keeps alive what it points to."""
    pairs = [(np.asarray(a, order="C"), ffi.new("int64_t[]", a.shape)) for a in arrays]
    tensors = [
        (ffi.cast("void *", a.ctypes.data), shape, a.ndim, a.itemsize, a.dtype.kind in "if")
        for a, shape in pairs
    ]
    owner = ffi.new("HostTensor[]", tensors)
    return ffi.gc(ffi.cast("HostTensor *", owner), lambda _: (owner, pairs))


def shape_of(tensor: Any) -> tuple[int, ...]:
    return tuple(tensor.shape[axis] for axis in range(tensor.rank))


def arrays_of(tensors: Any, dtypes: Sequence[DType]) -> list[Array]:
    """Views of tensors that are in host memory."""
    arrays = []
    for number, dtype in enumerate(dtypes):
        size = math.prod(shape := shape_of(tensors[number])) * dtype.itemsize
        data = ffi.buffer(tensors[number].data, size) if size else b""
        arrays.append(np.frombuffer(data, dtype).reshape(shape))
    return arrays


def samples_of(arrays: Sequence[Array]) -> list[Sample]:
    return [Sample(array.shape, functools.partial(_element, array)) for array in arrays]


def _element(array: Array, position: int) -> int:
    element = array.flat[position]
    return int(element.view(f"i{array.itemsize}") if array.dtype.kind == "f" else element)
