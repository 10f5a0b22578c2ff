"""Resize, one axis after another."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import folded, size_from, sizes_of
from armnn_ep.ir.functions import Function
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import holds, require, same, specialise
from armnn_ep.ir.scalars import (
    FLOAT32,
    FLOAT64,
    INT64,
    Scalar,
    call,
    choose,
    position,
    reduce,
    scalar,
    where,
)
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.ops.building import axes_of, converted, pointwise, replaced, reshaped
from armnn_ep.ops.exact import rounded_product
from armnn_ep.ops.registry import Lowering, choice, operator

_COORDINATES = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel_for_nn", "tf_crop_and_resize",
)  # fmt: skip
TIE = 1e-6  # As on the CPU provider, a coordinate this close to a half is on it.


def _past_half(x: Scalar) -> Scalar:
    return x - call("floor", x) - 0.5


_ROUNDINGS = {
    "round_prefer_floor": lambda x: call("floor", x) + (_past_half(x) > TIE),
    "round_prefer_ceil": lambda x: call("floor", x) + (_past_half(x) >= -TIE),
    "floor": lambda x: call("floor", x),
    "ceil": lambda x: call("ceil", x),
}


@dataclass(frozen=True)
class _Axis:
    number: int
    before: Size
    after: Size
    scale: Scalar
    region: tuple[Scalar, Scalar]

    def source(self, output: Size, mode: str) -> Scalar:
        """An output position's coordinate in the input.

        It is in float32 and in the CPU provider's order of operations, so that ties fall the same way.
        """
        x, last = scalar(output, FLOAT32), scalar(self.before - 1, FLOAT32)
        if mode == "asymmetric":
            return x / self.scale
        if mode == "tf_half_pixel_for_nn":  # The CPU provider leaves an axis of scale 1 alone.
            return where(call("equal", self.scale, 1), x, (x + 0.5) / self.scale)
        if mode == "align_corners":
            return x * last / sizes.maximum(self.after - 1, 1)
        if mode == "tf_crop_and_resize":
            start, end = self.region
            step = x * (end - start) * last / sizes.maximum(self.after - 1, 1)
            return choose(
                self.after > 1,
                rounded_product(start, last) + step,
                rounded_product((start + end) * 0.5, last),
            )
        quotient = (x + 0.5) / self.scale
        centred = quotient - 0.5
        if mode == "half_pixel_symmetric":
            offset = rounded_product((last + 1) / 2, 1 - self.after / (self.scale * self.before))
            # Here the CPU provider divides in float64, so put back what the quotient lost.
            lost = call("fma", -quotient, self.scale, x + 0.5) / self.scale
            return centred + (offset + lost)
        return choose(self.after > 1, centred, 0) if mode == "pytorch_half_pixel" else centred


def cubic_weight(distance: Scalar, a: float) -> Scalar:
    """The kernel of Keys, Cubic Convolution Interpolation for Digital Image Processing (1981)."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return where(distance <= 1, near, where(distance < 2, far, 0))


def _scaled(extent: Size, scale: Scalar) -> Scalar:
    return scalar(extent, FLOAT32) * scale


def _rounded_size(size: Scalar) -> Size:
    return size_from((size.cast(FLOAT64) + 0.5).cast(INT64))


