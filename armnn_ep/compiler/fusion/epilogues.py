"""Finds the element-wise work and views that a GEMM can finish before it stores anything."""

import heapq
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import Read
from armnn_ep.ir.sizes import Index
from armnn_ep.ir.tensors import Computed, Gemm, Materialised, Tensor

LONGEST = 24  # tensors
CanTake = Callable[[Collection[Tensor]], bool]  # whether one kernel can read all of them


@dataclass(frozen=True)
class Epilogue:
    gemm: Gemm
    members: list[Tensor]  # from the GEMM to `root`, the only one that others read
    index: Index  # of the root, in the GEMM's axes
    limit: str = ""  # what keeps it from being longer

    @property
    def root(self) -> Tensor:
        return self.members[-1]


def find_epilogues(
    readers: Mapping[Tensor, list[Tensor]], outputs: Collection[Tensor], can_take: CanTake
) -> list[Epilogue]:
    """`readers` has every tensor, each after its sources."""
    taken: set[Tensor] = set()
    epilogues = []
    for gemm in reversed(list(readers)):
        if isinstance(gemm, Gemm):
            epilogues.append(_grow(gemm, readers, outputs, taken, can_take))
            taken.update(epilogues[-1].members)
    return epilogues


def _grow(
    gemm: Gemm,
    readers: Mapping[Tensor, list[Tensor]],
    outputs: Collection[Tensor],
    taken: Collection[Tensor],
    can_take: CanTake,
) -> Epilogue:
    indices: dict[Tensor, Index] = {gemm: gemm.axes}
    best = Epilogue(gemm, [gemm], gemm.axes)
    waiting: list[tuple[int, Tensor]] = []
    tensor: Tensor = gemm
    while tensor not in outputs:
        if len(indices) >= LONGEST:
            return replace(best, limit="it would be too long")
        for reader in readers[tensor]:
            if (reader.serial, reader) not in waiting:
                heapq.heappush(waiting, (reader.serial, reader))
        _, tensor = heapq.heappop(waiting)
        if not isinstance(tensor, Computed) or tensor.reduces or isinstance(tensor, Materialised):
            return replace(best, limit=f"{tensor.node} is not element-wise")
        if tensor in taken:
            return replace(best, limit=f"{tensor.node} is in another GEMM's")
        found = {_follow(tensor, read, indices) for read in tensor.reads if read.tensor in indices}
        if len(found) > 1 or (index := found.pop()) is None:
            return replace(best, limit=f"{tensor.node} does not read each element once")
        indices[tensor] = index
        sources = {source for member in indices for source in member.sources} - indices.keys()
        if not can_take(sources):
            return replace(best, limit="it would take too many arguments")
        if not waiting:
            best = Epilogue(gemm, list(indices), index)
    return replace(best, limit=f"{tensor.node} makes an output")


def _follow(reader: Computed, read: Read, indices: Mapping[Tensor, Index]) -> Index | None:
    """Where the source's element ends up in the reader, if each ends up in exactly one place."""
    source, index = read.tensor, read.index
    if reader.count != source.count:
        return None
    axes = dict(zip(reader.axes, reader.shape, strict=True))
    if all(axes.get(i, 1) == extent for i, extent in zip(index, source.shape, strict=True)) and (
        {i for i in index if i != 0} == axes.keys() - {0}
    ):
        return tuple(0 if axis == 0 else indices[source][index.index(axis)] for axis in reader.axes)
    if sizes.flatten(index, source.shape) == sizes.flatten(reader.axes, reader.shape):
        return sizes.unflatten(sizes.flatten(indices[source], source.shape), reader.shape)
    return None
