"""One definition per operator, used both to claim a node and to compile it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node
from armnn_ep.ir.tensors import Tensor
from armnn_ep.kernels.target import Target
from armnn_ep.ops.schemas import Schema

NEWEST_OPSET = 28  # Later versions may have attributes that no definition reads.
CONTROL_FLOW = ("If", "Loop", "Scan")
STAYS_ON_CPU = {
    **dict.fromkeys(CONTROL_FLOW, "control flow, apart from its bodies,"),
    **dict.fromkeys(
        (
            "Bernoulli",
            "Multinomial",
            "RandomNormal",
            "RandomNormalLike",
            "RandomUniform",
            "RandomUniformLike",
        ),
        "a random operator",
    ),
    **dict.fromkeys(("Adagrad", "Adam", "Gradient", "Momentum"), "training"),
}

# Takes a tensor for each input, or None for one that is left out.
Lowering: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
# Reads attributes and types, and raises Unsupported or returns what must work for all valid shapes.
Definition: TypeAlias = Callable[[Node], Lowering]


@dataclass(frozen=True)
class Operator:
    define: Definition
    since: int
    sizes: Collection[int]
    host: Literal["values", "shape"] | None
    trims: bool
    takes_target: bool
    schema: Schema | None


OPERATORS: dict[tuple[str, str], Operator] = {}


def operator(
    *names: str,
    domain: str = "",
    since: int = 1,
    sizes: Collection[int] = (),
    host: Literal["values", "shape"] | None = None,
    trims: bool = False,
    takes_target: bool = False,
    schema: Schema | None = None,
) -> Callable[[Definition], Definition]:
    """Registers a definition.

    `since` is the oldest version of the operator that it implements. `sizes` lists the inputs whose
    values it reads on the host. `host` says that its result can serve as such an input: always
    ("shape"), or if its own inputs can ("values"). `trims` says that its outputs' sizes depend on
    device data, which ends the partition. `takes_target` gives the lowering the `Target` before its
    tensors, to choose an algorithm by. `schema` lists what is implemented of an operator that no
    opset of ONNX fixes.
    """
    assert schema or domain != "com.microsoft", "ONNX Runtime adds to these, so they need a schema"

    def register(definition: Definition) -> Definition:
        for name in names:
            assert (domain, name) not in OPERATORS, f"{name} is defined twice"
            OPERATORS[domain, name] = Operator(
                definition, since, sizes, host, trims, takes_target, schema
            )
        return definition

    return register


def lookup(node: Node) -> Operator:
    found = OPERATORS.get((node.domain, node.op_type))
    if found is None and (kind := STAYS_ON_CPU.get(node.op_type)):
        raise Unsupported(f"{kind} stays on the CPU")
    if found is None:
        raise Unsupported(
            f"{'.'.join(filter(None, (node.domain, node.op_type)))} is not implemented"
        )
    if not found.since <= node.version <= NEWEST_OPSET:
        raise Unsupported(f"version {node.version} of {node.op_type} is not implemented")
    return found


def define(node: Node) -> Lowering:
    found = lookup(node)
    if found.schema:
        found.schema.check(node)
    return found.define(node)


def define_as(
    node: Node, op_type: str, domain: str = "", **attributes: Any
) -> Callable[..., Tensor]:
    """Another operator's newest lowering, with this node's attributes and these, for fused forms.

    It always takes the `Target` before its tensors, and gives only the first output.
    """
    found, merged = OPERATORS[domain, op_type], node.attributes | attributes
    lowering = found.define(
        replace(node, op_type=op_type, domain=domain, version=NEWEST_OPSET, attributes=merged)
    )

    def lower(target: Target, *operands: Tensor | None) -> Tensor:
        result = lowering(target, *operands) if found.takes_target else lowering(*operands)
        return result if isinstance(result, Tensor) else result[0]

    return lower


def choice(node: Node, attribute: str, *valid: str) -> str:
    """A string attribute. The first valid value is its default."""
    value: str = node.attributes.get(attribute, valid[0])
    if value not in valid:
        raise Unsupported(f"{attribute}={value!r} is not implemented")
    return value
