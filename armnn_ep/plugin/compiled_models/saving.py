"""Sees to it that a session which is asked for a compiled model writes one that loads, or fails.

ONNX Runtime's own writer has gaps. It writes nothing for a .ort model, or without an EPContext node
in the main graph. It keeps the nodes of the last Compile only. And it writes a body as it was read,
without local functions and beside names as they are after optimising, which then no longer fit.
Where it cannot write a model, nothing is claimed, so that it does not try, and the file is copied.
"""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnxruntime

from armnn_ep.capability.functions import may_be_local, may_expand
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Node
from armnn_ep.plugin.compiled_models import contexts, plain_copy
from armnn_ep.plugin.compiled_models.source_model import SourceModel
from armnn_ep.plugin.graphs import GraphReader, graph_name, model_path
from armnn_ep.plugin.overridden import OverriddenNames

# These write models that do not load: without the type of an EPContext node's output that only
# bodies read, and with a body's own external weights left in the original's files.
_IS_OLD_WRITER = tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 32)


class Saving:
    def __init__(self, config: Mapping[str, str], overridden: OverriddenNames) -> None:
        self._config, self._overridden = config, overridden
        # ModelCompiler sets these. It always writes, and the newer one can write any plain model.
        self._writes_any = config.get("session.compile_only") == "1"
        self._always_writes = self._writes_any or config.get("session.disable_model_compile") == "0"
        self._source: SourceModel | None = None
        self._body_calls_function = False
        self._calls_seen = 0
        self.is_settled = False  # whether it is too late for more EPContext nodes
        self.captured: list[str] = []  # the initializers that bodies read

    def withheld(self, nodes: Sequence[Node]) -> set[Node]:
        """The nodes to leave unclaimed, because an old writer cannot save their outputs for a body."""
        captured = {value for node in nodes for value in node.captured}
        makers = {node for node in nodes if not captured.isdisjoint(node.outputs)}
        return makers if _IS_OLD_WRITER else set()

    def admit(
        self, reader: GraphReader, inside: Sequence[str], groups: list[list[Node]]
    ) -> list[list[Node]]:
        """What to claim in place of these groups. The rest is claimed when the model is loaded."""
        if self.is_settled:
            return []
        path = model_path(reader.graph)
        if not (inside or path or graph_name(reader.graph)):
            raise ArmNNError(
                "ONNX Runtime cannot compile a .ort model, or a graph without a name from "
                "memory. `armnn-ep compile` can"
            )
        source = self._read(path)
        if source and source.expanding_alters_bodies and not self._always_writes:
            return self._copy_after_expansion(source, reader, inside)
        if inside:
            self._body_calls_function |= any(map(may_be_local, reader.nodes))
            return []

        self.captured = [
            v.name for node in reader.nodes for v in node.captured if v in reader.initializers
        ]
        is_altered = (
            not all(source.has_body(body.nodes) for body in reader.bodies())
            if source
            else self._body_calls_function
        )
        if source and source.bodies_own_files and _IS_OLD_WRITER:
            if self._always_writes:
                raise ArmNNError(
                    "this ModelCompiler loses a body's weights; use `armnn-ep compile`"
                )
            is_altered = True
        if self._always_writes:
            return [] if is_altered and self._writes_any else groups
        is_empty = not groups and not any(may_expand(n) or reader.is_taken(n) for n in reader.nodes)
        if source and (is_altered or is_empty):
            self._copy(source)
            return []
        if is_empty:
            raise ArmNNError(
                "no node outside a body runs on OpenCL, so ONNX Runtime would write no compiled "
                "model. Load the model from its path, with its weights beside it, or use ModelCompiler"
            )
        return groups

    def _copy_after_expansion(
        self, source: SourceModel, reader: GraphReader, inside: Sequence[str]
    ) -> list[list[Node]]:
        """A file that is written while functions are still being expanded is an error: it exists.

        Nothing says when that is over. But it ends after one round if every call is claimed, and
        those claims change nothing. So it is over when a call comes again, or was optimised away.
        """
        calls = source.calls_among(reader.nodes)
        self._calls_seen += len(calls)
        nodes = (node for graph in (reader, *reader.bodies()) for node in graph.nodes)
        is_intact = bool(inside) or len(source.calls_among(nodes)) == source.calls
        expands = self._config.get("session.disable_aot_function_inlining") != "1"
        if expands and is_intact and self._calls_seen <= source.calls:
            return [[call] for call in calls]
        self._copy(source)
        return []

    def _copy(self, source: SourceModel) -> None:
        given = self._config.get("ep.context_file_path")
        target = Path(given or source.path.with_name(f"{source.path.stem}_ctx.onnx")).absolute()
        if target.exists():
            raise ArmNNError(f"{target} exists; remove it or name another output")
        if source.is_compiled:
            raise ArmNNError("the model is already compiled")
        if name := self._overridden.first_in_memory(source.initializers):
            raise ArmNNError(
                f"this model can be compiled only by copying its files, which lack the session's {name!r}"
            )
        plain_copy.write(source.path, target, contexts.is_embedded(self._config))
        self.is_settled = True
        logging.getLogger("armnn_ep").warning(
            "armnn_ep: ONNX Runtime cannot save this model with compiled nodes, so %s is a plain "
            "copy, which builds its kernels when loaded. The session that wrote it runs on the CPU.",
            target.name,
        )

    def _read(self, path: str) -> SourceModel | None:
        # With a folder for weights, the path that ONNX Runtime reports is made up.
        if (
            not self._source
            and contexts.WEIGHTS_FOLDER not in self._config
            and Path(path).is_file()
        ):
            self._source = SourceModel(Path(path).absolute())
        return self._source
