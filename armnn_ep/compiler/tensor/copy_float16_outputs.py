"""Once a run has left float16's range, other tensors must not be made from a float16 output."""

from dataclasses import replace

from armnn_ep.ir.graphs.tensor_graph import TensorGraph
from armnn_ep.ir.plans.speculations import Speculation
from armnn_ep.ir.scalars import FLOAT16
from armnn_ep.ir.tensors import Computed, Constant, Input, Tensor, Trimmed
from armnn_ep.ir.updates import Update
from armnn_ep.kernels.target import Target


def copy_float16_outputs(graph: TensorGraph, target: Target) -> TensorGraph:
    def copied(tensor: Tensor) -> Tensor:
        if tensor.dtype != FLOAT16 or isinstance(tensor, Input | Constant | Trimmed | Update):
            return tensor
        copy = Computed(tensor.shape, tensor.__getitem__)
        copy.take_name(tensor.node)
        return copy

    if Speculation.HALF_RANGE in target.settings.speculations:
        return graph
    return replace(graph, outputs=tuple(map(copied, graph.outputs)))
