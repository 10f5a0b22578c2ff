"""The project's C library, which holds the replay loop and the plugin's entry points."""

import ctypes
import inspect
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

# Only Python calls these. pyopencl's Program.build would add its own cache and options, and turn a
# driver's remarks into warnings.
ffi.cdef("""
typedef struct {
  void *(*clCreateProgramWithSource)(void *context, uint32_t count, char **texts, size_t *sizes, int32_t *error);
  void *(*clCreateProgramWithBinary)(void *context, uint32_t count, void **devices, size_t *sizes, char **binaries,
                                     int32_t *statuses, int32_t *error);
  int32_t (*clBuildProgram)(void *program, uint32_t count, void **devices, const char *options, void *, void *);
  int32_t (*clGetProgramInfo)(void *program, uint32_t what, size_t size, void *value, size_t *);
  int32_t (*clGetProgramBuildInfo)(void *program, void *device, uint32_t what, size_t size, void *value, size_t *);
  int32_t (*clReleaseProgram)(void *program);
} ProgramApi;""")
program_api = ffi.new("ProgramApi *")

# pyopencl's wheels bring their own loader; its extension module leads to whichever one it uses.
# A preloaded library comes before that for pyopencl, so it must for us: they share their objects.
_process, _loader = ctypes.CDLL(None), ctypes.CDLL(inspect.getfile(pyopencl.Context))
for _table, _struct in ((opencl, "OpenCL"), (program_api, "ProgramApi")):
    for _name, _field in ffi.typeof(_struct).fields:
        _function = getattr(_process, _name, None) or _loader[_name]
        _address = ctypes.cast(_function, ctypes.c_void_p).value
        setattr(_table, _name, ffi.cast(_field.type, _address))


def handle(opencl_object: Any) -> Any:
    return ffi.cast("void *", opencl_object.int_ptr)


def adopt_buffer(raw: Any) -> pyopencl.Buffer:
    return pyopencl.Buffer.from_int_ptr(int(ffi.cast("uintptr_t", raw)), retain=False)
