"""Replaces arithmetic that leads from one byte to another by a table of its 256 results.

In a quantised model that is an activation with the quantisers around it, or a quantiser that undoes
a dequantiser, which needs no table at all. The tables come from constants, and so from the host.
"""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from armnn_ep.ir.graph import Array, DType
from armnn_ep.ir.graphs.tensor_graph import TensorGraph
from armnn_ep.ir.rewriting import Substitution
from armnn_ep.ir.scalars import (
    FLOAT32,
    INT32,
    Call,
    Cast,
    Const,
    Op,
    Param,
    Read,
    Scalar,
    Select,
    position,
    walk,
)
from armnn_ep.ir.sizes import Index
from armnn_ep.ir.tensors import Computed, Constant, Tensor
from armnn_ep.kernels.target import Target

_EXACT: tuple[Op, ...] = (
    "add", "subtract", "multiply", "divide", "negative", "absolute", "minimum", "maximum", "rint",
    "less", "less_equal", "equal",
)  # fmt: skip
# Those that take longer than a lookup. They are worked out in float64, so that all hosts agree.
_COSTLY: dict[Op, Callable[[Array], Array]] = {
    "erf": np.vectorize(math.erf),
    "exp": np.exp, "expm1": np.expm1, "log": np.log, "log1p": np.log1p, "tanh": np.tanh,
}  # fmt: skip
_KNOWN: set[Op] = {Read, Const, Param, Cast, Select, *_EXACT, *_COSTLY}


class _Function(NamedTuple):
    """Of one byte."""

    byte: Read
    results: Array  # for each of its values, from the lowest up
    is_costly: bool


def tabulate_int8(graph: TensorGraph, target: Target) -> TensorGraph:
    functions: dict[Tensor, _Function] = {}  # each in its tensor's own axes

    def replacement(tensor: Tensor) -> Tensor | None:
        if type(tensor) is not Computed or not (function := _function_of(tensor, functions)):
            return None
        new = _looked_up(tensor, function) if _is_byte(tensor.dtype) else None
        if new:
            function = function._replace(byte=_moved(function.byte, tensor, new.axes))
        functions[new or tensor] = function
        return new

    return graph.with_replacements(replacement)


def _looked_up(tensor: Computed, function: _Function) -> Computed | None:
    byte, results = function.byte, function.results
    if byte.dtype == tensor.dtype and (results == _all_values(byte.dtype)).all():
        is_plain = tensor.value is byte
        return None if is_plain else Computed(tensor.shape, lambda i: _moved(byte, tensor, i))
    if not function.is_costly or tensor.is_view:
        return None
    table, lowest = Constant.table(results), int(np.iinfo(byte.dtype).min)
    return Computed(
        tensor.shape, lambda i: table[position(_moved(byte, tensor, i).cast(INT32) - lowest, 256)]
    )


def _function_of(tensor: Computed, functions: Mapping[Tensor, _Function]) -> _Function | None:
    """Of the nearest byte that it depends on, since an earlier one may no longer be in memory."""
    if not all(s in functions or _is_byte(s.dtype) for s in tensor.sources):
        return None
    if not tensor.operations <= _KNOWN or 0 in tensor.shape:
        return None

    def at(read: Read) -> _Function:
        function = functions[read.tensor]
        assert isinstance(read.tensor, Computed)
        return function._replace(byte=_moved(function.byte, read.tensor, read.index))

    def earlier(function: _Function) -> _Function:
        first = at(function.byte)
        results = function.results[first.results.astype(int) - np.iinfo(function.byte.dtype).min]
        return _Function(first.byte, results, first.is_costly or function.is_costly)

    operands = {
        read: _Function(read, _all_values(read.dtype), False) if _is_byte(read.dtype) else at(read)
        for read in tensor.reads
    }
    # In x * sigmoid(x), one byte is a function of the other.
    while len(found := {operand.byte for operand in operands.values()}) > 1:
        latest = max(found, key=lambda byte: byte.tensor.serial)
        if latest.tensor not in functions:
            return None
        operands = {r: earlier(f) if f.byte is latest else f for r, f in operands.items()}
    if not found or isinstance((byte := found.pop()).tensor, Constant):
        return None
    results = _evaluated(tensor.value, {read: f.results for read, f in operands.items()})
    is_costly = any(f.is_costly for f in operands.values()) or tensor.operations & _COSTLY.keys()
    return None if results is None else _Function(byte, results, bool(is_costly))


def _evaluated(root: Scalar, reads: Mapping[Read, Array]) -> Array | None:
    """None unless all arithmetic is in float32, where NumPy's is the device's."""

    @cache
    def of(value: Scalar) -> Array:
        match value:
            case Read():
                return reads[value]
            case Param():
                return np.full(256, value.number, value.dtype)
            case Const():
                return np.full(256, value.literal, value.dtype)
            case Select():
                return np.where(*map(of, value.children))
            case Call() if value.function in _COSTLY:
                return _COSTLY[value.function](of(value.arguments[0]).astype(float)).astype(FLOAT32)
            case Call():
                return np.asarray(getattr(np, value.function)(*map(of, value.arguments)))
        return of(value.children[0]).astype(value.dtype)

    for value in walk(root):
        is_other_call = isinstance(value, Call) and value.arguments[0].dtype != FLOAT32
        if is_other_call or (value.dtype.kind == "f" and value.dtype != FLOAT32):
            return None
    with np.errstate(all="ignore"):
        return of(root)


def _moved(byte: Read, tensor: Computed, index: Index) -> Read:
    moved = Substitution(tensor.axes, index)(byte)
    assert isinstance(moved, Read)
    return moved


def _all_values(dtype: DType) -> Array:
    return (np.arange(256) + np.iinfo(dtype).min).astype(dtype)


def _is_byte(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 1
