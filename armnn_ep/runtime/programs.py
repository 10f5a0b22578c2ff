"""Builds kernels, each source once for as long as any Plan uses it."""

import functools
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import pyopencl as cl

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.errors import ArmNNError, KernelRefused
from armnn_ep.runtime.native import ffi, handle, opencl


class BuiltKernel:
    def __init__(self, program: Any, name: str) -> None:
        self._program, self._name = program, name

    def instantiate(self) -> Any:
        """A kernel object for one caller: arguments are set on it, and that is not thread-safe."""
        error = ffi.new("int32_t *")
        kernel = opencl.clCreateKernel(handle(self._program), self._name.encode(), error)
        if error[0]:
            raise ArmNNError(f"cannot create kernel {self._name} (OpenCL error {error[0]})")
        return ffi.gc(kernel, opencl.clReleaseKernel)

    @functools.cached_property
    def largest_group(self) -> int:
        """This can be below the device's limit."""
        size, what = ffi.new("size_t *"), cl.kernel_work_group_info.WORK_GROUP_SIZE
        opencl.clGetKernelWorkGroupInfo(
            self.instantiate(), ffi.NULL, what, ffi.sizeof(size), size, ffi.NULL
        )
        return int(size[0])

    def run_once(self, queue: cl.CommandQueue, memory: cl.Buffer) -> None:
        kernel, one = self.instantiate(), ffi.new("size_t *", 1)
        opencl.clSetKernelArg(kernel, 0, ffi.sizeof("void *"), ffi.new("void **", handle(memory)))
        opencl.clEnqueueNDRangeKernel(
            handle(queue), kernel, 1, ffi.NULL, one, one, 0, ffi.NULL, ffi.NULL
        )
        queue.finish()


class Programs:
    def __init__(self, context: cl.Context, device: DeviceInfo) -> None:
        self.builds = 0
        self._context = context
        self._options = "-w" + " -cl-fp32-correctly-rounded-divide-sqrt" * device.exact_division
        self._built: weakref.WeakValueDictionary[str, BuiltKernel] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def kernels(self, sources: Mapping[str, str], prelude: str) -> dict[str, BuiltKernel]:
        """By name, which must stand for the source. The missing ones are built as one program."""
        with self._lock:
            found = {name: kernel for name in sources if (kernel := self._built.get(name))}
            if missing := [name for name in sources if name not in found]:
                program = self._build("\n".join([prelude, *(sources[name] for name in missing)]))
                found |= {name: BuiltKernel(program, name) for name in missing}
                self._built.update(found)
            return found

    def _build(self, source: str) -> Any:
        self.builds += 1
        # Program.build would add its own cache, and turn a driver's remarks into warnings.
        program = cl._cl._Program(self._context, source)
        try:
            program._build(options=self._options.encode(), devices=self._context.devices)
        except cl.Error as error:
            log = program.get_build_info(self._context.devices[0], cl.program_build_info.LOG)
            raise KernelRefused(
                f"the OpenCL driver failed to build a kernel: {error}\n{log}"
            ) from None
        return program
