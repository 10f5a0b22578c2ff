"""Finds a Plan for a run's inputs, and decides what is built, and whether the run waits for it."""

import contextlib
import functools
import logging
import traceback
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from armnn_ep.compiler.compiled_plan import CompiledPlan
from armnn_ep.engine.planner import Planner
from armnn_ep.engine.recompile_policy import MAX_IMPROVEMENTS, RecompilePolicy, with_one_token
from armnn_ep.ir.errors import ArmNNError, InvalidInput
from armnn_ep.ir.plans.example import Example, Generality, NeedsData, Sample
from armnn_ep.runtime.replay.executable import Executable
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
    among: tuple[Executable, ...]


class Dispatcher:
    def __init__(self, planner: Planner, streams: Callable[[], Iterable[Stream]]) -> None:
        self._planner, self._state, self._streams = planner, planner.state, streams
        self._policy = RecompilePolicy()
        self.lock = Lock()  # Runs that cannot go on without a new Plan take it.
        options = self._state.options
        # The tuner needs real inputs.
        self._rebuilds = "wait" if options.tuning_level else options.rebuilds
        self._state.on_miss.append(weakref.WeakMethod(self.generalise))

    def best(self, stream: Stream, inputs: Any) -> Fit | None:
        among = tuple(self._planner.executables)
        fits = (
            Fit(registers[executable.plan.dispatch_score], executable, registers, among)
            for executable in among
            if (registers := stream.fits(executable, inputs)) is not None
        )
        return min(fits, key=lambda fit: fit.dispatch_score, default=None)

    def prepare(self, stream: Stream, inputs: Any, may_wait: bool = False) -> None:
        """Gives the stream a Plan. With `may_wait`, one that is not ideal is replaced at once."""
        waits = may_wait or self._rebuilds == "wait"
        samples = self._samples(stream, inputs)
        self._policy.note([sample.shape for sample in samples])
        fit = self.best(stream, inputs)
        if not fit or (fit.dispatch_score and waits):
            with current_job().holding(self.lock), self._state.build_log.blocking():
                fit = self.best(stream, inputs)  # Another thread may have been faster.
                if not fit or (fit.dispatch_score and waits):
                    self._obtain(stream, inputs, samples, fit, waits)
                    fit = self.best(stream, inputs)
        if not fit:
            raise ArmNNError("a size computed from these inputs does not fit in 64 bits")
        # Set first, since a task that ends at once sets it again.
        stream.native.reports_poor_fit = waits or not fit.dispatch_score
        if fit.dispatch_score and not waits:
            self._improve(stream, inputs, samples, fit)
        stream.prepare(fit.executable, fit.registers, fit.among)

    def compile_for(self, samples: Sequence[Sample]) -> None:
        """Before any run."""
        with self._state.build_log.blocking():
            self._planner.compile(samples, FIRST)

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
            self._announce(self._planner.compile(samples, cause, Generality.FULLY_DYNAMIC))

    def _obtain(
        self, stream: Stream, inputs: Any, samples: list[Sample], fit: Fit | None, waits: bool
    ) -> None:
        planner, is_first = self._planner, not self._planner.executables
        cause = self._cause(fit) if fit else FIRST if is_first else self._miss(stream, inputs)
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

    def _improve(self, stream: Stream, inputs: Any, samples: list[Sample], fit: Fit) -> None:
        is_allowed = self._rebuilds == "background" and self._policy.improvements < MAX_IMPROVEMENTS
        if not is_allowed or self in self._state.background:
            return
        self._policy.improvements += 1
        planner, cause = self._planner, self._cause(fit)
        compiled = self._cached(stream, inputs, is_ideal=True)
        samples, generality = self._next(samples, fit)
        places = {
            place[:2] for e in tuple(planner.executables) for place in e.plan.example.elements
        }
        kept = Example.of(samples, sorted(places), generality).samples
        if compiled:
            self._in_background(functools.partial(planner.adopt, compiled, cause))
        else:
            self._in_background(functools.partial(planner.compile, kept, cause, generality))

    def _in_background(self, work: Callable[[], Executable]) -> None:
        def attempt() -> None:
            try:
                self._announce(work())
            except Exception as error:  # Runs go on with the Plans that they have.
                is_expected = isinstance(error, InvalidInput | NeedsData)
                logging.getLogger("armnn_ep").log(
                    logging.INFO if is_expected else logging.WARNING,
                    "armnn_ep: a better Plan could not be built: %s",
                    str(error) if isinstance(error, ArmNNError) else traceback.format_exc(),
                )

        def listen() -> None:
            for stream in self._streams():
                stream.native.reports_poor_fit = True

        self._state.background.add(self, attempt, listen)

    def _announce(self, executable: Executable) -> None:
        for stream in self._streams():
            stream.bind_ahead(executable)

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
        return self._planner.cached() if self._rebuilds == "background" else []

    def _cached(self, stream: Stream, inputs: Any, is_ideal: bool) -> CompiledPlan | None:
        fits = [
            (dispatch_score, number, compiled)
            for number, compiled in enumerate(self._cached_plans())
            if isinstance(dispatch_score := stream.dispatch_score(compiled.plan, inputs), int)
        ]
        return min(fits)[2] if fits and not (is_ideal and min(fits)[0]) else None

    def _miss(self, stream: Stream, inputs: Any) -> str:
        plans = [executable.plan for executable in tuple(self._planner.executables)]
        nearest = max(reversed(plans), key=lambda plan: plan.example.generality)
        return f"this no longer holds: {stream.dispatch_score(nearest, inputs)}"

    @staticmethod
    def _cause(fit: Fit) -> str:
        return (
            FULLY_DYNAMIC
            if fit.executable.plan.example.generality == Generality.FULLY_DYNAMIC
            else FAR
        )

    def _samples(self, stream: Stream, inputs: Any) -> list[Sample]:
        weak_stream = weakref.proxy(stream)  # The compiler's garbage may outlive the session.
        return [
            Sample(
                tuple(tensor.shape[axis] for axis in range(tensor.rank)),
                functools.partial(Stream.element, weak_stream, tensor),
            )
            for tensor in (inputs[i] for i in range(len(self._planner.graph.inputs)))
        ]
