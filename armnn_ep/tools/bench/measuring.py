"""Times a model beside the CPU provider, profiles its kernels, and tunes them."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from armnn_ep.engine.diagnostics.profiling import KernelProfile, take_profile
from armnn_ep.ir.errors import InvalidInput
from armnn_ep.plugin.observer import Observer, log_progress
from armnn_ep.tools.bench.peers import installed_peers
from armnn_ep.tools.bench.timing import Latencies, latencies, median_ms
from armnn_ep.tools.check.checking import (
    CheckReport,
    Dims,
    check_samples,
    check_trial,
    choose_trial,
    session_taint,
)
from armnn_ep.tools.inputs.feeds import GivenFeeds, complete_feeds
from armnn_ep.tools.inputs.media import each_sample
from armnn_ep.tools.sessions import (
    Model,
    Observed,
    ProviderOptions,
    open_observed,
    open_on_cpu,
    required_partitions,
    run,
)
from armnn_ep.verify.comparison import OutputCheck
from armnn_ep.verify.judge import Judge


@dataclass(frozen=True)
class PeerReport:
    name: str
    remark: str  # what its time does not show, or why it has none
    times: Latencies | None


@dataclass(frozen=True)
class BenchReport:
    shapes: dict[str, tuple[int, ...]]
    first_answer_s: float  # session creation and the first run
    opencl_ms: float  # the median
    cpu_ms: float
    check: CheckReport
    threads: int
    opencl: Latencies
    cpu: Latencies
    peers: list[PeerReport]  # the other providers that are installed


@dataclass(frozen=True)
class KindProfile:
    kind: str
    kernels: int
    time_us: float


@dataclass(frozen=True)
class ProfileReport:
    device: str
    shapes: dict[str, tuple[int, ...]]
    kernel_ms: float
    peak_bytes: int  # of device memory, weights included
    kernels: list[KernelProfile]
    kinds: list[KindProfile]  # slowest first
    plans: list[str]  # why each was made


@dataclass(frozen=True)
class TuneReport:
    before_ms: float
    after_ms: float
    schedules: dict[str, str]
    tuning_file: str
    check: CheckReport


def bench(
    model: Model,
    feeds: GivenFeeds | None = None,
    options: ProviderOptions = None,
    dims: Dims = None,
    seconds: float = 2,
    threads: int = 1,
    alone: bool = False,
) -> BenchReport:
    start = time.perf_counter()
    ours = open_observed(model, options)
    inputs = complete_feeds(ours, feeds, dims)
    run(ours.session, inputs)
    first, cpu = time.perf_counter() - start, open_on_cpu(model)
    report, _ = check_samples(ours, cpu, feeds, dims, model, options)
    samples = [complete_feeds(ours, sample, dims) for _, sample in each_sample(feeds)]
    judge = functools.partial(_verdicts, ours, cpu, inputs)
    peers = [] if alone else list(installed_peers(model, inputs, judge))
    sessions = {"opencl": ours.session, "cpu": cpu} | {
        p.name: p.session for p in peers if p.session
    }
    runners = {
        name: [functools.partial(session.run, None, sample) for sample in samples]
        for name, session in sessions.items()
    }
    times = latencies(runners, seconds, threads)
    return BenchReport(
        _shapes(inputs),
        first,
        times["opencl"].p50_ms,
        times["cpu"].p50_ms,
        report,
        threads,
        times["opencl"],
        times["cpu"],
        [PeerReport(peer.name, peer.remark, times.get(peer.name)) for peer in peers],
    )


def _verdicts(
    ours: Observed, cpu: Any, inputs: Mapping[str, Any], outputs: Sequence[Any]
) -> Iterable[OutputCheck]:
    names = [output.name for output in cpu.get_outputs()]
    actual, expected = (dict(zip(names, each, strict=True)) for each in (outputs, run(cpu, inputs)))
    return Judge(session_taint(ours)).verdicts(actual, expected).values()


def _shapes(inputs: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: getattr(data, "shape", ()) for name, data in inputs.items()}


def cpu_ms(model: Model, ours: Observed, feeds: GivenFeeds | None, dims: Dims) -> float | None:
    """None if the CPU provider cannot run the model."""
    try:
        inputs, cpu = complete_feeds(ours, feeds, dims), open_on_cpu(model)
        run(cpu, inputs)
    except InvalidInput:
        return None
    return _times({"cpu": cpu}, inputs, 0.3)["cpu"]


def open_profiled(model: Model, options: ProviderOptions = None) -> Observed:
    return open_observed(model, {**(options or {}), "kernel_profiling": "on"})


def profile(
    ours: Observed, feeds: GivenFeeds | None = None, dims: Dims = None, runs: int = 10
) -> ProfileReport:
    """Times each kernel of a session from `open_profiled`."""
    inputs, partitions = complete_feeds(ours, feeds, dims), required_partitions(ours)
    run(ours.session, inputs)
    take_profile(partitions)  # The first run includes the driver's own preparations.
    for _ in range(runs):
        run(ours.session, inputs)
    kernels, state = take_profile(partitions), partitions[0].state
    return ProfileReport(
        state.device.info.name,
        _shapes(inputs),
        sum(k.time_us for k in kernels) / 1e3,
        state.allocator.meter.peak,
        kernels,
        _by_kind(kernels),
        [f"Partition {n} has {e.origin}." for n, p in enumerate(partitions) for e in p.executables],
    )


def _by_kind(kernels: Iterable[KernelProfile]) -> list[KindProfile]:
    times = defaultdict(list)
    for kernel in kernels:
        times[kernel.kind].append(kernel.time_us)
    kinds = (KindProfile(kind, len(each), sum(each)) for kind, each in times.items())
    return sorted(kinds, key=lambda each: -each.time_us)


def tune(
    model: Model, feeds: GivenFeeds | None = None, options: ProviderOptions = None, dims: Dims = None,
    level: int = 1, progress: Callable[[float], None] = log_progress,
) -> TuneReport:  # fmt: skip
    before = open_observed(model, {**(options or {}), "tuning_level": 0})
    inputs = complete_feeds(before, feeds, dims)
    required_partitions(before)
    after = open_observed(
        model, {**(options or {}), "tuning_level": level}, seen=Observer(progress=progress)
    )
    trial = choose_trial(after, open_on_cpu(model), feeds, dims)
    report = check_trial(after, trial, model, options)
    times = _times({"before": before.session, "after": after.session}, inputs, 1)
    partitions = after.provider.partitions
    choices = (c for p in partitions for e in p.executables for c in e.plan.choices.items())
    chosen = {problem.name: schedule.name for problem, schedule in choices}
    return TuneReport(
        times["before"], times["after"], chosen, str(partitions[0].state.tuning.path), report
    )


def _times(
    sessions: Mapping[str, Any], inputs: Mapping[str, Any], seconds: float
) -> dict[str, float]:
    return median_ms(
        {name: functools.partial(session.run, None, inputs) for name, session in sessions.items()},
        seconds,
    )
