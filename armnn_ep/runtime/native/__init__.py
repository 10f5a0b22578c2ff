"""The project's C library, which holds the replay loop and the plugin's entry points."""

import ctypes
import inspect
from pathlib import Path
from typing import Any

import pyopencl

from armnn_ep.runtime import host
from armnn_ep.runtime.native import declarations

LIBRARY_PATH = Path(__file__).parents[2] / host.LIBRARY
OPENCL_LIBRARY = host.opencl_library(inspect.getfile(pyopencl.Context))

ffi: Any = declarations.ffi
library = ffi.dlopen(str(LIBRARY_PATH))
_pin = ctypes.CDLL(str(LIBRARY_PATH))  # ctypes never unloads, and C's threads outlive Python.
opencl = library.replay_opencl

# C and pyopencl share their objects, so they must share the loader too.
_loader = ctypes.CDLL(OPENCL_LIBRARY)
for _name, _field in ffi.typeof("OpenCL").fields:
    _address = ctypes.cast(_loader[_name], ctypes.c_void_p).value
    setattr(opencl, _name, ffi.cast(_field.type, _address))


def handle(opencl_object: Any) -> Any:
    return ffi.cast("void *", opencl_object.int_ptr)


def adopt_buffer(raw: Any) -> pyopencl.Buffer:
    return pyopencl.Buffer.from_int_ptr(int(ffi.cast("uintptr_t", raw)), retain=False)
