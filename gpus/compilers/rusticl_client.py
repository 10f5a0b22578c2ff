"""Runs inside a Debian root, where only the standard library is at hand.

With no argument it prints the device's answers as JSON. With options it builds program.cl.
"""

import ctypes
import sys
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p

# By pyopencl's names, with their numbers in cl.h.
TEXTS = {"name": 0x102B, "vendor": 0x102C, "driver_version": 0x102D, "extensions": 0x1030}
NUMBERS = {
    "type": 0x1000,
    "vendor_id": 0x1001,
    "max_compute_units": 0x1002,
    "max_work_group_size": 0x1004,
    "max_work_item_sizes": 0x1005,
    "max_mem_alloc_size": 0x1010,
    "max_parameter_size": 0x1017,
    "single_fp_config": 0x101B,
    "global_mem_size": 0x101F,
    "local_mem_type": 0x1022,
    "local_mem_size": 0x1023,
    "host_unified_memory": 0x1035,
    "native_vector_width_float": 0x103A,
    "image_max_buffer_size": 0x1040,
}
PLATFORM_NAME, BUILD_LOG, ANY_DEVICE = 0x0902, 0x1183, c_uint64(0xFFFFFFFF)


def ask(function: "ctypes._NamedFuncPointer", *subject: object) -> bytes:
    size = c_size_t()
    function(*subject, c_size_t(0), None, byref(size))
    answer = ctypes.create_string_buffer(size.value)
    function(*subject, size, answer, None)
    return answer.raw


def text(answer: bytes) -> str:
    return answer.rstrip(b"\0").decode(errors="replace")


def describe(cl: ctypes.CDLL, platform: c_void_p, device: c_void_p) -> None:
    import json  # only here: under emulation, every import delays a build

    answers: dict[str, object] = {
        "platform": text(ask(cl.clGetPlatformInfo, platform, PLATFORM_NAME))
    }
    for name, query in (TEXTS | NUMBERS).items():
        answer = ask(cl.clGetDeviceInfo, device, query)
        answers[name] = text(answer) if name in TEXTS else int.from_bytes(answer[:8], "little")
    print(json.dumps(answers))


def build(cl: ctypes.CDLL, device: c_void_p, options: str) -> None:
    cl.clCreateContext.restype = cl.clCreateProgramWithSource.restype = c_void_p
    context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
    with open("program.cl", "rb") as file:
        source = c_char_p(file.read())
    program = c_void_p(cl.clCreateProgramWithSource(context, 1, byref(source), None, None))
    if status := cl.clBuildProgram(program, 1, byref(device), options.encode(), None, None):
        log = text(ask(cl.clGetProgramBuildInfo, program, device, BUILD_LOG))
        sys.exit(f"{log}clBuildProgram returned {status}")


def main() -> None:
    cl, platform, device = ctypes.CDLL("libOpenCL.so.1"), c_void_p(), c_void_p()
    cl.clGetPlatformIDs(1, byref(platform), None)
    if cl.clGetDeviceIDs(platform, ANY_DEVICE, 1, byref(device), None):
        sys.exit("Rusticl found no device")
    if sys.argv[1:]:
        build(cl, device, sys.argv[1])
    else:
        describe(cl, platform, device)


if __name__ == "__main__":
    main()
