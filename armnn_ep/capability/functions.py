"""Which operators to let ONNX Runtime expand before they are claimed.

In a model with local functions, it first expands every function that no provider claims, then
folds constants, then inlines each If whose condition became constant. A function without a CPU
kernel cannot be folded, so claiming one can leave an If standing inside inlined ones, and on that
ONNX Runtime crashes. The expansion is offered to us afterwards.
"""

from collections.abc import Collection, Sequence

from armnn_ep.ir.graph import Node
from armnn_ep.ops.registry import CONTROL_FLOW

# Of the operators that are defined here, those that the CPU provider runs only by expanding them.
WITHOUT_CPU_KERNEL = frozenset(
    {
        "CastLike", "CausalConvWithState", "CenterCropPad", "GroupNormalization", "HardSwish",
        "LinearAttention", "Mish", "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", "SwiGLU",
        "Swish",
    }
)  # fmt: skip


def may_be_local(node: Node) -> bool:
    """Whether it may call a local function, which the C API cannot tell from a custom operator."""
    return node.domain not in ("", "ai.onnx.ml") and not node.domain.startswith(
        ("com.microsoft", "ArmNN")
    )


def may_expand(node: Node) -> bool:
    return may_be_local(node) or (not node.domain and node.op_type in WITHOUT_CPU_KERNEL)


class Expansion:
    """Learns about a model from its graphs, which are offered one by one and more than once."""

    def __init__(self) -> None:
        self._has_functions = False

    def awaited(self, nodes: Sequence[Node], inside: Collection[str]) -> list[Node]:
        """The nodes of this offer to leave unclaimed."""
        self._has_functions |= any(map(may_be_local, nodes))
        branches = any(node.op_type in CONTROL_FLOW for node in nodes)
        # A function that is never called does not show, so nested Ifs are reason enough.
        if (self._has_functions and (branches or inside)) or (branches and "If" in inside):
            return [node for node in nodes if may_expand(node)]
        return []
