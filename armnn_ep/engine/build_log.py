"""What a session says about its builds."""

import contextvars
import logging
from _thread import LockType
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from armnn_ep.ir.graph import Graph
from armnn_ep.ir.plans.example import Sample
from armnn_ep.runtime.workers.threads import Lock, start_thread

PATIENCE = 2  # seconds
MAX_SHOWN = 4  # inputs

_log = logging.getLogger("armnn_ep")


class BuildLog:
    def __init__(self, device: str) -> None:
        self._device, self._has_told = device, False

    @contextmanager
    def blocking(self) -> Iterator[None]:
        """Around a build that a caller waits for."""
        with (building := Lock()):
            context = contextvars.copy_context()  # It holds the model's name.
            start_thread(lambda: context.run(self._tell, building))
            yield

    def _tell(self, building: LockType) -> None:
        if building.acquire(timeout=PATIENCE):
            return
        had_told, self._has_told = self._has_told, True
        if not had_told:
            _log.warning(
                "armnn_ep: building kernels for %s, which may take a while. Later starts reuse them.",
                self._device,
            )


def origin(graph: Graph, samples: Sequence[Sample], cause: str) -> str:
    """Logs and returns why there is a new Plan."""
    pairs = zip(graph.inputs, samples, strict=True)
    shapes = [f"{value.name!r} {list(s.shape)}" for value, s in pairs if value.fixed_shape is None]
    shown = ", ".join(shapes[:MAX_SHOWN] + ["..."] * (len(shapes) > MAX_SHOWN))
    text = f"a Plan for {shown or 'fixed sizes'}, because {cause}"
    _log.info("armnn_ep: the partition that ends in %s gets %s.", graph.nodes[-1].label, text)
    return text
