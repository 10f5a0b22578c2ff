"""Operators on boxes."""

import functools
from collections.abc import Callable

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.procedures import Procedure
from armnn_ep.ir.scalars import (
    BOOL,
    INT32,
    INT64,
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
from armnn_ep.ir.tensors import Computed, Tensor, Trimmed
from armnn_ep.ops.building import expect_shape, reduced, single
from armnn_ep.ops.exact import rounded_product
from armnn_ep.ops.registry import Lowering, choice, operator
from armnn_ep.ops.scans import compacted
from armnn_ep.ops.sorting import argsort, below

MOST_SAMPLES = 2**15  # along one side of one cell of a region


def _spans(boxes: Tensor, image: Size, box: Size, centred: bool) -> list[tuple[Scalar, Scalar]]:
    pairs = [(boxes[image, box, axis], boxes[image, box, axis + 2]) for axis in (0, 1)]
    if centred:
        return [(centre - size / 2, centre + size / 2) for centre, size in pairs]
    return [(call("minimum", *pair), call("maximum", *pair)) for pair in pairs]


def _overlaps(
    a: list[tuple[Scalar, Scalar]], b: list[tuple[Scalar, Scalar]], threshold: Scalar
) -> Scalar:
    height, width = (
        call("minimum", p[1], q[1]) - call("maximum", p[0], q[0]) for p, q in zip(a, b, strict=True)
    )
    area_a, area_b = (
        rounded_product(box[0][1] - box[0][0], box[1][1] - box[1][0]) for box in (a, b)
    )
    shared = rounded_product(height, width)
    return (height > 0) & (width > 0) & (shared / (area_a + area_b - shared) > threshold)


@operator("NonMaxSuppression", trims=True)
def non_max_suppression(node: Node) -> Lowering:
    """Greedy NMS, as ONNX specifies it: by falling score, keep each box that no kept one overlaps."""
    centred = bool(node.attributes.get("center_point_box"))

    def lower(
        boxes: Tensor,
        scores: Tensor,
        most: Tensor | None = None,
        overlap: Tensor | None = None,
        least: Tensor | None = None,
    ) -> Tensor:
        require(scores.rank == 3, "scores must have rank 3")
        images, classes, length = scores.shape
        expect_shape(boxes, (images, length, 4), "boxes")
        order = argsort(
            (images, classes), length, lambda row, a, b: below(scores[(*row, b)], scores[(*row, a)])
        )
        candidates = reduced(
            scores,
            [2],
            "add",
            lambda s: (s > single(least) if least else constant(True, BOOL)).cast(INT32),
        )
        limit, threshold = (
            single(most) if most else constant(0, INT64),
            single(overlap) if overlap else constant(0, boxes.dtype),
        )

        # Each row lists the boxes kept so far, and ends with their number.
        kept = Procedure((images, classes, length + 1), INT32)
        kept.fill(lambda _: constant(0, INT32))

        def consider(row: Index, rank: Size) -> list[tuple[Index, Scalar]]:
            box, count = order[(*row, rank)], kept[(*row, length)]
            own = _spans(boxes, row[0], position(box, length), centred)

            def clashes(k: Index) -> Scalar:
                return _overlaps(
                    own, _spans(boxes, row[0], position(kept[row + k], length), centred), threshold
                )

            has_room = count.cast(INT64) < limit
            suppressed = reduce(
                "maximum", [position(where(has_room, count, 0), length + 1)], clashes
            )
            return [
                ((*row, position(count, length)), box),
                ((*row, length), count + (has_room & ~suppressed)),
            ]

        kept.in_order(
            (images, classes), lambda row: position(candidates[(*row, 0)], length + 1), consider
        )

        def is_kept(i: Index) -> Scalar:
            *row, slot = sizes.unflatten(i[0], scores.shape)
            return kept[(*row, length)] > slot

        places, _, count = compacted(Computed([scores.count], is_kept))

        def element(i: Index) -> Scalar:
            where_from = sizes.unflatten(position(places[i[0]], scores.count), scores.shape)
            origin = choose(i[1] < 1, scalar(where_from[0], INT64), where_from[1])
            return choose(i[1] < 2, origin, kept[where_from])

        return Trimmed(Computed((scores.count, 3), element), 0, count)

    return lower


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
            counts = [ratio or position(call("ceil", step), MOST_SAMPLES) for step in steps]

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
