"""Convolutions, as implicit GEMMs: A is gathered from the image (Chetlur et al., cuDNN, 2014)."""

from collections.abc import Sequence

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import numbers_of, sizes_of
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require, specialise
from armnn_ep.ir.scalars import Scalar, choose, reduce
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Gemm, Tensor
from armnn_ep.kernels.target import Target
from armnn_ep.ops.algorithms.fast_convolution import faster_convolution
from armnn_ep.ops.building import agreed, concatenated, expect_shape, filled, pointwise, reshaped
from armnn_ep.ops.nn.activations import swish
from armnn_ep.ops.nn.normalisation import per_channel
from armnn_ep.ops.nn.windows import Window, padding_mode, per_axis, windowed, windows
from armnn_ep.ops.registry import Lowering, choice, operator
from armnn_ep.ops.shape.views import narrowed, padded_element


def with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return pointwise(Scalar.__add__, y, per_channel(bias, y)) if bias else y


def weight_shape(node: Node, x: Tensor, w: Tensor) -> tuple[int, int, int, list[int]]:
    """The count of groups, w's first size per group, its second size, and the kernel's sizes."""
    require(x.rank == w.rank >= 3, "the input and the weights must have the same rank, 3 or more")
    groups, (first, second, *kernel) = node.attributes.get("group", 1), map(specialise, w.shape)
    require(groups > 0 and first % groups == 0, "group must divide the weights' first axis")
    require(
        node.attributes.get("kernel_shape", kernel) == kernel,
        "kernel_shape differs from the weights",
    )
    return groups, first // groups, second, kernel


