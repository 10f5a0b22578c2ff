"""One device. OpenCL does not survive a fork, so it starts only when it is first used."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyopencl as cl

from armnn_ep.ir.errors import ArmNNError, NoDevice
from armnn_ep.runtime import host, pocl
from armnn_ep.runtime.devices import description, listing
from armnn_ep.runtime.devices.description import Description
from armnn_ep.runtime.files import default_cache_dir
from armnn_ep.runtime.native import ffi, handle, library, opencl
from armnn_ep.runtime.programs.builder import Programs
from armnn_ep.runtime.programs.stores import CacheFolder
from armnn_ep.runtime.workers.threads import RLock

FORKED = (
    "OpenCL cannot be used in a process forked after its use. Fork before the first run, "
    "leave out gunicorn's --preload, or start workers with the 'spawn' method"
)
_PROBE = "kernel void probe(global int *x, long n) { x[get_global_id(0)] += n >> 32; }"

_forks: list[bool] = []  # for each that led to this process, whether OpenCL had started
_starting = RLock()
host.in_forked_child(lambda: _forks.append(bool(library.replay_has_started)))


def is_forked() -> bool:
    """After OpenCL had started."""
    return any(_forks)


@contextmanager
def starting_opencl() -> Iterator[list[cl.Device]]:
    if is_forked():
        raise NoDevice(FORKED)
    with _starting, pocl.starting():
        library.replay_has_started = True
        yield description.listed()


class Device:
    def __init__(self, described: Description) -> None:
        self.info, self._place, version, self.megahertz, self.alignment = self._described = (
            described
        )
        self.is_pocl_cpu = self.info.kind == "cpu" and self.info.platform == pocl.PLATFORM
        self.programs = Programs(self.info, version, lambda: self._context or self.open())
        self._context: cl.Context | None = None
        self.is_open, self._failure = False, ""

    @property
    def context(self) -> cl.Context:
        return self.open()

    @property
    def raw(self) -> cl.Device:
        return self.context.devices[0]

    def open(self) -> cl.Context:
        """Raises if the device no longer is as it was listed."""
        if not self.is_open:
            with starting_opencl() as raws:
                if not (self.is_open or self._failure):
                    self._failure = self._problem_among(raws) or ""
            if self._failure:
                listing.forget()
                raise NoDevice(f"{self.info.name} cannot be used: {self._failure}")
        assert self._context
        return self._context

    def _problem_among(self, raws: list[cl.Device]) -> str | None:
        for place, raw in sorted(enumerate(raws), key=lambda each: each[0] != self._place):
            if description.describe(raw, place).info.identity == self._described.info.identity:
                return self.try_on(raw)
        return "it or its driver has changed since the devices were listed. Start the program again"

    def try_on(self, raw: cl.Device) -> str | None:
        """Opens it, or gives its problem."""
        try:
            self._context = self._context or cl.Context([raw])
            self._probe(self._context)
        except (cl.Error, UnicodeError, ArmNNError) as error:
            self._context = None
            return str(error).splitlines()[0]
        self.is_open = True
        return None

    @property
    def described(self) -> Description:
        return self._described._replace(info=self.info)

    def query(self, name: str) -> Any:
        """As `description.ask`."""
        found = None if self.is_open else listing.answer(self._place, name)
        return description.ask(self.raw, name) if found is None else found

    def _probe(self, context: cl.Context) -> None:
        """Some drivers list a device on which nothing builds."""
        number = np.ones(1, np.int32)
        queue = cl.CommandQueue(context)
        memory = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=number)
        stores = [CacheFolder(default_cache_dir())]
        source = _PROBE
        if self.is_pocl_cpu and not pocl.has_linker():  # A cached build would hide that.
            source, stores = f"{source} kernel void k{secrets.token_hex(8)}() {{}}", []
        program = self.programs.get(source, stores, "-w")
        kernel, one = program.kernel("probe"), ffi.new("size_t *", 1)
        opencl.clSetKernelArg(kernel, 0, ffi.sizeof("void *"), ffi.new("void **", handle(memory)))
        opencl.clSetKernelArg(kernel, 1, 8, ffi.new("int64_t *", 41 << 32))
        opencl.clEnqueueNDRangeKernel(
            handle(queue), kernel, 1, ffi.NULL, one, one, 0, ffi.NULL, ffi.NULL
        )
        cl.enqueue_copy(queue, number, memory)
        if number[0] != 42:
            raise ArmNNError("a test kernel gave a wrong result")
        program.save(stores)
