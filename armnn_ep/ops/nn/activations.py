"""Activations. All pass NaN on, and stay finite for large inputs."""

import functools
import inspect
import math
from collections.abc import Callable

from armnn_ep.ir.graph import Node
from armnn_ep.ir.scalars import Scalar, call, where
from armnn_ep.ops.building import pointwise
from armnn_ep.ops.registry import Lowering, choice, operator
from armnn_ep.ops.schemas import Schema

Activation = Callable[..., Scalar]
ACTIVATIONS: dict[str, Activation] = {}


def activation(
    name: str, domain: str = "", since: int = 1, schema: Schema | None = None
) -> Callable[[Activation], Activation]:
    """Registers a function of one element.

    Its keyword-only parameters are the operator's attributes, with their defaults.
    """

    def register(function: Activation) -> Activation:
        names = inspect.getfullargspec(function).kwonlyargs

        def define(node: Node) -> Lowering:
            attributes = {name: node.attributes[name] for name in names if name in node.attributes}
            return functools.partial(pointwise, functools.partial(function, **attributes))

        operator(name, domain=domain, since=since, schema=schema)(define)
        ACTIVATIONS[name] = function
        return function

    return register


@activation("Relu")
def relu(x: Scalar) -> Scalar:
    return call("maximum", x, 0)


@activation("LeakyRelu")
def leaky_relu(x: Scalar, *, alpha: float = 0.01) -> Scalar:
    return where(x < 0, x * alpha, x)


@activation("PRelu", since=7)
def prelu(x: Scalar, slope: Scalar) -> Scalar:
    return where(x < 0, x * slope, x)


@activation("ThresholdedRelu", schema=Schema("X", "Y", "alpha"))
def thresholded_relu(x: Scalar, *, alpha: float = 1.0) -> Scalar:
    return where(x > alpha, x, 0)


@activation("Elu")
def elu(x: Scalar, *, alpha: float = 1.0) -> Scalar:
    return where(x < 0, call("expm1", x) * alpha, x)


@activation("Selu")
def selu(x: Scalar, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Scalar:
    return elu(x, alpha=alpha) * gamma


@activation("Celu")
def celu(x: Scalar, *, alpha: float = 1.0) -> Scalar:
    return relu(x) + call("minimum", call("expm1", x / alpha) * alpha, 0)


@activation("Sigmoid")
def sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + call("exp", -x))


@activation("HardSigmoid")
def hard_sigmoid(x: Scalar, *, alpha: float = 0.2, beta: float = 0.5) -> Scalar:
    return call("minimum", relu(x * alpha + beta), 1)


@activation("HardSwish")
def hard_swish(x: Scalar) -> Scalar:
    return x * hard_sigmoid(x, alpha=1 / 6)


@activation("Swish")
def swish(x: Scalar, *, alpha: float = 1.0) -> Scalar:
    return x * sigmoid(x * alpha)


@activation("Softplus")
def softplus(x: Scalar) -> Scalar:
    return relu(x) + call("log1p", call("exp", -abs(x)))


@activation("Softsign")
def softsign(x: Scalar) -> Scalar:
    return x / (1 + abs(x))


@activation("Mish")
def mish(x: Scalar) -> Scalar:
    return x * call("tanh", softplus(x))


@activation("Shrink")
def shrink(x: Scalar, *, bias: float = 0.0, lambd: float = 0.5) -> Scalar:
    real = x if x.dtype.kind == "f" else x.cast("float32")
    return where(real < -lambd, real + bias, where(real > lambd, real - bias, 0)).cast(x.dtype)


@activation("Gelu", domain="com.microsoft", schema=Schema("X", "Y"))
def gelu_erf(x: Scalar) -> Scalar:
    """This and the tanh form are from Hendrycks and Gimpel, Gaussian Error Linear Units (2016)."""
    return x * 0.5 * (1 + call("erf", x * math.sqrt(0.5)))


def gelu_tanh(x: Scalar) -> Scalar:
    return x * 0.5 * (1 + call("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)))


@operator("Gelu")
def gelu(node: Node) -> Lowering:
    exact = choice(node, "approximate", "none", "tanh") == "none"
    return functools.partial(pointwise, gelu_erf if exact else gelu_tanh)


@activation("SwiGLU")
def swiglu(gate: Scalar, value: Scalar, *, alpha: float = 1.0) -> Scalar:
    return swish(gate, alpha=alpha) * value
