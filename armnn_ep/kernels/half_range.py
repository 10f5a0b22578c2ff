"""Tests that a tensor which is rounded to float16 neither overflows nor underflows as a whole.

Each work-item tracks the largest finite magnitude that it rounds. An overflow is plain at once. An
underflow takes the whole tensor, so kernels leave two bits for each, and a last kernel reads them.
"""

from armnn_ep.ir.plans.plan import ErrorWord
from armnn_ep.ir.scalars import FLOAT16, INT32, Branch, Cast, Const, Load, Scalar
from armnn_ep.kernels.kernel import Bits, Kernel
from armnn_ep.kernels.writing.signature import Signature

AUDITORS = 32  # work-items


def audit(tensors: int, group_size: int) -> Kernel:
    """Fails the speculation if some tensor held tiny values alone, and clears the bits."""
    signature, items = Signature(), min(group_size, AUDITORS)
    signature.include("kernels/preludes/half_range")
    words = signature.name(Bits(min(-(-tensors // 16), ErrorWord.RANGE_WORDS)))
    body = (
        f"for (int i = item_id; i < {words}; i += {items})\n"
        f"  audit_range({signature.name(ErrorWord())}, i);"
    )
    return signature.finish("audit", body, 1, items)


def stored_half(value: Scalar) -> Load | None:
    """Its load, if the value is a half as it lies in memory."""
    if isinstance(value, Cast) and value.dtype.kind == "f":
        return stored_half(value.value)
    return value if isinstance(value, Load) and value.buffer.dtype == FLOAT16 else None


def is_exact_as_half(value: Scalar) -> bool:
    """Stored halves, zeros, and 8-bit integers less their zero points. They need no test."""
    if isinstance(value, Branch):
        return all(map(is_exact_as_half, value.children))
    if value.op == "subtract" and value.dtype.kind == "i":
        return all(map(_is_byte, value.children))
    is_half = stored_half(value) is not None and value.dtype.itemsize <= 4
    return is_half or value.op == "round_to_half" or value.literal == 0 or _is_byte(value)


def _is_byte(value: Scalar) -> bool:
    if isinstance(value, Const):
        return value.dtype == INT32 and -128 <= value.literal <= 255
    return value.dtype == INT32 and isinstance(value, Cast) and value.value.dtype.itemsize == 1
