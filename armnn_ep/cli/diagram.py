"""The graph as boxes on a grid, without the nodes that only get in the reader's way."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from armnn_ep.ir.graph import Node

COLUMNS, WIDTH, HEIGHT = 5, 132, 34  # of the grid that boxes stand on
_QUANTISATION = "QuantizeLinear", "DequantizeLinear"
MIN_BLOCK = 3  # boxes. Shorter repeats are easier to read as they are.


@dataclass(eq=False)
class Box:
    node: Node
    partition: int | None
    reason: str = ""
    kernels: list[int] = field(default_factory=list)
    folded: list[Node] = field(default_factory=list)  # nodes that only serve this one
    results: list[str] = field(default_factory=list)  # the values that its edges stand for
    copies: int = 1  # of the block that it is in
    x: int = 0
    y: int = 0


def without_helpers(boxes: Sequence[Box]) -> list[Box]:
    """Puts quantisation into the node that it follows, and work on constants and shapes into its first reader.

    A node that is left to the CPU keeps its box. `boxes` come in topological order.
    """
    maker: dict[str, Box] = {}
    waiting: dict[str, Box] = {}  # by their outputs, which are constants or shapes
    shown: dict[Box, None] = {}
    for box in boxes:
        inputs = [value for value in box.node.inputs if value]
        outputs = [value.name for value in box.node.outputs if value]
        reads_no_data = box.node.op_type in ("Shape", "Size")
        is_constant = reads_no_data or all(v.load or v.name in waiting for v in inputs)
        is_constant = is_constant and not box.reason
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


def without_repeats(boxes: Sequence[Box]) -> list[Box]:
    """Of equal blocks that follow one another, the first stands for all."""
    numbers: dict[Hashable, int] = {}
    keys = [numbers.setdefault(_likeness(box), len(numbers)) for box in boxes]
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    shown, start = list[Box](), 0
    while start < len(boxes):
        lengths = (at - start for at in places[keys[start]] if at > start)
        runs = ((length, _copies(keys, start, length)) for length in lengths)
        runs = (run for run in runs if run[1] > 1 and _feeds_next(boxes, start, run[0]))
        length, copies = max(runs, key=lambda run: run[0] * (run[1] - 1), default=(1, 1))
        if length < MIN_BLOCK:
            length = copies = 1
        block = boxes[start : start + length]
        for place, box in enumerate(boxes[start + length : start + length * copies]):
            _fold(box, first := block[place % length])
            first.results += box.results
            first.copies = copies
        shown += block
        start += length * copies
    return shown


def _likeness(box: Box) -> Hashable:
    if box.reason:
        return box
    weights = tuple(value.shape for value in box.node.inputs if value and value.load)
    return box.node.op_type, box.partition, weights


def _copies(keys: Sequence[int], start: int, length: int) -> int:
    end = start + length
    while end < len(keys) and keys[end] == keys[end - length]:
        end += 1
    return (end - start) // length


def _feeds_next(boxes: Sequence[Box], start: int, length: int) -> bool:
    """Equal branches side by side, such as those for queries and keys, are no repeats."""
    first, second = (boxes[at : at + length] for at in (start, start + length))
    results = {name for box in first for name in box.results}
    return any(value and value.name in results for box in second for value in box.node.inputs)


def _fold(box: Box, host: Box) -> None:
    host.folded += [box.node, *box.folded]
    host.kernels[:0] = [number for number in box.kernels if number not in host.kernels]


def lay_out(boxes: Sequence[Box]) -> list[tuple[Box, Box]]:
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
