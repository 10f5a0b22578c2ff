"""A device's programs: found in memory, loaded from a store, or built."""

import contextlib
import hashlib
import logging
import threading
import weakref
from collections.abc import Callable, Sequence
from ctypes import c_void_p
from typing import Any, TypeAlias

import pyopencl as cl

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.errors import KernelRefused
from armnn_ep.runtime.build_driver import Driver, DriverError, is_incomplete
from armnn_ep.runtime.build_workers import BuildWorkers
from armnn_ep.runtime.jobs import current_job
from armnn_ep.runtime.native import OPENCL_LIBRARY, ffi, handle, opencl
from armnn_ep.runtime.program_stores import ProgramStore

Patch: TypeAlias = Callable[[bytes], bytes]  # of a binary


class Program:
    def __init__(self, name: str, raw: Any, binary: bytes, device: cl.Device) -> None:
        self.name, self.binary, self._raw, self._device = name, binary, raw, device

    def kernel(self, name: str) -> Any:
        """A kernel object for one caller: arguments are set on it, and that is not thread-safe."""
        error = ffi.new("int32_t *")
        kernel = opencl.clCreateKernel(self._raw, name.encode(), error)
        if error[0]:
            raise KernelRefused(f"cannot create kernel {name} (OpenCL error {error[0]})")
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

    def save(self, stores: Sequence[ProgramStore]) -> None:
        for store in stores:
            if self.binary and store.lacks(self.name):
                store.put(self.name, self.binary)


class Programs:
    def __init__(self, context: cl.Context, device: DeviceInfo) -> None:
        self.builds = 0  # from source
        self._context, (self._device,) = context, context.devices
        self.workers = BuildWorkers(self._device)
        self._driver = Driver(OPENCL_LIBRARY, context.int_ptr, self._device.int_ptr)
        self._identity = device.identity, self._device.version
        self._loaded: weakref.WeakValueDictionary[str, Program] = weakref.WeakValueDictionary()
        self._claims: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def name_of(self, source: str, options: str) -> str:
        return hashlib.sha256((repr((options, *self._identity)) + source).encode()).hexdigest()

    def get(
        self,
        source: str,
        stores: Sequence[ProgramStore],
        options: str = "",
        patch: Patch | None = None,
        is_tiny: bool = False,
    ) -> Program:
        """A tiny one is built here, since a worker takes longer to start."""
        name = self.name_of(source, options)
        with self._lock:  # Equal builds wait for each other, but never for one at a low priority.
            claim = self._claims.setdefault((name, current_job().is_urgent), threading.Semaphore())
        with claim:
            if program := self.find(name, stores, options):
                return program
            try:
                return self._compile(name, source, options, patch, is_tiny)
            except DriverError as error:
                raise KernelRefused(str(error)) from None

    def find(self, name: str, stores: Sequence[ProgramStore], options: str) -> Program | None:
        if program := self._loaded.get(name):
            return program
        for store in stores:
            if binary := store.get(name):
                try:
                    return self._keep(name, self._driver.from_binary(binary, options), binary)
                except DriverError:
                    logging.getLogger("armnn_ep").warning(
                        "armnn_ep: rebuilding a program that the driver no longer loads."
                    )
                    store.discard(name)
        return None

    def _compile(
        self, name: str, source: str, options: str, patch: Patch | None, is_tiny: bool
    ) -> Program:
        with self._lock:
            self.builds += 1
        binary = None if is_tiny else self.workers.build(source, options)
        if binary and is_incomplete(binary):
            binary = self.workers.build(source, options)
        if binary:
            if patch:  # The worker's build fills the driver's own cache, so that ours is short.
                self.workers.build(binary := patch(binary), options)
            # A driver need not load its own binaries.
            with contextlib.suppress(DriverError):
                return self._keep(name, self._driver.from_binary(binary, options), binary)
        raw = self._driver.from_source(source, options)
        binary = self._driver.binary_of(raw)
        if patch:
            self._driver.release(raw)
            raw = self._driver.from_binary(binary := patch(binary), options)
        return self._keep(name, raw, binary)

    def _keep(self, name: str, raw: c_void_p, binary: bytes) -> Program:
        owned = ffi.gc(ffi.cast("void *", raw.value), opencl.clReleaseProgram)
        program = self._loaded[name] = Program(name, owned, binary, self._device)
        return program
