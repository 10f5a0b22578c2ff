"""Normalisation over the pixels of a channel, or of a group of channels (Wu and He, 2018).

It keeps an image's own axes, so that one that lies channels-last stays so.
"""

from collections.abc import Callable

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import holds, require
from armnn_ep.ir.scalars import FLOAT32, INT32, Scalar, call, choose, reduce, scalar, where
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Materialised, Tensor
from armnn_ep.ops.building import (
    LONG_SUM,
    LONGEST_UNSPLIT,
    before_reshape,
    converted,
    expect_shape,
    mean,
    pointwise,
    reduced,
    replaced,
    reshaped,
)
from armnn_ep.ops.nn.normalisation import per_channel, scaled, standardised
from armnn_ep.ops.registry import Lowering, operator

PART = 256  # pixels


def _pair(first: Tensor, second: Tensor, shape: sizes.Shape) -> Tensor:
    """Both side by side, so that one kernel finds them. They are broadcast to `shape`."""

    def element(i: Index) -> Scalar:
        return where(scalar(i[0], INT32) < 1, first[i[1:]], second[i[1:]])

    return Materialised((2, *shape), element)


def _moments_of_parts(x: Tensor) -> Tensor:
    """For each part of a channel's pixels: its mean, and its sum of squared deviations."""
    batch, channels, *image = x.shape
    pixels = sizes.product(image)
    shape = batch, sizes.ceil_div(pixels, PART), channels

    def total(i: Index, centres: Tensor | None = None) -> Scalar:
        def term(step: Index) -> Scalar:
            pixel = i[1] * PART + step[0]
            value = x[(i[0], i[2], *sizes.unflatten(pixel, image))]
            if centres:
                value = (value - centres[i]) * (value - centres[i])
            return choose(pixel < pixels, value, 0)

        return reduce("add", [PART], term)

    means = Computed(shape, lambda i: total(i) / _length(i[1], pixels))
    return _pair(means, Computed(shape, lambda i: total(i, means)), shape)


def _width(x: Tensor, groups: Size) -> Size:
    return sizes.divide(x.shape[1], groups)[0]


def _length(part: Size, pixels: Size) -> Size:
    return sizes.minimum(pixels - part * PART, PART)


def _moments_from_parts(x: Tensor, groups: Size) -> tuple[Tensor, Tensor]:
    """They combine as in Chan, Golub and LeVeque (1979), so a large mean cancels nothing."""
    parts, width, pixels = _moments_of_parts(x), _width(x, groups), sizes.product(x.shape[2:])
    shape = x.shape[0], groups, parts.shape[2], width

    def moment(which: int, i: Index) -> Scalar:
        return parts[which, i[0], i[2], i[1] * width + i[3]]

    def first_mean(i: Index) -> Scalar:
        return choose(shape[2] * width > 0, moment(0, (*i[:2], 0, 0)), 0)

    def average(term: Callable[[Index], Scalar]) -> Tensor:
        total = reduced(Computed(shape, term), [2, 3], "add")
        return pointwise(lambda v: v / sizes.maximum(width * pixels, 1), total)

    def squares(i: Index) -> Scalar:
        shift = moment(0, i) - centre[i]
        return moment(1, i) + shift * shift * _length(i[2], pixels)

    rest = average(lambda i: (moment(0, i) - first_mean(i)) * _length(i[2], pixels))
    centre = Computed(rest.shape, lambda i: first_mean(i) + rest[i])
    return centre, average(squares)


def _moments(x: Tensor, groups: Size) -> tuple[Tensor, Tensor]:
    """Each group's mean and variance."""
    shape = replaced(x.shape, 1, groups, _width(x, groups))
    count, axes = sizes.product(shape[2:]), range(2, len(shape))
    if sizes.hint(count) > LONG_SUM or not holds(count <= LONGEST_UNSPLIT):
        return _moments_from_parts(x, groups)
    centre = mean(apart := reshaped(x, shape), axes)
    return centre, mean(pointwise(Scalar.__sub__, apart, centre), axes, lambda v: v * v)


def standardised_groups(x: Tensor, groups: Size, epsilon: float) -> Tensor:
    wide, (batch, channels) = converted(x, np.promote_types(x.dtype, FLOAT32)), x.shape[:2]
    pixels = sizes.product(x.shape[2:])
    if groups == channels and sizes.hint(pixels) <= LONG_SUM:  # Then one kernel does it all.
        return converted(standardised(wide, range(2, x.rank), epsilon)[0], x.dtype)
    centre, variance = (reshaped(each, (batch, groups, 1)) for each in _moments(wide, groups))
    inverse = pointwise(lambda v: 1 / call("sqrt", v + epsilon), variance)
    # For each channel, so that a vector of channels takes two loads.
    both = reshaped(_pair(centre, inverse, (batch, groups, _width(x, groups))), (2, *x.shape[:2]))
    return Computed(
        x.shape, lambda i: ((wide[i] - both[(0, *i[:2])]) * both[(1, *i[:2])]).cast(x.dtype)
    )


def _per_group(values: Tensor, groups: Size, x: Tensor) -> Tensor:
    expect_shape(values, [groups], "a per-channel input")
    width = _width(x, groups)
    return per_channel(Computed(x.shape[1:2], lambda i: values[sizes.divide(i[0], width)[0]]), x)


@operator("InstanceNormalization", since=6)
def instance_normalization(node: Node) -> Lowering:
    def lower(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        require(x.rank >= 2, "the input must have a channel axis")
        # PyTorch exports a group norm as an instance norm of the image reshaped to its groups.
        image, groups = before_reshape(x), x.shape[1]
        is_fixed = image.rank > 2 and isinstance(image.shape[1], int) and isinstance(groups, int)
        if not (is_fixed and groups and image.shape[0] == x.shape[0]) or image.shape[1] % groups:
            image = x
        result = standardised_groups(image, groups, node.attributes.get("epsilon", 1e-5))
        factors = (_per_group(values, groups, image) for values in (scale, bias))
        return reshaped(scaled(result, *factors), x.shape)

    return lower


@operator("GroupNormalization")
def group_normalization(node: Node) -> Lowering:
    groups = node.attributes["num_groups"]

    def lower(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        require(x.rank >= 2 and groups > 0, "the input must have channels, in one group or more")
        require(sizes.equal(x.shape[1] % groups, 0), "num_groups must divide the channels")
        result = standardised_groups(x, groups, node.attributes.get("epsilon", 1e-5))
        if node.version < 21:
            return scaled(result, _per_group(scale, groups, x), _per_group(bias, groups, x))
        return scaled(result, per_channel(scale, x), per_channel(bias, x))

    return lower
