"""What the worker does on a device."""

import ctypes
import logging
import logging.handlers
import queue
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from armnn_ep import targets
from armnn_ep.engine.fallbacks import REFUSED
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.settings import Settings
from armnn_ep.plugin.observer import Observer
from armnn_ep.runtime.devices import select_device
from armnn_ep.runtime.peaks import Peaks, measure_peaks
from armnn_ep.tools.capabilities import devices
from armnn_ep.tools.checking import CheckReport, check_samples
from armnn_ep.tools.doctor import samples
from armnn_ep.tools.doctor.privacy import scrubbed
from armnn_ep.tools.measuring import bench
from armnn_ep.tools.sessions import Model, open_observed, open_on_cpu

Options = Mapping[str, str]
_GEMM_TYPES = {"exact": "float", "tf32": "float", "float16": "float16", "int8": "uint8"}


@dataclass(frozen=True)
class Probe:
    name: str
    model: Callable[[], Model]
    operators: str = ""  # to exclude if it fails
    options: Options = field(default_factory=dict)
    family: str | None = None  # of GEMMs, which it is to use
    is_timed: bool = False


@dataclass(frozen=True)
class Outcome:
    # "ok", "fell back" or "not reached" if the results were right; else "wrong", or as in `Lost`
    result: str
    detail: str = ""
    kernels: tuple[str, ...] = ()  # their families
    opencl_ms: float | None = None
    cpu_ms: float | None = None

    @property
    def is_right(self) -> bool:
        return self.result in ("ok", "fell back", "not reached")


def list_devices() -> list[DeviceInfo]:
    return [replace(info, problem=info.problem and scrubbed(info.problem)) for info in devices()]


def list_probes(options: Options) -> tuple[str, list[Probe]]:
    """The device's target, and what to try on it."""
    device = select_device(options["device"])
    settings = Settings(fast_math=True)  # Some families are offered only then.
    target = targets.target_for(device.info, settings, device.query, options.get("target"))
    probes = []
    for family in target.gemm_families:
        model = partial(samples.gemms, _GEMM_TYPES[family.operand_type])
        relaxed = {"fast_math": "on"} if family.operand_type in ("float16", "tf32") else {}
        operators = "MatMulInteger,ConvInteger" if family.operand_type == "int8" else ""
        probes.append(Probe(f"GEMM family {family.name}", model, operators, relaxed, family.name))
    probes += [
        Probe(f"Attention of {queries} in {name}", partial(samples.attention, dtype, queries))
        for dtype, name in [("float", "float32"), ("float16", "float16")]
        for queries in (70, 1)
    ]
    probes += [Probe(name, partial(samples.operators, name), name) for name in samples.OPERATORS]
    probes += [
        Probe(name + ", precision=fp16" * bool(half), model, options=half, is_timed=True)
        for name, model in [
            ("Convolutional network", samples.convolutional_network),
            ("Transformer", samples.transformer),
        ]
        for half in ({}, {"precision": "fp16"})
    ]
    return target.name, probes


def try_probe(probe: Probe, options: Options) -> Outcome:
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    logger, handler = logging.getLogger("armnn_ep"), logging.handlers.QueueHandler(records)
    logger.addHandler(handler)
    try:
        run = _timed if probe.is_timed else _checked
        report, outcome = run(probe, {**options, **probe.options})
    finally:
        logger.removeHandler(handler)
    messages = [records.get().getMessage() for _ in range(records.qsize())]
    if wrong := [output for output in report.outputs if not output.passed]:
        return Outcome("wrong", f"{wrong[0].measure} is {wrong[0].error}", outcome.kernels)
    if not report.passed or report.opencl_share < 1:
        return Outcome("error", f"{report.nodes_on_opencl} of {report.nodes} nodes ran on OpenCL")
    if refusals := [message for message in messages if message.startswith(REFUSED)]:
        return replace(outcome, result="fell back", detail=scrubbed(refusals[0])[:2000])
    return outcome


def _checked(probe: Probe, options: Options) -> tuple[CheckReport, Outcome]:
    model = probe.model()
    ours = open_observed(model, options, seen=Observer(compile=False))
    for partition in ours.provider.partitions:
        planner = partition.planner
        planner.target = planner.target.with_settings(preferred_family=probe.family)
    report, _ = check_samples(ours, open_on_cpu(model), None, None, model, options)
    plans = [each.plan.unmerged() for p in ours.provider.partitions for each in p.executables]
    kernels = {launch.name.rpartition("_")[0] for plan in plans for launch in plan.launches}
    families = {name.partition("-")[0] for plan in plans for name in plan.choices.values()}
    result = "ok" if probe.family in (None, *families) else "not reached"
    return report, Outcome(result, kernels=tuple(sorted(kernels)))


def _timed(probe: Probe, options: Options) -> tuple[CheckReport, Outcome]:
    report = bench(probe.model(), options=options, seconds=0.5)
    return report.check, Outcome("ok", opencl_ms=report.opencl_ms, cpu_ms=report.cpu_ms)


def peaks(options: Options) -> Peaks:
    return measure_peaks(select_device(options["device"]))


def load_library(icd_file: Path) -> None:
    ctypes.CDLL(icd_file.read_text().strip())
