"""A compiled model's partition in a session that has no device."""

from typing import Any

from armnn_ep.engine.fallback.cpu_copy import CpuCopy, CpuProvider
from armnn_ep.engine.fallback.routing import ON_CPU, SIZE_CLASSES, Routing
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Graph


class CpuPartition:
    def __init__(self, graph: Graph, provider: CpuProvider) -> None:
        self.graph, self.routing = graph, Routing()
        self.routing.native.routes = [ON_CPU] * len(SIZE_CLASSES)
        self.routing.causes.add("no OpenCL device works")
        self.cpu = CpuCopy(graph, provider, self.routing)
        self.route()

    def route(self, *_: Any) -> int:
        if not self.cpu.open():
            cause = self.cpu.obstacle or "a cache is updated in place"
            raise ArmNNError(f"the CPU provider cannot run this compiled model: {cause}")
        return ON_CPU
