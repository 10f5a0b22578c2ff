"""Finds a Plan for a run's inputs, and decides what is built, and whether the run waits for it."""

import contextlib
import functools
import logging
import traceback
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from armnn_ep.compiler.compiled_plan import CompiledPlan
from armnn_ep.engine.options import UseCpu
from armnn_ep.engine.planner import Planner
from armnn_ep.engine.recompile_policy import MAX_IMPROVEMENTS, RecompilePolicy, with_one_token
from armnn_ep.ir.errors import ArmNNError, InvalidInput
from armnn_ep.ir.plans.example import Example, Generality, NeedsData, Sample
from armnn_ep.ir.plans.plan import Plan
from armnn_ep.runtime.replay.executable import Executable
from armnn_ep.runtime.replay.host_tensors import shape_of
from armnn_ep.runtime.replay.stream import Stream
from armnn_ep.runtime.workers.jobs import current_job
from armnn_ep.runtime.workers.threads import Lock

FIRST, FAR = "it had none", "the amount of work is far from that of its Plans"
FULLY_DYNAMIC, SIBLING = (
    "only a fully dynamic one fits",
    "another partition needed a fully dynamic one",
)
NEXT_TOKEN = "single tokens follow a prompt"


class Fit(NamedTuple):
    dispatch_score: int
    executable: Executable
    registers: Any


