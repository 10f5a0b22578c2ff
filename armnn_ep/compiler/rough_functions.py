"""Faster, less exact functions, for what `precision=fp16` stores as float16."""

from collections.abc import Callable
from functools import partial

from armnn_ep.ir.scalars import FLOAT32, Rewriter, Scalar, call, walk


def _rough_erf(x: Scalar) -> Scalar:
    """Within 4e-5: the tanh of an odd polynomial, fitted up to 4 and straight from there."""
    square = call("fmin", x * x, 16)
    slope = call("mad", square, call("mad", square, -0.00515468, 0.30031483), 3.2551337)
    return call("mad", call("native_recip", 1 + call("native_exp2", x * slope)), -2, 1)


_ROUGH: dict[str, Callable[..., Scalar]] = {
    "divide": partial(call, "native_divide"),
    "exp": partial(call, "native_exp"),
    "erf": _rough_erf,
    "exact_quotient": lambda guess, *_: guess,
}
# A step, as in a rounding or a comparison, would make a small error large.
_SMOOTH = {
    *_ROUGH, "add", "subtract", "multiply", "negative", "minimum", "maximum", "tanh",
    "choose", "fold", "load", "constant", "number", "local",
}  # fmt: skip


def roughened(value: Scalar) -> Scalar:
    """With faster functions, for a value that is about to be rounded to float16 anyway."""
    is_smooth = all(part.op in _SMOOTH and part.dtype == FLOAT32 for part in walk(value))
    return _Roughening()(value) if is_smooth else value


class _Roughening(Rewriter):
    def rewrite(self, value: Scalar) -> Scalar:
        value = super().rewrite(value)
        return _ROUGH[value.op](*value.args) if value.op in _ROUGH else value
