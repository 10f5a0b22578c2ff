"""The one way to say that a driver refused a kernel and slower ones take its place."""

import logging

from armnn_ep.ir.errors import KernelRefused

REFUSED = "armnn_ep: the driver refused a kernel"


def report_fallback(instead: str, refusal: KernelRefused) -> None:
    logging.getLogger("armnn_ep").warning("%s, so %s. The cause: %s", REFUSED, instead, refusal)
