"""Finds the devices and tries each. No OpenCL call is made in this process."""

import platform
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from importlib import metadata
from typing import Any, TypeVar

import onnxruntime

from armnn_ep.engine.options import Options
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.runtime import host
from armnn_ep.runtime.devices import choose_device
from armnn_ep.runtime.workers import pool
from armnn_ep.runtime.workers.pool import Lost
from armnn_ep.tools.doctor import probes
from armnn_ep.tools.doctor.findings import Check, DeviceFindings, DoctorReport, Driver
from armnn_ep.tools.doctor.hardware import find_gpus
from armnn_ep.tools.doctor.privacy import scrubbed
from armnn_ep.tools.doctor.probes import Outcome, Probe
from armnn_ep.tools.doctor.verdict import conclude
from armnn_ep.version import VERSION

MAX_HANGS = 2  # on one device. Each costs the whole timeout, and may freeze the screen.
Environment = Mapping[str, str]
T = TypeVar("T")


def examine(
    options: Mapping[str, str], timeout: float, progress: Callable[[str], None] = lambda _: None
) -> DoctorReport:
    """Every working device, or the one in `options`. `timeout` is for each step, in seconds."""
    Options.parse(options)
    was_busy = _is_busy()
    # An empty cache, so that no earlier build, verdict or tuning decides what is tried.
    with tempfile.TemporaryDirectory() as cache:
        progress("Looking for drivers")
        drivers, found = _discover({"ARMNN_EP_CACHE_DIR": cache}, timeout)
        working = [info for info, _ in found if not info.problem]
        if working and options.get("device"):
            chosen = choose_device(working, options["device"])
            found = [each for each in found if each[0] is chosen]
        findings = [
            _try_device(info, partial(_call, environment, timeout), options, progress)
            for info, environment in found
        ]
        pool.dismiss_idle()
    # With one device named, other GPUs are not this report's concern.
    gpus = [] if options.get("device") else find_gpus(working)
    report = conclude(_system(), drivers, gpus, findings)
    remarks = []
    if not (gpus or options.get("device")) and {info.kind for info in working} == {"cpu"}:
        remarks.append(
            "No GPU of a kind that we know was found, in the system's lists or in OpenCL's."
        )
    if was_busy and working:
        remarks.append("Other programs kept the processors busy, so the times may mislead.")
    return replace(report, verdict=[*report.verdict, *remarks])


def _is_busy() -> bool:
    before = host.others_seconds()
    time.sleep(0.5)
    return (host.others_seconds() - before) / 0.5 > host.cores() / 2


def _call(environment: Environment, timeout: float, function: Callable[..., T], *given: Any) -> T:
    try:
        return pool.call(function, *given, environment=environment, timeout=timeout)
    except Lost as lost:
        how = "crashed" if lost.how == "killed" else lost.how
        raise Lost(how, scrubbed(str(lost))[:2000]) from None


def _discover(
    environment: Environment, timeout: float
) -> tuple[list[Driver], list[tuple[DeviceInfo, Environment]]]:
    """If the drivers together take the process down, each is tried alone."""

    def listed(environment: Environment) -> list[tuple[DeviceInfo, Environment]]:
        return [(info, environment) for info in _call(environment, timeout, probes.list_devices)]

    drivers, found = [], []
    try:
        return list(_registered_drivers(environment, timeout)), listed(environment)
    except Lost as together:
        for file in host.icd_files():
            try:
                found += listed({**environment, "OCL_ICD_VENDORS": str(file)})
            except Lost as lost:
                drivers.append(Driver(file.name, f"{lost.how}: {lost}", is_fatal=True))
        return drivers or [Driver("OpenCL", f"{together.how}: {together}", is_fatal=True)], found


def _registered_drivers(environment: Environment, timeout: float) -> Iterator[Driver]:
    """The loader passes over a library that it cannot load, without a word."""
    for file in host.icd_files():
        try:
            _call(environment, timeout, probes.load_library, file)
            yield Driver(file.name)
        except Lost as error:
            yield Driver(file.name, str(error))
    pool.dismiss_idle()


def _try_device(
    info: DeviceInfo,
    call: Callable[..., Any],
    given: Mapping[str, str],
    progress: Callable[[str], None],
) -> DeviceFindings:
    if info.problem:
        return DeviceFindings(info)
    options = {**given, "device": str(info.index)}
    try:
        target, to_try = call(probes.list_probes, options)
        tuned = call(probes.tuned, options, Options.parse(given).cache_dir)
    except Lost as lost:
        return DeviceFindings(replace(info, problem=f"{lost.how}: {lost}"))

    outcomes: list[Outcome] = []

    def attempt(probe: Probe, **changes: str) -> Outcome:
        if sum(each.result == "hung" for each in outcomes) >= MAX_HANGS:
            return Outcome("skipped", "the device keeps hanging")
        try:
            outcomes.append(call(probes.try_probe, probe, options | changes))
        except Lost as lost:
            outcomes.append(Outcome(lost.how, str(lost)))
        return outcomes[-1]

    checks = []
    for number, probe in enumerate(to_try, 1):
        progress(f"{info.name}: {probe.name} ({number} of {len(to_try)})")
        outcome, remedy = attempt(probe), None
        if not outcome.is_right and outcome.result != "skipped":
            if target != "generic" and attempt(probe, target="generic").is_right:
                remedy = "target=generic"
            elif probe.operators:
                remedy = f"exclude={probe.operators}"
        checks.append(Check(probe.name, outcome, dict(probe.options), remedy))
    findings = DeviceFindings(info, target, checks, tuned=tuned)
    if any(check.outcome.result == "skipped" for check in checks):
        return findings
    progress(f"{info.name}: bandwidth and arithmetic")
    try:
        return replace(findings, peaks=call(probes.peaks, options))
    except Lost as lost:
        return replace(findings, checks=[*checks, Check("Peaks", Outcome(lost.how, str(lost)))])


def _system() -> dict[str, str]:
    return {
        "armnn_ep": VERSION,
        "onnxruntime": onnxruntime.__version__,
        "pyopencl": metadata.version("pyopencl"),
        "python": platform.python_version(),
        "machine": platform.machine(),
        "system": platform.system(),
        "kernel": platform.release().partition("-")[0],  # The rest can name whoever built it.
        "libc": " ".join(platform.libc_ver()),
        "cpus": str(host.cores()),
    }
