"""Faster, less exact functions, for what `precision=fp16` stores as float16."""

from collections.abc import Callable
from functools import partial

from armnn_ep.ir.rewriting import Rewriter
from armnn_ep.ir.scalars import (
    FLOAT32,
    Branch,
    Const,
    Load,
    Op,
    Param,
    Placeholder,
    Reduction,
    Scalar,
    call,
    walk,
)


def _approximate_erf(x: Scalar) -> Scalar:
    """The tanh of an odd polynomial, as in GELU's usual form (Hendrycks and Gimpel, 2016).

    With a third term, and straight beyond 4, it is within 4e-5; a test checks that.
    """
    square = call("fmin", x * x, 16)
    slope = call("mad", square, call("mad", square, -0.00515468, 0.30031483), 3.2551337)
    return call("mad", call("native_recip", 1 + call("native_exp2", x * slope)), -2, 1)


_APPROXIMATIONS: dict[Op, Callable[..., Scalar]] = {
    "divide": partial(call, "native_divide"),
    "exp": partial(call, "native_exp"),
    "erf": _approximate_erf,
    "exact_quotient": lambda guess, *_: guess,
}
# A discontinuity, as in a rounding or a comparison, would make a small error large.
_SMOOTH: set[Op] = {
    *_APPROXIMATIONS, "add", "subtract", "multiply", "negative", "minimum", "maximum", "tanh",
    Branch, Reduction, Load, Const, Param, Placeholder,
}  # fmt: skip


def approximated(value: Scalar) -> Scalar:
    """For a value that is about to be rounded to float16 anyway."""
    is_smooth = all(part.op in _SMOOTH and part.dtype == FLOAT32 for part in walk(value))
    return _Approximation()(value) if is_smooth else value


class _Approximation(Rewriter):
    def rewrite(self, value: Scalar) -> Scalar:
        value = super().rewrite(value)
        return _APPROXIMATIONS[value.op](*value.children) if value.op in _APPROXIMATIONS else value
