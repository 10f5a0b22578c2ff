"""Finds attention, however an exporter spelled it: a product, a softmax of it, and a product again.

The second product takes over the first two, which are then needed only if something else reads them.
"""

import functools
from collections.abc import Collection, Sequence

from armnn_ep.ir import sizes
from armnn_ep.ir.scalars import (
    FLOAT32,
    Replacement,
    Rewriter,
    Scalar,
    Substitution,
    arithmetic_type,
    constant,
    fold,
    walk,
)
from armnn_ep.ir.tensors import Computed, Product, Softmax, Tensor, needed
from armnn_ep.kernels.matmul import attention
from armnn_ep.kernels.targets import Target

LONGEST_CHAIN = (
    12  # tensors between the first product and the softmax, or the softmax and the second
)


class _Inliner(Rewriter):
    def __init__(self, tensors: Collection[Tensor]) -> None:
        super().__init__()
        self._tensors = tensors

    def rewrite(self, value: Scalar) -> Scalar:
        if value.op == "read" and value.args[0] in self._tensors:
            return self(value.args[0].at(value.args[1]))
        return super().rewrite(value)


def fuse_attention(outputs: Sequence[Tensor], target: Target) -> None:
    for tensor in needed(outputs):
        if (
            isinstance(tensor, Product)
            and len(tensor.depth) == 1
            and arithmetic_type(tensor.dtype) == FLOAT32
        ):
            _fuse(tensor, target)


def _chain(value: Scalar, kind: type[Tensor]) -> set[Tensor]:
    """The element-wise tensors through which `value` reads a tensor of this kind."""
    found: set[Tensor] = set()

    @functools.cache
    def leads(tensor: Tensor, reach: int) -> bool:
        if (
            isinstance(tensor, kind | Softmax)
            or not isinstance(tensor, Computed)
            or tensor.reduces
            or not reach
        ):
            return isinstance(tensor, kind)
        large = [
            source
            for source in tensor.sources
            if sizes.hint(source.count) == sizes.hint(tensor.count)
        ]
        if is_on_the_way := any([leads(source, reach - 1) for source in large]):  # noqa: C419 (visit all)
            found.add(tensor)
        return is_on_the_way

    if value.op == "read":
        leads(value.args[0], LONGEST_CHAIN)
    return found


def _uncast(value: Scalar) -> Scalar:
    is_cast = value.op == "cast" and value.dtype.kind == value.args[0].dtype.kind == "f"
    return _uncast(value.args[0]) if is_cast or value.op == "round_to_half" else value


def _unscaled(side: Scalar) -> tuple[Scalar, Scalar]:
    """Exporters scale queries and keys. Scaling the scores instead leaves Q, K and V the same work."""
    value = side
    for _ in range(LONGEST_CHAIN):
        if value.op == "read" and isinstance(value.args[0], Computed) and value.args[0].is_view:
            value = value.args[0].at(value.args[1])
    if value.op == "read" and isinstance(value.args[0], Computed):
        scaled = value.args[0].at(value.args[1])
        if scaled.op == "multiply" and not scaled.args[1].loops:
            return scaled.args[0], scaled.args[1]
    return side, constant(1, side.dtype)


def _fuse(product: Product, target: Target) -> None:
    weights, clears_nan = _uncast(_Inliner(_chain(product.left, Softmax))(product.left)), False
    if weights.op == "where" and weights.args[0].op == "isnan" and weights.args[1].literal == 0:
        if _uncast(weights.args[0].args[0]) is not _uncast(weights.args[2]):
            return
        weights, clears_nan = _uncast(weights.args[2]), True
    if weights.op != "read" or not isinstance(softmax := weights.args[0], Softmax):
        return
    (key,), index = product.steps, weights.args[1]
    keys = sizes.loops_in(key)
    if (
        not keys
        or index[-1] != key
        or sizes.loops_in(*index[:-1]) & keys
        or softmax.shape[-1] != product.depth[0]
    ):
        return

    score = _Inliner(_chain(softmax.scores[index], Product))(softmax.scores[index])
    dots = [
        v
        for v in walk(score)
        if v.op == "read" and isinstance(v.args[0], Product) and v.loops & keys
    ]
    # The kernel reads queries and keys for every score, so the index must be valid for every one.
    if len(dots) != 1 or sizes.flatten(dots[0].args[1], dots[0].args[0].shape) != sizes.flatten(
        index, softmax.shape
    ):
        return
    first: Product = dots[0].args[0]
    columns = [
        extent
        for axis, extent in zip(product.axes, product.shape, strict=True)
        if not sizes.loops_in(axis) <= score.loops
    ]
    if (
        first.softmax
        or len(first.depth) != 1
        or arithmetic_type(first.dtype) != FLOAT32
        or len(columns) != 1
    ):
        return
    if not attention.fits(first.depth[0], columns[0], target):
        return
    query, other = (Substitution(first.axes, dots[0].args[1])(side) for side in first.expressions)
    query, other = (other, query) if query.loops & keys else (query, other)
    if query.loops & keys:
        return
    (query, first_factor), (other, second_factor) = _unscaled(query), _unscaled(other)
    dot = fold(
        "add",
        first.depth,
        lambda k: Substitution(first.steps, k)(Scalar("multiply", first.dtype, query, other)),
    )
    product.become_attention(
        Replacement({dots[0]: dot * (first_factor * second_factor)})(score),
        "zero if nan" if clears_nan else softmax.mode,
    )
