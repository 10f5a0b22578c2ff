"""The discrete Fourier transform, along the last axis but one of a real or complex tensor."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from armnn_ep.ir import sizes
from armnn_ep.ir.graph import DType
from armnn_ep.ir.guards import require, specialise
from armnn_ep.ir.procedures import Procedure, Write, suits_one_group
from armnn_ep.ir.scalars import (
    INT64,
    Scalar,
    arithmetic_type,
    call,
    choose,
    constant,
    position,
    scalar,
)
from armnn_ep.ir.sizes import Index, Shape, Size
from armnn_ep.ir.tensors import Computed, Gemm, Materialised, Tensor
from armnn_ep.ops.algorithms.binary_search import doublings, power_of_two
from armnn_ep.ops.building import converted, pointwise

LONGEST_GEMM = 512  # Up to this fixed length, a GEMM's speed makes up for its quadratic work.


class Complex(NamedTuple):
    real: Scalar
    imaginary: Scalar

    @staticmethod
    def read(x: Tensor, *at: Size) -> "Complex":
        return Complex(x[(*at, 0)], x[(*at, 1)] if x.shape[-1] == 2 else constant(0, x.dtype))

    @staticmethod
    def turned(half_turns: Scalar) -> "Complex":
        return Complex(call("cospi", half_turns), call("sinpi", half_turns))

    @property
    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imaginary)

    def times(self, other: "Complex") -> "Complex":
        (a, b), (c, d) = self, other
        return Complex(a * c - b * d, a * d + b * c)

    def part(self, number: Size) -> Scalar:
        return choose(number < 1, self.real, self.imaginary)

    def only_if(self, condition: Size) -> "Complex":
        return Complex(*(choose(condition, part, 0) for part in self))


Signal: TypeAlias = Callable[[Index, Size], Complex]  # by row and position


def transformed(
    x: Tensor, length: Size, outputs: Size, inverse: bool = False, real: bool = False
) -> Tensor:
    """The first `outputs` of a transform of this length. `real` drops their imaginary parts."""
    parts, sign = specialise(x.shape[-1]), 1 if inverse else -1
    require(parts in (1, 2) and length > 0, "the last axis must be 1 or 2, and the length positive")
    wide = Computed((*x.shape[:-1], parts), lambda i: x[i].cast(arithmetic_type(x.dtype)))
    shape = (*x.shape[:-2], outputs, 1 if real else 2)
    if sizes.bounds(length)[1] <= LONGEST_GEMM:
        result = _by_gemm(wide, length, sign, shape)
    else:
        spectrum = _by_fft(wide, sizes.opaque(length), sign)
        result = Computed(shape, lambda i: spectrum(i[:-2], i[-2]).part(i[-1]))
    return converted(pointwise(lambda v: v / length, result) if inverse else result, x.dtype)


def _table(count: Size, half_turns: Callable[[Size], Scalar]) -> Tensor:
    return Materialised((count, 2), lambda i: Complex.turned(half_turns(i[0])).part(i[1]))


def _by_gemm(x: Tensor, length: Size, sign: int, shape: Shape) -> Tensor:
    turns = _table(length, lambda n: scalar(2 * sign * n, x.dtype) / length)

    def factor(i: Index) -> Scalar:
        sample, given, output, wanted = i
        value = turns[sample * output % length, (wanted + given) % 2]
        return choose(wanted < given, -value, value)

    k_shape = sizes.minimum(x.shape[-2], length), x.shape[-1]
    matrix = Materialised((*k_shape, *shape[-2:]), factor)
    return Gemm(shape, k_shape, lambda i, k: x[i[:-2] + k], lambda i, k: matrix[k + i[-2:]])


def _padded_size(least: Size) -> Size:
    return sizes.opaque(1 + sizes.total((least > 2**n) * 2**n for n in range(31)))


def _by_fft(x: Tensor, length: Size, sign: int) -> Signal:
    """Unless the length is a power of two, as a convolution with a chirp (Bluestein, 1970)."""
    rows, dtype = x.shape[:-2], x.dtype
    convolves = sizes.negative(length - _padded_size(length))
    size = _padded_size(length + convolves * (length - 1))

    def squared(n: Size) -> Scalar:
        square = call("fmod", scalar(n, INT64) * n, 2 * length)
        return square.cast(dtype) * (sign * convolves) / length

    chirp = _table(length, squared)

    def chirped(value: Complex, at: Size) -> Complex:
        if convolves == 0:
            return value
        return value.times(Complex.read(chirp, at))

    def padded(row: Index, at: Size) -> Complex:
        is_given = at < sizes.minimum(x.shape[-2], length)
        return chirped(Complex.read(x, *row, at), at).only_if(is_given)

    def wrapped(_: Index, at: Size) -> Complex:
        distance = sizes.minimum(at, size - at)
        return Complex.read(chirp, distance).conjugate.only_if(distance < length)

    spectrum = _stockham(rows, size, padded, sign, dtype)
    if convolves == 0:
        return spectrum
    # Of size zero if a symbolic length turns out to be a power of two.
    rest_size = sizes.opaque(size * convolves)
    response = _stockham((), rest_size, wrapped, sign, dtype)
    convolved = _stockham(
        rows, rest_size, lambda row, at: spectrum(row, at).times(response((), at)), -sign, dtype
    )

    def result(row: Index, at: Size) -> Complex:
        parts = zip(chirped(convolved(row, at), at), spectrum(row, at), strict=True)
        return Complex(*(choose(convolves, other / size, direct) for other, direct in parts))

    return result


def _stockham(rows: Shape, size: Size, signal: Signal, sign: int, dtype: DType) -> Signal:
    """The radix-2 FFT that sorts as it goes: each round reads one plane and writes the other.

    See Govindaraju et al., High Performance Discrete Fourier Transforms on Graphics Processors (2008).
    """
    half, rounds = sizes.opaque(size // 2), doublings(1, size)
    turns = _table(half, lambda n: scalar(sign * n, dtype) / half)
    work = Procedure((*rows, 2, size, 2), dtype)

    def store(plane: Size, at: Size, value: Complex) -> list[Write]:
        return [((*row, plane, at, n), part) for n, part in enumerate(value)]

    def butterfly(i: Index, _: Size) -> list[Write]:
        span = power_of_two(number)
        inside = (span - 1) & i[0]
        turn = position(call("left_shift", inside, rounds - 1 - number), half)
        a, b = (Complex.read(work, *row, number % 2, i[0] + n * half) for n in (0, 1))
        b, first, plane = b.times(Complex.read(turns, turn)), 2 * i[0] - inside, (number + 1) % 2
        return [
            *store(plane, position(first, size), Complex(*map(Scalar.__add__, a, b))),
            *store(plane, position(first + span, size), Complex(*map(Scalar.__sub__, a, b))),
        ]

    with work.for_rows(rows, together=suits_one_group(size)) as row:
        work.in_order([size], lambda _: 1, lambda i, _: store(0, i[0], signal(row, i[0])))
        with work.repeat(rounds) as number:
            work.in_order([half], lambda _: 1, butterfly)
    return lambda row, at: Complex.read(work, *row, rounds % 2, at)
