"""Arithmetic that gives the same bits on every device, for values that are rounded or compared.

OpenCL lets a driver fuse `a * b + c`, and lets `pow` be 16 ulp off. Before a floor or a cast to an
integer, the last bit decides between two results that are far apart.
"""

import math

import numpy as np

from armnn_ep.ir.scalars import Operand, Scalar, arithmetic_type, call, constant, where


def rounded_product(a: Scalar, b: Operand) -> Scalar:
    """`a * b`, which no driver can fuse with a sum that follows."""
    return call("fma", a, b, 0)


def is_whole(x: Scalar) -> Scalar:
    return x.equals(call("floor", x))


def float_power(base: Scalar, exponent: Scalar) -> Scalar:
    """Exact where a float can hold the result, as for 10^2, 2^-30 and 9^1.5.

    Those cases are found by repeated squaring, and all others are left to `pow`.
    """
    rough = call("power", base, exponent)
    if exponent.literal is not None and not (4 * exponent.literal).is_integer():
        return rough
    limits = np.finfo(arithmetic_type(base.dtype))
    root, count = base, abs(exponent)
    for _ in range(2):  # halves and quarters
        whole = is_whole(count)
        root, count = where(whole, root, call("sqrt", root)), where(whole, count, count * 2)

    product, square, remaining = constant(1, base.dtype), root, count
    for _ in range(int(limits.maxexp).bit_length()):
        product = where(is_whole(remaining * 0.5), product, product * square)
        square, remaining = square * square, call("floor", remaining * 0.5)

    # Only a root that fills half a mantissa at most has an exact square.
    shifted = root * 2.0 ** math.ceil(limits.nmant / 2)
    result = where(exponent < 0, 1 / product, product)
    for condition in (  # one at a time, since a single comparison can pick among vectors
        where(count <= 1, root, shifted + root - shifted).equals(root),
        is_whole(count),
        where(abs(root).equals(1), 0, remaining).equals(0),
        abs(product) >= float(limits.tiny),
        abs(product) < math.inf,
    ):
        result = where(condition, result, rough)
    return result
