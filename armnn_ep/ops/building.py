"""Helpers for operator definitions: checks of shapes, broadcasting, views and reductions."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import numbers_of
from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.functions import Reducer
from armnn_ep.ir.graph import DType, Node
from armnn_ep.ir.guards import holds, require, same
from armnn_ep.ir.scalars import Operand, Read, Scalar, choose, identity, reduce, scalar
from armnn_ep.ir.sizes import Index, Shape, Size
from armnn_ep.ir.tensors import Computed, Concatenation, Materialised, Tensor

T = TypeVar("T")

LONG_SUM, LONG_REDUCTION, PART = 8192, 65536, 1024  # elements
FEW_ROWS = 8
LONGEST_UNSPLIT = 2**22


def output_type(node: Node, position: int = 0) -> DType:
    value = node.outputs[position]
    assert value is not None and value.dtype is not None
    return value.dtype


def input_type(node: Node, position: int = 0) -> DType:
    value = node.inputs[position]
    assert value is not None and value.dtype is not None
    return value.dtype


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} does not exist at rank {rank}")
    return axis % rank


def axes_of(axes: Iterable[int], rank: int) -> list[int]:
    found = [axis_of(axis, rank) for axis in axes]
    require(len(set(found)) == len(found), f"axes {found} repeat")
    return found


def given_axes(node: Node, axes: Tensor | None) -> list[int] | None:
    """The axes from the input, or from the attribute that older opsets have instead."""
    return numbers_of(axes) if axes else node.attributes.get("axes")


def replaced(items: Sequence[T], position: int, *new: T) -> tuple[T, ...]:
    return (*items[:position], *new, *items[position + 1 :])


def agreed(a: Size, b: Size, what: str = "sizes") -> Size:
    """The simpler of two sizes that must be equal."""
    require(sizes.equal(a, b), f"{what} {sizes.hint(a)} and {sizes.hint(b)} differ")
    return b if isinstance(b, int) else a


def expect_shape(x: Tensor, shape: Sequence[Size], what: str) -> None:
    message = f"{what} must have the shape {[sizes.hint(extent) for extent in shape]}"
    require(x.rank == len(shape), message)
    require(sizes.product(map(sizes.equal, x.shape, shape)), message)


def single(x: Tensor) -> Scalar:
    require(sizes.equal(x.count, 1), "an input that must be a scalar is not")
    return x[(0,) * x.rank]


def broadcast_shape(*shapes: Shape) -> Shape:
    result: list[Size] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if extent == 1 or extent == result[axis]:
                continue
            if result[axis] == 1:
                result[axis] = extent
            elif same(extent, result[axis]):
                result[axis] = agreed(result[axis], extent)
            elif same(result[axis], 1):
                result[axis] = extent
            elif not same(extent, 1):
                raise InvalidInput("the shapes do not broadcast")
    return tuple(result)


def broadcast_index(index: Index, shape: Shape, full: Shape) -> Index:
    """The index into `shape`, which broadcasts to `full`."""
    require(len(shape) <= len(full), "the shapes do not broadcast")
    skipped = len(full) - len(shape)
    own = []
    for i, extent, whole in zip(index[skipped:], shape, full[skipped:], strict=True):
        follows = extent != 1 and same(extent, whole)
        require(follows or sizes.equal(extent, 1), "the shapes do not broadcast")
        own.append(i if follows else 0)
    return tuple(own)


def stretched(x: Tensor, index: Index, full: Shape) -> Scalar:
    """An element of `x` as it is broadcast to `full`."""
    return x[broadcast_index(index, x.shape, full)]


def pointwise(function: Callable[..., Scalar], *operands: Tensor) -> Tensor:
    shape = broadcast_shape(*(x.shape for x in operands))
    return Computed(shape, lambda i: function(*(stretched(x, i, shape) for x in operands)))


def filled(shape: Sequence[Size], value: Operand, dtype: DType) -> Tensor:
    return Computed(shape, lambda _: scalar(value, dtype))


def converted(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else pointwise(lambda value: value.cast(dtype), x)


def reshaped(x: Tensor, shape: Sequence[Size]) -> Tensor:
    shape = tuple(map(sizes.opaque, shape))
    if shape == x.shape:
        return x
    require(
        sizes.equal(sizes.product(shape), x.count),
        f"a tensor does not fit the shape {[sizes.hint(s) for s in shape]}",
    )
    return Computed(shape, lambda i: x[sizes.unflatten(sizes.flatten(i, shape), x.shape)])


def before_reshape(x: Tensor) -> Tensor:
    """What `x` is a reshape of, or else `x`."""
    if type(x) is not Computed or not isinstance(read := x.value, Read):
        return x
    is_in_order = sizes.flatten(read.index, read.tensor.shape) == sizes.flatten(x.axes, x.shape)
    return read.tensor if is_in_order and read.tensor.count == x.count else x


def transposed(x: Tensor, order: Sequence[int]) -> Tensor:
    return Computed(
        [x.shape[axis] for axis in order], lambda i: x[[i[order.index(a)] for a in range(x.rank)]]
    )


def channels_first(x: Tensor) -> Tensor:
    require(x.rank >= 2, "the input must have a channel axis")
    return transposed(x, (0, x.rank - 1, *range(1, x.rank - 1)))


def channels_last(x: Tensor) -> Tensor:
    return transposed(x, (0, *range(2, x.rank), 1))


def concatenated(parts: Sequence[Tensor], axis: int) -> Tensor:
    if len(parts) > 8:  # A kernel takes only so many arguments.
        return concatenated(
            [concatenated(parts[i : i + 8], axis) for i in range(0, len(parts), 8)], axis
        )
    require(all(part.rank == parts[0].rank for part in parts), "the inputs differ in rank")
    parts = [part for part in parts if part.shape[axis] != 0] or parts[:1]
    shape = parts[0].shape
    for part in parts[1:]:
        shape = tuple(
            a + b if i == axis else agreed(a, b)
            for i, (a, b) in enumerate(zip(shape, part.shape, strict=True))
        )

    return parts[0] if len(parts) == 1 else Concatenation(shape, parts, axis)


def reduced(
    x: Tensor,
    axes: Sequence[int],
    function: Reducer,
    element: Callable[[Scalar], Scalar] = lambda value: value,
) -> Tensor:
    """The reduction of `element(x)` over these axes, which stay with a size of 1."""
    extents = [x.shape[axis] for axis in axes]
    count = sizes.product(extents)
    # Either way is right for any count. The guard only keeps a work-group from running for long.
    longest = LONG_SUM if function == "add" or not isinstance(count, int) else LONG_REDUCTION
    if sizes.hint(count) > longest or not holds(count <= LONGEST_UNSPLIT):
        return _reduced_in_parts(x, axes, function, element)

    def result(index: Index) -> Scalar:
        def inner(steps: Index) -> Scalar:
            return element(
                x[[steps[axes.index(a)] if a in axes else i for a, i in enumerate(index)]]
            )

        return reduce(function, extents, inner)

    return Computed([1 if axis in axes else extent for axis, extent in enumerate(x.shape)], result)


def _reduced_in_parts(
    x: Tensor, axes: Sequence[int], function: Reducer, element: Callable[[Scalar], Scalar]
) -> Tensor:
    """A split reduction: parts of PART elements first, and then their results.

    It keeps a device busy when there are few results, and float sums accurate.
    """
    extents = [x.shape[axis] for axis in axes]
    count, shape = (
        sizes.product(extents),
        [1 if axis in axes else extent for axis, extent in enumerate(x.shape)],
    )

    def term(index: Index, step: Size) -> Scalar:
        steps = sizes.unflatten(index[0] * PART + step, extents)
        value = element(
            x[[steps[axes.index(a)] if a in axes else i for a, i in enumerate(index[1:])]]
        )
        return choose(index[0] * PART + step < count, value, identity(function, value.dtype))

    parts = Computed(
        (sizes.ceil_div(count, PART), *shape),
        lambda i: reduce(function, [PART], lambda k: term(i, k[0])),
    )
    result = reshaped(reduced(parts, [0], function), shape)
    # Fused into what reads it, it would leave that kernel one work-group for each long row.
    is_few = sizes.hint(result.count) < FEW_ROWS
    return Materialised(result.shape, result.__getitem__) if is_few else result


def mean(
    x: Tensor, axes: Sequence[int], element: Callable[[Scalar], Scalar] = lambda value: value
) -> Tensor:
    count = sizes.product(x.shape[axis] for axis in axes)
    # The mean of nothing is 0 on the CPU provider, and undefined in ONNX.
    return pointwise(
        lambda total: total / sizes.maximum(count, 1), reduced(x, axes, "add", element)
    )
