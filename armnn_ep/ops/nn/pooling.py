"""Pools: reductions over sliding windows, or over whole images."""

from collections.abc import Callable, Sequence

from armnn_ep.ir import sizes
from armnn_ep.ir.functions import Reducer
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require
from armnn_ep.ir.scalars import (
    INT32,
    INT64,
    Scalar,
    call,
    choose,
    identity,
    position,
    reduce,
    scalar,
    where,
)
from armnn_ep.ir.sizes import MAX_ELEMENTS, Index, Size
from armnn_ep.ir.tensors import Computed, Tensor
from armnn_ep.ops.building import mean, pointwise, reduced, replaced
from armnn_ep.ops.math.arithmetic import power
from armnn_ep.ops.nn.windows import Window, padding_mode, windowed, windows
from armnn_ep.ops.registry import Lowering, operator

SEPARABLE_GAIN = 4  # in taps, from which a pass for each axis is worth its launch and its memory


def _taps(spatial: Sequence[Window]) -> int:
    return sizes.hint(sizes.product(window.outputs * window.kernel for window in spatial))


def _separated(spatial: Sequence[Window]) -> list[Sequence[Window]]:
    """A pool is separable: it can be done in a pass for each axis, if that is much less work."""
    passes: list[Sequence[Window]] = []
    extents = [window.extent for window in spatial]
    for axis, window in enumerate(spatial):
        still = [Window(extent, 1, 1, 1, 0, 0, extent, False) for extent in extents]
        passes.append(replaced(still, axis, window))
        extents[axis] = window.outputs
    return passes if SEPARABLE_GAIN * sum(map(_taps, passes)) < _taps(spatial) else [spatial]


def _pooled(
    x: Tensor,
    spatial: Sequence[Window],
    function: Reducer,
    element: Callable[[Scalar], Scalar] = lambda value: value,
) -> Tensor:
    padding, kernel = identity(function, x.dtype), [window.kernel for window in spatial]
    if len(passes := _separated(spatial)) > 1:
        for number, along in enumerate(passes):
            x = _pooled(x, along, function, *[element] * (number == 0))
        return x
    return Computed(
        (*x.shape[:2], *(window.outputs for window in spatial)),
        lambda i: reduce(
            function,
            kernel,
            lambda taps: element(windowed(x, i[:2], spatial, i[2:], taps, padding)),
        ),
    )


def _windows_of(node: Node) -> Callable[[Tensor], list[Window]]:
    padding_mode(node)
    return lambda x: windows(node, x.shape[2:], node.attributes["kernel_shape"])


@operator("MaxPool")
def max_pool(node: Node) -> Lowering:
    windows_of = _windows_of(node)

    def lower(x: Tensor) -> Sequence[Tensor]:
        spatial = windows_of(x)
        largest, kernel = _pooled(x, spatial, "maximum"), [window.kernel for window in spatial]

        def first_tap(i: Index) -> Scalar:
            def candidate(taps: Index) -> Scalar:
                inside = sizes.product(
                    w.inside(o, t) for w, o, t in zip(spatial, i[2:], taps, strict=True)
                )
                value = windowed(x, i[:2], spatial, i[2:], taps, 0)
                wins = value.equals(largest[i]) | ~value.equals(value)  # NaN is passed on
                return choose(
                    inside,
                    where(wins, scalar(sizes.flatten(taps, kernel), INT32), MAX_ELEMENTS),
                    MAX_ELEMENTS,
                )

            return reduce("minimum", kernel, candidate)

        def flat_source(i: Index) -> Scalar:
            taps = sizes.unflatten(position(first_tap(i), sizes.product(kernel)), kernel)
            source = [w.source(o, t) for w, o, t in zip(spatial, i[2:], taps, strict=True)]
            way = -1 if node.attributes.get("storage_order") else 1
            return scalar(
                sizes.flatten((*i[:2], *source[::way]), x.shape[:2] + x.shape[2:][::way]), INT64
            )

        return [largest, Computed(largest.shape, flat_source)] if node.has_output(1) else [largest]

    return lower


def _taps_counted(window: Window, output: Size, with_padding: bool) -> Size:
    if not window.overhangs and (with_padding or window.before == 0):
        return window.kernel
    low, high = (
        (-window.before, window.extent + window.after) if with_padding else (0, window.extent)
    )
    first, end = (
        sizes.ceil_div(edge - window.source(output, 0), window.dilation) for edge in (low, high)
    )
    return sizes.minimum(end, window.kernel) - sizes.maximum(first, 0)


@operator("AveragePool")
def average_pool(node: Node) -> Lowering:
    windows_of, with_padding = _windows_of(node), bool(node.attributes.get("count_include_pad"))

    def lower(x: Tensor) -> Tensor:
        spatial = windows_of(x)
        total = _pooled(x, spatial, "add")

        def element(i: Index) -> Scalar:
            counts = (
                _taps_counted(w, output, with_padding)
                for w, output in zip(spatial, i[2:], strict=True)
            )
            return total[i] / sizes.maximum(sizes.product(counts), 1)

        return Computed(total.shape, element)

    return lower


@operator("LpPool", "GlobalLpPool", since=2)
def lp_pool(node: Node) -> Lowering:
    windows_of, p = _windows_of(node), node.attributes.get("p", 2)

    def raised(value: Scalar) -> Scalar:
        return power(abs(value), scalar(p, value.dtype))

    def lower(x: Tensor) -> Tensor:
        require(p > 0, "p must be positive")
        whole = node.op_type == "GlobalLpPool"
        total = (
            reduced(x, range(2, x.rank), "add", raised)
            if whole
            else _pooled(x, windows_of(x), "add", raised)
        )
        return pointwise(lambda s: call("sqrt", s) if p == 2 else call("power", s, 1 / p), total)

    return lower


@operator("GlobalAveragePool")
def global_average_pool(node: Node) -> Lowering:
    return lambda x: mean(x, range(2, x.rank))


@operator("GlobalMaxPool")
def global_max_pool(node: Node) -> Lowering:
    return lambda x: reduced(x, range(2, x.rank), "maximum")
