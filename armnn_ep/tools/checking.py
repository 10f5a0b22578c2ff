"""Runs a model on this provider and on the CPU provider, and compares."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from armnn_ep.engine.comparison import FLOAT32_TOLERANCE, HALF_TOLERANCE, OutputCheck, compare
from armnn_ep.ir.errors import ArmNNError, InvalidInput
from armnn_ep.ir.scalars import FLOAT16
from armnn_ep.tools.capabilities import capabilities_of
from armnn_ep.tools.feeds import GivenFeeds, complete_feeds
from armnn_ep.tools.sessions import (
    Model,
    Observed,
    ProviderOptions,
    open_observed,
    open_on_cpu,
    run,
)

# Rounding to 8 bits turns a last-bit difference into a whole step.
QUANTISERS = {
    "QuantizeLinear",
    "DynamicQuantizeLinear",
    "DynamicQuantizeLSTM",
    "QLinearConv",
    "QLinearMatMul",
}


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

    def __bool__(self) -> bool:
        return self.passed


def check(
    model: Model,
    feeds: GivenFeeds | None = None,
    options: ProviderOptions = None,
    dims: Mapping[str, int] | None = None,
    reproducer: str | os.PathLike[str] | None = None,
) -> CheckReport:
    """Inputs that are not in `feeds` are generated, with `dims` for their named sizes.

    The check fails if no node ran on OpenCL, since the CPU provider would be compared with itself.
    On a mismatch, `reproducer` names a new folder for a small model and inputs that show it.
    """
    if reproducer and os.path.exists(reproducer):
        raise InvalidInput(f"{reproducer} exists; name a new folder for the reproducer")
    ours = open_observed(model, options)
    inputs = complete_feeds(ours, feeds, dims)
    report = check_session(ours, open_on_cpu(model), inputs)
    if all(output.passed for output in report.outputs):
        return report

    from armnn_ep.tools.diagnosis import Diagnosis  # It imports onnx, which is slow.

    rule = _rule(ours)
    try:
        diagnosis = Diagnosis(model, inputs, options, lambda a, b: rule("", a, b).passed)
    except (ArmNNError, ValueError) as error:  # Protocol Buffers cannot hold a part of 2 GiB.
        return dataclasses.replace(report, first_mismatch=f"unknown ({error})")
    if reproducer:
        diagnosis.write_reproducer(Path(reproducer))
    return dataclasses.replace(report, first_mismatch=diagnosis.node)


def _rule(ours: Observed) -> Callable[[str, Any, Any], OutputCheck]:
    partitions = ours.provider.partitions
    nodes = [node for partition in partitions for node in partition.graph.nodes]
    halves = any(value and value.dtype == FLOAT16 for node in nodes for value in node.outputs)
    relaxed = halves or any(p.resources.settings.is_relaxed for p in partitions)
    quantised = any(node.op_type in QUANTISERS for node in nodes)
    return functools.partial(
        compare, tolerance=HALF_TOLERANCE if relaxed else FLOAT32_TOLERANCE, quantised=quantised
    )


def check_session(ours: Observed, cpu: Any, feeds: Mapping[str, Any]) -> CheckReport:
    names = [output.name for output in cpu.get_outputs()]
    outputs = tuple(map(_rule(ours), names, run(ours.session, feeds), run(cpu, feeds)))
    capabilities = capabilities_of(ours)
    # A partition in a branch that was not taken has run nothing.
    ran = sum(
        len(partition.graph.nodes) for partition in ours.provider.partitions if partition.has_run
    )
    total = ran + len(capabilities.refused)
    passed = ran > 0 and all(output.passed for output in outputs)
    return CheckReport(
        passed,
        capabilities.device,
        total,
        ran,
        ran / max(total, 1),
        len(capabilities.partitions),
        outputs,
    )
