"""Convolutions and GEMMs into which ONNX Runtime's optimisers have fused an activation."""

import functools
import inspect

from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node
from armnn_ep.ir.scalars import Scalar, call
from armnn_ep.ir.tensors import Tensor
from armnn_ep.kernels.target import Target
from armnn_ep.ops.building import channels_first, channels_last, input_type, pointwise
from armnn_ep.ops.contrib.microsoft import microsoft, plus
from armnn_ep.ops.math.matmul import matrix_product
from armnn_ep.ops.nn.activations import ACTIVATIONS, Activation, gelu_tanh
from armnn_ep.ops.quantised.quantisation import CONVOLUTION_ATTRIBUTES
from armnn_ep.ops.registry import Lowering, choice, define_as
from armnn_ep.ops.schemas import Schema


def _clip(x: Scalar, *, low: float, high: float) -> Scalar:
    return call("minimum", call("maximum", x, low), high)


_SHARED: dict[str, Activation] = {
    "": lambda x: x,
    "Tanh": lambda x: call("tanh", x),
    **{name: ACTIVATIONS[name] for name in ("HardSigmoid", "LeakyRelu", "Relu", "Sigmoid")},
}
_AFTER_CONV = _SHARED | {
    "Clip": _clip,
    "HardSwish": ACTIVATIONS["HardSwish"],
}
_AFTER_GEMM = _SHARED | {
    name: ACTIVATIONS[name] for name in ("Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu")
}


def _activation(node: Node, known: dict[str, Activation]) -> tuple[Activation, list[str]]:
    """The function, and the names of its parameters."""
    if input_type(node).kind != "f":
        raise Unsupported("only floats are implemented")
    function = known[choice(node, "activation", *known)]
    return function, inspect.getfullargspec(function).kwonlyargs


_FUSED_CONV = Schema("X W B Z", "Y", f"{CONVOLUTION_ATTRIBUTES} activation activation_params")


@microsoft("FusedConv", "NhwcFusedConv", takes_target=True, schema=_FUSED_CONV)
@microsoft("NhwcConv", takes_target=True, schema=Schema("X W B", "Y", CONVOLUTION_ATTRIBUTES))
def fused_conv(node: Node) -> Lowering:
    convolve, is_last = define_as(node, "Conv"), node.op_type.startswith("Nhwc")
    function, names = _activation(node, _AFTER_CONV)
    values = node.attributes.get("activation_params", []) if names else []
    if len(values) != len(names):
        raise Unsupported(f"activation_params={values} does not fit the activation")
    activate = functools.partial(function, **dict(zip(names, values, strict=True)))

    def lower(
        target: Target, x: Tensor, w: Tensor, bias: Tensor | None = None, skip: Tensor | None = None
    ) -> Tensor:
        # The optimiser moves NhwcConv's weights to channels-last too, whatever the schema says.
        w = channels_first(w) if node.op_type == "NhwcConv" else w
        y = convolve(target, channels_first(x) if is_last else x, w, bias)
        return pointwise(activate, plus(channels_last(y) if is_last else y, skip))

    return lower


@microsoft(
    "FusedGemm",
    takes_target=True,
    schema=Schema(
        "A B C",
        "Y",
        "alpha beta transA transB activation activation_alpha activation_beta activation_gamma",
    ),
)
def fused_gemm(node: Node) -> Lowering:
    multiply, (function, names) = define_as(node, "Gemm"), _activation(node, _AFTER_GEMM)
    given = {name: node.attributes.get(f"activation_{name}") for name in names}
    activate = functools.partial(function, **{n: v for n, v in given.items() if v is not None})
    return lambda *operands: pointwise(activate, multiply(*operands))


@microsoft("GemmFastGelu", schema=Schema("X W bias", "Y"))
def gemm_fast_gelu(node: Node) -> Lowering:
    return lambda x, w, bias=None: pointwise(gelu_tanh, plus(matrix_product(x, w), bias))
