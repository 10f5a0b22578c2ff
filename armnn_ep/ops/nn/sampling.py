"""Operators that read an image between its pixels."""

import functools
import operator as python
from collections.abc import Callable, Sequence

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import sizes_of
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require, specialise
from armnn_ep.ir.scalars import FLOAT32, Scalar, call, choose, position, reduce, scalar, where
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Gemm, Materialised, Tensor
from armnn_ep.ops.building import (
    agreed,
    channels_first,
    channels_last,
    converted,
    expect_shape,
    reshaped,
)
from armnn_ep.ops.exact import rounded_product
from armnn_ep.ops.nn.convolution import weight_shape, with_bias
from armnn_ep.ops.nn.resize import cubic_weight
from armnn_ep.ops.nn.windows import windows
from armnn_ep.ops.registry import Lowering, choice, operator

_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}


def _sampled(
    x: Tensor,
    leading: Index,
    point: Sequence[Scalar],
    mode: str,
    fit: Callable[[Scalar, Size], Scalar] = lambda at, _: at,
) -> Scalar:
    """`fit` may move a tap into the image. One that is still outside counts as zero."""

    def term(k: Index) -> Scalar:
        places, weights, inside = [], [], []
        for centre, step, extent in zip(point, k, x.shape[2:], strict=True):
            tap = (
                call("rint", centre)
                if mode == "nearest"
                else call("floor", centre) + (step + 1 - _TAPS[mode] // 2)
            )
            distance = abs(tap - centre)
            weights.append(cubic_weight(distance, -0.75) if mode == "cubic" else 1 - distance)
            tap = fit(tap, extent)
            inside.append((tap >= 0) & (tap < extent))
            places.append(position(call("minimum", call("maximum", tap, 0), extent), extent))
        value = x[(*leading, *places)]
        value = value if mode == "nearest" else value * functools.reduce(python.mul, weights)
        return where(functools.reduce(python.and_, inside), value, 0)

    return choose(x.count > 0, reduce("add", [_TAPS[mode]] * len(point), term), 0)


@operator("GridSample")
def grid_sample(node: Node) -> Lowering:
    """The sampler of Jaderberg et al., Spatial Transformer Networks (2015)."""
    mode = choice(node, "mode", "linear", "nearest", "cubic", "bilinear", "bicubic").removeprefix(
        "bi"
    )
    padding = choice(node, "padding_mode", "zeros", "border", "reflection")
    corners = node.attributes.get("align_corners", 0)

    def fit(at: Scalar, extent: Size) -> Scalar:
        if padding == "reflection":
            low, span = (0, sizes.maximum(extent - 1, 1)) if corners else (-0.5, extent)
            turn = call("fmod", abs(at - low), 2 * span)
            at = call("minimum", turn, 2 * span - turn) + low
        return at if padding == "zeros" else call("minimum", call("maximum", at, 0), extent - 1)

    def lower(x: Tensor, grid: Tensor) -> Tensor:
        rank = x.rank - 2
        require(rank > 0, "the input must have rank 3 or more")
        expect_shape(grid, (x.shape[0], *grid.shape[1:-1][:rank], rank), "the grid")
        real = x if x.dtype.kind == "f" or mode == "nearest" else converted(x, FLOAT32)

        def element(i: Index) -> Scalar:
            point = []
            for axis, extent in enumerate(x.shape[2:]):
                unit = grid[(i[0], *i[2:], rank - 1 - axis)] + 1
                at = (
                    rounded_product(unit / 2, extent - 1)
                    if corners
                    else (rounded_product(unit, extent) - 1) / 2
                )
                point.append(fit(at, extent) if mode == "linear" else at)
            return _sampled(real, i[:2], point, mode, fit).cast(x.dtype)

        return Computed((*x.shape[:2], *grid.shape[1:-1]), element)

    return lower


@operator("AffineGrid", sizes=[1])
def affine_grid(node: Node) -> Lowering:
    def unit(i: Size, extent: Size) -> Scalar:
        if node.attributes.get("align_corners"):
            return scalar(2 * i, FLOAT32) / sizes.maximum(extent - 1, 1) - 1
        return scalar(2 * i + 1, FLOAT32) / extent - 1

    def lower(theta: Tensor, size: Tensor) -> Tensor:
        image = sizes_of(size)[2:]
        rank = len(image)
        require(
            rank in (2, 3) and theta.rank == 3, "size must have 4 or 5 values, and theta rank 3"
        )
        expect_shape(theta, (theta.shape[0], rank, rank + 1), "theta")

        def element(i: Index) -> Scalar:
            terms = (
                theta[i[0], i[-1], rank - 1 - axis] * unit(i[1 + axis], image[axis])
                for axis in range(rank)
            )
            return sum(terms, theta[i[0], i[-1], rank])

        return Computed((theta.shape[0], *image, rank), element)

    return lower


@operator("DeformConv")
def deform_conv(node: Node) -> Lowering:
    """Dai et al., Deformable Convolutional Networks (2017), with the mask of Zhu et al. (2019)."""
    offset_groups = node.attributes.get("offset_group", 1)

    def lower(
        x: Tensor,
        w: Tensor,
        offsets: Tensor,
        bias: Tensor | None = None,
        mask: Tensor | None = None,
    ) -> Tensor:
        groups, features, channels, kernel = weight_shape(node, x, w)
        agreed(x.shape[1], groups * channels, "channel counts")
        require(
            offset_groups > 0 and groups * channels % offset_groups == 0,
            "offset_group must divide the channels",
        )
        spatial, rank, taps = (
            windows(node, x.shape[2:], kernel),
            len(kernel),
            specialise(sizes.product(kernel)),
        )
        outputs = [window.outputs for window in spatial]
        expect_shape(offsets, (x.shape[0], offset_groups * taps * rank, *outputs), "offset")
        if mask:
            expect_shape(mask, (x.shape[0], offset_groups * taps, *outputs), "mask")

        # A pixel's channels are sampled at the same point, so they should be neighbours.
        pixels = channels_last(x)
        x = channels_first(Materialised(pixels.shape, pixels.__getitem__))

        def patch(i: Index) -> Scalar:
            image, *output, tap, channel = i
            number = channel // (groups * channels // offset_groups) * taps + tap
            point = [
                offsets[(image, number * rank + axis, *output)]
                + spatial[axis].source(output[axis], step)
                for axis, step in enumerate(sizes.unflatten(tap, kernel))
            ]
            value = _sampled(x, (image, channel), point, "linear")
            return value * mask[(image, number, *output)] if mask else value

        patches = Computed((x.shape[0], *outputs, taps, groups * channels), patch)
        gemm = Gemm(
            (x.shape[0], groups, features, *outputs),
            (*kernel, channels),
            lambda i, k: patches[
                (i[0], *i[3:], sizes.flatten(k[:-1], kernel), i[1] * channels + k[-1])
            ],
            lambda i, k: w[(i[1] * features + i[2], k[-1], *k[:-1])],
        )
        return with_bias(reshaped(gemm, (x.shape[0], groups * features, *outputs)), bias)

    return lower
