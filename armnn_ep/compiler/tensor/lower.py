"""Nodes to primitives, over symbolic input sizes."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from armnn_ep import ops
from armnn_ep.ir import sizes
from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.graph import NIBBLES, Array, Graph, Node, Value
from armnn_ep.ir.graphs.tensor_graph import TensorGraph
from armnn_ep.ir.guards import Guards, holds, require, specialise
from armnn_ep.ir.plans.example import Example, Generality, Sample
from armnn_ep.ir.scalars import own_expressions
from armnn_ep.ir.sizes import MAX_ELEMENTS, Size, Source
from armnn_ep.ir.tensors import Constant, Input, Tensor
from armnn_ep.kernels.target import Target
from armnn_ep.ops.quantised.quantisation import unpacked


def lower(graph: Graph, samples: Sequence[Sample], target: Target) -> TensorGraph:
    return _lower(graph, samples, target)[0]


@own_expressions()
def shapes_of(graph: Graph, samples: Sequence[Sample], target: Target) -> dict[Value, list[int]]:
    """Of the graph's values, for these inputs. A size that depends on data is its upper bound."""
    _, tensors = _lower(graph, samples, target)
    return {value: list(map(sizes.hint, tensor.shape)) for value, tensor in tensors.items()}


def _lower(
    graph: Graph, samples: Sequence[Sample], target: Target
) -> tuple[TensorGraph, dict[Value, Tensor]]:
    generality = target.settings.generality
    guards = Guards(generality != Generality.SPECIALISED)
    named: dict[tuple[str, int], Size] = {}
    peeked: list[tuple[int, int]] = []
    inputs = [
        _input(guards, named, peeked, position, value, sample)
        for position, (value, sample) in enumerate(zip(graph.inputs, samples, strict=True))
    ]
    tensors: dict[Value, Tensor] = dict(zip(graph.inputs, inputs, strict=True))

    def tensor(value: Value) -> Tensor:
        if value not in tensors and value.load:
            tensors[value] = constant_of(value, value.load)
        return tensors[value]

    for node in graph.nodes:
        guards.node = node.label
        results = lower_node(
            node, [tensor(value) if value else None for value in node.inputs], target
        )
        for value, result in zip(node.outputs, results, strict=False):
            if value:
                tensors[value], result.onnx_name = result, result.onnx_name or value.name
    outputs = tuple(map(tensor, graph.outputs))
    example = Example.of(samples, peeked, generality)
    return TensorGraph(tuple(inputs), outputs, guards.close(), example), tensors


def constant_of(value: Value, load: Callable[[], Array]) -> Tensor:
    assert value.dtype is not None and value.fixed_shape is not None
    name, shape = value.source, value.fixed_shape
    if value.type_name in NIBBLES:
        return unpacked(
            Constant(name, [-(-math.prod(shape) // 2)], np.dtype(np.uint8), load),
            shape,
            value.dtype,
        )
    return Constant(name, shape, value.dtype, load)


def lower_node(node: Node, operands: list[Any], target: Target) -> Sequence[Tensor]:
    try:
        operator = ops.lookup(node)
        lowering = operator.define(node)
        result = lowering(target, *operands) if operator.takes_target else lowering(*operands)
        results = [result] if isinstance(result, Tensor) else result
        for tensor in results:
            shape = [sizes.hint(extent) for extent in tensor.shape]
            require(tensor.count <= MAX_ELEMENTS, f"its result {shape} has over 2^31 - 1 elements")
    except InvalidInput as error:
        shapes = ", ".join(str([sizes.hint(s) for s in t.shape]) for t in operands if t)
        cause = str(error).removeprefix(f"{node.label}: ")
        raise InvalidInput(f"{node.label}: {cause} (input shapes: {shapes})") from None
    for tensor in results:
        tensor.take_name(node.label)
    return results


def _input(
    guards: Guards,
    named: dict[tuple[str, int], Size],
    peeked: list[tuple[int, int]],
    position: int,
    value: Value,
    sample: Sample,
) -> Input:
    """Declared shapes only suggest what is fixed or shared; a guard checks each size."""
    assert value.dtype is not None
    dtype, rank, guards.node = value.dtype, len(sample.shape), f"input {value.name!r}"
    specialise(guards.symbol(Source("rank", position, 0), rank, 0, MAX_ELEMENTS))
    declared = (
        value.shape if value.shape is not None and len(value.shape) == rank else (None,) * rank
    )
    shape: list[Size] = []
    for axis, (size, name) in enumerate(zip(sample.shape, declared, strict=True)):
        source = Source("size", position, axis)
        fed = guards.symbol(source, size, 0, 2**63 - 1)
        # 0 and 1 simplify much, so at first they get Plans of their own.
        least = 0 if guards.is_general and axis not in sample.steady else 2
        if size < least or size == name:
            shape.append(specialise(fed))
        elif isinstance(name, str) and (name, size) in named:
            holds(sizes.equal(fed, named[name, size]))
            shape.append(named[name, size])
        else:
            holds(fed >= least)
            require(fed <= MAX_ELEMENTS, f"input {value.name!r} is too large")
            shape.append(guards.symbol(source, size, least, MAX_ELEMENTS))
            if isinstance(name, str) and name.isidentifier():
                named[name, size] = shape[-1]
    require(
        sizes.product(shape) <= MAX_ELEMENTS, f"input {value.name!r} has over 2^31 - 1 elements"
    )

    @cache
    def peek(element: int) -> Size:
        peeked.append((position, element))
        bits = np.dtype(
            f"{'u' if dtype.kind in 'ub' and dtype.itemsize < 8 else 'i'}{dtype.itemsize}"
        )
        number = sample.element(element)
        return guards.symbol(
            Source("element", position, element), number, np.iinfo(bits).min, np.iinfo(bits).max
        )

    return Input(shape, dtype, peek)
