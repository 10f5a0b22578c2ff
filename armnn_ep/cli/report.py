"""One self-contained HTML page: the graph, the refusals, time per kernel and memory over the run."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import jinja2

from armnn_ep.cli.diagram import (
    COLUMNS,
    HEIGHT,
    WIDTH,
    Box,
    lay_out,
    without_helpers,
    without_repeats,
)
from armnn_ep.tools.bench.measuring import ProfileReport
from armnn_ep.tools.capabilities import capabilities_of, refused_nodes
from armnn_ep.tools.sessions import Observed


def write_report(
    path: Path, model: str, options: Mapping[str, str], observed: Observed,
    profile: ProfileReport | None = None, cpu_ms: float | None = None, note: str = "",
) -> None:  # fmt: skip
    kernels = profile.kernels if profile else []
    fused = defaultdict(list)
    for number, kernel in enumerate(kernels):
        for label in kernel.nodes:
            fused[kernel.partition, label].append(number)
    boxes = [
        Box(node, number, kernels=[*fused[number, node.label]])
        for number, partition in enumerate(observed.provider.partitions)
        for node in partition.graph.nodes
    ] + [Box(node, None, reason) for node, reason in refused_nodes(observed)]
    boxes = without_repeats(without_helpers(boxes))
    edges = lay_out(boxes)
    template = jinja2.Template(
        Path(__file__).with_name("report.html").read_text(encoding="utf-8"),
        autoescape=True,
        trim_blocks=True,
    )
    page = template.render(
        title=Path(model).name,
        options=options,
        cpu_ms=cpu_ms,
        duration=_duration,
        note=note,
        found=capabilities_of(observed),
        profile=profile,
        kernels=kernels,
        numbers={kernel: number for number, kernel in enumerate(kernels)},
        boxes=boxes,
        edges=edges,
        width=COLUMNS * WIDTH,
        height=max((box.y for box in boxes), default=0) + HEIGHT,
    )
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


def _duration(microseconds: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= size:
            return f"{microseconds / size:.2f} {unit}"
    return f"{microseconds:.1f} µs"
