"""Which devices there are, and which of a model's nodes would run on one."""

from dataclasses import dataclass

from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.graph import Node
from armnn_ep.plugin.observer import Observer
from armnn_ep.plugin.provider import EP_NAME
from armnn_ep.runtime.devices import all_devices
from armnn_ep.targets import described_device
from armnn_ep.tools.sessions import Model, Observed, ProviderOptions, open_observed


@dataclass(frozen=True)
class NodeVerdict:
    name: str
    op_type: str
    supported: bool
    reason: str
    partition: int | None


@dataclass(frozen=True)
class PartitionInfo:
    nodes: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Capabilities:
    device: str
    nodes: tuple[NodeVerdict, ...]
    partitions: tuple[PartitionInfo, ...]

    @property
    def refused(self) -> tuple[NodeVerdict, ...]:
        return tuple(node for node in self.nodes if not node.supported)


def devices() -> list[DeviceInfo]:
    """The OpenCL devices, best first. One that cannot be used has a `problem`."""
    return [device.info for device in all_devices()]


def get_capabilities(
    model: Model, options: ProviderOptions = None, described: str | None = None
) -> Capabilities:
    """Which nodes would run on the device, and why the others would not.

    The nodes are those that ONNX Runtime offers, after it has folded constants and the like.
    `described` names a device that is not present, as `armnn-ep inspect --for` does.
    """
    seen = Observer(compile=False, described=described_device(described)[0] if described else None)
    return capabilities_of(open_observed(model, options, seen=seen))


def capabilities_of(observed: Observed) -> Capabilities:
    graphs = [partition.graph for partition in observed.provider.partitions]
    claimed = [
        NodeVerdict(node.display_name, node.op_type, True, "supported", index)
        for index, graph in enumerate(graphs)
        for node in graph.nodes
    ]
    refused = [
        NodeVerdict(node.display_name, node.op_type, False, reason, None)
        for node, reason in refused_nodes(observed)
    ]
    partitions = (
        PartitionInfo(
            len(g.nodes), tuple(v.name for v in g.inputs), tuple(v.name for v in g.outputs)
        )
        for g in graphs
    )
    assert observed.provider.device
    return Capabilities(observed.provider.device.name, (*claimed, *refused), tuple(partitions))


def refused_nodes(observed: Observed) -> list[tuple[Node, str]]:
    # A refused function is inlined and offered again, so ask what really went elsewhere.
    groups = observed.session.get_provider_graph_assignment_info()
    elsewhere = {
        (node.name, node.op_type)
        for group in groups
        if group.ep_name != EP_NAME
        for node in group.get_nodes()
    }
    refusals = observed.provider.refusals.values()
    return [
        (node, reason)
        for node, reason in refusals
        # For a .ort file it records no groups, and inlines nothing.
        if (node.name, node.op_type) in elsewhere or node.captured or not groups
    ]
