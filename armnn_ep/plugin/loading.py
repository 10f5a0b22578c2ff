"""Makes the Partition of a fused node, from its nodes or from an EPContext node."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

from armnn_ep.engine.fallback.cpu_copy import CpuProvider
from armnn_ep.engine.fallback.cpu_partition import CpuPartition
from armnn_ep.engine.late_bound import LateBoundPartition
from armnn_ep.engine.partition import Partition
from armnn_ep.engine.session_state import SessionState
from armnn_ep.engine.storage import archive
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Array, Graph, Value
from armnn_ep.plugin.compiled_models import contexts
from armnn_ep.plugin.graphs import GraphReader


def load(
    reader: GraphReader,
    fused_node: Any,
    state: SessionState,
    config: Mapping[str, str],
    overridden: Container[str],
) -> tuple[Partition, list[int]]:
    """The Partition, and where its inputs, deferred constants and outputs stand in the fused node."""
    inputs, outputs = _ends(reader, fused_node)
    if contexts.is_ours(first := reader.nodes[0]):
        loaded = archive.load(
            contexts.read(first, reader.handles[first], reader.graph, config), state
        )
        graph, late_bound = _with_initializers(
            loaded.graph, reader, state.keep_constant, overridden
        )
    else:
        for value in reader.values.values():
            if value.load and value.place:
                state.keep_in_file(value, *value.place)
            elif value.load:
                state.keep_constant(value, value.load())
        loaded, late_bound = None, [value for value in inputs if value in reader.late_bound]
        graph = Graph(
            reader.nodes, [v for v in inputs if not v.load and v not in late_bound], outputs
        )

    if late_bound:
        loaded = LateBoundPartition(graph, state, late_bound)
    elif loaded is None or loaded.graph.inputs != graph.inputs:  # Stored Plans take all inputs.
        loaded = Partition(graph, state)
    return loaded, _places([*graph.inputs, *late_bound], inputs) + _places(graph.outputs, outputs)


def load_on_cpu(
    reader: GraphReader, fused_node: Any, cpu: CpuProvider, config: Mapping[str, str],
    overridden: Container[str],
) -> tuple[CpuPartition, list[int]]:  # fmt: skip
    """The same for an EPContext node, in a session without a device."""

    def keep(value: Value, content: Array) -> None:
        value.load = content.copy().view

    (inputs, outputs), node = _ends(reader, fused_node), reader.nodes[0]
    stored = archive.load_graph(
        contexts.read(node, reader.handles[node], reader.graph, config), keep
    )
    graph, late_bound = _with_initializers(stored, reader, keep, overridden)
    graph.inputs += late_bound
    return CpuPartition(graph, cpu), _places(graph.inputs, inputs) + _places(graph.outputs, outputs)


def _ends(reader: GraphReader, fused_node: Any) -> tuple[list[Value], list[Value]]:
    """The fused node's order of inputs and outputs is the one that runs use."""
    inputs, outputs = reader.inputs(fused_node), reader.outputs(fused_node)
    return list(filter(None, inputs)), list(filter(None, outputs))


def _with_initializers(
    stored: Graph, reader: GraphReader, keep: archive.KeepConstant, overridden: Container[str]
) -> tuple[Graph, list[Value]]:
    """An initializer that runs could override is written as a constant, so an input becomes one."""
    late_bound = []
    for value in _values(stored):
        offered = reader.values.get(value.name)
        if offered in reader.late_bound:
            late_bound.append(value)
        elif value.load and value.name in overridden:
            raise ArmNNError(
                f"add_initializer cannot replace {value.name!r}, which is built into this compiled model"
            )
        elif offered and offered.load and not value.load:
            keep(value, offered.load())
        else:
            continue
        value.shape = reader.values[value.name].shape
    inputs = [value for value in stored.inputs if not value.load and value not in late_bound]
    return Graph(stored.nodes, inputs, stored.outputs), late_bound


def _values(graph: Graph) -> Iterator[Value]:
    return filter(None, dict.fromkeys(value for node in graph.nodes for value in node.inputs))


def _places(values: list[Value], among: list[Value]) -> list[int]:
    places = {value.name: place for place, value in enumerate(among)}
    if missing := [value.name for value in values if value.name not in places]:
        raise ArmNNError(
            f"the compiled model is damaged; compile it again (it lacks {missing[0]!r})"
        )
    return [places[value.name] for value in values]
