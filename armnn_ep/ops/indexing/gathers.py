"""Operators that read at positions given by data. A position out of range fails the run."""

from collections.abc import Callable, Sequence

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import sizes_of
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import holds, require, specialise
from armnn_ep.ir.scalars import (
    INT64,
    Scalar,
    checked,
    choose,
    position,
    where,
)
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.ops.building import agreed, axis_of, converted, expect_shape, replaced
from armnn_ep.ops.registry import Lowering, operator


def located(indices: Sequence[Scalar], extents: Sequence[Size]) -> tuple[Index, Scalar | None]:
    """Safe positions for indices that may count from the end, and whether all are in range."""
    positions, valid = [], None
    for index, extent in zip(indices, extents, strict=True):
        known = index.literal + extent * (index.literal < 0) if index.literal is not None else -1
        if holds(sizes.within(known, extent)):
            positions.append(known)
            continue
        index = index.cast(INT64)
        index = where(index < 0, index + extent, index)
        inside = (index >= 0) & (index < extent)
        positions.append(position(index, extent))
        valid = inside if valid is None else valid & inside
    return tuple(positions), valid


def gathered(
    node: Node, indices: Sequence[Scalar], extents: Sequence[Size], read: Callable[[Index], Scalar]
) -> Scalar:
    positions, valid = located(indices, extents)
    value = choose(sizes.product(extent > 0 for extent in extents), read(positions), 0)
    return (
        value if valid is None else checked(value, valid, f"{node.label}: an index is out of range")
    )


@operator("Gather", host="values")
def gather(node: Node) -> Lowering:
    def lower(x: Tensor, indices: Tensor) -> Tensor:
        axis = axis_of(node.attributes.get("axis", 0), x.rank)
        end = axis + indices.rank
        return Computed(
            replaced(x.shape, axis, *indices.shape),
            lambda i: gathered(
                node, [indices[i[axis:end]]], [x.shape[axis]], lambda p: x[i[:axis] + p + i[end:]]
            ),
        )

    return lower


def check_elements_fit(x: Tensor, indices: Tensor, axis: int) -> None:
    require(indices.rank == x.rank, "data and indices differ in rank")
    fits = (
        own <= whole
        for a, (own, whole) in enumerate(zip(indices.shape, x.shape, strict=True))
        if a != axis
    )
    require(sizes.product(fits), "indices is larger than data")


@operator("GatherElements", host="values")
def gather_elements(node: Node) -> Lowering:
    def lower(x: Tensor, indices: Tensor) -> Tensor:
        axis = axis_of(node.attributes.get("axis", 0), x.rank)
        check_elements_fit(x, indices, axis)
        return Computed(
            indices.shape,
            lambda i: gathered(
                node, [indices[i]], [x.shape[axis]], lambda p: x[replaced(i, axis, *p)]
            ),
        )

    return lower


@operator("GatherND", host="values")
def gather_nd(node: Node) -> Lowering:
    batch = node.attributes.get("batch_dims", 0)

    def lower(x: Tensor, indices: Tensor) -> Tensor:
        require(0 <= batch < min(x.rank, indices.rank), "batch_dims does not fit the ranks")
        outer, index_length = indices.rank - 1, specialise(indices.shape[-1])
        require(batch + index_length <= x.rank, "an index has more parts than data has axes")
        for axis in range(batch):
            agreed(x.shape[axis], indices.shape[axis], "batch sizes")

        def element(i: Index) -> Scalar:
            parts = [indices[(*i[:outer], part)] for part in range(index_length)]
            return gathered(
                node,
                parts,
                x.shape[batch : batch + index_length],
                lambda p: x[i[:batch] + p + i[outer:]],
            )

        return Computed(indices.shape[:-1] + x.shape[batch + index_length :], element)

    return lower


@operator("OneHot", sizes=[1])
def one_hot(node: Node) -> Lowering:
    def lower(indices: Tensor, depth: Tensor, values: Tensor) -> Tensor:
        axis = axis_of(node.attributes.get("axis", -1), indices.rank + 1)
        counts = sizes_of(converted(depth, INT64))
        require(len(counts) == 1, "depth must be a scalar")
        expect_shape(values, [2], "values")

        def element(i: Index) -> Scalar:
            index = indices[replaced(i, axis)].cast(INT64)
            return where(
                where(index < 0, index + counts[0], index).equals(i[axis]), values[1], values[0]
            )

        return Computed((*indices.shape[:axis], counts[0], *indices.shape[axis:]), element)

    return lower


@operator("ReverseSequence")
def reverse_sequence(node: Node) -> Lowering:
    batch, time = node.attributes.get("batch_axis", 1), node.attributes.get("time_axis", 0)

    def lower(x: Tensor, lengths: Tensor) -> Tensor:
        require(
            x.rank >= 2 and {batch, time} == {0, 1}, "the first two axes must be batch and time"
        )
        expect_shape(lengths, [x.shape[batch]], "sequence_lens")

        def element(i: Index) -> Scalar:
            length = lengths[i[batch]]
            source = position(where(length > i[time], length - 1 - i[time], i[time]), x.shape[time])
            valid = (length >= 0) & (length <= x.shape[time])
            return checked(
                x[replaced(i, time, source)], valid, f"{node.label}: a length is out of range"
            )

        return Computed(x.shape, element)

    return lower
