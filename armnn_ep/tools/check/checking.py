"""Runs a model on this provider and on the CPU provider, and compares."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.tools.capabilities import capabilities_of
from armnn_ep.tools.check.degenerate_outputs import Trial, generated_trial, given_trial
from armnn_ep.tools.inputs.feeds import GivenFeeds, complete_feeds
from armnn_ep.tools.inputs.media import each_sample
from armnn_ep.tools.sessions import (
    Model,
    Observed,
    ProviderOptions,
    open_observed,
    open_on_cpu,
    run,
)
from armnn_ep.verify.comparison import OutputCheck
from armnn_ep.verify.judge import Judge, References
from armnn_ep.verify.taint import Taint, taint_of

Dims = Mapping[str, int] | None


@dataclass(frozen=True)
class CheckReport:
    passed: bool
    device: str
    nodes: int
    nodes_on_opencl: int
    opencl_share: float
    partitions: int
    outputs: tuple[OutputCheck, ...]
    first_mismatch: str | None = None  # the first node whose output departs
    inconclusive: bool = False  # The outputs match, but none of them proves anything.
    samples: int = 1  # sets of inputs. Each output is shown at its worst.
    failed_pictures: tuple[str, ...] = ()  # or sounds
    nodes_not_reached: int = (
        0  # claimed, but in branches that no run took. `nodes` leaves them out.
    )

    def __bool__(self) -> bool:
        return self.passed


def check(
    model: Model,
    feeds: GivenFeeds | None = None,
    options: ProviderOptions = None,
    dims: Dims = None,
    reproducer: str | os.PathLike[str] | None = None,
) -> CheckReport:
    """Compares the model's outputs on this provider with the CPU provider's.

    Inputs that are not in `feeds` are generated, with `dims` for their named sizes.

    The check fails if no node ran on OpenCL, since the CPU provider would be compared with itself,
    and if no output proves anything. On a mismatch, `reproducer` names a new folder for a small
    model and inputs that show it.
    """
    if reproducer and os.path.lexists(reproducer):
        raise InvalidInput(f"{reproducer} exists; name a new folder for the reproducer")
    ours = open_observed(model, options)
    report, trial = check_samples(ours, open_on_cpu(model), feeds, dims, model, options)
    if not trial:
        return report

    from armnn_ep.tools.check.diagnosis import Diagnosis  # It imports onnx, which is slow.

    try:
        diagnosis = Diagnosis(model, trial.feeds, options, Judge(session_taint(ours)).resembles)
    except Exception as error:  # The verdict stands, even for a model that cannot be taken apart.
        return dataclasses.replace(report, first_mismatch=f"unknown ({error})")
    if reproducer:
        try:
            diagnosis.write_reproducer(Path(reproducer))
        except Exception as error:
            raise InvalidInput(
                f"{diagnosis.node} departs, but the reproducer cannot be written: {error}"
            ) from error
    return dataclasses.replace(report, first_mismatch=diagnosis.node)


def check_samples(
    ours: Observed, cpu: Any, feeds: GivenFeeds | None, dims: Dims, model: Model,
    options: ProviderOptions,
) -> tuple[CheckReport, Trial | None]:  # fmt: skip
    """Goes through all the pictures or sounds in `feeds`. It also gives the first trial that mismatched."""
    reports, failed, mismatch = [], [], None
    for picture, sample in each_sample(feeds):
        trial = choose_trial(ours, cpu, sample, dims)
        reports.append(check_trial(ours, trial, model, options))
        if not all(output.passed for output in reports[-1].outputs):
            failed.append(picture)
            mismatch = mismatch or trial
    worst = [max(each, key=_badness) for each in zip(*(r.outputs for r in reports), strict=True)]
    report = dataclasses.replace(
        reports[-1],  # It counts the nodes that any of the runs reached.
        passed=not mismatch and any(reports),
        outputs=tuple(worst),
        inconclusive=all(each.inconclusive for each in reports),
        samples=len(reports),
        failed_pictures=tuple(filter(None, failed)),
    )
    return report, mismatch


def session_taint(ours: Observed) -> Taint:
    partitions = ours.provider.partitions
    return taint_of(
        [node for partition in partitions for node in partition.graph.nodes],
        [node for node, _ in ours.provider.refusals.values()],
        any(partition.state.target.settings.is_relaxed for partition in partitions),
    )


def _badness(output: OutputCheck) -> tuple[bool, bool, float]:
    return not output.passed, not output.proves_nothing, output.error or 0


def choose_trial(ours: Observed, cpu: Any, feeds: GivenFeeds | None, dims: Dims) -> Trial:
    draw = functools.partial(complete_feeds, ours, feeds, dims)
    try:
        return generated_trial(cpu, draw, len(feeds or {}))
    except InvalidInput:
        run(ours.session, draw())  # If we refuse the inputs too, our message is the clearer one.
        raise


def check_session(
    ours: Observed, cpu: Any, feeds: Mapping[str, Any], model: Model | None = None
) -> CheckReport:
    return check_trial(ours, given_trial(cpu, feeds), model)


def check_trial(
    ours: Observed, trial: Trial, model: Model | None, options: ProviderOptions = None
) -> CheckReport:
    """Runs one set of inputs and judges the outputs. Second opinions need the `model`."""
    names = [output.name for output in ours.session.get_outputs()]
    actual = dict(zip(names, run(ours.session, trial.feeds), strict=True))
    expected = dict(zip(names, trial.expected, strict=True))
    taint = session_taint(ours)

    def references() -> References | None:
        from armnn_ep.tools.check.reference_runs import ReferenceRuns  # It imports onnx, slowly.

        return None if model is None else ReferenceRuns(model, options, trial.feeds, taint)

    judge = Judge(taint, references)
    verdicts = judge.verdicts(actual, expected)
    for name, doubt in zip(names, trial.doubts, strict=True):
        # The doubt is about the CPU provider's output, so it holds only if ours resembles that.
        if doubt and verdicts[name].passed and judge.resembles(name, actual[name], expected[name]):
            verdicts[name] = dataclasses.replace(verdicts[name], proves_nothing=doubt)
    outputs = tuple(verdicts[name] for name in names)
    capabilities = capabilities_of(ours)
    # A partition in a branch that was not taken has run nothing.
    counts = [(len(each.graph.nodes), each.routing.counts) for each in ours.provider.partitions]
    ran = sum(nodes for nodes, runs in counts if runs.on_device and not runs.on_cpu)
    total = ran + len(capabilities.refused) + sum(nodes for nodes, runs in counts if runs.on_cpu)
    inconclusive = all(output.proves_nothing for output in outputs)
    passed = ran > 0 and not inconclusive and all(output.passed for output in outputs)
    return CheckReport(
        passed,
        capabilities.device,
        total,
        ran,
        ran / max(total, 1),
        len(capabilities.partitions),
        outputs,
        inconclusive=inconclusive,
        nodes_not_reached=len(capabilities.nodes) - total,
    )
