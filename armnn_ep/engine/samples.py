"""What the provider runs to learn about a device."""

from dataclasses import dataclass

import numpy as np

from armnn_ep.ir.assumptions import Assumption
from armnn_ep.ir.graph import Array, Graph, Node, Value
from armnn_ep.ir.settings import Settings


@dataclass(frozen=True)
class Exercise:
    graph: Graph
    a: Array  # its input
    settings: Settings  # that let it use the families in question


@dataclass(frozen=True)
class MatMul(Exercise):
    b: Array


def exact_matmul(operand_type: str, rows: int, columns: int, k: int) -> MatMul:
    """Of whole numbers whose sums every type holds exactly, so that a difference is a fault."""
    random = np.random.default_rng(0)
    is_integer = operand_type == "int8"
    dtype = np.dtype(operand_type if is_integer or operand_type == "float16" else "f4")
    reach = 127 if is_integer else 3
    x, w = (random.integers(-reach, reach + 1, n).astype(dtype) for n in ((rows, k), (k, columns)))
    result = np.dtype("int32") if is_integer else dtype
    a = Value("a", dtype.name, dtype, x.shape)
    b = Value("b", dtype.name, dtype, w.shape, lambda: w, f"sample:{dtype}:{rows}x{columns}x{k}")
    y = Value("y", result.name, result, (rows, columns))
    node = Node("sample", "MatMulInteger" if is_integer else "MatMul", "", 13, [a, b], [y])
    is_relaxed = operand_type in ("float16", "tf32")
    settings = Settings(fast_math=is_relaxed, assumptions=~Assumption.SHORT_WAITS)
    return MatMul(Graph([node], [a], [y]), x, settings, w)


def exact_reductions() -> Exercise:
    """The sums and extremes of long rows of whole numbers."""
    rows, length, dtype = 7, 1001, np.dtype("float32")
    x = np.random.default_rng(0).integers(-4096, 4096, (rows, length)).astype(dtype)
    a, y = Value("a", dtype.name, dtype, x.shape), Value("y", dtype.name, dtype, (rows, 1))
    nodes = [
        Node(op, op, "", 11, [a], [Value(op, dtype.name, dtype, (rows, 1))], {"axes": [1]})
        for op in ("ReduceSum", "ReduceMax", "ReduceMin")
    ]
    total = Node("y", "Sum", "", 13, [node.outputs[0] for node in nodes], [y])
    return Exercise(Graph([*nodes, total], [a], [y]), x, Settings())
