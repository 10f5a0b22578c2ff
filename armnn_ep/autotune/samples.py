"""Small graphs that a device runs to prove itself, with NumPy's results for them."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armnn_ep.autotune.harness import Case
from armnn_ep.ir.graph import Array, Graph, Node, Value
from armnn_ep.ir.plans.example import Sample
from armnn_ep.runtime.replay.host_tensors import host_tensors

OPSET = 23


class _Builder:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self._graph, self._arrays, self._expected = Graph([], [], []), list[Array](), list[Array]()

    def add(
        self,
        op: str,
        inputs: Sequence[Array],
        weights: Sequence[Array],
        result: Array,
        **given: Any,
    ) -> None:
        """A node, whose `result` is an output."""
        graph, (domain, _, op_type) = self._graph, op.rpartition(".")
        name = f"{op_type}{len(graph.nodes)}"
        fed = [_value(f"{name}.{n}", array) for n, array in enumerate(inputs)]
        graph.inputs += fed
        graph.outputs.append(_value(name, result))
        operands: list[Value | None] = [*fed, *map(_weight, weights)]
        graph.nodes.append(Node(name, op_type, domain, OPSET, operands, [graph.outputs[-1]], given))
        self._arrays += inputs
        self._expected.append(result)

    def case(self, is_exact: bool = True) -> Case:
        samples = [Sample(array.shape) for array in self._arrays]
        return Case(self._graph, samples, host_tensors(self._arrays), self._expected, is_exact)


def _value(name: str, array: Array) -> Value:
    return Value(name, array.dtype.name, array.dtype, array.shape)


def _weight(array: Array) -> Value:
    name = f"sample:{array.dtype}{array.shape}:{hashlib.sha256(array.data).hexdigest()}"
    return Value(name, array.dtype.name, array.dtype, array.shape, lambda: array, name)


def gemms(
    operand_type: str, shapes: Sequence[tuple[int, int, int]], with_convolution: bool = False
) -> Case:
    """Given rows, columns and K. Every type holds these whole numbers and their sums exactly."""
    build, is_integer = _Builder(), operand_type == "int8"
    dtype = operand_type if is_integer or operand_type == "float16" else "float32"
    reach, suffix, result = (127, "Integer", "int32") if is_integer else (3, "", dtype)

    def numbers(*shape: int) -> Array:
        return build.random.integers(-reach, reach + 1, shape).astype(dtype)

    for rows, columns, k in shapes:
        a, b = numbers(rows, k), numbers(k, columns)
        build.add(f"MatMul{suffix}", [a], [b], (a.astype(float) @ b.astype(float)).astype(result))
    if with_convolution:
        x, w = numbers(1, 32, 17, 15), numbers(48, 32, 3, 3)
        padded = np.pad(x.astype(float), [(0, 0), (0, 0), (1, 1), (1, 1)])
        y = np.einsum("nchwij,fcij->nfhw", sliding_window_view(padded, (3, 3), (2, 3)), w)
        build.add(f"Conv{suffix}", [x], [w], y.astype(result), pads=[1] * 4)
    return build.case()


def four_bit_products() -> Case:
    """One row, as in decoding, and three."""
    build, columns, blocks, block = _Builder(), 136, 10, 32
    levels = build.random.integers(0, 16, (columns, blocks, block), np.uint8)
    scales = 2 ** build.random.integers(0, 3, (columns, blocks)).astype("float32")
    weights = ((levels - 8.0) * scales[..., None]).reshape(columns, -1)
    packed = levels[..., ::2] | levels[..., 1::2] << 4
    for rows in (1, 3):
        a = build.random.integers(-3, 4, (rows, blocks * block)).astype("float32")
        y = (a @ weights.T).astype("float32")
        sizes = {"K": blocks * block, "N": columns, "bits": 4, "block_size": block}
        build.add("com.microsoft.MatMulNBits", [a], [packed, scales], y, **sizes)
    return build.case()


def attention(operand_type: str, queries: int) -> Case:
    """Several queries are under a causal mask."""
    build, keys, size = _Builder(), 150, 64
    dtype = "float16" if operand_type == "float16" else "float32"
    q, k, v = (
        build.random.normal(size=(2, 4, n, size)).astype(dtype) for n in (queries, keys, keys)
    )
    powers = np.exp(q.astype(float) @ k.astype(float).swapaxes(2, 3) / size**0.5)
    powers = np.tril(powers) if queries > 1 else powers
    y = powers / powers.sum(-1, keepdims=True) @ v
    build.add("Attention", [q, k, v], [], y.astype(dtype), is_causal=int(queries > 1))
    return build.case(is_exact=False)


def reductions() -> Case:
    """The sums and extremes of long rows of whole numbers."""
    build = _Builder()
    x = build.random.integers(-4096, 4096, (7, 1001)).astype("float32")
    for op, y in (("Sum", x.sum(1)), ("Max", x.max(1)), ("Min", x.min(1))):
        build.add(f"Reduce{op}", [x], [np.array([1])], y, keepdims=0)
    return build.case()
