"""Works out small tensors on the host, as sizes, so that shape-only nodes need no kernel."""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.graph import DType
from armnn_ep.ir.guards import holds, require, specialise
from armnn_ep.ir.host import host_floats
from armnn_ep.ir.host.host_floats import Bits, Ratio
from armnn_ep.ir.rewriting import Substitution
from armnn_ep.ir.scalars import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Bitcast,
    Branch,
    Call,
    Cast,
    Checked,
    Const,
    Param,
    Read,
    Reduction,
    Scalar,
    Select,
    SizeValue,
    arithmetic_type,
    identity,
    scalar,
)
from armnn_ep.ir.sizes import Atom, Expr, Gathered, Operation, Size
from armnn_ep.ir.tensors import Computed, Input, Tensor

Number = Any  # a Size for integers and booleans; a Float for the rest

_elements: WeakKeyDictionary[Tensor, dict[tuple[int, ...], Number]] = WeakKeyDictionary()


def sizes_of(tensor: Tensor) -> list[Size]:
    """The elements of an integer tensor, still symbolic."""
    indices = itertools.product(*(range(specialise(extent)) for extent in tensor.shape))
    return [_element(tensor, index) for index in indices]


def numbers_of(tensor: Tensor) -> list[Any]:
    """The elements as plain numbers. Other values need another Plan."""
    return [_plain(value, tensor.dtype) for value in sizes_of(tensor)]


def size_from(value: Scalar) -> Size:
    """An integer or a condition that the host can work out."""
    size: Size = _element(Computed((), lambda _: value), ())
    return size


def folded(value: Scalar) -> Scalar:
    """A float32 that the host can work out, as a literal or an argument for kernels."""
    number = _element(Computed((), lambda _: value), ())
    if isinstance(number, float):
        return scalar(number, FLOAT32)
    bits = sizes.on_floats("narrow", host_floats.bits_in(number, FLOAT32))
    if isinstance(bits, int):
        return scalar(_float(bits, FLOAT32), FLOAT32)
    return Bitcast(FLOAT32, scalar(bits, INT32))


def _plain(value: Number, dtype: DType) -> Any:
    if isinstance(value, Ratio | Bits):
        return _float(specialise(host_floats.bits_in(value, dtype)), FLOAT64)
    return value if isinstance(value, float) else specialise(value)


class _Missing(Exception):
    """An element that must be worked out first. Unlike recursion, this allows any depth."""


def _element(tensor: Tensor, index: tuple[int, ...]) -> Number:
    wanted = [(tensor, index)]
    while wanted:
        try:
            _elements.setdefault(wanted[-1][0], {})[wanted[-1][1]] = _work_out(*wanted[-1])
            wanted.pop()
        except _Missing as missing:
            wanted.append(missing.args)
    return _elements[tensor][index]


def _work_out(tensor: Tensor, index: tuple[int, ...]) -> Number:
    if isinstance(tensor, Input):
        bits = tensor.peek(specialise(sizes.flatten(index, tensor.shape)))
        if tensor.dtype == FLOAT16:
            return _float(specialise(bits), FLOAT16)
        return host_floats.from_bits(bits, tensor.dtype) if tensor.dtype.kind == "f" else bits
    return _evaluate(tensor.at(index) if isinstance(tensor, Computed) else tensor[index])


def _float(bits: int, dtype: DType) -> float:
    return float(np.array(bits, f"i{dtype.itemsize}").view(dtype))


def _size(size: Size) -> Size:
    return size if sizes.on_host(size) else sizes.replace_atoms(size, _atom)


def _atom(atom: Atom) -> Size:
    if isinstance(atom, Gathered):
        return sizes.clamp(_evaluate(atom.value), 0, atom.extent - 1)
    if isinstance(atom, Operation) and not atom.on_host:
        return atom.applied_to(map(_size, atom.operands))
    return sizes.as_size(atom)


def _evaluate(value: Scalar) -> Number:
    dtype = value.dtype
    match value:
        case Const():
            return value.literal if dtype.kind == "f" else int(value.literal)
        case Param():
            return value.number
        case SizeValue():
            return _size(value.size)
        case Read():
            index = tuple(specialise(_size(i)) for i in value.index)
            if index not in _elements.get(value.tensor, ()):
                raise _Missing(value.tensor, index)
            return _elements[value.tensor][index]
        case Branch():
            return _evaluate(value.then if holds(_size(value.condition)) else value.otherwise)
        case Select():
            return _evaluate(value.then if holds(_evaluate(value.condition)) else value.otherwise)
        case Checked():
            require(_evaluate(value.valid), value.message)
            return _evaluate(value.value)
        case Reduction():
            result = _evaluate(identity(value.function, dtype))
            for index in itertools.product(*(range(specialise(_size(n))) for n in value.extents)):
                term = _evaluate(Substitution(value.axes, index)(value.term))
                result = _apply(value.function, [result, term], dtype, dtype)
            return result
        case Call() if value.function != "round_to_half":
            operands = list(map(_evaluate, value.arguments))
            return _apply(value.function, operands, value.arguments[0].dtype, dtype)
    assert value.op in (Cast, "round_to_half"), "its operator must not be registered with `host`"
    (source,) = value.children
    return _apply("cast", [_evaluate(source)], source.dtype, dtype)


def _truncated(a: Size, b: Size) -> tuple[Size, Size]:
    sign_a, sign_b = (-1 if holds(side < 0) else 1 for side in (a, b))
    quotient, remainder = sizes.divide(a * sign_a, b * sign_b)
    return quotient * sign_a * sign_b, remainder * sign_a


_ON_SIZES: dict[str, Callable[..., Size]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "negative": operator.neg, "absolute": lambda a: sizes.maximum(a, -a),
    "divide": lambda a, b: _truncated(a, b)[0], "fmod": lambda a, b: _truncated(a, b)[1],
    "minimum": sizes.minimum, "maximum": sizes.maximum, "cast": lambda a: a,
    "less": operator.lt, "less_equal": operator.le, "equal": sizes.equal,
}  # fmt: skip


def _wrapped(size: Size, dtype: DType) -> Size:
    size = int(size) if isinstance(size, int) else size
    if dtype == BOOL or (dtype == INT64 and not isinstance(size, int)):
        return size
    low, span = int(np.iinfo(dtype).min), 2 ** (8 * dtype.itemsize)
    return size if holds(sizes.within(size - low, span)) else (specialise(size) - low) % span + low


def _apply(function: str, operands: list[Number], source: DType, target: DType) -> Number:
    if any(isinstance(operand, Ratio | Bits) for operand in operands):
        result = host_floats.apply(function, operands, source, target)
        if result is not None:
            return _wrapped(result, target) if isinstance(result, int | Expr) else result
    elif function == "cast" and target.kind == "f" and isinstance(operands[0], Expr):
        return host_floats.from_size(operands[0], target)
    elif function == "cast" and target == BOOL:
        return int(operands[0] != 0) if source.kind == "f" else 1 - sizes.equal(operands[0], 0)
    elif source.kind != "f" and target.kind != "f" and function in _ON_SIZES:
        return _wrapped(_ON_SIZES[function](*operands), target)
    arrays = [np.array(_plain(operand, source), arithmetic_type(source)) for operand in operands]
    with np.errstate(all="ignore"):
        if function == "cast":
            exact: Any = arrays[0]
        else:
            exact = math.erf(arrays[0]) if function == "erf" else getattr(np, function)(*arrays)
        if target.kind != "f" and not np.isfinite(exact):
            raise InvalidInput(f"{exact} cannot be a size")
        number = np.array(exact).astype(target).item()
    return number if target.kind == "f" else int(number)