class _Resize:
    def __init__(self, node: Node) -> None:
        self.attributes, self.is_old = node.attributes, node.version < 11
        self.mode = choice(node, "mode", "nearest", "linear", "cubic", "bilinear").removeprefix(
            "bi"
        )
        self.coordinates = (
            "asymmetric"
            if self.is_old
            else choice(node, "coordinate_transformation_mode", *_COORDINATES)
        )
        self.rounding = choice(node, "nearest_mode", *_ROUNDINGS)
        self.policy = choice(
            node, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"
        )

    def __call__(self, x: Tensor, *given: Tensor | None) -> Tensor:
        region, scales, wanted = [*[None] * self.is_old, *given, None, None, None][:3]
        axes = self._axes(x, region, scales, wanted)
        if self.mode == "nearest":
            result = functools.reduce(self._nearest, axes, x)
        else:
            result = functools.reduce(
                self._blended, axes, x if x.dtype.kind == "f" else converted(x, FLOAT32)
            )
        if x.dtype != result.dtype:
            limits = np.iinfo(x.dtype)
            rounded: Function = (
                "rint" if self.attributes.get("antialias") or self.mode == "cubic" else "trunc"
            )
            result = pointwise(
                lambda v: call(
                    "minimum", call("maximum", call(rounded, v), limits.min), limits.max
                ).cast(x.dtype),
                result,
            )
        return (
            functools.reduce(self._extrapolated, axes, result)
            if self.coordinates == "tf_crop_and_resize"
            else result
        )

    def _axes(
        self, x: Tensor, region: Tensor | None, scales: Tensor | None, wanted: Tensor | None
    ) -> list[_Axis]:
        numbers = axes_of(self.attributes.get("axes", range(x.rank)), x.rank)
        before = [x.shape[number] for number in numbers]
        after: Sequence[Size] = sizes_of(wanted) if wanted else []
        given = [scalar(scale, FLOAT32) for scale in self.attributes.get("scales", ())]
        if scales:
            given = [reshaped(scales, [scales.count])[i] for i in range(specialise(scales.count))]
        require(
            len(after) + len(given) == len(numbers) and not (after and given),
            "either scales or sizes must have a value for each axis",
        )
        for scale in given:
            require(size_from(scale > 0) * size_from(scale < np.inf), "a scale is not positive")
        if after and self.policy != "stretch":
            pairs = zip(after, before, strict=True)
            ratios = [scalar(a, FLOAT32) / sizes.maximum(b, 1) for a, b in pairs]
            pick: Function = "minimum" if self.policy == "not_larger" else "maximum"
            given = [functools.reduce(functools.partial(call, pick), ratios)] * len(numbers)
            after = [_rounded_size(_scaled(extent, given[0])) for extent in before]
        after = after or [
            size_from(_scaled(extent, scale).cast(INT64))
            for extent, scale in zip(before, given, strict=True)
        ]
        crops = (
            self.coordinates == "tf_crop_and_resize"
            and region is not None
            and not same(region.count, 0)
        )
        if crops and region:
            require(
                region.rank == 1 and sizes.equal(region.count, 2 * len(numbers)),
                "roi must have two values for each axis",
            )
        axes = []
        for i, number in enumerate(numbers):
            require((before[i] > 0) + (after[i] < 1), "an empty axis cannot grow")
            scale = folded(given[i]) if given else scalar(after[i], FLOAT32) / before[i]
            stays = (
                size_from(call("equal", given[i], 1)) if given else sizes.equal(after[i], before[i])
            )
            # Only a batch and channels are expected to stay as they are.
            if crops or not (stays == 1 or (number < min(2, x.rank - 1) and holds(stays))):
                start, end = (region[i], region[i + len(numbers)]) if crops and region else (0, 1)
                axes.append(
                    _Axis(
                        number,
                        before[i],
                        sizes.opaque(after[i]),
                        scale,
                        (scalar(start, FLOAT32), scalar(end, FLOAT32)),
                    )
                )
        return axes

    def _nearest(self, x: Tensor, axis: _Axis) -> Tensor:
        scale = axis.scale.literal
        rounding = "floor" if self.is_old else self.rounding

        def source(output: Size) -> Size:
            if (
                scale
                and scale.is_integer()
                and (self.coordinates, rounding) == ("asymmetric", "floor")
            ):
                return output // int(scale)  # a plain view, which fuses into anything
            place = axis.source(output, self.coordinates)
            rounded = _ROUNDINGS[rounding](place)
            if self.is_old:  # It rounds up when it shrinks.
                rounded = where(axis.scale < 1, call("ceil", place), rounded)
            return position(rounded, axis.before)

        return Computed(
            replaced(x.shape, axis.number, axis.after),
            lambda i: x[replaced(i, axis.number, source(i[axis.number]))],
        )

    def _blended(self, x: Tensor, axis: _Axis) -> Tensor:
        """With antialias, shrinking widens the filter, and taps outside the input do not count."""
        radius, antialias = 1 if self.mode == "linear" else 2, self.attributes.get("antialias")
        excludes = self.attributes.get("exclude_outside")
        squeeze = call("minimum", axis.scale, 1) if antialias else scalar(1, FLOAT32)
        reach = position(call("ceil", radius / squeeze), 2**20) if antialias else radius

        def element(i: Index) -> Scalar:
            centre = axis.source(i[axis.number], self.coordinates)

            def tap(k: Index) -> Scalar:
                return call("floor", centre) + (k[0] + 1 - reach)

            def weight(k: Index) -> Scalar:
                distance = abs(tap(k) - centre) * squeeze
                value = (
                    call("maximum", 1 - distance, 0)
                    if radius == 1
                    else cubic_weight(distance, self.attributes.get("cubic_coeff_a", -0.75))
                )
                return (
                    where((tap(k) >= 0) & (tap(k) < axis.before), value, 0) if excludes else value
                ).cast(x.dtype)

            def term(k: Index) -> Scalar:
                return x[replaced(i, axis.number, position(tap(k), axis.before))] * weight(k)

            total = reduce("add", [2 * reach], term)
            return total / reduce("add", [2 * reach], weight) if antialias or excludes else total

        return Computed(replaced(x.shape, axis.number, axis.after), element)

    def _extrapolated(self, x: Tensor, axis: _Axis) -> Tensor:
        def element(i: Index) -> Scalar:
            source = axis.source(i[axis.number], self.coordinates)
            return where(
                (source < 0) | (source > axis.before - 1),
                self.attributes.get("extrapolation_value", 0),
                x[i],
            )

        return Computed(x.shape, element)


@operator("Resize", sizes=[1, 2, 3])
def resize(node: Node) -> Lowering:
    return _Resize(node)


@operator("Upsample", since=7, sizes=[1])
def upsample(node: Node) -> Lowering:
    return _Resize(node)
