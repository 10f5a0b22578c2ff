"""Operators that pool regions of an image."""

import functools
from collections.abc import Callable

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.scalars import (
    BOOL,
    Scalar,
    call,
    checked,
    choose,
    constant,
    position,
    reduce,
    scalar,
    where,
)
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.ops.building import expect_shape
from armnn_ep.ops.exact import rounded_product
from armnn_ep.ops.registry import Lowering, choice, operator

MAX_SAMPLES = 2**15  # along one side of one cell of a region


def _image_of(node: Node, number: Scalar, x: Tensor, value: Callable[[Size], Scalar]) -> Scalar:
    valid = (number >= 0) & (number < x.shape[0])
    return checked(
        value(position(number, x.shape[0])), valid, f"{node.label}: a batch index is out of range"
    )


@operator("RoiAlign")
def roi_align(node: Node) -> Lowering:
    """From He et al., Mask R-CNN (2017)."""
    averages = choice(node, "mode", "avg", "max") == "avg"
    shifted = (
        node.version >= 16
        and choice(node, "coordinate_transformation_mode", "half_pixel", "output_half_pixel")
        == "half_pixel"
    )
    cells = node.attributes.get("output_height", 1), node.attributes.get("output_width", 1)
    scale, ratio = (
        node.attributes.get("spatial_scale", 1.0),
        node.attributes.get("sampling_ratio", 0),
    )

    def lower(x: Tensor, regions: Tensor, images: Tensor) -> Tensor:
        require(x.rank == 4 and images.rank == 1, "X must have rank 4 and batch_indices rank 1")
        expect_shape(regions, (images.count, 4), "rois")
        require((x.count > 0) + (images.count * x.shape[1] < 1), "the image is empty")

        def pooled(i: Index, image: Size) -> Scalar:
            left, top, right, bottom = (
                rounded_product(regions[i[0], n], scale) - 0.5 * shifted for n in range(4)
            )
            starts, lengths = (top, left), (bottom - top, right - left)
            steps = [
                (size if shifted else call("maximum", size, 1)) / n
                for size, n in zip(lengths, cells, strict=True)
            ]
            counts = [ratio or position(call("ceil", step), MAX_SAMPLES) for step in steps]

            def sample(k: Index) -> Scalar:
                taps, inside = [], constant(True, BOOL)
                for axis, extent in enumerate(x.shape[2:]):
                    at = (
                        starts[axis]
                        + rounded_product(steps[axis], i[2 + axis])
                        + (scalar(k[axis], x.dtype) + 0.5) * steps[axis] / counts[axis]
                    )
                    inside &= (at >= -1) & (at <= extent)
                    at = call("minimum", call("maximum", at, 0), extent - 1)
                    low = call("floor", at)
                    taps.append(
                        [
                            (position(low, extent), 1 - (at - low)),
                            (position(low + 1, extent), at - low),
                        ]
                    )
                corners = [
                    x[image, i[1], row, column] * (a * b)
                    for row, a in taps[0]
                    for column, b in taps[1]
                ]
                return where(
                    inside,
                    functools.reduce(
                        functools.partial(call, "add" if averages else "maximum"), corners
                    ),
                    0,
                )

            samples = counts[0] * counts[1]
            if averages:
                return reduce("add", counts, sample) / sizes.maximum(samples, 1)
            return choose(samples > 0, reduce("maximum", counts, sample), 0)

        return Computed(
            (images.count, x.shape[1], *cells),
            lambda i: _image_of(node, images[i[0]], x, lambda n: pooled(i, n)),
        )

    return lower


@operator("MaxRoiPool")
def max_roi_pool(node: Node) -> Lowering:
    """From Girshick, Fast R-CNN (2015)."""
    cells, scale = node.attributes["pooled_shape"], node.attributes.get("spatial_scale", 1.0)

    def lower(x: Tensor, regions: Tensor) -> Tensor:
        require(
            x.rank == 4 and regions.rank == len(cells) == 2,
            "X must have rank 4, and rois and pooled_shape two axes",
        )
        expect_shape(regions, (regions.shape[0], 5), "rois")

        def pooled(i: Index, image: Size) -> Scalar:
            firsts, counts = [], []
            for axis, extent in enumerate(x.shape[2:]):
                start, end = (
                    call("round", regions[i[0], column - axis] * scale) for column in (2, 4)
                )
                step = call("maximum", end - start + 1, 1) / cells[axis]
                firsts.append(position(call("floor", step * i[2 + axis]) + start, extent + 1))
                counts.append(
                    position(call("ceil", step * (i[2 + axis] + 1)) + start, extent + 1)
                    - firsts[-1]
                )
            largest = reduce(
                "maximum", counts, lambda k: x[image, i[1], firsts[0] + k[0], firsts[1] + k[1]]
            )
            return choose((counts[0] > 0) * (counts[1] > 0), largest, 0)

        return Computed(
            (regions.shape[0], x.shape[1], *cells),
            lambda i: _image_of(node, regions[i[0], 0], x, lambda n: pooled(i, n)),
        )

    return lower
