"""ONNX Runtime's own operators, which gain inputs, outputs and attributes without a new version."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from armnn_ep.ir.errors import Unsupported
from armnn_ep.ir.graph import Node


@dataclass(frozen=True)
class Schema:
    """The part of an operator that its definition implements. Names are separated by spaces."""

    inputs: str  # the first ones, in order; a last one that ends in "..." may repeat
    outputs: str
    attributes: str = ""
    inert: str = ""  # attributes whose value cannot make the result wrong
    only: Mapping[str, Any] = field(default_factory=dict)  # attributes with one implemented value

    def check(self, node: Node) -> None:
        """Declines a node that uses anything else."""
        for kind, values, names in (
            ("input", node.inputs, self.inputs),
            ("output", node.outputs, self.outputs),
        ):
            for position, value in enumerate(values):
                if value and position >= len(names.split()) and not names.endswith("..."):
                    raise Unsupported(f"{kind} {_name_of(node, kind, position)} is not implemented")
        for name, setting in node.attributes.items():
            if name in self.attributes.split() + self.inert.split():
                continue
            # ONNX Runtime adds defaults to every node. A new attribute's keeps the old meaning.
            implemented = self.only[name] if name in self.only else _default_of(node, name)
            if implemented is None or setting != implemented:
                raise Unsupported(f"{name}={setting!r} is not implemented")


@functools.cache
def installed_schemas() -> dict[tuple[str, str, int], Any]:
    """ONNX Runtime has no public call for them. Without them, an unknown attribute declines a node."""
    try:
        from onnxruntime.capi._pybind_state import get_all_operator_schema
    except ImportError:
        return {}
    return {(s.domain, s.name, s.since_version): s for s in get_all_operator_schema()}


def _installed(node: Node, part: str) -> Any:
    return getattr(installed_schemas().get((node.domain, node.op_type, node.version)), part, ())


def _name_of(node: Node, kind: str, position: int) -> str:
    known = _installed(node, f"{kind}s")
    return str(known[position].name if position < len(known) else position)


def _default_of(node: Node, name: str) -> int | float | str | None:
    import onnx  # here, since that takes half a second

    known = _installed(node, "attributes")
    encoded = getattr(known[name], "_default_value", b"") if name in known else b""
    default = onnx.AttributeProto.FromString(encoded)
    by_type = {default.INT: default.i, default.FLOAT: default.f, default.STRING: default.s.decode()}
    return by_type.get(default.type)
