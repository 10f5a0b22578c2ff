"""Tunes a partition that has proved busy, one trial at a time, on a GPU whose costs are guesses.

Only a Plan that gave the untuned one's outputs, and ran faster, ever answers a run.
"""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from armnn_ep.autotune import results, tuner
from armnn_ep.autotune.harness import Case
from armnn_ep.autotune.self_test import failing_families
from armnn_ep.autotune.tuner import Search
from armnn_ep.engine.dispatcher import Dispatcher
from armnn_ep.engine.fallback.arbiter import Arbiter
from armnn_ep.engine.fallback.audit import lively
from armnn_ep.engine.fallback.routing import Routing
from armnn_ep.engine.planner import Planner
from armnn_ep.engine.storage.plan_cache import noting_reads
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Array
from armnn_ep.ir.plans.example import Generality
from armnn_ep.ir.plans.settings import Switch
from armnn_ep.runtime.replay.executable import Executable
from armnn_ep.runtime.replay.host_tensors import arrays_of, host_tensors, samples_of
from armnn_ep.runtime.replay.stream import Stream

BUSY = 2.0  # seconds of runs before a search starts
SHARE = 0.1  # of the partition's time on the device, that trials may take
PATIENCE = 9  # tries without a gain, after which a problem is left alone
NOTABLE = 0.8  # of the time so far. Such a gain is put to use before the search has ended.
MAX_INPUT_BYTES = 2**26  # They are copied, and kept during the search.
MEMORY_COPIES = 4  # A trial may hold other forms of all weights, and its own activations.
MAX_SEARCHES = 4  # for as many Plans


class BackgroundTuner:
    def __init__(
        self, planner: Planner, dispatcher: Dispatcher, routing: Routing, arbiter: Arbiter | None
    ) -> None:
        self._planner, self._dispatcher, self._state = planner, dispatcher, planner.state
        self._native, self._arbiter = routing.native, arbiter
        self._steps: Iterator[float] | None = None
        self._searches, self._rest = 0, BUSY
        self._sleep(BUSY)

    def on_run(self, stream: Stream, inputs: Any) -> None:
        """Takes the next step, if the partition's runs have earned it."""
        if not 0 < self._native.wake_at < self._native.busy_nanoseconds:
            return
        self._native.wake_at = 0
        if not self._steps and (fit := self._dispatcher.best(stream, inputs, self._is_ready)):
            arrays = arrays_of(inputs, self._planner.graph.input_types)
            if self._has_room(arrays) and not fit.dispatch_score:
                self._steps = self._search(fit.executable, [a.copy() for a in arrays])
        self._dispatcher.in_background(object(), self._step)

    def stop(self) -> None:
        """A search holds device memory, and this very object."""
        self._steps = None

    def _is_ready(self, executable: Executable) -> bool:
        return executable.is_checked or not self._state.use_cpu

    def _has_room(self, arrays: Sequence[Array]) -> bool:
        allocator = self._state.allocator
        has_memory = MEMORY_COPIES * allocator.meter.current < allocator.limit
        return has_memory and sum(array.nbytes for array in arrays) <= MAX_INPUT_BYTES

    def _step(self) -> None:
        seconds = None
        with contextlib.suppress(ArmNNError):  # as when memory is short
            seconds = next(self._steps or iter(()), None)
        if seconds is not None:
            self._sleep(seconds / SHARE - seconds)
        elif self._searches < MAX_SEARCHES:
            self._steps, self._rest = None, 2 * self._rest
            self._sleep(self._rest)
        else:
            self._steps = None
        self._state.allocator.release_pool()

    def _sleep(self, seconds: float) -> None:
        """Until runs have taken so much more time."""
        self._native.wake_at = self._native.busy_nanoseconds + max(1, round(1e9 * seconds))

    def _search(self, current: Executable, arrays: Sequence[Array]) -> Iterator[float]:
        """Each step gives the seconds of its runs."""
        planner, cache_dir, usual = (
            self._planner,
            self._state.options.cache_dir,
            self._planner.target,
        )
        if f"search of {current.plan.name}" in results.read(cache_dir, usual):
            return
        self._searches += 1
        search, first, ratio = self._new_search(current, list(map(lively, arrays))), current, 1.0
        for _ in search.steps():
            if search.ratio < NOTABLE * ratio:
                current, ratio = self._faster(search, current, first), search.ratio
            seconds, search.case.seconds = search.case.seconds, 0
            yield seconds
            if planner.target is not usual or current not in planner.executables:
                return  # A kernel or a speculation has failed meanwhile.
        if search.ratio < ratio:
            current = self._faster(search, current, first)
        results.keep(cache_dir, usual, {f"search of {current.plan.name}": {}})
        yield search.case.seconds

    def _new_search(self, current: Executable, arrays: Sequence[Array]) -> Search:
        example, file = current.plan.example, self._state.tuning
        pairs = zip(samples_of(arrays), example.steady, strict=True)
        samples = [replace(sample, steady=steady) for sample, steady in pairs]
        case = Case(self._planner.graph, samples, host_tensors(arrays))
        target = self._planner.target.with_settings(generality=Generality(example.generality))
        switches = Switch.NONE
        for each in () if tuner.switches_name(case.graph, target) in file.levels else Switch:
            # A later session builds the Plan with the options of its own target.
            if target.with_settings(flipped=each).build_options == target.build_options:
                switches |= each
        return Search(
            self._state, case, target, self._state.options.cache_dir, switches,
            lambda problem: problem.name not in file.levels, max(tuner.TRIES.values()), PATIENCE,
        )  # fmt: skip

    def _faster(self, search: Search, current: Executable, first: Executable) -> Executable:
        """The best so far, if it beats the current one. It then answers, now and after a restart."""
        state, case, usual = self._state, search.case, self._planner.target
        with noting_reads() as reads:
            compiled = state.compile(case.graph, case.samples, search.best)
        if failing_families(state, state.options.cache_dir, search.best, compiled.plan):
            return current
        if not (tuned := search.gains_on(current)) or self._planner.target is not usual:
            return current
        tuned.is_checked, tuned.origin = True, f"{first.origin}, tuned in the background"
        self._planner.put_first(tuned, compiled, reads)
        if current is not first:
            self._planner.drop(current)
        if self._arbiter:
            self._arbiter.after_tuning(tuned.plan)
        self._dispatcher.announce(tuned, at_once=True)
        logging.getLogger("armnn_ep").info("armnn_ep: tuning has made a partition faster.")
        return tuned
