"""Arrays as the replay loop takes them, for runs outside ONNX Runtime."""

from collections.abc import Sequence
from typing import Any

from armnn_ep.ir.graph import Array
from armnn_ep.runtime.native import ffi


def host_tensors(arrays: Sequence[Array]) -> Any:
    """The result keeps alive what it points to."""
    pairs = [(array, ffi.new("int64_t[]", array.shape)) for array in arrays]
    tensors = [(ffi.cast("void *", a.ctypes.data), shape, a.ndim, a.itemsize) for a, shape in pairs]
    owner = ffi.new("HostTensor[]", tensors)
    return ffi.gc(ffi.cast("HostTensor *", owner), lambda _: (owner, pairs))
