"""The build step for wgmma, whose PTX target NVIDIA's OpenCL compiler does not offer.

Such a program is built with those instructions commented out. Its binary is PTX text, which is
loaded again with them and the target put in.
"""

import re

from armnn_ep.ir.errors import KernelRefused

_ONLY_90A = b"trap; // sm_90a "  # See preludes/wgmma.cl.


def patched(ptx: bytes) -> bytes:
    result, targets = re.subn(rb"^\.target sm_90\b", b".target sm_90a", ptx, flags=re.MULTILINE)
    result = result.replace(_ONLY_90A, b"")
    if targets != 1 or _ONLY_90A not in ptx or result.count(b"sm_90a") != 1:
        raise KernelRefused("the driver's binary is not the PTX that was expected")
    return result
