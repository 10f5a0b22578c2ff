"""What became of each model, for the lines with which `armnn-ep run` ends."""

import atexit
import contextlib
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from armnn_ep.engine.fallback.routing import Routing

# Set by `armnn-ep run`, to a file that any process makes which has a session. See armnn_ep_startup.
VARIABLE = "ARMNN_EP_USED"


@dataclass
class Usage:
    """Of one session."""

    model: str = "a model from memory"
    claimed: int = 0  # nodes
    refused: int = 0
    routings: list[Routing] = field(default_factory=list)
    causes: set[str] = field(default_factory=set)  # for which claimable nodes are not claimed


_sessions: list[Usage] = []
os.register_at_fork(after_in_child=_sessions.clear)


def report_at_exit(usage: Usage) -> None:
    if marker := os.getenv(VARIABLE):
        _sessions.append(usage)
        with contextlib.suppress(OSError):  # A service may have no folder to write to.
            Path(marker).touch()


def lines() -> Iterator[str]:
    """One for each model, however many sessions it had."""
    for key in dict.fromkeys((each.model, each.claimed, each.refused) for each in _sessions):
        alike = [each for each in _sessions if (each.model, each.claimed, each.refused) == key]
        routings = [routing for each in alike for routing in each.routings]
        model, claimed, refused = key
        share = f"{claimed} of {claimed + refused}" if claimed + refused else "no"
        text = f"{model!r}: {share} nodes taken for the device"
        causes = {cause for each in alike for cause in each.causes}
        if routings:
            on_device = sum(each.counts.on_device for each in routings)
            on_cpu = sum(each.counts.on_cpu for each in routings)
            text += f"; {on_device} runs of partitions on the device, {on_cpu} on the CPU provider"
            causes.update(*(each.causes for each in routings if each.counts.on_cpu))
        yield f"{text} ({'; '.join(sorted(causes))})." if causes else f"{text}."


@atexit.register
def _report() -> None:
    for line in lines():
        print(f"armnn_ep: {line}", file=sys.stderr)
