"""What a driver says of a device, as plain data."""

import dataclasses
import mmap
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyopencl as cl

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.runtime.native import ffi, handle, opencl

NO_INT64 = "it has no 64-bit integers, which every kernel needs"


class Description(NamedTuple):
    info: DeviceInfo
    place: int  # among the devices that the drivers list
    version: str
    megahertz: int
    alignment: int  # that host memory needs, for the driver to use it without a copy


class _Answers:
    """A device's queries. One that fails gives nothing, and is the device's problem if it matters."""

    _OPTIONAL = ("host_unified_memory", "max_clock_frequency")
    _TEXT = (
        "name",
        "vendor",
        "driver_version",
        "extensions",
        "platform.name",
        "profile",
        "version",
    )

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


def listed() -> list[cl.Device]:
    """A driver that is registered twice lists the same handles twice."""
    return list({raw.int_ptr: raw for raw in _raw_devices()}.values())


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


def describe(raw: cl.Device, place: int) -> Description:
    answers = _Answers(raw)
    info, alignment = _info(answers), max(mmap.PAGESIZE, answers.mem_base_addr_align // 8)
    has_int64 = answers.profile == "FULL_PROFILE" or "cles_khr_int64" in info.extensions
    rest = answers.version, answers.max_clock_frequency, alignment
    problem = answers.problem or (None if has_int64 else NO_INT64)
    return Description(dataclasses.replace(info, problem=problem), place, *rest)


def ask(raw: cl.Device, name: str) -> Any:
    """A property by pyopencl's name for it. It is 0 if the driver does not tell.

    One that pyopencl lacks goes by its number in hexadecimal, and must be a list of sizes.
    """
    if not name.startswith("0x"):
        return getattr(_Answers(raw), name)
    found, size = ffi.new("size_t[16]"), ffi.new("size_t *")
    failed = opencl.clGetDeviceInfo(handle(raw), int(name, 16), ffi.sizeof(found), found, size)
    return 0 if failed else list(found[0 : size[0] // ffi.sizeof("size_t")])


def rank(device: Description, among: Sequence[Description]) -> tuple[bool, int, bool, bool, int]:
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


def _info(raw: Any) -> DeviceInfo:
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
