"""Tests that a tensor which is rounded to float16 neither overflows nor underflows as a whole.

Each work-item tracks the largest finite magnitude that it rounds. An overflow is plain at once. An
underflow takes the whole tensor, so kernels leave two bits for each, and a last kernel reads them.
"""

from armnn_ep.ir.plan import ErrorWord
from armnn_ep.kernels.signature import Bits, Kernel, Signature

AUDITORS = 32  # work-items


def audit(tensors: int, group_size: int) -> Kernel:
    """Refutes the assumption if some tensor held tiny values alone, and clears the bits."""
    signature, items = Signature(), min(group_size, AUDITORS)
    words = signature.name(Bits(min(-(-tensors // 16), ErrorWord.RANGE_WORDS)))
    body = (
        f"for (int i = item_id; i < {words}; i += {items})\n"
        f"  audit_range({signature.name(ErrorWord())}, i);"
    )
    return signature.finish("audit", body, 1, items)
