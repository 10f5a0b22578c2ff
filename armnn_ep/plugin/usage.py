"""What became of each model, for the lines with which `armnn-ep run` ends."""

import atexit
import contextlib
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from armnn_ep.engine.fallback.routing import Routing
from armnn_ep.runtime import host
from armnn_ep.runtime.native import library

# Set by `armnn-ep run`, to a file that any process makes which has a session. See armnn_ep_startup.
VARIABLE = "ARMNN_EP_USED"
WARMING = "ARMNN_EP_WARMING"  # Set by `armnn-ep run --warm`: a run waits for all that it starts.


@dataclass
class Usage:
    """Of one session."""

    model: str = ""  # its file's name
    claimed: int = 0  # nodes
    refused: int = 0
    routings: list[Routing] = field(default_factory=list)
    causes: set[str] = field(default_factory=set)  # for which claimable nodes are not claimed


_sessions: list[Usage] = []


def _forget_counts() -> None:
    """A forked child reports its own runs of the sessions that it inherits."""
    library.routing_runs = [0, 0]
    for routing in (routing for each in _sessions for routing in each.routings):
        routing.native.runs = [[0, 0]] * len(routing.native.runs)


host.in_forked_child(_forget_counts)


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
        name = repr(model) if model else "a model from memory"
        text = f"{name}: {share} nodes taken for the device"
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
