"""Finds the OpenCL devices that work, best first."""

import dataclasses
import mmap
import operator
import os
import secrets
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.errors import ArmNNError, NoDevice
from armnn_ep.runtime import pocl
from armnn_ep.runtime.files import default_cache_dir
from armnn_ep.runtime.native import ffi, handle, opencl
from armnn_ep.runtime.programs.builder import Programs, start_worker
from armnn_ep.runtime.programs.stores import CacheFolder
from armnn_ep.runtime.workers.jobs import current_job, shielded
from armnn_ep.runtime.workers.threads import Lock

GPU_DRIVERS = Path(__file__).with_name("gpu_drivers.txt").read_text().strip()
NO_DEVICE = (
    f"no working OpenCL device was found. Install your GPU's OpenCL driver: {GPU_DRIVERS}. "
    "To run on the CPU instead, install pocl-opencl-icd"
)

FORKED = (
    "OpenCL cannot be used in a process forked after its use. "
    "Start workers with the 'spawn' method, or fork before armnn_ep.register()"
)

NO_INT64 = "it has no 64-bit integers, which every kernel needs"

_PROBE = "kernel void probe(global int *x, long n) { x[get_global_id(0)] += n >> 32; }"
_discovery = Lock()
_owners: set[int] = set()  # the process that started OpenCL


class _Answers:
    """A device's queries. One that fails gives nothing, and is the device's problem if it matters."""

    _OPTIONAL = ("host_unified_memory", "max_clock_frequency")
    _TEXT = ("name", "vendor", "driver_version", "extensions", "platform.name", "profile")

    def __init__(self, raw: cl.Device) -> None:
        self._raw = raw
        self.problem: str | None = None

    def __getattr__(self, query: str) -> Any:
        try:
            return operator.attrgetter(query)(self._raw)
        except (cl.Error, UnicodeError) as error:
            if not self.problem and not query.startswith(self._OPTIONAL):
                self.problem = f"the driver does not tell its {query}: {error}"
            return "" if query in self._TEXT else [0] if query == "max_work_item_sizes" else 0


