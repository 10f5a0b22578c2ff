"""Fourier transforms and their windows."""

import numpy as np

from armnn_ep.ir import sizes
from armnn_ep.ir.constant_folding import numbers_of, sizes_of
from armnn_ep.ir.graph import Node
from armnn_ep.ir.guards import require, specialise
from armnn_ep.ir.scalars import (
    FLOAT32,
    Scalar,
    call,
    choose,
    scalar,
    where,
)
from armnn_ep.ir.sizes import Index, Size
from armnn_ep.ir.tensors import Computed, Constant, Tensor
from armnn_ep.ops.algorithms.fft import transformed
from armnn_ep.ops.building import (
    axis_of,
    expect_shape,
    output_type,
    replaced,
    reshaped,
    transposed,
)
from armnn_ep.ops.registry import Lowering, operator


def _one_size(tensor: Tensor) -> Size:
    return sizes_of(reshaped(tensor, [1]))[0]


@operator("DFT", sizes=[1, 2])
def dft(node: Node) -> Lowering:
    inverse, one_sided = bool(node.attributes.get("inverse")), node.attributes.get("onesided")

    def lower(x: Tensor, given: Tensor | None = None, named: Tensor | None = None) -> Tensor:
        axis = axis_of(
            specialise(_one_size(named)) if named else node.attributes.get("axis", -2), x.rank
        )
        require(axis < x.rank - 1, "the last axis cannot be transformed")
        order = [*replaced(range(x.rank - 1), axis), axis, x.rank - 1]
        moved, count = transposed(x, order), x.shape[axis]
        if (
            inverse and one_sided
        ):  # By Hermitian symmetry the missing half mirrors the given one, so that counts twice.
            length = _one_size(given) if given else 2 * (count - 1)
            half = Computed(
                replaced(moved.shape, x.rank - 2, sizes.minimum(count, length // 2 + 1)),
                lambda i: choose((i[-2] > 0) * (2 * i[-2] < length), moved[i] * 2, moved[i]),
            )
            result = transformed(half, length, length, inverse=True, real=True)
        else:
            length = _one_size(given) if given else count
            result = transformed(moved, length, length // 2 + 1 if one_sided else length, inverse)
        return transposed(result, [order.index(a) for a in range(x.rank)])

    return lower


@operator("STFT", sizes=[1, 3])
def stft(node: Node) -> Lowering:
    def lower(
        x: Tensor, hop: Tensor, window: Tensor | None = None, given: Tensor | None = None
    ) -> Tensor:
        x = reshaped(x, (*x.shape, 1)) if x.rank == 2 else x
        require(x.rank == 3, "the signal must have rank 3")
        step, length = (
            _one_size(hop),
            _one_size(given) if given else window.count if window else x.shape[1],
        )
        require(
            (step > 0) * (length > 0) * (length <= x.shape[1]),
            "the step and the frame must be positive and fit the signal",
        )
        if window:
            expect_shape(window, [length], "the window")

        def sample(i: Index) -> Scalar:
            value = x[i[0], i[1] * step + i[2], i[3]]
            return value * window[i[2]] if window else value

        frames = Computed(
            (x.shape[0], (x.shape[1] - length) // step + 1, length, x.shape[2]), sample
        )
        return transformed(
            frames, length, length // 2 + 1 if node.attributes.get("onesided", 1) else length
        )

    return lower


_WINDOWS = {
    "HannWindow": (0.5, 0.5, 0),
    "HammingWindow": (25 / 46, 21 / 46, 0),
    "BlackmanWindow": (0.42, 0.5, 0.08),
}


@operator(*_WINDOWS, sizes=[0])
def cosine_window(node: Node) -> Lowering:
    a, b, c = _WINDOWS[node.op_type]

    def lower(size: Tensor) -> Tensor:
        count = _one_size(size)

        def element(i: Index) -> Scalar:
            half_turns = scalar(2 * i[0], FLOAT32) / (
                count - 1 + node.attributes.get("periodic", 1)
            )
            return (a - b * call("cospi", half_turns) + c * call("cospi", 2 * half_turns)).cast(
                output_type(node)
            )

        return Computed([count], element)

    return lower


@operator("MelWeightMatrix", sizes=range(5))
def mel_weight_matrix(node: Node) -> Lowering:
    def lower(
        bands: Tensor, length: Tensor, rate: Tensor, lowest: Tensor, highest: Tensor
    ) -> Tensor:
        count, size, per_second, low, high = (
            numbers_of(reshaped(x, [1]))[0] for x in (bands, length, rate, lowest, highest)
        )
        require(
            count >= 0 and per_second > 0 and min(low, high) >= 0,
            "a count, rate or frequency is out of range",
        )
        # The bands' edges are rounded down to bins, which a device's log10 and exp10 are too rough for.
        mels = 2595 * np.log10(1 + np.array([low, high]) / 700)
        steps = mels[0] + (mels[1] - mels[0]) / (count + 2) * np.arange(count + 2)
        hertz = 700 * (10 ** (steps / 2595) - 1)
        edges = Constant.table(np.floor((size + 1) * hertz / per_second).astype(FLOAT32))

        def element(i: Index) -> Scalar:
            left, centre, right = (edges[i[1] + n] for n in range(3))
            slope = where(
                centre > i[0], (i[0] - left) / (centre - left), (right - i[0]) / (right - centre)
            )
            return where(
                centre.equals(i[0]), 1, where((left < i[0]) & (right > i[0]), slope, 0)
            ).cast(output_type(node))

        return Computed((size // 2 + 1, count), element)

    return lower
