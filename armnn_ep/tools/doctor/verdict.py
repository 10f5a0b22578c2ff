"""Turns the findings into plain sentences, and the options worth setting."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from armnn_ep.runtime.devices import NO_DEVICE
from armnn_ep.tools.doctor.findings import Check, DeviceFindings, DoctorReport, Driver
from armnn_ep.tools.doctor.hardware import Gpu

WORTH = 1.15  # the least gain that stands out from the noise of a short timing


def conclude(
    system: Mapping[str, str],
    drivers: Sequence[Driver],
    gpus: Sequence[Gpu],
    devices: Sequence[DeviceFindings],
) -> DoctorReport:
    verdict = [_of_driver(driver) for driver in drivers if driver.problem]
    verdict += dict.fromkeys(f"{gpu.name}: {gpu.problem}" for gpu in gpus if gpu.problem)
    verdict += [sentence for device in devices for sentence in _of_device(device)]
    working = [device for device in devices if not device.info.problem]
    if not (devices or any(gpu.problem for gpu in gpus)):
        verdict.append(f"{NO_DEVICE[0].upper()}{NO_DEVICE[1:]}.")
    all_right = bool(working) and not (
        any(driver.is_fatal for driver in drivers)
        or any(gpu.problem for gpu in gpus)
        or any(device.info.problem or _failures(device) for device in devices)
    )
    usable = [each for each in working if all(check.remedy for check in _failures(each))]
    return DoctorReport(all_right, verdict, _options(usable), system, drivers, gpus, devices)


def _of_driver(driver: Driver) -> str:
    if driver.is_fatal:
        return (
            f"{driver.name} takes down every program that lists OpenCL's devices ({driver.problem}). "
            "Update that driver, or uninstall it."
        )
    return f"{driver.name} names a library that does not load: {driver.problem}."


def _of_device(device: DeviceFindings) -> Iterator[str]:
    name, failures = device.info.name, _failures(device)
    if device.info.problem:
        yield f"{name} cannot be used: {device.info.problem}."
        return
    if not failures:
        yield f"{name} gives right results."
    elif all(check.remedy for check in failures):
        yield f"{name} failed {len(failures)} check(s). Use it only with {_spelled(_remedies(device))}."
    else:
        yield f"{name} failed {len(failures)} check(s), and no option avoids that. Do not use it."
        return
    if any(check.outcome.result == "fell back" for check in device.checks):
        yield "Its driver refuses some kernels, so slower ones take their place."
    if speeds := _speeds(device, half=False):
        low, high = (
            f"{speed:.2g}" if speed < 10 else f"{speed:.0f}" for speed in (min(speeds), max(speeds))
        )
        gain = (
            "so it is worth using"
            if min(speeds) >= WORTH
            else "so the CPU provider is the faster choice"
            if max(speeds) < 1
            else "so time your own model with `armnn-ep bench`"
        )
        yield f"It runs the small networks at {low} to {high} times the CPU provider's speed, {gain}."


def _failures(device: DeviceFindings) -> list[Check]:
    return [check for check in device.checks if not check.outcome.is_right]


def _speeds(device: DeviceFindings, half: bool) -> list[float]:
    return [
        check.outcome.cpu_ms / check.outcome.opencl_ms
        for check in device.checks
        if check.outcome.cpu_ms and check.outcome.opencl_ms and bool(check.options) == half
    ]


def _speed(device: DeviceFindings, half: bool = False) -> float:
    """In runs a millisecond. The CPU provider's time would only add its noise."""
    times = [
        check.outcome.opencl_ms
        for check in device.checks
        if check.outcome.opencl_ms and bool(check.options) == half
    ]
    return 1 / statistics.geometric_mean(times) if times else 0


def _remedies(device: DeviceFindings) -> dict[str, str]:
    values: dict[str, dict[str, None]] = {}
    for check in _failures(device):
        name, _, value = (check.remedy or "").partition("=")
        values.setdefault(name, {})[value] = None
    return {name: ",".join(each) for name, each in values.items()}


def _options(usable: Sequence[DeviceFindings]) -> dict[str, str]:
    """For the first device, unless another is clearly faster."""
    if not usable:
        return {}
    best = max(usable, key=lambda each: _speed(each) * (WORTH if each is usable[0] else 1))
    options = {"device": str(best.info.index)} if best.info.index else {}
    if not _failures(best) and _speed(best, half=True) >= WORTH * _speed(best) > 0:
        options["precision"] = "fp16"
    return options | _remedies(best)


def _spelled(options: Mapping[str, str]) -> str:
    return " and ".join(f"{name}={value}" for name, value in options.items())
