"""Finds the element-wise work and views that a product can finish before it stores anything."""

import heapq
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from armnn_ep.ir import sizes
from armnn_ep.ir.sizes import Index
from armnn_ep.ir.tensors import Computed, Product, Stored, Tensor

LONGEST = 24  # tensors


@dataclass
class Epilogue:
    product: Product
    members: list[Tensor]  # from the product to `root`, the only one that others read
    index: Index  # of the root, in the product's axes

    @property
    def root(self) -> Tensor:
        return self.members[-1]


def find_epilogues(
    readers: Mapping[Tensor, list[Tensor]], outputs: Collection[Tensor], most_sources: int
) -> list[Epilogue]:
    """`readers` has every tensor, each after its sources."""
    taken: set[Tensor] = set()
    epilogues = []
    for product in reversed(list(readers)):
        if isinstance(product, Product):
            epilogues.append(_grow(product, readers, outputs, taken, most_sources))
            taken.update(epilogues[-1].members)
    return epilogues


def _grow(
    product: Product,
    readers: Mapping[Tensor, list[Tensor]],
    outputs: Collection[Tensor],
    taken: Collection[Tensor],
    most_sources: int,
) -> Epilogue:
    places: dict[Tensor, Index] = {product: product.axes}
    best = Epilogue(product, [product], product.axes)
    waiting: list[tuple[int, Tensor]] = []
    tensor: Tensor = product
    while tensor not in outputs and len(places) < LONGEST:
        for reader in readers[tensor]:
            if (reader.serial, reader) not in waiting:
                heapq.heappush(waiting, (reader.serial, reader))
        _, tensor = heapq.heappop(waiting)
        if (
            tensor in taken
            or not isinstance(tensor, Computed)
            or tensor.reduces
            or isinstance(tensor, Stored)
        ):
            break
        found = {
            _follow(tensor, read.args[0], read.args[1], places)
            for read in tensor.reads
            if read.args[0] in places
        }
        if len(found) > 1 or (index := found.pop()) is None:
            break
        places[tensor] = index
        if (
            len({source for member in places for source in member.sources} - places.keys())
            > most_sources
        ):
            break
        if not waiting:
            best = Epilogue(product, list(places), index)
    return best


def _follow(
    reader: Computed, source: Tensor, index: Index, places: Mapping[Tensor, Index]
) -> Index | None:
    """Where the source's element ends up in the reader, if each ends up in exactly one place."""
    if reader.count != source.count:
        return None
    axes = dict(zip(reader.axes, reader.shape, strict=True))
    if all(axes.get(i, 1) == extent for i, extent in zip(index, source.shape, strict=True)) and (
        {i for i in index if i != 0} == axes.keys() - {0}
    ):
        return tuple(0 if axis == 0 else places[source][index.index(axis)] for axis in reader.axes)
    if sizes.flatten(index, source.shape) == sizes.flatten(reader.axes, reader.shape):
        return sizes.unflatten(sizes.flatten(places[source], source.shape), reader.shape)
    return None
