"""Finds the OpenCL devices that work, best first."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.errors import NoDevice
from armnn_ep.runtime import host, pocl
from armnn_ep.runtime.devices import description, listing
from armnn_ep.runtime.devices.device import FORKED, Device, is_forked, starting_opencl
from armnn_ep.runtime.files import default_cache_dir
from armnn_ep.runtime.programs.builder import start_worker
from armnn_ep.runtime.programs.stores import CacheFolder
from armnn_ep.runtime.workers.jobs import current_job, shielded
from armnn_ep.runtime.workers.threads import Lock

__all__ = ["Device", "is_forked"]

GPU_DRIVERS = Path(__file__).with_name("gpu_drivers.txt").read_text("utf-8").strip()
_INSTEAD = ". To run on the CPU instead, install pocl-opencl-icd"
if host.IS_WINDOWS:
    GPU_DRIVERS, _INSTEAD = "it comes with the graphics driver from the GPU's maker", ""
NO_DEVICE = (
    f"no working OpenCL device was found. Install your GPU's OpenCL driver: {GPU_DRIVERS}{_INSTEAD}"
)
ANY_GPU = "gpu"  # as the option `device`

_found: list[tuple[Device, ...]] = []
_finding = Lock()


def list_without_starting(in_haste: bool = False) -> None:
    """Unless the devices are known already. Otherwise the first question about them starts OpenCL."""
    with _finding:
        if not (_found or is_forked()):
            found = shielded(partial(listing.descriptions, _described_in_worker, in_haste))
            # If none works, this process has more ways to try, and tells the causes better.
            if found and not found[0].info.problem:
                _found.append(tuple(map(Device, found)))


def all_devices() -> tuple[Device, ...]:
    """The broken ones too, last."""
    if is_forked():
        raise NoDevice(FORKED)
    with _finding:
        if not _found:
            _found.append(shielded(_opened))
        return _found[0]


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
    """By index, part of a name or `ANY_GPU`; with none of them, the best."""

    def matches(device: DeviceInfo, text: str) -> bool:
        if text.isdecimal():
            return int(text) == device.index
        return device.kind == ANY_GPU if text == ANY_GPU else text in device.name.lower()

    if found := next((each for each in devices if matches(each, (wanted or "").lower())), None):
        return found
    valid = "; ".join(f"{device.index}: {device.name}" for device in devices)
    raise NoDevice(f"no working OpenCL device matches {wanted!r}. The devices are {valid}")


def _described_in_worker(tests: bool) -> list[Any]:
    found = (device.described for device in _opened(has_workers=False, tests=tests))
    return [(dataclasses.asdict(info), *rest) for info, *rest in found]


def _opened(has_workers: bool = True, tests: bool = True) -> tuple[Device, ...]:
    def tried(raw: Any, place: int) -> Device:
        device = Device(description.describe(raw, place))
        device.programs.has_workers = has_workers
        problem = device.info.problem or (device.try_on(raw) if tests else None)
        device.info = dataclasses.replace(device.info, problem=problem)
        return device

    if has_workers and CacheFolder(default_cache_dir()).is_empty:  # One will build the test kernel.
        start_worker()
    with starting_opencl() as raws:
        opening = [current_job().start(partial(tried, raw, n)) for n, raw in enumerate(raws)]
        devices = [each.result() for each in opening]
    among = [device.described for device in devices]
    devices.sort(key=lambda device: description.rank(device.described, among))
    for index, device in enumerate(devices):
        device.info = dataclasses.replace(device.info, index=index)
    return tuple(devices)
