"""Arrays as the replay loop takes them, for runs outside ONNX Runtime."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from armnn_ep.ir.graph import Array
from armnn_ep.runtime.native import ffi


@contextmanager
def host_tensors(arrays: Sequence[Array]) -> Iterator[Any]:
    """They point into memory that lasts as long as the `with`."""
    shapes = [ffi.new("int64_t[]", array.shape) for array in arrays]
    pairs = zip(arrays, shapes, strict=True)
    tensors = [(ffi.cast("void *", a.ctypes.data), shape, a.ndim, a.itemsize) for a, shape in pairs]
    yield ffi.new("HostTensor[]", tensors)
