"""Lets the tools see what the provider does for the sessions that their thread creates."""

import logging
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from armnn_ep.engine.partition import Partition
from armnn_ep.engine.session_state import OnCompile
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.graph import Node


def log_progress(share: float) -> None:
    logging.getLogger("armnn_ep").info("armnn_ep: tuning is %.0f%% done.", 100 * share)


@dataclass
class Observer:
    compile: bool = True
    progress: Callable[[float], None] = log_progress
    on_compile: OnCompile = lambda *_: None
    described: DeviceInfo | None = None  # an absent device, whose limits the verdicts also keep to
    # Of another session on the same model. A compiled model takes its Plans from them.
    warmed: Sequence[Partition] = ()

    device: DeviceInfo | None = None
    error: BaseException | None = None
    refusals: dict[tuple[str, ...], tuple[Node, str]] = field(default_factory=dict)
    partitions: list[Partition] = field(default_factory=list)
    saved_plans: int = 0  # in the compiled model


observer: ContextVar[Observer | None] = ContextVar("observer", default=None)
