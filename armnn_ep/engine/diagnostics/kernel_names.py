"""Names a kernel as its user would: by its main node, and that node's shape."""

from collections.abc import Mapping, Sequence

from armnn_ep.ir.graph import Node, Value
from armnn_ep.ir.plans.plan import Launch

# Operators that only serve others, so any other is a better name. The first is the least telling.
_MINOR = (
    {"Constant", "Shape", "Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten"},
    {"DequantizeLinear"},
    {"QuantizeLinear", "DynamicQuantizeLinear"},
    {"Transpose", "Slice", "Split", "Expand", "Concat", "Pad"},
    {"Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Where", "Relu", "Clip"},
)
# Parts of the names of those that take more time than whatever is fused with them, most first.
_MAJOR = (
    *("Attention", "LSTM", "GRU", "RNN", "Conv", "MatMul", "Gemm", "Einsum"),
    *("Norm", "Softmax", "Pool", "Reduce", "Resize"),
)


def kind_and_name(
    launch: Launch, by_label: Mapping[str, Node], shapes: Mapping[Value, Sequence[int]]
) -> tuple[str, str]:
    """Such as "Conv 3x3" and "Conv 3x3, 64 to 128"."""
    nodes = [by_label[label] for label in launch.nodes if label in by_label]
    if not nodes:
        return "Other", launch.family
    main = max(nodes, key=_weight)
    result = next((shapes[value] for value in main.outputs if value and value in shapes), ())
    kind, shape = _convolution(main) or _matmul(main) or (main.op_type, _times(result))
    if "attention" in launch.family and "Attention" not in kind:  # It was spelled out in MatMuls.
        kind = "Attention"
    return kind, f"{kind}, {shape}" if shape else kind


def _weight(node: Node) -> int:
    for rank, part in enumerate(_MAJOR):
        if part in node.op_type:
            return len(_MAJOR) - rank
    return next((n - len(_MINOR) for n, types in enumerate(_MINOR) if node.op_type in types), 0)


def _weights(node: Node) -> Value | None:
    return node.input(3 if node.op_type.startswith("QLinear") or node.op_type == "QGemm" else 1)


def _convolution(node: Node) -> tuple[str, str] | None:
    weights = _weights(node)
    if "Conv" not in node.op_type or not weights or len(weights.fixed_shape or ()) < 3:
        return None
    (first, second, *window), groups = weights.fixed_shape or (), node.attributes.get("group", 1)
    inputs, outputs = (first, second * groups)[:: 1 if "Transpose" in node.op_type else -1]
    grouping = " depthwise" if 1 < groups == inputs else " grouped" * (groups > 1)
    stride = max(node.attributes.get("strides", [1]), default=1)
    return (
        f"{node.op_type} {_times(window)}{grouping}",
        f"{inputs} to {outputs}" + f", stride {stride}" * int(stride > 1),
    )


def _matmul(node: Node) -> tuple[str, str] | None:
    if {"K", "N"} <= node.attributes.keys():  # The weights are packed.
        return node.op_type, f"{node.attributes['K']} to {node.attributes['N']}"
    weights = _weights(node)
    if not ("MatMul" in node.op_type or "Gemm" in node.op_type) or not weights:
        return None
    if len(shape := weights.fixed_shape or ()) != 2:
        return None
    return node.op_type, "{} to {}".format(*shape[:: -1 if node.attributes.get("transB") else 1])


def _times(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))
