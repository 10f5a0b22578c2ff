"""Each tool's result, laid out for people."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table

from armnn_ep.cli.output import printable
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.tools.capabilities import Capabilities
from armnn_ep.tools.checking import CheckReport

Parts = Iterator[RenderableType]


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    return table


def _some(names: Sequence[str], shown: int = 3) -> str:
    return ", ".join(names[:shown]) + f" and {len(names) - shown} more" * (len(names) > shown)


def devices(found: Sequence[DeviceInfo]) -> Parts:
    if found:
        yield _table(
            ("Index", "Name", "Kind", "Units", "Memory", "Driver", "State"),
            (
                (
                    d.index,
                    d.name,
                    d.kind,
                    d.compute_units,
                    f"{d.global_memory / 2**30:.1f} GiB",
                    f"{d.platform} {d.driver}",
                    d.problem or "works",
                )
                for d in found
            ),
        )


def capabilities(found: Capabilities) -> Parts:
    claimed = len(found.nodes) - len(found.refused)
    yield f"{claimed} of {len(found.nodes)} nodes run on {found.device}, in {len(found.partitions)} partition(s)."
    if found.partitions:
        rows = (
            (i, p.nodes, _some(p.inputs), _some(p.outputs)) for i, p in enumerate(found.partitions)
        )
        yield _table(("Partition", "Nodes", "Inputs", "Outputs"), rows)
    refusals = defaultdict(list)
    for node in found.refused:
        refusals[node.op_type, node.reason].append(node.name)
    if refusals:
        yield _table(
            ("Left to the CPU", "Reason", "Nodes"),
            ((*why, _some(names)) for why, names in refusals.items()),
        )


def check(report: CheckReport) -> Parts:
    yield _table(
        ("Output", "Result", "Error", "Limit", "Measure"),
        (
            (
                o.name,
                "ok" if o.passed else "MISMATCH",
                "-" if o.error is None else f"{o.error:.2g}",
                f"{o.tolerance:g}",
                o.measure,
            )
            for o in report.outputs
        ),
    )
    yield f"{report.nodes_on_opencl} of {report.nodes} nodes ({report.opencl_share:.0%}) ran on {report.device}."
    if not report.nodes_on_opencl:
        yield "FAILED: no node ran on OpenCL. `armnn-ep inspect` says why."
    else:
        yield "Passed." if report.passed else "FAILED: the outputs differ from the CPU provider's."
