"""The project's C library, which holds the replay loop and the plugin's entry points."""

import ctypes
import inspect
import os
from pathlib import Path
from typing import Any

import pyopencl

from armnn_ep.runtime.native import declarations

LIBRARY_PATH = Path(__file__).parents[2] / "libarmnn_ep.so"

ffi: Any = declarations.ffi
library = ffi.dlopen(str(LIBRARY_PATH), ffi.RTLD_NOW | ffi.RTLD_NODELETE)
opencl = library.replay_opencl

# pyopencl's wheels bring their own loader; its extension module leads to whichever one it uses.
# A preloaded library comes before that for pyopencl, so it must for us: they share their objects.
_process, _loader = ctypes.CDLL(None), ctypes.CDLL(inspect.getfile(pyopencl.Context))
for _name, _field in ffi.typeof("OpenCL").fields:
    _function = getattr(_process, _name, None) or _loader[_name]
    setattr(opencl, _name, ffi.cast(_field.type, ctypes.cast(_function, ctypes.c_void_p).value))


def _file_of(function: Any) -> str:
    found = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the file's name
    _process.dladdr(ctypes.c_void_p(int(ffi.cast("uintptr_t", function))), found)
    return os.fsdecode(found[0] or b"")


OPENCL_LIBRARY = _file_of(opencl.clReleaseProgram)


def handle(opencl_object: Any) -> Any:
    return ffi.cast("void *", opencl_object.int_ptr)


def adopt_buffer(raw: Any) -> pyopencl.Buffer:
    return pyopencl.Buffer.from_int_ptr(int(ffi.cast("uintptr_t", raw)), retain=False)