class Dispatcher:
    def __init__(self, planner: Planner, streams: Callable[[], Iterable[Stream]]) -> None:
        self._planner, self._state, self.streams = planner, planner.state, streams
        self._policy = RecompilePolicy()
        self.lock = Lock()  # Runs that cannot go on without a new Plan take it.
        self._state.on_miss.append(weakref.WeakMethod(self.generalise))

    def best(
        self, stream: Stream, inputs: Any, among: Callable[[Executable], bool] = lambda _: True
    ) -> Fit | None:
        fits = (
            Fit(registers[executable.plan.dispatch_score], executable, registers)
            for executable in filter(among, tuple(self._planner.executables))
            if (registers := stream.fits(executable, inputs)) is not None
        )
        return min(fits, key=lambda fit: fit.dispatch_score, default=None)

    def prepare(self, stream: Stream, inputs: Any, may_wait: bool = False) -> None:
        """Gives the stream a Plan. With `may_wait`, one that is not ideal is replaced at once."""
        self.note(inputs)
        fit = self.wait_for(stream, inputs, may_wait)
        self.bind(stream, fit, is_final=may_wait)
        if fit.dispatch_score and not may_wait:
            self.improve(stream, inputs, fit)

    def wait_for(self, stream: Stream, inputs: Any, may_wait: bool = False) -> Fit:
        waits = may_wait or self._state.rebuilds == "wait"
        fit = self.best(stream, inputs)
        if not fit or (fit.dispatch_score and waits):
            with current_job().holding(self.lock), self._state.build_log.blocking():
                fit = self.best(stream, inputs)  # Another thread may have been faster.
                if not fit or (fit.dispatch_score and waits):
                    self._obtain(stream, inputs, fit, waits)
                    fit = self.best(stream, inputs)
        if not fit:
            raise ArmNNError("a size computed from these inputs does not fit in 64 bits")
        return fit

    def ready(
        self, stream: Stream, inputs: Any, among: Callable[[Executable], bool],
        is_wanted: Callable[[Plan], bool],
    ) -> Fit | None:  # fmt: skip
        """A Plan that needs no build. It may come from an earlier session."""
        planner = self._planner

        def is_ready(plan: Plan) -> bool:
            return is_wanted(plan) and self._state.kernels.has_built(plan.launches, planner.target)

        with current_job().holding(self.lock):
            fit = self.best(stream, inputs, among)
            if not fit and (compiled := self._cached(stream, inputs, False, is_ready)):
                planner.adopt(compiled, self._cause(stream, inputs, None))
            return fit or self.best(stream, inputs, among)

    def bind(self, stream: Stream, fit: Fit, is_final: bool = False) -> None:
        """Unless it `is_final`, the stream keeps quiet about a poor fit until a task has ended."""
        waits = is_final or self._state.rebuilds == "wait"
        stream.native.reports_poor_fit = waits or not fit.dispatch_score
        takes_all = self._state.use_cpu == UseCpu.NEVER
        usable = [each for each in tuple(self._planner.executables) if takes_all or each.is_checked]
        stream.prepare(fit.executable, fit.registers, usable)

    def note(self, inputs: Any) -> None:
        self._policy.note([shape_of(inputs[i]) for i in range(len(self._planner.graph.inputs))])

    @property
    def may_improve(self) -> bool:
        return self._state.rebuilds == "background" and self._policy.improvements < MAX_IMPROVEMENTS

    def improve(self, stream: Stream, inputs: Any, fit: Fit) -> None:
        """Starts on a better Plan in the background, with no more of the inputs than it needs."""
        if self.may_improve and self not in self._state.background:
            self._policy.improvements += 1
            plans = (executable.plan for executable in tuple(self._planner.executables))
            places = sorted({place[:2] for plan in plans for place in plan.example.elements})
            build = self._better_plan(stream, inputs, fit, places)
            self.in_background(self, lambda: self.announce(build()))

    def improved(self, stream: Stream, inputs: Any) -> Fit | None:
        """In the background: makes a better Plan if one is needed and allowed."""
        fit = self.best(stream, inputs)
        if (not fit or fit.dispatch_score) and self.may_improve:
            self._policy.improvements += 1
            try:
                self._better_plan(stream, inputs, fit)()
            except InvalidInput:
                self._policy.improvements -= 1  # Bad requests must not use them up.
                raise
        return self.best(stream, inputs)

    def compile_for(self, samples: Sequence[Sample]) -> None:
        """Before any run."""
        with self._state.build_log.blocking():
            if self._state.device.is_open:
                self._planner.compile(samples, FIRST)
            else:
                self._planner.store_ahead(samples)

    def generalise(self, cause: str) -> None:
        """Makes a fully dynamic Plan from the newest Plan's inputs, unless it has one or needs none."""
        examples = [executable.plan.example for executable in tuple(self._planner.executables)]
        is_fixed = all(value.fixed_shape is not None for value in self._planner.graph.inputs)
        if (
            not examples
            or is_fixed
            or any(e.generality == Generality.FULLY_DYNAMIC for e in examples)
        ):
            return
        samples = [Sample(sample.shape, sample.element) for sample in examples[-1].samples]
        with self._state.build_log.blocking(), contextlib.suppress(ArmNNError, NeedsData):
            self.announce(self._planner.compile(samples, cause, Generality.FULLY_DYNAMIC))

    def _obtain(self, stream: Stream, inputs: Any, fit: Fit | None, waits: bool) -> None:
        planner, is_first = self._planner, not self._planner.executables
        samples, cause = self._samples(stream, inputs), self._cause(stream, inputs, fit)
        self._state.background.cancel(self)
        if compiled := self._cached(stream, inputs, is_ideal=waits):
            planner.adopt(compiled, cause)
        elif is_first or waits:
            samples, generality = self._next(samples, fit)
            executable = planner.compile(samples, cause, generality, inputs)
            # A decoder's first wait serves its tokens too, so that its answer does not stall.
            if not waits and (axis := executable.plan.token_axis):
                with contextlib.suppress(ArmNNError):
                    planner.compile(with_one_token(samples, planner.graph.inputs, axis), NEXT_TOKEN)
        else:
            # One wait for the whole session, not one for each partition as it comes to miss.
            siblings = (each() for each in self._state.on_miss)
            others = [
                functools.partial(each, SIBLING)
                for each in siblings
                if each and each != self.generalise
            ]
            with current_job().alongside(others):
                planner.compile(samples, cause, Generality.FULLY_DYNAMIC)

    def _better_plan(
        self, stream: Stream, inputs: Any, fit: Fit | None, places: Sequence[Any] | None = None
    ) -> Callable[[], Executable]:
        """The result makes it. Given `places`, it reads only those elements, which are copied now."""
        cause = self._cause(stream, inputs, fit)
        if compiled := self._cached(stream, inputs, is_ideal=True):
            return functools.partial(self._planner.adopt, compiled, cause)
        samples, generality = self._next(self._samples(stream, inputs), fit)
        if places is not None:
            samples = Example.of(samples, places, generality).samples
        return functools.partial(self._planner.compile, samples, cause, generality)

    def in_background(self, key: Hashable, work: Callable[[], None]) -> None:
        def attempt() -> None:
            try:
                work()
            except Exception as error:  # Runs go on with the Plans that they have.
                current_job().check()  # Nobody needs to hear of work that was called off.
                is_expected = isinstance(error, InvalidInput | NeedsData)
                logging.getLogger("armnn_ep").log(
                    logging.INFO if is_expected else logging.WARNING,
                    "armnn_ep: a better Plan could not be built: %s",
                    str(error) if isinstance(error, ArmNNError) else traceback.format_exc(),
                )

        def listen() -> None:
            for stream in self.streams():
                stream.native.reports_poor_fit = True

        self._state.background.add(key, attempt, listen)

    def announce(self, executable: Executable, at_once: bool = False) -> None:
        """With `at_once`, even a stream that has an ideal Plan chooses anew."""
        for stream in self.streams():
            stream.bind_ahead(executable)
            stream.native.is_outdated |= at_once

    def _next(self, samples: list[Sample], fit: Fit | None) -> tuple[list[Sample], Generality]:
        generality = Generality(fit.executable.plan.example.generality) if fit else None
        if generality in (None, Generality.FULLY_DYNAMIC):
            cached = [compiled.plan.example for compiled in self._cached_plans()]
            generality = self._policy.for_new_case(cached) if self._planner.executables else None
        if generality == Generality.DYNAMIC:
            return self._policy.with_steady_axes(samples), generality
        return samples, Generality.SPECIALISED

    def _cached_plans(self) -> list[CompiledPlan]:
        """Only by default: otherwise what earlier sessions ran must not change a result's bits."""
        return self._planner.cached() if self._state.rebuilds == "background" else []

    def _cached(
        self, stream: Stream, inputs: Any, is_ideal: bool,
        among: Callable[[Plan], bool] = lambda _: True,
    ) -> CompiledPlan | None:  # fmt: skip
        fits = [
            (dispatch_score, number, compiled)
            for number, compiled in enumerate(self._cached_plans())
            if isinstance(dispatch_score := stream.dispatch_score(compiled.plan, inputs), int)
        ]
        wanted = (c for score, _, c in sorted(fits) if not (is_ideal and score) and among(c.plan))
        return next(wanted, None)

    def _cause(self, stream: Stream, inputs: Any, fit: Fit | None) -> str:
        if fit:
            is_last_resort = fit.executable.plan.example.generality == Generality.FULLY_DYNAMIC
            return FULLY_DYNAMIC if is_last_resort else FAR
        if not (plans := [executable.plan for executable in tuple(self._planner.executables)]):
            return FIRST
        nearest = max(reversed(plans), key=lambda plan: plan.example.generality)
        return f"this no longer holds: {stream.dispatch_score(nearest, inputs)}"

    def _samples(self, stream: Stream, inputs: Any) -> list[Sample]:
        weak_stream = weakref.proxy(stream)  # The compiler's garbage may outlive the session.
        return [
            Sample(shape_of(tensor), functools.partial(Stream.element, weak_stream, tensor))
            for tensor in (inputs[i] for i in range(len(self._planner.graph.inputs)))
        ]
