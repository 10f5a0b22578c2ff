"""The project's C library, which holds the replay loop and the plugin's entry points."""

import ctypes
import re
from pathlib import Path
from typing import Any

import cffi
import pyopencl

LIBRARY_PATH = Path(__file__).parent.with_name("libarmnn_ep.so")

ffi: Any = cffi.FFI()


def declare(header: Path) -> None:
    ffi.cdef(re.sub(r"^#.*", "", header.read_text(), flags=re.MULTILINE))


declare(Path(__file__).with_name("replay.h"))
library = ffi.dlopen(str(LIBRARY_PATH), ffi.RTLD_NOW | ffi.RTLD_NODELETE)
opencl = library.replay_opencl

# pyopencl's wheels bring their own loader; its extension module leads to whichever one it uses.
_loader = ctypes.CDLL(pyopencl._cl.__file__)
for _name, _field in ffi.typeof("OpenCL").fields:
    setattr(
        opencl, _name, ffi.cast(_field.type, ctypes.cast(_loader[_name], ctypes.c_void_p).value)
    )


def handle(opencl_object: Any) -> Any:
    return ffi.cast("void *", opencl_object.int_ptr)
