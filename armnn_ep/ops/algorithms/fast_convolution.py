"""Ways to lower a 2-D convolution that beat the direct one at some sizes, on some targets."""

from collections.abc import Callable, Sequence

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import Array
from armnn_ep.ir.plans.speculations import Speculation
from armnn_ep.ir.scalars import FLOAT32, AssumeFinite, Scalar, choose, scalar
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Constant, Gemm, Materialised, Tensor
from armnn_ep.ir.weight_forms import weight_form
from armnn_ep.kernels.target import Target
from armnn_ep.ops.nn.windows import Window
from armnn_ep.ops.shape.views import padded_element

FEW_CHANNELS = 4

# Winograd's F(2, 3): four multiplications give two outputs of a three-tap filter.
_FILTER_TRANSFORM = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])


def faster_convolution(
    x: Tensor, w: Tensor, spatial: Sequence[Window], target: Target
) -> Tensor | None:
    if not isinstance(w, Constant) or w.rank != 4 or 0 in w.shape[:2] or x.dtype.kind != "f":
        return None
    if any(window.dilation != 1 for window in spatial):
        return None
    (features, channels, *kernel), settings = w.extents, target.settings
    assumes_finite = Speculation.FINITE in settings.speculations
    if channels <= FEW_CHANNELS and kernel[1] > 1:
        is_masked = not (assumes_finite and settings.is_relaxed)
        return _by_pixel_runs(x, w, spatial, target.operand_vector(x.dtype), is_masked)
    is_3x3 = kernel == [3, 3] and all(window.stride == 1 for window in spatial)
    tiles = sizes.hint(x.shape[0] * spatial[0].outputs * spatial[1].outputs) // 4
    is_possible = is_3x3 and assumes_finite and x.dtype == FLOAT32 and not settings.half
    if is_possible and target.winograd_pays(min(channels, features), tiles):
        return _winograd(x, w, spatial)
    return None


@weight_form
def _pixel_runs(w: Array, wide: int, run: int) -> Array:
    features, channels, height, width = w.shape
    rows = np.pad(w, ((0, 0), (0, wide - channels), (0, 0), (0, 0))).transpose(2, 3, 1, 0)
    used = width * wide
    return np.pad(rows.reshape(height, used, features), ((0, 0), (0, run - used), (0, 0)))


@weight_form
def _winograd_filters(w: Array) -> Array:
    both = np.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM).astype(np.float32)
    return (both @ w.transpose(2, 3, 1, 0).reshape(9, -1)).reshape(4, 4, w.shape[1], w.shape[0])


def _by_pixel_runs(
    x: Tensor, w: Constant, spatial: Sequence[Window], vector: int, is_masked: bool
) -> Tensor:
    """For an image with too few channels to fill a vector: K runs along a whole row of the window.

    The image is first stored padded and channels-last, with each window's row on a vector's boundary.
    """
    (down, across), (features, channels, *_) = spatial, map(sizes.hint, w.shape)
    wide = next(
        n for n in range(channels, channels + vector + 1) if n * across.stride % vector == 0
    )
    wide = wide if wide <= FEW_CHANNELS else channels
    used = across.kernel * wide
    run = -(-used // vector) * vector
    height, width = (
        (down.outputs - 1) * down.stride + down.kernel,
        (across.outputs - 1) * across.stride + -(-run // wide),
    )

    def pixel(i: Index) -> Scalar:
        value = padded_element(x, (i[0], i[3], i[1] - down.before, i[2] - across.before), 0)
        return value if is_masked else AssumeFinite(value.dtype, value)

    image = Materialised(
        (
            x.shape[0],
            sizes.maximum(height, 0),
            sizes.round_up(sizes.maximum(width, 0), vector),
            wide,
        ),
        pixel,
    )

    weights = w.derived(_pixel_runs, (down.kernel, run, features), wide, run)

    def a(i: Index, k: Index) -> Scalar:
        value = image[
            i[0], i[2] * down.stride + k[0], i[3] * across.stride + k[1] // wide, k[1] % wide
        ]
        # The pixels after the window have zero weights, which would not silence a NaN.
        return choose(k[1] < used, value, 0) if is_masked else value

    return Gemm(
        (x.shape[0], features, down.outputs, across.outputs),
        (down.kernel, run),
        a,
        lambda i, k: weights[(*k, i[1])],
    )


def _winograd(x: Tensor, w: Constant, spatial: Sequence[Window]) -> Tensor:
    """F(2x2, 3x3) of Lavin and Gray, Fast Algorithms for Convolutional Neural Networks (2016).

    It multiplies 2.25 times less. Larger tiles would lose too much precision.
    """
    features, channels = map(sizes.hint, w.shape[:2])
    tiles = (x.shape[0], *(sizes.ceil_div(window.outputs, 2) for window in spatial))

    weights = w.derived(_winograd_filters, (4, 4, channels, features))

    def combined(which: Size, tap: Callable[[Size], Scalar]) -> Scalar:
        """d0 - d2, d1 + d2, d2 - d1, d1 - d3"""
        first, second = which - 2 * (which > 2), 2 - (which > 1) + 2 * (which > 2)
        return tap(first) + tap(second) * scalar(2 * sizes.equal(which, 1) - 1, FLOAT32)

    def spread(i: Index) -> Scalar:
        image, row, column, a, b, channel = i
        top, left = 2 * row - spatial[0].before, 2 * column - spatial[1].before
        return combined(
            a,
            lambda p: combined(
                b, lambda q: padded_element(x, (image, channel, top + p, left + q), 0)
            ),
        )

    data = Materialised((*tiles, 4, 4, channels), spread)
    gemm = Gemm(
        (*tiles, 4, 4, features),
        [channels],
        lambda i, k: data[i[:-1] + k],
        lambda i, k: weights[(*i[3:5], *k, i[5])],
    )

    def gathered(odd: Size, term: Callable[[Size], Scalar]) -> Scalar:
        """m0 + m1 + m2, m1 - m2 - m3"""
        return term(odd) + (term(odd + 1) + term(odd + 2)) * scalar(1 - 2 * odd, FLOAT32)

    def output(i: Index) -> Scalar:
        tile = (i[0], i[2] // 2, i[3] // 2)
        value = gathered(
            i[2] % 2, lambda a: gathered(i[3] % 2, lambda b: gemm[(*tile, a, b, i[1])])
        )
        return AssumeFinite(
            value.dtype, value
        )  # The transforms subtract an infinity from itself, which gives NaN.

    return Computed((x.shape[0], features, *(window.outputs for window in spatial)), output)
