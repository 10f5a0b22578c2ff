"""Groups claimed nodes into as few partitions as the graph allows.

A node's level is the most times that any path to it must leave the device. The nodes of one level
form a partition: no path can leave it and come back, and partitions depend only on earlier ones.
"""

import math
from collections.abc import Collection, Sequence

from armnn_ep import ops
from armnn_ep.ir.graph import Node, Value

SMALL = 64  # elements of a fed tensor that are worth working on in the host's size program


def partition(nodes: Sequence[Node], claimed: Collection[Node]) -> list[list[Node]]:
    """`nodes` must be in topological order."""
    on_device: dict[Value, int] = {}  # the first level whose kernels can read a value
    as_size: dict[Value, int] = {}  # the first whose sizes can depend on it
    on_cpu: dict[Value, int] = {}  # how many levels must run before the CPU can read it
    foldable: dict[Value, bool] = {}  # whether constant folding can work it out on the host
    levels: dict[int, list[Node]] = {}

    for node in nodes:
        inputs, outputs = (list(filter(None, side)) for side in (node.inputs, node.outputs))
        if node not in claimed:
            level = max((on_cpu.get(value, 0) for value in inputs + node.captured), default=0)
            for value in outputs:
                on_device[value] = as_size[value] = on_cpu[value] = level
            continue

        operator = ops.lookup(node)
        level = max(
            (
                (as_size if i in operator.sizes else on_device).get(value, 0)
                for i, value in enumerate(node.inputs)
                if value
            ),
            default=0,
        )
        folds = operator.host == "shape" or (
            operator.host == "values"
            and all(
                foldable.get(v, _is_small(v))
                for i, v in enumerate(node.inputs)
                if v and i not in operator.sizes
            )
        )
        levels.setdefault(level, []).append(node)
        for value in outputs:
            foldable[value] = folds
            on_device[value] = level + operator.trims
            as_size[value] = level + (not folds)
            on_cpu[value] = level + 1
    return [levels[level] for level in sorted(levels)]


def _is_small(value: Value) -> bool:
    shape = value.fixed_shape
    return value.load is not None or (shape is not None and math.prod(shape) <= SMALL)
