"""Lowers a node on trial, to find whether its constants and declared sizes rule out every run."""

from collections.abc import Hashable

from armnn_ep.compiler.tensor.lower import constant_of, lower_node
from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.graph import Node, Value
from armnn_ep.ir.guards import Guards
from armnn_ep.ir.plans.example import NeedsData, Sample
from armnn_ep.ir.scalars import own_expressions
from armnn_ep.ir.sizes import MAX_ELEMENTS, Source
from armnn_ep.ir.tensors import Input, Tensor
from armnn_ep.kernels.target import Target

GUESS = 2  # for a size that is not declared
SMALL = 256  # bytes; no larger constant decides whether a node is valid by its content


class Trials:
    """Of one session. A network's layers repeat, so few nodes need one."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._failures: dict[Hashable, str | None] = {}

    def failure(self, node: Node) -> str | None:
        """What every run of it would raise, if that is certain."""
        given = [value for value in node.inputs if value]
        has_constants = node.attributes or any(value.load for value in given)
        if not has_constants or any(value.shape is None for value in given):
            return None
        inputs = tuple(value and _signature(value) for value in node.inputs)
        key = node.domain, node.op_type, repr(node.attributes), inputs, len(node.outputs)
        if key not in self._failures:
            self._failures[key] = self._try(node)
        return self._failures[key]

    @own_expressions()
    def _try(self, node: Node) -> str | None:
        guards = Guards()
        try:
            operands = [v and _operand(v, n, guards) for n, v in enumerate(node.inputs)]
            lower_node(node, operands, self._target)
        except NeedsData:
            pass
        except InvalidInput as error:
            if not guards.branches:
                return str(error).removeprefix(f"{node.label}: ").partition(" (input shapes")[0]
        return None


def _signature(value: Value) -> Hashable:
    is_small = value.load and value.stored_bytes <= SMALL
    content = value.load().tobytes() if value.load and is_small else bool(value.load)
    return (
        value.type_name,
        tuple(n if isinstance(n, int) else -1 for n in value.shape or ()),
        content,
    )


def _operand(value: Value, position: int, guards: Guards) -> Tensor:
    assert value.dtype is not None and value.shape is not None
    if value.load and value.stored_bytes <= SMALL:
        return constant_of(value, value.load)
    shape = [
        size
        if isinstance(size, int) and size >= 0
        else guards.symbol(Source("size", position, axis), GUESS, 0, MAX_ELEMENTS)
        for axis, size in enumerate(value.shape)
    ]
    return Input(shape, value.dtype, Sample(()).element)  # Its elements are unknown.
