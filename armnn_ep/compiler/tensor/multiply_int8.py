"""Lets a GEMM of quantised tensors multiply their bytes, for targets with integer dot products.

Scales and zero points move out of the sum, as in Jacob et al., Quantization and Training of Neural
Networks for Efficient Integer-Arithmetic-Only Inference (2018):

    sum (a - za)(b - zb) = sum ab - za sum b - zb sum a + K za zb

Where bytes cannot be multiplied, the weights' scale still moves out.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armnn_ep.compiler.tensor.transpose_inputs import with_axis_last
from armnn_ep.ir import sizes
from armnn_ep.ir.graph import Array, DType
from armnn_ep.ir.graphs.tensor_graph import TensorGraph
from armnn_ep.ir.scalars import (
    FLOAT32,
    INT32,
    Branch,
    Call,
    Cast,
    Param,
    Read,
    Scalar,
    choose,
    constant,
    reduce,
)
from armnn_ep.ir.sizes import Index, Shape, Size
from armnn_ep.ir.tensors import Computed, Constant, Gemm, Tensor
from armnn_ep.ir.weight_forms import weight_form
from armnn_ep.kernels.target import Target

WORD = 4  # bytes
SHORTEST, LONGEST = 16, 32768  # terms; so many products of differences of bytes fit in 31 bits


class _Quantised(NamedTuple):
    """(byte - zero) * scale where `inside`, and zero elsewhere. Only the byte varies along K."""

    inside: Size
    byte: Read
    zero: Scalar  # of the byte's type
    scale: Scalar


def multiply_int8(graph: TensorGraph, target: Target) -> TensorGraph:
    return graph.with_replacements(
        lambda tensor: _as_bytes(tensor, target) or _with_scale_outside(tensor)
    )


def _with_scale_outside(gemm: Tensor) -> Tensor | None:
    """A sum of floats, for which a weight is only converted, and moved if it has a zero point."""
    if type(gemm) is not Gemm or gemm.dtype not in (FLOAT32, INT32):
        return None
    b = _quantised(gemm.b, gemm.k)
    # Unsigned weights keep the form in which the matrix-vector kernel finds them.
    if not (b and b.inside == 1 and b.byte.dtype.kind == "i"):
        return None
    level = b.byte.cast(gemm.dtype)
    level = level if _is_always(b.zero, 0) else level - b.zero

    sums = Gemm(
        gemm.shape, gemm.k_shape, *(functools.partial(gemm.moved, v) for v in (gemm.a, level))
    )
    return Computed(gemm.shape, lambda i: sums[i] * gemm.moved(b.scale, i))


def _as_bytes(gemm: Tensor, target: Target) -> Tensor | None:
    if type(gemm) is not Gemm or not (types := target.int8_operands):
        return None
    terms = sizes.product(gemm.k_shape)
    if gemm.dtype not in (FLOAT32, INT32) or not isinstance(terms, int):
        return None
    a, b = _quantised(gemm.a, gemm.k), _quantised(gemm.b, gemm.k)
    if not (a and b and b.inside == 1 and SHORTEST <= terms <= LONGEST):
        return None
    if (byte_sums := _sums_of_weights(gemm, b.byte)) is None:
        return None
    # Moving a byte and its zero point by 128 turns it into the type that the hardware takes.
    a_shift, b_shift = (_shift(side.byte.dtype, t) for side, t in zip((a, b), types, strict=True))
    a_byte, b_byte, k_shape = _in_words(gemm, a.byte, b.byte, -b_shift)
    if not sizes.is_multiple(next(n for n in k_shape[::-1] if n != 1), target.int8_run):
        return None

    def level(byte: Scalar) -> Scalar:
        return _moved(choose(a.inside, byte, a.zero), a_shift)

    a_level = level(a.byte)
    a_zero, b_zero = _moved(a.zero, a_shift), _moved(b.zero, b_shift)

    sides = level(a_byte), _moved(b_byte, b_shift)
    sums = Gemm(gemm.shape, k_shape, *(functools.partial(gemm.moved, side) for side in sides))
    correction = a_zero * (byte_sums + terms * b_shift)
    if not _is_always(b.zero, -b_shift):
        pairs = zip(gemm.axes, gemm.shape, strict=True)
        shape = [extent if sizes.loops_in(axis) & a_level.loops else 1 for axis, extent in pairs]
        a_sums = Computed(
            shape, lambda i: reduce("add", gemm.k_shape, lambda k: gemm.moved(a_level, i, k))
        )
        correction += b_zero * (a_sums[gemm.axes] - a_zero * terms)
    scale = a.scale * b.scale
    return Computed(
        gemm.shape,
        lambda i: (sums[i] - gemm.moved(correction, i)).cast(gemm.dtype) * gemm.moved(scale, i),
    )


@weight_form
def _widened(w: Array, axis: int, extent: int, fill: int) -> Array:
    margins = [(0, (extent - n) * (a == axis)) for a, n in enumerate(w.shape)]
    return np.pad(w, margins, constant_values=fill)


def _in_words(gemm: Gemm, a: Read, b: Read, nothing: int) -> tuple[Scalar, Scalar, Shape]:
    """A, B and K, with a convolution's channels padded to whole words, as a picture's three are.

    The new weights are `nothing`, which moves to zero.
    """
    *taps, channels = map(sizes.hint, gemm.k_shape)
    channel, extent = gemm.k[-1], -(-channels // WORD) * WORD
    in_a, in_b = (_whole_axis(side, channel, channels) for side in (a, b))
    if not taps or channels == extent or in_a is None or in_b is None:
        return a, b, gemm.k_shape
    assert isinstance(b.tensor, Constant)
    shape = [extent if axis == in_b else size for axis, size in enumerate(b.tensor.extents)]
    weights = b.tensor.derived(_widened, shape, in_b, extent, nothing)
    return with_axis_last(a.tensor, in_a, extent)(a.index), weights[b.index], (*taps, extent)


def _whole_axis(read: Read, loop: Size, extent: int) -> int | None:
    """The one that this loop runs along from end to end, if it moves no other."""
    moved = [axis for axis, i in enumerate(read.index) if sizes.loops_in(i) & sizes.loops_in(loop)]
    is_whole = [(read.index[axis], read.tensor.shape[axis]) for axis in moved] == [(loop, extent)]
    return moved[0] if is_whole else None


def _quantised(value: Scalar, k: Index) -> _Quantised | None:
    def is_fixed(part: Scalar) -> bool:
        return not part.loops & sizes.loops_in(*k)

    inside: Size = 1
    scale, zero = constant(1, value.dtype), None
    while not (isinstance(value, Read) and value.dtype.kind in "iu" and value.dtype.itemsize == 1):
        match value:
            case Read(tensor=Computed() as tensor) if not tensor.reduces:
                value = tensor.at(value.index)
            case Branch() if value.otherwise.literal == 0 and zero is None:
                inside, value = inside * value.condition, value.then
            case Call(function="multiply", arguments=[level, factor]) if (
                is_fixed(factor) and zero is None and value.dtype == scale.dtype
            ):
                value, scale = level, scale * factor
            case Call(function="subtract", arguments=[level, offset]) if (
                is_fixed(offset) and zero is None and _holds_differences(value.dtype)
            ):
                value, zero = level, offset
            case Cast() if value.is_exact:
                value = value.value
            case _:
                return None
    zero = constant(0, value.dtype) if zero is None else _as_byte(zero, value.dtype)
    # Under a condition, a scale or a zero point may be valid only where that holds.
    if zero is None or sizes.reads_data(inside) or (inside != 1 and scale.loops | zero.loops):
        return None
    return _Quantised(inside, value, zero, scale)


def _holds_differences(dtype: DType) -> bool:
    """Of bytes. In a narrow or unsigned integer they would wrap around."""
    return dtype.kind == "f" or (dtype.kind == "i" and dtype.itemsize > 1)


def _as_byte(zero: Scalar, dtype: DType) -> Scalar | None:
    if isinstance(zero, Cast) and zero.is_exact and zero.value.dtype == dtype:
        return zero.value
    limits = np.iinfo(dtype)
    return (
        constant(zero.literal, dtype) if zero.literal in range(limits.min, limits.max + 1) else None
    )


def _shift(given: DType, wanted: DType) -> int:
    return int(np.iinfo(wanted).min - np.iinfo(given).min)


def _moved(byte: Scalar, shift: int) -> Scalar:
    return byte.cast(INT32) + shift if shift else byte.cast(INT32)


def _is_always(zero: Scalar, level: int) -> bool:
    if isinstance(zero, Read) and isinstance(zero.tensor, Constant):
        return bool((zero.tensor.array == level).all())
    return bool((zero.number if isinstance(zero, Param) else zero.literal) == level)


@weight_form
def _sums(w: Array, start: int, extents: Sequence[int], strides: Sequence[int], kept: int) -> Array:
    view = np.lib.stride_tricks.as_strided(w.reshape(-1)[start:], extents, strides)
    return np.asarray(view.sum(tuple(range(kept, len(extents))), INT32))


def _sums_of_weights(gemm: Gemm, byte: Read) -> Scalar | None:
    """Over K, worked out on the host. None unless B is a strided view of a constant."""
    weight, offset = byte.tensor, sizes.flatten(byte.index, byte.tensor.shape)
    axes = [
        (i, n) for i, n in zip(gemm.axes, gemm.shape, strict=True) if sizes.loops_in(i) & byte.loops
    ]
    loops, extents = zip(*axes, *zip(gemm.k, gemm.k_shape, strict=True), strict=True)
    steps = [sizes.stride_of(offset, loop) for loop in loops]
    strides = [step for step in steps if isinstance(step, int)]
    if not isinstance(weight, Constant) or len(strides) < len(loops):
        return None
    start = offset - sizes.dot(loops, strides)
    if not all(isinstance(size, int) and size >= 0 for size in (start, *extents)) or 0 in extents:
        return None

    view = start, extents, tuple(strides), len(axes)
    return weight.derived(_sums, extents[: len(axes)], *view, dtype=INT32)[loops[: len(axes)]]
