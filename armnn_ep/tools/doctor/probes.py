"""What the worker does on a device."""

import ctypes
import logging
import logging.handlers
import queue
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from armnn_ep.autotune import self_test, tuner
from armnn_ep.autotune.fallbacks import REFUSED
from armnn_ep.autotune.harness import Timing
from armnn_ep.engine.options import Options as SessionOptions
from armnn_ep.engine.session_state import SessionState
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.runtime.devices import select_device
from armnn_ep.runtime.peaks import Peaks, measure_peaks
from armnn_ep.tools.bench.measuring import bench
from armnn_ep.tools.capabilities import devices
from armnn_ep.tools.check.checking import CheckReport, check_samples
from armnn_ep.tools.doctor import samples
from armnn_ep.tools.doctor.privacy import scrubbed
from armnn_ep.tools.sessions import Model, open_observed, open_on_cpu

Options = Mapping[str, str]
_OPERATORS = {"int8": "MatMulInteger,ConvInteger"}  # that a family of these operands runs


@dataclass(frozen=True)
class Probe:
    name: str
    model: Callable[[], Model] | None
    operators: str = ""  # to exclude if it fails
    options: Options = field(default_factory=dict)
    family: str | None = None  # of kernels, whose own sample it runs in place of a model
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


def tuned(options: Options, cache_dir: Path) -> dict[str, tuple[str, float]]:
    return tuner.winners(cache_dir, _session(options).target)


def list_probes(options: Options) -> tuple[str, list[Probe]]:
    """The device's target, and what to try on it."""
    target = _session(options).target.with_settings(fast_math=True)  # Some families need that.
    probes = [
        Probe(f"Kernel family {name}", None, _OPERATORS.get(test.operand_type, ""), family=name)
        for name, test in self_test.tests_of(target).items()
    ]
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
    if probe.family:
        return _try_family(probe.family, options)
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
    assert probe.model
    model = probe.model()
    ours = open_observed(model, options)
    report, _ = check_samples(ours, open_on_cpu(model), None, None, model, options)
    plans = (each.plan for p in ours.provider.partitions for each in p.executables)
    return report, Outcome(
        "ok", kernels=tuple(sorted({f for plan in plans for f in plan.families}))
    )


def _try_family(family: str, options: Options) -> Outcome:
    session = _session(options)
    target = session.target.with_settings(fast_math=True)
    tests = self_test.tests_of(target, is_thorough=True)
    test = tests.get(family) or tests[target.gemm_families[-1].name]  # as under another target
    outcome = self_test.run_test(session, target, family, test)
    if isinstance(outcome, Timing):
        kernels = tuple(sorted(outcome.plan.families))
        return Outcome("ok" if family in kernels else "not reached", kernels=kernels)
    # Sessions leave a family out if the driver refuses it, or if it fails their shorter test.
    is_avoided = outcome.kind == "refused"
    if not is_avoided and test.is_required and not target.is_tried:
        shorter = self_test.tests_of(target)[family]
        is_avoided = not isinstance(self_test.run_test(session, target, family, shorter), Timing)
    return Outcome("fell back" if is_avoided else "wrong", scrubbed(outcome.detail)[:2000])


def _session(options: Options) -> SessionState:
    parsed = SessionOptions.parse(options)
    return SessionState(parsed, select_device(parsed.device), lambda _: None, lambda *_: None)


def _timed(probe: Probe, options: Options) -> tuple[CheckReport, Outcome]:
    assert probe.model
    report = bench(probe.model(), options=options, seconds=0.5)
    return report.check, Outcome("ok", opencl_ms=report.opencl_ms, cpu_ms=report.cpu_ms)


def peaks(options: Options) -> Peaks:
    return measure_peaks(select_device(options["device"]))


def load_library(icd_file: Path) -> None:
    ctypes.CDLL(icd_file.read_text().strip())
