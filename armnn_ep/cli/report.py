"""One self-contained HTML page: the graph, the refusals, time per kernel and memory over the run."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from pathlib import Path

import jinja2

from armnn_ep.ir.graph import Node
from armnn_ep.tools.bench.measuring import ProfileReport
from armnn_ep.tools.capabilities import capabilities_of, refused_nodes
from armnn_ep.tools.sessions import Observed

COLUMNS, WIDTH, HEIGHT = 5, 132, 34  # of the grid that boxes stand on
_QUANTISATION = "QuantizeLinear", "DequantizeLinear"


@dataclass(eq=False)
class _Box:
    node: Node
    partition: int | None
    reason: str = ""
    kernels: list[int] = field(default_factory=list)
    folded: list[Node] = field(default_factory=list)  # nodes that only serve this one
    results: list[str] = field(default_factory=list)  # the values that its edges stand for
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
        _Box(node, number, kernels=[*fused[number, node.label]])
        for number, partition in enumerate(observed.provider.partitions)
        for node in partition.graph.nodes
    ] + [_Box(node, None, reason) for node, reason in refused_nodes(observed)]
    boxes = _folded(boxes)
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
        numbers={kernel: number for number, kernel in enumerate(kernels)},
        boxes=boxes,
        edges=edges,
        width=COLUMNS * WIDTH,
        height=max((box.y for box in boxes), default=0) + HEIGHT,
    )
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


def _folded(boxes: Sequence[_Box]) -> list[_Box]:
    """Puts quantisation into the node that it follows, and work on constants into its first reader.

    A node that is left to the CPU keeps its box. `boxes` come in topological order.
    """
    maker: dict[str, _Box] = {}
    waiting: dict[str, _Box] = {}  # by their outputs, which are constants
    shown: dict[_Box, None] = {}
    for box in boxes:
        inputs = [value for value in box.node.inputs if value]
        outputs = [value.name for value in box.node.outputs if value]
        is_constant = not box.reason and all(v.load or v.name in waiting for v in inputs)
        before = maker.get(inputs[0].name) if inputs and not is_constant else None
        is_quantisation = box.node.op_type in _QUANTISATION
        host = before if before and is_quantisation and before.partition == box.partition else box
        if host is box or box.reason:
            shown[host := box] = None
        else:
            _fold(box, host)
        for served in [waiting[value.name] for value in inputs if value.name in waiting]:
            if served in shown and not box.reason:
                del shown[served]
                _fold(served, host)
        host.results += outputs
        maker |= dict.fromkeys(outputs, host)
        waiting |= dict.fromkeys(outputs if is_constant else (), box)
    return list(shown)


def _fold(box: _Box, host: _Box) -> None:
    host.folded += [box.node, *box.folded]
    host.kernels[:0] = [number for number in box.kernels if number not in host.kernels]


def _lay_out(boxes: Sequence[_Box]) -> list[tuple[_Box, _Box]]:
    """Puts each node as low as its readers allow, which keeps side branches next to their use."""
    maker = {name: i for i, box in enumerate(boxes) for name in box.results}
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
