"""The one way to say that a kernel does not work on a device, and slower ones take its place."""

import logging

from armnn_ep.ir.errors import KernelRefused

REFUSED = "armnn_ep: a kernel does not work on this device"


def report_fallback(instead: str, cause: KernelRefused | str) -> None:
    logging.getLogger("armnn_ep").warning("%s, so %s. The cause: %s", REFUSED, instead, cause)
