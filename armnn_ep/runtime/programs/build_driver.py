"""OpenCL's calls that build a program. Workers use them too.

pyopencl's Program.build would add its own cache and options, and turn a driver's remarks into
warnings. This file imports only the standard library, so that a worker starts at once.
"""

import ctypes
import functools
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int32, c_size_t, c_void_p
from typing import Any

from armnn_ep.runtime import pocl

_PLATFORM_NAME, _DEVICE_NAME, _ALL_DEVICES = 0x0902, 0x102B, 0xFFFFFFFF
_BINARY_SIZES, _BINARIES, _BUILD_LOG = 0x1165, 0x1166, 0x1183
_MAX_HANDLES = 64


_loaded = functools.cache(ctypes.CDLL)


class DriverError(Exception):
    pass


def _check(error: int, action: str) -> None:
    if error:
        raise DriverError(f"cannot {action} (OpenCL error {error})")


def _text(query: Callable[..., int], *subject: Any) -> str:
    size = c_size_t()
    query(*subject, c_size_t(0), None, byref(size))
    text = ctypes.create_string_buffer(size.value + 1)
    query(*subject, size, text, None)
    return text.value.decode(errors="replace")


def _create(function: Any, action: str, *arguments: Any) -> c_void_p:
    function.restype, error = c_void_p, c_int32()
    created = function(*arguments, byref(error))
    _check(error.value, action)
    return c_void_p(created)


class Driver:
    """Of one device. Whoever gets a program from it must release that."""

    def __init__(self, library: str, context: int, device: int) -> None:
        self._cl = _loaded(library)
        self._context, self._device = c_void_p(context), c_void_p(device)

    def from_source(self, source: str, options: str) -> c_void_p:
        text = byref(c_char_p(source.encode()))
        create = self._cl.clCreateProgramWithSource
        return self._built(
            _create(create, "create a program", self._context, 1, text, None), options
        )

    def from_binary(self, binary: bytes, options: str) -> c_void_p:
        if pocl.is_incomplete(binary):
            raise DriverError("the binary lacks its program")
        pocl.remove_empty_files(binary)
        data = byref(self._device), byref(c_size_t(len(binary))), byref(c_char_p(binary))
        create = self._cl.clCreateProgramWithBinary
        program = _create(create, "load a program's binary", self._context, 1, *data, None)
        return self._built(program, options)

    def binary_of(self, program: c_void_p) -> bytes:
        size, query = c_size_t(), self._cl.clGetProgramInfo
        word = c_size_t(ctypes.sizeof(size))
        _check(query(program, _BINARY_SIZES, word, byref(size), None), "measure a program's binary")
        binary = ctypes.create_string_buffer(size.value)
        place = byref(c_void_p(ctypes.addressof(binary)))
        _check(query(program, _BINARIES, word, place, None), "read a program's binary")
        return binary.raw

    def create_kernels(self, program: c_void_p) -> None:
        """Some drivers compile only now, and abort if they cannot."""
        count, create = ctypes.c_uint32(), self._cl.clCreateKernelsInProgram
        _check(create(program, 0, None, byref(count)), "count a program's kernels")
        kernels = (c_void_p * count.value)()
        _check(create(program, count, kernels, None), "create a program's kernels")
        for kernel in kernels:
            self._cl.clReleaseKernel(c_void_p(kernel))

    def release(self, program: c_void_p) -> None:
        self._cl.clReleaseProgram(program)

    def _built(self, program: c_void_p, options: str) -> c_void_p:
        device = byref(self._device)
        if error := self._cl.clBuildProgram(program, 1, device, options.encode(), None, None):
            log = _text(self._cl.clGetProgramBuildInfo, program, self._device, _BUILD_LOG)
            self.release(program)
            raise DriverError(
                f"the OpenCL driver failed to build a kernel (OpenCL error {error}):\n{log}"
            )
        return program


def _handles(query: Callable[..., int], *subject: Any) -> list[c_void_p]:
    found = (c_void_p * _MAX_HANDLES)()
    query(*subject, _MAX_HANDLES, found, None)
    return [c_void_p(handle) for handle in found if handle]


def load_drivers(library: str) -> None:
    pocl.keep_builds_out_of_launches()
    _handles(ctypes.CDLL(library).clGetPlatformIDs)


@functools.cache
def driver_named(library: str, platform_name: str, device_name: str) -> Driver:
    """In a worker, whose handles are not the host's."""
    pocl.keep_builds_out_of_launches()
    cl = ctypes.CDLL(library)
    device = next(
        device
        for platform in _handles(cl.clGetPlatformIDs)
        if _text(cl.clGetPlatformInfo, platform, _PLATFORM_NAME) == platform_name
        for device in _handles(cl.clGetDeviceIDs, platform, ctypes.c_uint64(_ALL_DEVICES))
        if _text(cl.clGetDeviceInfo, device, _DEVICE_NAME).strip() == device_name
    )
    context = _create(cl.clCreateContext, "create a context", None, 1, byref(device), None, None)
    return Driver(library, context.value or 0, device.value or 0)


def open_driver(names: tuple[str, str, str]) -> bool:
    """Whether this worker can reach the device. A card may admit only one process."""
    try:
        return bool(driver_named(*names))
    except (DriverError, StopIteration):
        return False


def build(names: tuple[str, str, str], source: str | bytes, options: str) -> bytes | str | None:
    """In a worker: the binary, the driver's refusal, or None if the device cannot be reached."""
    if not open_driver(names):
        return None
    driver = driver_named(*names)
    try:
        if isinstance(source, str):
            program = driver.from_source(source, options)
        else:
            program = driver.from_binary(source, options)
        driver.create_kernels(program)
        binary = driver.binary_of(program)
    except DriverError as error:
        return str(error)
    driver.release(program)
    return binary
