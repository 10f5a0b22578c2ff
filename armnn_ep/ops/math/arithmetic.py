"""Element-wise arithmetic, comparisons and logic."""

import functools
import math
import operator as python
from collections.abc import Callable

import numpy as np

from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.functions import Function
from armnn_ep.ir.graph import Node
from armnn_ep.ir.scalars import (
    INT64,
    Bitcast,
    Scalar,
    arithmetic_type,
    call,
    checked,
    constant,
    where,
)
from armnn_ep.ir.tensors import Tensor
from armnn_ep.ops.building import input_type, output_type, pointwise
from armnn_ep.ops.exact import float_power, is_whole
from armnn_ep.ops.registry import Lowering, choice, operator


def elementwise(name: str, function: Callable[..., Scalar], since: int = 1) -> None:
    """Registers an operator that has no attributes."""
    operator(name, since=since, host="values")(lambda _: functools.partial(pointwise, function))


_UNARY_AND_BITWISE: dict[str, Function] = {
    "Abs": "absolute", "Neg": "negative", "Sqrt": "sqrt", "Exp": "exp", "Log": "log", "Erf": "erf",
    "Floor": "floor", "Ceil": "ceil", "Round": "rint",
    "Sin": "sin", "Cos": "cos", "Tan": "tan", "Asin": "arcsin", "Acos": "arccos", "Atan": "arctan",
    "Sinh": "sinh", "Cosh": "cosh", "Tanh": "tanh", "Asinh": "arcsinh", "Acosh": "arccosh",
    "Atanh": "arctanh", "IsNaN": "isnan", "BitwiseAnd": "bitwise_and", "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
}  # fmt: skip
for _name, _function in _UNARY_AND_BITWISE.items():
    elementwise(_name, functools.partial(call, _function))

# Before opset 7, these broadcast by attributes.
for _name, _binary in {
    "Add": python.add, "Sub": python.sub, "Mul": python.mul, "Equal": Scalar.equals,
    "Less": python.lt, "LessOrEqual": python.le, "Greater": python.gt, "GreaterOrEqual": python.ge,
    "And": python.and_, "Or": python.or_, "Xor": python.xor,
}.items():  # fmt: skip
    elementwise(_name, _binary, since=7)

elementwise("Not", python.invert)
elementwise("BitwiseNot", python.invert)
elementwise("Where", where)
elementwise("Reciprocal", lambda x: 1 / x)
elementwise(
    "Sign", lambda x: where(x > 0, 1, where(x < 0, constant(-(x.dtype.kind != "u"), x.dtype), x))
)


def _divisor(node: Node, value: Scalar) -> Scalar:
    if value.dtype.kind == "f" or value.literal:
        return value
    return checked(value, ~value.equals(0), f"{node.label}: integer division by zero")


@operator("Div", since=7, host="values")
def div(node: Node) -> Lowering:
    return functools.partial(pointwise, lambda a, b: a / _divisor(node, b))


@operator("Mod", host="values")
def mod(node: Node) -> Lowering:
    def remainder(a: Scalar, b: Scalar) -> Scalar:
        b = _divisor(node, b)
        truncated = call("fmod", a, b)
        if node.attributes.get("fmod") or a.dtype.kind == "u":
            return truncated
        floored = where(
            ~truncated.equals(0) & ((truncated < 0) ^ (b < 0)), truncated + b, truncated
        )
        return call("copysign", floored, b) if a.dtype.kind == "f" else floored

    return functools.partial(pointwise, remainder)


def power(base: Scalar, exponent: Scalar) -> Scalar:
    if exponent.literal in (1, 2, 3, 4):
        return functools.reduce(python.mul, [base] * int(exponent.literal))
    if base.dtype.kind == "f":
        # A float16 base must not round a wider exponent.
        common = base.dtype if base.dtype == exponent.dtype else arithmetic_type(base.dtype)
        return float_power(base.cast(common), exponent.cast(common)).cast(base.dtype)
    result = call("power", base.cast(INT64), exponent)
    if exponent.dtype.kind == "f":
        real = arithmetic_type(exponent.dtype)
        fractional = float_power(base.cast(real), exponent.cast(real))
        result = where(is_whole(exponent) & (exponent >= 0), result, fractional)
    return result.cast(base.dtype)


elementwise("Pow", power, since=7)


@operator("Sum", "Mean", "Max", "Min", host="values")
def variadic(node: Node) -> Lowering:
    extrema: dict[str, Function] = {"Max": "maximum", "Min": "minimum"}
    function = functools.partial(call, extrema.get(node.op_type, "add"))

    def lower(*operands: Tensor) -> Tensor:
        result = functools.reduce(functools.partial(pointwise, function), operands)
        return pointwise(lambda x: x / len(operands), result) if node.op_type == "Mean" else result

    return lower


@operator("BitShift", host="values")
def bit_shift(node: Node) -> Lowering:
    is_left = choice(node, "direction", "LEFT", "RIGHT") == "LEFT"
    function: Function = "left_shift" if is_left else "right_shift"
    return functools.partial(pointwise, functools.partial(call, function))


@operator("IsInf")
def is_inf(node: Node) -> Lowering:
    def test(x: Scalar) -> Scalar:
        positive = x.equals(math.inf) & bool(node.attributes.get("detect_positive", 1))
        return positive | (x.equals(-math.inf) & bool(node.attributes.get("detect_negative", 1)))

    return functools.partial(pointwise, test)


@operator("Clip", host="values")
def clip(node: Node) -> Lowering:
    def lower(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
        for name, limit in (("min", low), ("max", high)):
            function: Function = "maximum" if name == "min" else "minimum"
            if limit:
                x = pointwise(functools.partial(call, function), x, limit)
            elif name in node.attributes:
                x = pointwise(lambda v, f=function, n=name: call(f, v, node.attributes[n]), x)
        return x

    return lower


@operator("Cast", "CastLike", since=6, host="values")
def cast(node: Node) -> Lowering:
    dtype = output_type(node)
    return lambda x, *_: x if x.dtype == dtype else pointwise(lambda v: v.rounded_to(dtype), x)


@operator("BitCast")
def bit_cast(node: Node) -> Lowering:
    source, target = input_type(node), output_type(node)
    if np.dtype("float16") in (source, target):
        raise Unsupported("float16 is computed as float32, so its bits cannot be kept")
    return functools.partial(pointwise, lambda x: Bitcast(target, x))