class Device:
    def __init__(self, raw: cl.Device) -> None:
        self.raw, answers = raw, _Answers(raw)
        self.info = _describe(answers)
        self.is_pocl_cpu = self.info.kind == "cpu" and self.info.platform == pocl.PLATFORM
        self.megahertz = answers.max_clock_frequency
        # A page is what drivers need in order to use host memory without copying it.
        self.alignment = max(mmap.PAGESIZE, answers.mem_base_addr_align // 8)
        try:
            if answers.problem:
                raise ArmNNError(answers.problem)
            if answers.profile != "FULL_PROFILE" and "cles_khr_int64" not in self.info.extensions:
                raise ArmNNError(NO_INT64)
            self.context = cl.Context([raw])
            self.programs = Programs(self.context, self.info)
            self._probe()
        except (cl.Error, UnicodeError, ArmNNError) as error:
            self.info = dataclasses.replace(self.info, problem=str(error).splitlines()[0])

    def query(self, name: str) -> Any:
        """A property by pyopencl's name for it. It is 0 if the driver does not tell.

        One that pyopencl lacks goes by its number in hexadecimal, and must be a list of sizes.
        """
        if name.startswith("0x"):
            found, size = ffi.new("size_t[16]"), ffi.new("size_t *")
            failed = opencl.clGetDeviceInfo(
                handle(self.raw), int(name, 16), ffi.sizeof(found), found, size
            )
            return 0 if failed else list(found[0 : size[0] // ffi.sizeof("size_t")])
        return getattr(_Answers(self.raw), name)

    def _probe(self) -> None:
        """Some drivers list a device on which nothing builds."""
        number = np.ones(1, np.int32)
        queue = cl.CommandQueue(self.context)
        memory = cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=number)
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


def all_devices() -> tuple[Device, ...]:
    """The broken ones too, last."""
    if _owners and os.getpid() not in _owners:
        raise NoDevice(FORKED)
    with _discovery:
        _owners.add(os.getpid())
        return _discover()


def working_devices() -> list[Device]:
    return [device for device in all_devices() if device.info.problem is None]


def why_no_device() -> str:
    """For when none works: the cause if a driver is there, and otherwise what to install."""
    causes = [f"{d.info.name or 'a device'}: {d.info.problem}" for d in all_devices()]
    causes += filter(None, [pocl.cache_problem()])
    return f"no working OpenCL device was found. {'; '.join(causes)}" if causes else NO_DEVICE


def select_device(wanted: str | None) -> Device:
    if not (devices := working_devices()):
        raise NoDevice(why_no_device())
    chosen = choose_device([device.info for device in devices], wanted)
    return next(device for device in devices if device.info is chosen)


def choose_device(devices: Sequence[DeviceInfo], wanted: str | None) -> DeviceInfo:
    """By index or part of a name; with neither, the best."""
    for device in devices:
        if not wanted or (
            int(wanted) == device.index
            if wanted.isdecimal()
            else wanted.lower() in device.name.lower()
        ):
            return device
    valid = "; ".join(f"{device.index}: {device.name}" for device in devices)
    raise NoDevice(f"no working OpenCL device matches {wanted!r}. The devices are {valid}")


@cache
def _discover() -> tuple[Device, ...]:
    return shielded(_open_devices)


def _open_devices() -> tuple[Device, ...]:
    if CacheFolder(default_cache_dir()).is_empty:  # A worker will build the test kernel.
        start_worker()
    with pocl.starting():
        # A driver that is registered twice lists the same handles twice.
        listed = {raw.int_ptr: raw for raw in _raw_devices()}.values()
        opening = [current_job().start(partial(Device, raw)) for raw in listed]
        devices = [each.result() for each in opening]
    devices = sorted(devices, key=partial(_rank, among=devices))
    for index, device in enumerate(devices):
        device.info = dataclasses.replace(device.info, index=index)
    return tuple(devices)


def _raw_devices() -> Iterator[cl.Device]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return
    for platform in platforms:
        try:
            yield from platform.get_devices()
        except cl.Error:
            continue


def _rank(device: Device, among: Sequence[Device] = ()) -> tuple[bool, int, bool, bool, int]:
    info = device.info
    # A vendor's own driver has more instructions than Mesa's, but may count fewer units on the same card.
    own = (d.info for d in among if d.info.platform != "rusticl" and not d.info.problem)
    twins = ((d.vendor_id, d.kind, d.unified_memory) for d in own if info.platform == "rusticl")
    kind = ("gpu", "accelerator", "cpu").index(info.kind)
    return (
        info.problem is not None,
        kind,
        info.unified_memory,
        (info.vendor_id, info.kind, info.unified_memory) in twins,
        -info.compute_units * device.megahertz,
    )


def _describe(raw: Any) -> DeviceInfo:
    return DeviceInfo(
        index=0,
        name=raw.name.strip(),
        kind="cpu"
        if raw.type & cl.device_type.CPU
        else "gpu"
        if raw.type & cl.device_type.GPU
        else "accelerator",
        vendor=raw.vendor.strip(),
        vendor_id=raw.vendor_id,
        platform=getattr(raw, "platform.name"),
        driver=raw.driver_version,
        compute_units=raw.max_compute_units,
        max_work_group=min(raw.max_work_group_size, raw.max_work_item_sizes[0]),
        local_memory=raw.local_mem_size,
        dedicated_local_memory=raw.local_mem_type == cl.device_local_mem_type.LOCAL,
        global_memory=raw.global_mem_size,
        max_buffer=raw.max_mem_alloc_size,
        max_argument_bytes=raw.max_parameter_size,
        vector_width=raw.native_vector_width_float,
        unified_memory=bool(raw.host_unified_memory),
        float64="cl_khr_fp64" in raw.extensions.split(),
        extensions=tuple(raw.extensions.split()),
        exact_division=bool(
            raw.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        ),
    )
