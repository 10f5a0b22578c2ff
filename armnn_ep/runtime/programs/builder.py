"""A device's programs: found in memory, loaded from a store, or built."""

import contextlib
import functools
import hashlib
import logging
import weakref
from collections.abc import Callable, Sequence
from ctypes import c_void_p
from typing import Any, TypeAlias

import pyopencl as cl

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.errors import ArmNNError, KernelRefused
from armnn_ep.runtime import pocl
from armnn_ep.runtime.native import OPENCL_LIBRARY, ffi, handle, opencl
from armnn_ep.runtime.programs import build_driver
from armnn_ep.runtime.programs.build_driver import Driver, DriverError
from armnn_ep.runtime.programs.stores import ProgramStore
from armnn_ep.runtime.workers import pool
from armnn_ep.runtime.workers.jobs import current_job
from armnn_ep.runtime.workers.threads import Lock

Patch: TypeAlias = Callable[[bytes], bytes]  # of a binary

CONTEXT_BYTES = 2 * 2**30  # of the device's memory for each worker, which takes a few hundred MB


def start_worker() -> None:
    """So that it loads the drivers while this process does."""
    call = functools.partial(pool.call, environment=pocl.worker_environment())
    current_job().start(functools.partial(call, build_driver.load_drivers, OPENCL_LIBRARY))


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
    def __init__(self, device: DeviceInfo, version: str, context: Callable[[], cl.Context]) -> None:
        """`context` may start OpenCL, so it is called only when a program is loaded."""
        self.builds = 0  # from source
        self._context, self._identity = context, (device.identity, version)
        self._names = OPENCL_LIBRARY, device.platform, device.name
        self._is_pocl, self.has_workers = device.platform == pocl.PLATFORM, True
        self._environment = pocl.worker_environment()  # usually empty, so all work shares workers
        self._max_contexts = max(1, device.global_memory // CONTEXT_BYTES)
        self._loaded: weakref.WeakValueDictionary[str, Program] = weakref.WeakValueDictionary()
        self._claims: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()
        self._lock = Lock()

    @property
    def _driver(self) -> Driver:
        context = self._context()
        return Driver(OPENCL_LIBRARY, context.int_ptr, context.devices[0].int_ptr)

    def name_of(self, source: str, options: str) -> str:
        return hashlib.sha256((repr((options, *self._identity)) + source).encode()).hexdigest()

    def start_workers(self, count: int) -> None:
        """Ahead of need, since a driver may take a second to open."""
        call = functools.partial(pool.call, environment=self._environment)
        for _ in range(min(count, self.parallel_builds)):
            current_job().start(functools.partial(call, build_driver.open_driver, self._names))

    @property
    def parallel_builds(self) -> int:
        return min(pool.size(), self._max_contexts) if self.has_workers else 1

    def get(
        self,
        source: str,
        stores: Sequence[ProgramStore],
        options: str = "",
        patch: Patch | None = None,
    ) -> Program:
        name, job = self.name_of(source, options), current_job()
        with self._lock:  # Equal builds wait for each other, but never for one at a low priority.
            claim = self._claims.setdefault((name, job.is_urgent), Lock())
        with job.holding(claim):
            if program := self.find(name, stores, options):
                return program
            try:
                return self._compile(name, source, options, patch)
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

    def _compile(self, name: str, source: str, options: str, patch: Patch | None) -> Program:
        if binary := self.binary_from_worker(source, options, patch):
            # A driver need not load its own binaries.
            with contextlib.suppress(DriverError):
                return self._keep(name, self._driver.from_binary(binary, options), binary)
        if self._is_pocl and not pocl.has_linker():
            raise DriverError(pocl.NO_LINKER)
        raw = self._driver.from_source(source, options)
        binary = self._driver.binary_of(raw)
        if patch:
            self._driver.release(raw)
            raw = self._driver.from_binary(binary := patch(binary), options)
        return self._keep(name, raw, binary)

    def binary_from_worker(self, source: str, options: str, patch: Patch | None) -> bytes | None:
        """This needs no OpenCL in this process."""
        with self._lock:
            self.builds += 1
        binary = self._in_worker(source, options)
        if binary and (pocl.is_incomplete(binary) or pocl.remove_empty_files(binary)):
            binary = self._in_worker(source, options)
        if binary and patch:  # The worker's build fills the driver's own cache, so ours is short.
            self._in_worker(binary := patch(binary), options)
        return binary

    def _in_worker(self, source: str | bytes, options: str) -> bytes | None:
        """The binary, once its kernels were created there. None if no worker can reach the device."""
        if not self.has_workers:
            return None
        arguments = self._names, source, options
        try:
            answer = pool.call(build_driver.build, *arguments, environment=self._environment)
        except pool.Unavailable:
            answer = None
        except pool.Lost as lost:
            if lost.how == "killed":  # That says nothing about the kernels.
                raise ArmNNError(
                    f"a build was killed, perhaps for lack of memory: {lost}"
                ) from None
            if self._is_pocl and pocl.remove_empty_files():
                return self._in_worker(source, options)
            if self._is_pocl and not pocl.has_linker():
                raise DriverError(pocl.NO_LINKER) from None
            raise DriverError(f"the OpenCL driver's compiler died: {lost}") from None
        if isinstance(answer, str):
            raise DriverError(answer)
        self.has_workers = answer is not None
        return answer

    def _keep(self, name: str, raw: c_void_p, binary: bytes) -> Program:
        owned = ffi.gc(ffi.cast("void *", raw.value), opencl.clReleaseProgram)
        program = self._loaded[name] = Program(name, owned, binary, self._context().devices[0])
        return program
