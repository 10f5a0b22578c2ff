"""Tells when ScatterND's indices name a box, as PyTorch exports `x[a:b, c:d] = y`."""

from typing import Any, NamedTuple

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.guards import holds
from armnn_ep.ir.rewriting import Substitution
from armnn_ep.ir.scalars import Call, Cast, Const, Read, Scalar, SizeValue, choose
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Constant, Tensor

DEEPEST = 6  # An exporter's index takes two or three; the search doubles with each.


class _Side(NamedTuple):
    start: Size
    along: int | None  # the axis of the indices that it counts up with


def with_box(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor | None:
    """ScatterND as a choice for each element, which fuses. None unless the indices allow that."""
    *grid, length = indices.shape
    if not isinstance(length, int) or 0 in grid:
        return None
    find = _side_of_constant if isinstance(indices, Constant) else _side_of_expression
    sides = [side for n in range(length) if (side := find(indices, n))]
    counted = sorted(side.along for side in sides if side.along is not None)
    if len(sides) < length or counted != [axis for axis, n in enumerate(grid) if n != 1]:
        return None
    extents = [1 if along is None else grid[along] for _, along in sides]
    ends = zip(sides, extents, x.shape, strict=False)
    if not all(holds((start >= 0) * (start + n <= whole)) for (start, _), n, whole in ends):
        return None

    def element(i: Index) -> Scalar:
        within = [position - side.start for position, side in zip(i, sides, strict=False)]
        on_grid = dict(zip((side.along for side in sides), within, strict=True))
        update = updates[(*(on_grid.get(axis, 0) for axis in range(len(grid))), *i[length:])]
        return choose(sizes.product(map(sizes.within, within, extents)), update, x[i])

    return Computed(x.shape, element)


def _side_of_constant(indices: Tensor, n: int) -> _Side | None:
    assert isinstance(indices, Constant)
    values = indices.array[..., n]
    start = int(values.flat[0])
    ramps: list[tuple[int | None, Any]] = [(None, 0), *enumerate(np.indices(values.shape))]
    matches = (axis for axis, ramp in ramps if (values == start + ramp).all())
    return next((_Side(start, axis) for axis in matches), None)


def _side_of_expression(indices: Tensor, n: int) -> _Side | None:
    grid = sizes.loops(indices.shape[:-1])
    if (size := _as_size(indices[(*grid, n)], DEEPEST)) is None:
        return None
    start = Substitution(grid, [0] * len(grid)).size(size)
    steps = ((None, 0), *enumerate(grid))
    return next((_Side(start, axis) for axis, step in steps if size == start + step), None)


def _as_size(value: Scalar, sums: int) -> Size | None:
    """An int64 made of positions and sizes alone, with at most so many nested `sums` or products."""
    match value:
        case Const() if value.dtype.kind == "i":
            return int(value.literal)
        case SizeValue() if value.dtype.kind == "i" and not sizes.reads_data(value.size):
            return value.size
        case Cast() if value.dtype == np.int64 and value.is_exact:
            return _as_size(value.value, sums)
        case Read(tensor=Computed() as tensor):
            return _as_size(tensor.at(value.index), sums)
        case Read(tensor=Constant() as tensor) if tensor.dtype.kind == "i":
            flat = tensor.array.ravel()  # It may be a Range that ONNX Runtime has folded.
            if (np.diff(flat.astype(np.int64)) == 1).all() and not sizes.reads_data(*value.index):
                return int(flat[0]) + sizes.flatten(value.index, tensor.shape)
        case Call(function="add" | "multiply") if value.dtype == np.int64 and sums:
            a, b = (_as_size(each, sums - 1) for each in value.arguments)
            if a is not None and b is not None:
                return a + b if value.function == "add" else a * b
    return None
