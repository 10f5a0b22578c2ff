"""Runs a model on this provider and on the CPU provider, and compares."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from armnn_ep.ir.scalars import FLOAT16
from armnn_ep.tools.capabilities import capabilities_of
from armnn_ep.tools.comparison import FLOAT32_TOLERANCE, HALF_TOLERANCE, OutputCheck, compare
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

    def __bool__(self) -> bool:
        return self.passed


def check(
    model: Model,
    feeds: GivenFeeds | None = None,
    options: ProviderOptions = None,
    dims: Mapping[str, int] | None = None,
) -> CheckReport:
    """Inputs that are not in `feeds` are generated, with `dims` for their named sizes.

    The check fails if no node ran on OpenCL, since the CPU provider would be compared with itself.
    """
    ours = open_observed(model, options)
    return check_session(ours, open_on_cpu(model), complete_feeds(ours, feeds, dims))


def check_session(ours: Observed, cpu: Any, feeds: Mapping[str, Any]) -> CheckReport:
    actual, expected = run(ours.session, feeds), run(cpu, feeds)
    nodes = [node for partition in ours.provider.partitions for node in partition.graph.nodes]
    halves = any(value and value.dtype == FLOAT16 for node in nodes for value in node.outputs)
    tolerance = HALF_TOLERANCE if halves else FLOAT32_TOLERANCE
    quantised = any(node.op_type in QUANTISERS for node in nodes)
    outputs = tuple(
        compare(output.name, a, b, tolerance, quantised)
        for output, a, b in zip(cpu.get_outputs(), actual, expected, strict=True)
    )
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
