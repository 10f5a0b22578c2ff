"""Makes arithmetic round as the CPU provider's does, where OpenCL leaves a driver more freedom.

Before a floor or a quantiser, the last bit decides between two results that are far apart.
"""

import math
from collections.abc import Sequence

from armnn_ep.compiler.fusion import Group
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.scalars import FLOAT32, Rewriter, Scalar, arithmetic_type, call, walk
from armnn_ep.ir.tensors import Tensor
from armnn_ep.ops.exact import rounded_product


def exact_expressions(groups: Sequence[Group], device: DeviceInfo) -> dict[Group, list[Scalar]]:
    found: dict[Group, list[Scalar]] = {}
    before_rounding: set[Tensor] = set()
    for group in reversed(groups):
        values = group.expressions()
        if group.root in before_rounding or any(map(_is_rounding, walk(*values))):
            before_rounding |= set() if group.product else group.sources
            values = list(map(_UnfusedProducts(), values))
        # All of them, since a quotient may be rounded in another partition.
        found[group] = values if device.exact_division else list(map(_ExactDivision(), values))
    return found


def _is_rounding(value: Scalar) -> bool:
    if value.op == "cast":
        return value.dtype.kind in "iu" and value.args[0].dtype.kind == "f"
    return value.op in ("floor", "ceil", "rint", "trunc", "round")


class _UnfusedProducts(Rewriter):
    def rewrite(self, value: Scalar) -> Scalar:
        value = super().rewrite(value)
        if value.op not in ("add", "subtract") or value.dtype.kind != "f":
            return value
        terms = (rounded_product(*v.args) if v.op == "multiply" else v for v in value.args)
        return Scalar(value.op, value.dtype, *terms)


class _ExactDivision(Rewriter):
    """The driver's result is the first guess of the functions in kernels/prelude_rounding.cl."""

    def rewrite(self, value: Scalar) -> Scalar:
        value = super().rewrite(value)
        if arithmetic_type(value.dtype) != FLOAT32:
            return value
        if value.op == "divide" and abs(math.frexp(value.args[1].literal or 0)[0]) != 0.5:
            return call("exact_quotient", value, *value.args)
        return call("exact_root", value, *value.args) if value.op == "sqrt" else value
