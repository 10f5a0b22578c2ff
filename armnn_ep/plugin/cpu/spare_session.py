"""The session that a program asked for, where `prefer()` gave it another.

It takes over in a forked process, after a failure that a partition's own CPU session cannot cover, and
where such sessions would cost a small model too much.
"""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from onnxruntime import InferenceSession

from armnn_ep.engine.fallback.arbiter import SLOWER, Arbiter
from armnn_ep.engine.fallback.race import CLEARLY
from armnn_ep.engine.fallback.routing import ON_CPU, Routing
from armnn_ep.engine.options import UseCpu
from armnn_ep.ir.errors import is_from_the_provider, last_cause
from armnn_ep.plugin import logger
from armnn_ep.plugin.cpu.model_stamp import Stamp
from armnn_ep.plugin.provider import Provider
from armnn_ep.runtime.native import library
from armnn_ep.runtime.workers.threads import Lock


class PlainSession(InferenceSession):  # type: ignore[misc]
    """A session that keeps to the providers that it is given, as a reference must."""

    __init__ = InferenceSession.__init__
    run = InferenceSession.run


class Spare:
    def __init__(
        self, create: Callable[[Any, Any], None], stamp: Stamp, provider: Provider
    ) -> None:
        assert provider.state
        self._create, self._stamp, self._lock = create, stamp, Lock()
        self._provider, self._state = provider, provider.state
        self._bad_requests: deque[str] = deque(maxlen=64)  # causes with which it failed too
        self.session: Any = None
        self._limit: float = -1  # the most bytes of inputs for which it answers
        self._largest = -1  # so far
        self._weighed: set[tuple[Arbiter, int]] = set()  # the races that the limit rests on
        self._routing = Routing()

    def run(self, ours: Any, *arguments: Any) -> Any:
        """Takes the arguments of `InferenceSession.run`."""
        size = 0
        for value in arguments[1].values():
            size += getattr(value, "nbytes", 0)
        if size <= self._limit:
            outputs = self.session.run(*arguments)
            self._routing.native.runs[0][ON_CPU] += 1
            library.routing_runs[ON_CPU] += 1
            return outputs
        if size > self._largest:
            self._largest = size
            self._provider.claims.reconsider(size.bit_length())
        try:
            outputs = PlainSession.run(ours, *arguments)
        except Exception as error:
            if not is_from_the_provider(error) or (arguments[2] and arguments[2].terminate):
                raise
            if (outputs := self._after_failure(last_cause(error), arguments)) is None:
                raise
        if self._state.has_new_verdicts and not self._state.background:
            self._state.has_new_verdicts = False
            if self._state.use_cpu == UseCpu.IF_FASTER:
                self._weigh()
        return outputs

    def _weigh(self) -> None:
        """Takes inputs of the sizes so far, if the whole model is clearly slower with partitions."""
        arbiters = [each.arbiter for each in self._provider.partitions if each.arbiter]
        races = {(each, size): r for each in arbiters for size, r in each.verdicts.races.items()}
        with_us = without_us = 0.0
        for arbiter, size_class in races.keys() - self._weighed:
            race, runs = races[arbiter, size_class], sum(arbiter.routing.native.runs[size_class])
            if race.doubts and runs:
                return
            with_us += runs * (race.cpu if race.cpu_wins else race.device)
            without_us += runs * race.without_us
        if with_us > CLEARLY * without_us:
            self._weighed, limit = set(races), self._largest
            self._state.background.add(self, lambda: self._take(self._opened(), limit, SLOWER))

    def _after_failure(self, cause: str, arguments: Sequence[Any]) -> Any:
        """The outputs, or None if it cannot be the same model or is known to fail as well."""
        with self._lock:
            if cause in self._bad_requests and not self.session:
                return None
            if not (session := self._opened()):
                return None
            self._bad_requests.append(cause)
            outputs = session.run(*arguments)  # If the inputs are at fault, this raises.
            if self._limit < float("inf"):
                message = "armnn_ep: a session goes back to its own providers: %s"
                with logger.about(self._provider.usage.model):
                    logging.getLogger("armnn_ep").warning(message, cause)
            self._take(session, float("inf"), cause)
        return outputs

    def _opened(self) -> Any:
        if self.session or not self._stamp.holds():
            return self.session
        self._create(session := PlainSession.__new__(PlainSession), self._stamp.model)
        return session if self._stamp.holds() else None

    def _take(self, session: Any, limit: float, cause: str) -> None:
        if session:
            if not self.session:
                self._provider.usage.routings.append(self._routing)
            self._routing.causes.add(cause)
            self.session, self._limit = session, max(self._limit, limit)
