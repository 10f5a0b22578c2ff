"""One self-contained HTML page: the graph, the refusals, time per kernel and memory over the run."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

import jinja2

from armnn_ep.ir.graph import Node
from armnn_ep.tools.capabilities import capabilities_of, refused_nodes
from armnn_ep.tools.measuring import ProfileReport
from armnn_ep.tools.sessions import Observed

COLUMNS, WIDTH, HEIGHT = 5, 132, 34  # of the grid that boxes stand on


@dataclass
class _Box:
    node: Node
    partition: int | None
    reason: str = ""
    kernels: Sequence[int] = ()
    x: int = 0
    y: int = 0


def write_report(
    path: Path, title: str, observed: Observed, profile: ProfileReport | None, note: str = ""
) -> None:
    kernels = profile.kernels if profile else []
    fused = defaultdict(list)
    for number, kernel in enumerate(kernels):
        for label in kernel.nodes:
            fused[kernel.partition, label].append(number)
    boxes = [
        _Box(node, number, kernels=fused[number, node.label])
        for number, partition in enumerate(observed.provider.partitions)
        for node in partition.graph.nodes
    ] + [_Box(node, None, reason) for node, reason in refused_nodes(observed)]
    edges = _lay_out(boxes)
    template = jinja2.Template(
        Path(__file__).with_name("report.html").read_text(encoding="utf-8"),
        autoescape=True,
        trim_blocks=True,
    )
    page = template.render(
        title=title,
        note=note,
        found=capabilities_of(observed),
        profile=profile,
        kernels=kernels,
        boxes=boxes,
        edges=edges,
        width=COLUMNS * WIDTH,
        height=max((box.y for box in boxes), default=0) + HEIGHT,
    )
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


def _lay_out(boxes: Sequence[_Box]) -> list[tuple[_Box, _Box]]:
    """Puts each node as low as its readers allow, which keeps side branches next to their use."""
    maker = {value.name: i for i, box in enumerate(boxes) for value in box.node.outputs if value}
    sources = [
        {maker[v.name] for v in (*box.node.inputs, *box.node.captured) if v and v.name in maker}
        - {i}
        for i, box in enumerate(boxes)
    ]
    height, filled = [0] * len(boxes), Counter[int]()
    try:
        order = list(TopologicalSorter(dict(enumerate(sources))).static_order())
    except ValueError:  # Two bodies use one name.
        order = list(range(len(boxes)))
    for i in reversed(order):
        while filled[height[i]] == COLUMNS:
            height[i] += 1
        boxes[i].x = filled[height[i]] * WIDTH
        filled[height[i]] += 1
        for source in sources[i]:
            height[source] = max(height[source], height[i] + 1)
    top = max(height, default=0)
    for box, level in zip(boxes, height, strict=True):
        box.y = (top - level) * HEIGHT + 6
    return [
        (boxes[source], box)
        for box, own in zip(boxes, sources, strict=True)
        for source in sorted(own)
    ]
