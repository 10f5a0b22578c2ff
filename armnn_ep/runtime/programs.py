"""Builds a Plan's kernels as one program, which drivers do faster than many."""

import hashlib
import logging
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import pyopencl as cl

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.errors import KernelRefused
from armnn_ep.runtime.native import ffi, handle, opencl, program_api
from armnn_ep.runtime.program_stores import ProgramStore

Patch: TypeAlias = Callable[[bytes], bytes]  # of a binary


def _check(error: int, action: str) -> None:
    if error:
        raise KernelRefused(f"cannot {action} (OpenCL error {error})")


def _binary_of(raw: Any) -> bytes:
    size, info = ffi.new("size_t *"), cl.program_info
    error = program_api.clGetProgramInfo(
        raw, info.BINARY_SIZES, ffi.sizeof("size_t"), size, ffi.NULL
    )
    _check(error, "measure a program's binary")
    binary = ffi.new("char[]", size[0])
    places = ffi.new("char *[]", [binary])
    error = program_api.clGetProgramInfo(raw, info.BINARIES, ffi.sizeof(places), places, ffi.NULL)
    _check(error, "read a program's binary")
    return bytes(ffi.buffer(binary))


def _build_log(raw: Any, device: Any) -> str:
    size, what = ffi.new("size_t *"), cl.program_build_info.LOG
    program_api.clGetProgramBuildInfo(raw, device, what, 0, ffi.NULL, size)
    log = ffi.new("char[]", size[0] + 1)
    program_api.clGetProgramBuildInfo(raw, device, what, size[0], log, ffi.NULL)
    return str(ffi.string(log).decode(errors="replace"))


class Program:
    def __init__(self, name: str, raw: Any, device: cl.Device) -> None:
        self.name, self._raw, self._device = name, raw, device

    def kernel(self, name: str) -> Any:
        """A kernel object for one caller: arguments are set on it, and that is not thread-safe."""
        error = ffi.new("int32_t *")
        kernel = opencl.clCreateKernel(self._raw, name.encode(), error)
        _check(error[0], f"create kernel {name}")
        return ffi.gc(kernel, opencl.clReleaseKernel)

    def largest_group(self, name: str) -> int:
        """This can be below the device's limit. Some drivers say 256 even of a kernel built for more."""
        kernel, size, info = self.kernel(name), ffi.new("size_t[3]"), cl.kernel_work_group_info
        for what in (info.COMPILE_WORK_GROUP_SIZE, info.WORK_GROUP_SIZE):
            opencl.clGetKernelWorkGroupInfo(
                kernel, handle(self._device), what, ffi.sizeof(size), size, ffi.NULL
            )
            if size[0]:
                return int(size[0])
        return 1

    def binary(self) -> bytes:
        """Take it after a run: PoCL finishes compiling a kernel only when it is launched."""
        return _binary_of(self._raw)

    def save(self, stores: Sequence[ProgramStore]) -> None:
        if (lacking := [store for store in stores if store.lacks(self.name)]) and (
            binary := self.binary()
        ):
            for store in lacking:
                store.put(self.name, binary)


class Programs:
    def __init__(self, context: cl.Context, device: DeviceInfo) -> None:
        self.builds = 0  # from source
        self._context = context
        self._identity = device.identity, context.devices[0].version
        self._loaded: weakref.WeakValueDictionary[str, Program] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def get(
        self,
        source: str,
        stores: Sequence[ProgramStore],
        options: str = "",
        patch: Patch | None = None,
    ) -> Program:
        name = hashlib.sha256((repr((options, *self._identity)) + source).encode()).hexdigest()
        with self._lock:
            if not (program := self._loaded.get(name)):
                raw = self._load(name, stores, options) or self._compile(source, options, patch)
                program = self._loaded[name] = Program(name, raw, self._context.devices[0])
            return program

    def _load(self, name: str, stores: Sequence[ProgramStore], options: str) -> Any:
        for store in stores:
            if binary := store.get(name):
                try:
                    return self._from_binary(binary, options)
                except KernelRefused:
                    logging.getLogger("armnn_ep").warning(
                        "armnn_ep: rebuilding a program that the driver no longer loads."
                    )
                    store.discard(name)
        return None

    def _compile(self, source: str, options: str, patch: Patch | None) -> Any:
        self.builds += 1
        text, error = ffi.new("char[]", source.encode()), ffi.new("int32_t *")
        raw = program_api.clCreateProgramWithSource(
            handle(self._context), 1, [text], ffi.NULL, error
        )
        _check(error[0], "create a program")
        raw = self._built(raw, options)
        return self._from_binary(patch(_binary_of(raw)), options) if patch else raw

    def _from_binary(self, binary: bytes, options: str) -> Any:
        # PoCL omits a file that another process is just replacing, and later aborts for lack of it.
        if binary.startswith(b"poclbin") and b"/program." not in binary:
            raise KernelRefused("the binary lacks its program")
        data, error = ffi.new("char[]", binary), ffi.new("int32_t *")
        context, device = handle(self._context), handle(self._context.devices[0])
        raw = program_api.clCreateProgramWithBinary(
            context, 1, [device], [len(binary)], [data], ffi.NULL, error
        )
        _check(error[0], "load a program's binary")
        return self._built(raw, options)

    def _built(self, raw: Any, options: str) -> Any:
        """Takes over a new program, and releases it with the result."""
        raw, device = ffi.gc(raw, program_api.clReleaseProgram), handle(self._context.devices[0])
        if error := program_api.clBuildProgram(
            raw, 1, [device], options.encode(), ffi.NULL, ffi.NULL
        ):
            raise KernelRefused(
                f"the OpenCL driver failed to build a kernel (OpenCL error {error}):\n"
                + _build_log(raw, device)
            )
        return raw
