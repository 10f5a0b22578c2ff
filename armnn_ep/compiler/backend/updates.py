"""Finds the outputs that a run can update in place, if it is given an input's memory for them."""

from collections.abc import Sequence

from armnn_ep.compiler.backend.generate_kernels import KernelGraph
from armnn_ep.ir.graphs.fused_graph import FusedGraph, Fusion
from armnn_ep.ir.scalars import Read, find
from armnn_ep.ir.tensors import Input, Tensor
from armnn_ep.ir.updates import Update
from armnn_ep.kernels.kernel import Kernel


def copies_first(fused: FusedGraph) -> Sequence[Fusion]:
    """Each update's copy runs as early as it can. Left out, it then parts no launches that merge."""
    order: list[Fusion] = []
    for fusion in fused.fusions:
        place, root = len(order), fusion.root
        if isinstance(root, Update) and fusion.phase is root.phases[0]:
            needed = set(map(fused.owner, fusion.sources))
            while place and needed.isdisjoint(
                (fused.owner(order[place - 1].root), order[place - 1].min_max)
            ):
                place -= 1
        order.insert(place, fusion)
    return order


def optional_copies(kernels: KernelGraph) -> dict[Update, Kernel]:
    """The updates whose base is an input that only their copy reads, each with that copy."""
    graph, buffer_of, found = kernels.buffers.graph, kernels.buffers.of, {}
    for update in graph.outputs:
        if not isinstance(update, Update) or not isinstance(update.base, Input):
            continue
        readers = [kernel for kernel in kernels.kernels if buffer_of[update.base] in kernel.buffers]
        is_alone = graph.outputs.count(update) == 1 and update.base not in graph.outputs
        is_sure = all(
            t.dtype.kind != "f" for t in placed_by(update)
        )  # Floats rest on speculations.
        if is_alone and is_sure and len(readers) == 1 and buffer_of[update] in readers[0].buffers:
            found[update] = readers[0]
    return found


def placed_by(update: Update) -> set[Tensor]:
    """The computed tensors from which the positions of its writes follow.

    They must be right even in a run that is then repeated, since a wrong row cannot be taken back.
    """
    places = (part for phase in update.phases for at, _ in phase.writes for part in at.operands)
    found = {read.tensor for read in find(Read, *places)}
    waiting = list(found)
    for tensor in waiting:
        waiting += (fresh := set(tensor.sources) - found)
        found |= fresh
    return {tensor for tensor in found if tensor.expressions}
