"""The range of a tensor, for dynamic quantisation. The kernel that stores it finds that on the way.

min_max.cl gathers the maxima of -x and of x with atomics, first in each work-group.
"""

from collections.abc import Sequence

from armnn_ep.ir.graphs.nests import Buffer
from armnn_ep.kernels.kernel import Kernel
from armnn_ep.kernels.writing.signature import Signature

LOCAL_BYTES = 16


def zero_fill(pairs: Sequence[Buffer]) -> Kernel:
    signature = Signature()
    body = "\n".join(f"{signature.name(buffer, writes=True)}[item_id] = 0;" for buffer in pairs)
    return signature.finish("zero_fill", body, 1, 2)
