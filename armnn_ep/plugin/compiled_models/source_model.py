"""What a model's file says about its bodies and functions, before ONNX Runtime changes them."""

from collections.abc import Iterable
from pathlib import Path

from armnn_ep.capability.functions import WITHOUT_CPU_KERNEL
from armnn_ep.ir.graph import Node
from armnn_ep.plugin.compiled_models import plain_copy

_Outline = frozenset[tuple[str, tuple[str, ...], tuple[str, ...]]]


class SourceModel:
    def __init__(self, path: Path) -> None:
        self.path, model = path, plain_copy.without_weights(path)
        bodies = list(plain_copy.bodies(model.graph.node))
        self._outlines = {
            _outline((n.op_type, n.input, n.output) for n in body.node if n.op_type != "Constant")
            for body in bodies
        }
        self.initializers = {t.name for graph in (model.graph, *bodies) for t in graph.initializer}
        self.bodies_own_files = any(t.external_data for body in bodies for t in body.initializer)
        self.is_compiled = any(node.op_type == "EPContext" for node in model.graph.node)
        # Those that are expanded before optimising, which happens only if there are local ones.
        self._functions = {(each.domain, each.name) for each in model.functions}
        if self._functions:
            self._functions |= {("", name) for name in WITHOUT_CPU_KERNEL}
        outer, *inner = (
            sum((node.domain, node.op_type) in self._functions for node in graph.node)
            for graph in (model.graph, *bodies)
        )
        self.calls = outer + sum(inner)
        self.expanding_alters_bodies = any(inner) or (
            outer > 0 and any(any(plain_copy.bodies(each.node)) for each in model.functions)
        )

    def calls_among(self, nodes: Iterable[Node]) -> list[Node]:
        return [node for node in nodes if (node.domain, node.op_type) in self._functions]

    def has_body(self, nodes: Iterable[Node]) -> bool:
        return self._outlines >= {
            _outline(
                (n.op_type, [v.name for v in n.inputs if v], [v.name for v in n.outputs if v])
                for n in nodes
            )
        }


def _outline(nodes: Iterable[tuple[str, Iterable[str], Iterable[str]]]) -> _Outline:
    return frozenset(
        (op_type, tuple(filter(None, inputs)), tuple(filter(None, outputs)))
        for op_type, inputs, outputs in nodes
    )
