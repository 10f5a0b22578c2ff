"""What the doctor reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.runtime.peaks import Peaks
from armnn_ep.tools.doctor.hardware import Gpu
from armnn_ep.tools.doctor.probes import Outcome


@dataclass(frozen=True)
class Driver:
    name: str  # of its .icd file
    problem: str | None = None
    is_fatal: bool = False  # to every program that lists the devices


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Outcome
    options: Mapping[str, str] = field(default_factory=dict)
    remedy: str | None = None  # an option that avoids its failure


@dataclass(frozen=True)
class DeviceFindings:
    info: DeviceInfo
    target: str | None = None
    checks: Sequence[Check] = ()
    peaks: Peaks | None = None
    # What tuning has found on it: by problem, a schedule and its share of the untuned time.
    tuned: Mapping[str, tuple[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class DoctorReport:
    all_right: bool
    verdict: Sequence[str]
    options: Mapping[str, str]  # worth setting
    system: Mapping[str, str]
    drivers: Sequence[Driver]
    gpus: Sequence[Gpu]
    devices: Sequence[DeviceFindings]
