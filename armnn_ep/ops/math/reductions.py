"""Reductions over axes."""

import math
from collections.abc import Callable, Sequence

from armnn_ep.ir.functions import Function, Reducer
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.scalars import FLOAT32, INT32, INT64, Scalar, call, scalar, where
from armnn_ep.ir.sizes import Index
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.ops.building import (
    axis_of,
    converted,
    given_axes,
    mean,
    pointwise,
    reduced,
    replaced,
    reshaped,
)
from armnn_ep.ops.registry import Lowering, operator


def _real(function: Function) -> Callable[[Scalar], Scalar]:
    return lambda x: call(function, x if x.dtype.kind == "f" else x.cast(FLOAT32)).cast(x.dtype)


def log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    real = x if x.dtype.kind == "f" else converted(x, FLOAT32)
    peak = pointwise(lambda top: where(abs(top) < math.inf, top, 0), reduced(real, axes, "maximum"))
    total = reduced(pointwise(lambda v, top: call("exp", v - top), real, peak), axes, "add")
    return converted(pointwise(lambda s, top: call("log", s) + top, total, peak), x.dtype)


_REDUCTIONS: dict[str, Callable[[Tensor, Sequence[int]], Tensor]] = {
    "ReduceSum": lambda x, axes: reduced(x, axes, "add"),
    "ReduceProd": lambda x, axes: reduced(x, axes, "multiply"),
    "ReduceMax": lambda x, axes: reduced(x, axes, "maximum"),
    "ReduceMin": lambda x, axes: reduced(x, axes, "minimum"),
    "ReduceMean": mean,
    "ReduceSumSquare": lambda x, axes: reduced(x, axes, "add", lambda v: v * v),
    "ReduceL1": lambda x, axes: reduced(x, axes, "add", abs),
    "ReduceL2": lambda x, axes: pointwise(_real("sqrt"), reduced(x, axes, "add", lambda v: v * v)),
    "ReduceLogSum": lambda x, axes: pointwise(_real("log"), reduced(x, axes, "add")),
    "ReduceLogSumExp": log_sum_exp,
}


def _dropping(node: Node, x: Tensor, axes: Sequence[int]) -> Tensor:
    if node.attributes.get("keepdims", 1):
        return x
    return reshaped(x, [extent for axis, extent in enumerate(x.shape) if axis not in axes])


@operator(*_REDUCTIONS, sizes=[1], host="values")
def reduce(node: Node) -> Lowering:
    def lower(x: Tensor, given: Tensor | None = None) -> Tensor:
        named = given_axes(node, given) or (
            [] if node.attributes.get("noop_with_empty_axes") else range(x.rank)
        )
        axes = sorted({axis_of(axis, x.rank) for axis in named})
        return _dropping(node, _REDUCTIONS[node.op_type](x, axes), axes)

    return lower


def arg_extreme(x: Tensor, axis: int, function: Reducer, last: bool = False) -> Tensor:
    """ArgMax or ArgMin. As in NumPy, both point at a NaN if there is one."""
    best, extent = reduced(x, [axis], function), x.shape[axis]

    def candidate(i: Index) -> Scalar:
        wins = x[i].equals(best[replaced(i, axis, 0)])
        wins = wins | call("isnan", x[i]) if x.dtype.kind == "f" else wins
        return where(wins, scalar(i[axis], INT32), 0 if last else extent)

    return converted(
        reduced(Computed(x.shape, candidate), [axis], "maximum" if last else "minimum"), INT64
    )


@operator("ArgMax", "ArgMin")
def arg_reduce(node: Node) -> Lowering:
    function: Reducer = "maximum" if node.op_type == "ArgMax" else "minimum"

    def lower(x: Tensor) -> Tensor:
        axis = axis_of(node.attributes.get("axis", 0), x.rank)
        require(x.shape[axis] > 0, "the axis is empty")
        return _dropping(
            node,
            arg_extreme(x, axis, function, node.attributes.get("select_last_index", 0)),
            [axis],
        )

    return lower