def convolved(node: Node, x: Tensor, w: Tensor, target: Target | None = None) -> Tensor:
    """Conv without its bias. Given a target, it may use a faster algorithm that rounds differently."""
    groups, features, channels, kernel = weight_shape(node, x, w)
    agreed(x.shape[1], groups * channels, "channel counts")
    spatial = windows(node, x.shape[2:], kernel)
    if target and groups == 1 and (faster := faster_convolution(x, w, spatial, target)):
        return faster
    outputs = [window.outputs for window in spatial]
    shape = (x.shape[0], groups * features, *outputs)

    if channels == 1 and groups > 1:  # Depthwise: nothing is shared that a GEMM could reuse.
        return Computed(shape, lambda i: reduce("add", kernel, lambda taps: (
            windowed(x, (i[0], i[1] // features), spatial, i[2:], taps, 0) * w[(i[1], 0, *taps)]
        )))  # fmt: skip

    gemm = Gemm(
        (x.shape[0], groups, features, *outputs),
        (*kernel, channels),
        lambda i, k: windowed(x, (i[0], i[1] * channels + k[-1]), spatial, i[3:], k[:-1], 0),
        lambda i, k: w[(i[1] * features + i[2], k[-1], *k[:-1])],
    )
    return reshaped(gemm, shape)


@operator("Conv", takes_target=True)
def conv(node: Node) -> Lowering:
    padding_mode(node)
    return lambda target, x, w, bias=None: with_bias(convolved(node, x, w, target), bias)


def _transposed_geometry(
    node: Node, extents: Sequence[Size], reaches: Sequence[int], strides: Sequence[int]
) -> list[tuple[Size, Size]]:
    """For each axis, how much is cut from the front of the full result, and the size that is left."""
    rank, mode = len(extents), padding_mode(node)
    extra, pads = per_axis(node, "output_padding", rank, 0), per_axis(node, "pads", 2 * rank, 0)
    wanted = node.attributes.get("output_shape", [])[-rank:]
    require(len(wanted) in (0, rank), "output_shape does not fit the input's rank")
    geometry: list[tuple[Size, Size]] = []
    for axis, extent in enumerate(extents):
        full = (extent - 1) * strides[axis] + reaches[axis] + extra[axis]
        if wanted or mode.startswith("SAME"):
            size = wanted[axis] if wanted else extent * strides[axis]
            cut = sizes.maximum(full - size, 0)
            geometry.append((cut // 2 if mode == "SAME_UPPER" else cut - cut // 2, size))
        else:
            front, back = (pads[axis], pads[axis + rank]) if mode == "NOTSET" else (0, 0)
            geometry.append((front, full - front - back))
    return geometry


@operator("ConvTranspose")
def conv_transpose(node: Node) -> Lowering:
    """As a sub-pixel convolution (Shi et al., 2016), so that no inserted zeros are multiplied.

    Outputs whose positions leave the same remainder by the stride use the same taps. So each
    remainder is a plain convolution with its share of the kernel, and the results are interleaved.
    """
    padding_mode(node)

    def lower(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
        groups, channels, features, kernel = weight_shape(node, x, w)
        agreed(x.shape[1], groups * channels, "channel counts")
        rank = len(kernel)
        strides, dilations = (
            per_axis(node, "strides", rank, 1),
            per_axis(node, "dilations", rank, 1),
        )
        reaches = [
            (taps - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations, strict=True)
        ]
        fronts, outputs = zip(
            *_transposed_geometry(node, x.shape[2:], reaches, strides), strict=True
        )
        axes = range(rank)

        def image(i: Index, k: Index) -> Scalar:
            sources = (i[2 + a] + fronts[a] // strides[a] - k[a] for a in axes)
            return padded_element(x, (i[0], i[1] * channels + k[-1], *sources), 0)

        def weight(i: Index, k: Index) -> Scalar:
            offsets = [i[2 + rank + a] + k[a] * strides[a] for a in axes]
            exists = sizes.product(
                (offsets[a] < reaches[a]) * (offsets[a] % dilations[a] < 1) for a in axes
            )
            return choose(
                exists,
                w[(i[1] * channels + k[-1], i[-1], *(offsets[a] // dilations[a] for a in axes))],
                0,
            )

        cells = [sizes.ceil_div(fronts[a] % strides[a] + outputs[a], strides[a]) for a in axes]
        k_shape = (*(-(-reaches[a] // strides[a]) for a in axes), channels)
        gemm = Gemm((x.shape[0], groups, *cells, *strides, features), k_shape, image, weight)

        def interleave(i: Index) -> Scalar:
            cell, remainder = zip(
                *(sizes.divide(i[2 + a] + fronts[a] % strides[a], strides[a]) for a in axes),
                strict=True,
            )
            return gemm[(i[0], i[1] // features, *cell, *remainder, i[1] % features)]

        return with_bias(Computed((x.shape[0], groups * features, *outputs), interleave), bias)

    return lower


@operator("Col2Im", sizes=[1, 2])
def col2im(node: Node) -> Lowering:
    def lower(x: Tensor, image: Tensor, block: Tensor) -> Tensor:
        extents, kernel = sizes_of(image), numbers_of(block)
        spatial = windows(node, extents, kernel)
        taps, counts = sizes.product(kernel), [window.outputs for window in spatial]
        require(x.rank == 3, "the input must have rank 3")
        channels = x.shape[1] // taps
        expect_shape(x, (x.shape[0], channels * taps, sizes.product(counts)), "the input")

        def term(i: Index, k: Index) -> Scalar:
            blocks, offsets, exist = zip(*map(Window.covering, spatial, i[2:], k), strict=True)
            row = i[1] * taps + sizes.flatten(offsets, kernel)
            return choose(sizes.product(exist), x[i[0], row, sizes.flatten(blocks, counts)], 0)

        covers = [window.most_covering for window in spatial]
        return Computed(
            (x.shape[0], channels, *extents), lambda i: reduce("add", covers, lambda k: term(i, k))
        )

    return lower


@operator("CausalConvWithState")
def causal_conv_with_state(node: Node) -> Lowering:
    activates = choice(node, "activation", "none", "silu", "swish") != "none"

    def lower(
        x: Tensor, w: Tensor, bias: Tensor | None = None, past: Tensor | None = None
    ) -> Sequence[Tensor]:
        require(x.rank == w.rank == 3, "the input and the weights must have rank 3")
        taps = specialise(w.shape[2])
        expect_shape(w, (x.shape[1], 1, taps), "the weights")
        past = past or filled((*x.shape[:2], taps - 1), 0, x.dtype)
        expect_shape(past, (*x.shape[:2], taps - 1), "past_state")
        whole = concatenated([past, x], 2)
        y = Computed(
            x.shape,
            lambda i: reduce(
                "add", [taps], lambda k: whole[i[0], i[1], i[2] + k[0]] * w[i[1], 0, k[0]]
            ),
        )
        result = with_bias(y, bias)
        return pointwise(swish, result) if activates else result, narrowed(
            whole, 2, x.shape[2], taps - 1
        )

    return lower
