"""Which of a model's values follow from a step that magnifies a last-bit difference."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from armnn_ep.ir.graph import Node, Value
from armnn_ep.ir.scalars import FLOAT16
from armnn_ep.verify.comparison import FLOAT32_TOLERANCE, HALF_TOLERANCE

SELECTORS = ("TopK", "ArgMax", "ArgMin", "NonMaxSuppression")
_QUANTISERS = ("QuantizeLinear", "DynamicQuantize", "QLinear", "QGemm", "QAttention")
_CONTROL_FLOW = ("If", "Loop", "Scan")


@dataclass(frozen=True)
class Taint:
    relaxed: bool  # whether anything is computed with float16's precision
    quantised: set[str]  # whatever follows from a quantised activation
    levels: set[str]  # small integers that are rounded floats, and so no indices or counts
    selected: set[str]  # whatever follows from a choice by score

    @property
    def tolerance(self) -> float:
        return HALF_TOLERANCE if self.relaxed else FLOAT32_TOLERANCE


def taint_of(claimed: Sequence[Node], others: Sequence[Node], is_relaxed: bool) -> Taint:
    """`is_relaxed` says whether the options trade accuracy for speed."""
    nodes = [*claimed, *others]
    halves = any(value and value.dtype == FLOAT16 for node in claimed for value in node.outputs)
    return Taint(
        halves or is_relaxed,
        _following(nodes, _quantises, lambda value: True),
        _following(nodes, lambda node: _quantises(node) or _rounds(node), _is_small_integer),
        _following(nodes, lambda node: node.op_type in SELECTORS, lambda value: True),
    )


def _quantises(node: Node) -> bool:
    source = node.input(0)
    return node.op_type.startswith(_QUANTISERS) and not (source and source.load)


def _rounds(node: Node) -> bool:
    """Whether it is a Cast from floats, such as the one that ends a model with pixels for outputs."""
    source = node.input(0)
    return node.op_type == "Cast" and bool(source and "float" in source.type_name)


def _is_small_integer(value: Value) -> bool:
    return value.type_name in ("int8", "uint8", "int16", "uint16")


def _following(
    nodes: Sequence[Node], starts: Callable[[Node], bool], carries: Callable[[Value], bool]
) -> set[str]:
    readers: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        for value in filter(None, (*node.inputs, *node.captured)):
            readers[value.name].append(node)
    reached = [node for node in nodes if starts(node)]
    if reached:  # We are not told whose body a node is in.
        reached += [node for node in nodes if node.op_type in _CONTROL_FLOW]
    found: set[str] = set()
    for node in reached:
        for value in filter(None, node.outputs):
            if value.name not in found and carries(value):
                found.add(value.name)
                reached += readers[value.name]
    return found
