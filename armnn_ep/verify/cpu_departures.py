"""Where the CPU provider is no reference. docs/operators.md lists the same for users."""

from collections.abc import Sequence

from armnn_ep.ir.graph import Array, Node, Value

_LOSE_NAN = ("ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "MaxPool", "GlobalMaxPool", "TopK")
_ROUND = ("DynamicQuantizeLSTM", "MatMulNBits", "QMoE", "QLinear")
_SUM = ("Reduce", "Global", "Cum", "Range", "Normalization", "Softmax", "Loss", "MatMul", "Gemm")
_ROUNDING = 2.0**-24  # of each addition in float32


def always_departs(node: Node) -> bool:
    """Whether the CPU provider may be wrong for this node, whatever its inputs hold."""
    match node.domain, node.op_type:
        case "com.microsoft", "MatMulNBits":  # It drops packed zero points beside g_idx.
            return bool(node.input(3) and node.input(4))
        case "com.microsoft", "MatMulBnb4":
            return not node.attributes.get("transB", 1)
        case "com.microsoft", "MultiHeadAttention":  # It loses the past.
            return bool(node.input(6)) and not node.has_output(1)
        case "com.microsoft", "GroupQueryAttention":  # The same, and padding has no meaning.
            is_local = node.attributes.get("local_window_size", -1) > 0
            return is_local or (bool(node.input(3)) and not node.has_output(1))
        case "com.microsoft", "RotaryEmbedding":  # It misplaces the rows of a wide cache.
            width, cache = node.attributes.get("rotary_embedding_dim"), node.input(2)
            return bool(width and cache and (cache.shape or [None])[-1] != width // 2)
    return False


def rounds(node: Node) -> bool:
    """Whether it may be a level of 8 bits off."""
    is_integer = any(v and v.dtype is not None and v.dtype.kind != "f" for v in node.outputs)
    return node.op_type.startswith(_ROUND) or (node.op_type == "Resize" and is_integer)


def nan_losing_inputs(nodes: Sequence[Node]) -> list[Value]:
    """Those whose NaN it keeps or drops, depending on where that stands."""
    return [value for node in nodes if node.op_type in _LOSE_NAN and (value := node.input(0))]


def drift(nodes: Sequence[Node], inputs: Sequence[Array], output: Array) -> float:
    """The relative error that its plain float32 sums may reach."""
    if not any(kind in node.op_type for node in nodes for kind in _SUM):
        return 0
    lengths = [array.size // max(output.size, 1) for array in inputs]
    lengths += [max(array.shape, default=0) for array in (*inputs, output)]
    return _ROUNDING * max(lengths)
