"""Finds a Plan for a run's inputs, and decides what is built, and whether the run waits for it."""

import contextlib
import functools
import logging
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from armnn_ep.engine.drafts import Draft
from armnn_ep.engine.history import MOST_IMPROVEMENTS, History, with_one_token
from armnn_ep.engine.planner import Planner
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.example import Example, Generality, NeedsData, Sample
from armnn_ep.runtime.executable import Executable
from armnn_ep.runtime.jobs import current_job
from armnn_ep.runtime.stream import Stream

FIRST, FAR = "it had none", "the amount of work is far from that of its Plans"
STOPGAP, SIBLING = "only a general one fits", "another partition needed a general one"
NEXT_TOKEN = "single tokens follow a prompt"


class Fit(NamedTuple):
    misfit: int
    executable: Executable
    registers: Any
    among: tuple[Executable, ...]


class PlanSupply:
    def __init__(self, planner: Planner, streams: Callable[[], Iterable[Stream]]) -> None:
        self._planner, self._resources, self._streams = planner, planner.resources, streams
        self._history = History()
        self.lock = threading.Lock()  # Runs that cannot go on without a new Plan take it.
        options = self._resources.options
        # The tuner needs real inputs.
        self._rebuilds = "wait" if options.tuning_level else options.rebuilds
        self._resources.on_miss.append(weakref.WeakMethod(self.generalise))

    def best(self, stream: Stream, inputs: Any) -> Fit | None:
        among = tuple(self._planner.executables)
        fits = (
            Fit(registers[executable.plan.misfit], executable, registers, among)
            for executable in among
            if (registers := stream.fits(executable, inputs)) is not None
        )
        return min(fits, key=lambda fit: fit.misfit, default=None)

    def prepare(self, stream: Stream, inputs: Any, may_wait: bool = False) -> None:
        """Gives the stream a Plan. With `may_wait`, one that is not ideal is replaced at once."""
        waits = may_wait or self._rebuilds == "wait"
        samples = self._samples(stream, inputs)
        self._history.note([sample.shape for sample in samples])
        fit = self.best(stream, inputs)
        if not fit or (fit.misfit and waits):
            with self.lock, self._resources.notices.blocking():
                fit = self.best(stream, inputs)  # Another thread may have been faster.
                if not fit or (fit.misfit and waits):
                    self._supply(stream, inputs, samples, fit, waits)
                    fit = self.best(stream, inputs)
        if not fit:
            raise ArmNNError("a size computed from these inputs does not fit in 64 bits")
        # Set first, since a task that ends at once sets it again.
        stream.native.reports_misfit = waits or not fit.misfit
        if fit.misfit and not waits:
            self._improve(stream, inputs, samples, fit)
        stream.prepare(fit.executable, fit.registers, fit.among)

    def compile_for(self, samples: Sequence[Sample]) -> None:
        """Before any run."""
        with self._resources.notices.blocking():
            self._planner.compile(samples, FIRST)

    def generalise(self, cause: str) -> None:
        """Makes a stopgap from the newest Plan's inputs, unless it has one or needs none."""
        examples = [executable.plan.example for executable in tuple(self._planner.executables)]
        is_fixed = all(value.fixed_shape is not None for value in self._planner.graph.inputs)
        if not examples or is_fixed or any(e.generality == Generality.STOPGAP for e in examples):
            return
        samples = [Sample(sample.shape, sample.element) for sample in examples[-1].samples]
        with self._resources.notices.blocking(), contextlib.suppress(ArmNNError, NeedsData):
            self._announce(self._planner.compile(samples, cause, Generality.STOPGAP))

    def _supply(
        self, stream: Stream, inputs: Any, samples: list[Sample], fit: Fit | None, waits: bool
    ) -> None:
        planner, is_first = self._planner, not self._planner.executables
        cause = self._cause(fit) if fit else FIRST if is_first else self._miss(stream, inputs)
        self._resources.background.cancel(self)
        if draft := self._cached(stream, inputs, is_ideal=waits):
            planner.adopt(draft, cause)
        elif is_first or waits:
            samples, generality = self._next(samples, fit)
            executable = planner.compile(samples, cause, generality, inputs)
            # A decoder's first wait serves its tokens too, so that its answer does not stall.
            if not waits and (axis := executable.plan.token_axis):
                with contextlib.suppress(ArmNNError):
                    planner.compile(with_one_token(samples, planner.graph.inputs, axis), NEXT_TOKEN)
        else:
            # One wait for the whole session, not one for each partition as it comes to miss.
            siblings = (each() for each in self._resources.on_miss)
            others = [
                functools.partial(each, SIBLING)
                for each in siblings
                if each and each != self.generalise
            ]
            with current_job().alongside(others):
                planner.compile(samples, cause, Generality.STOPGAP)

    def _improve(self, stream: Stream, inputs: Any, samples: list[Sample], fit: Fit) -> None:
        is_allowed = (
            self._rebuilds == "background" and self._history.improvements < MOST_IMPROVEMENTS
        )
        if not is_allowed or self in self._resources.background:
            return
        self._history.improvements += 1
        planner, cause = self._planner, self._cause(fit)
        draft = self._cached(stream, inputs, is_ideal=True)
        samples, generality = self._next(samples, fit)
        places = {
            place[:2] for e in tuple(planner.executables) for place in e.plan.example.elements
        }
        kept = Example.of(samples, sorted(places), generality).samples
        if draft:
            self._in_background(functools.partial(planner.adopt, draft, cause))
        else:
            self._in_background(functools.partial(planner.compile, kept, cause, generality))

    def _in_background(self, work: Callable[[], Executable]) -> None:
        def attempt() -> None:
            try:
                self._announce(work())
            except Exception as error:  # Runs go on with the Plans that they have.
                level = logging.INFO if isinstance(error, ArmNNError | NeedsData) else logging.ERROR
                logging.getLogger("armnn_ep").log(
                    level, "armnn_ep: a better Plan could not be built.", exc_info=True
                )

        def listen() -> None:
            for stream in self._streams():
                stream.native.reports_misfit = True

        self._resources.background.add(self, attempt, listen)

    def _announce(self, executable: Executable) -> None:
        for stream in self._streams():
            stream.bind_ahead(executable)

    def _next(self, samples: list[Sample], fit: Fit | None) -> tuple[list[Sample], Generality]:
        generality = Generality(fit.executable.plan.example.generality) if fit else None
        if generality in (None, Generality.STOPGAP):
            cached = [draft.plan.example for draft in self._drafts()]
            generality = self._history.for_new_case(cached) if self._planner.executables else None
        if generality == Generality.GENERAL:
            return self._history.with_steady_axes(samples), generality
        return samples, Generality.SPECIAL

    def _drafts(self) -> list[Draft]:
        """Only by default: otherwise what earlier sessions ran must not change a result's bits."""
        return self._planner.drafts() if self._rebuilds == "background" else []

    def _cached(self, stream: Stream, inputs: Any, is_ideal: bool) -> Draft | None:
        fits = [
            (misfit, number, draft)
            for number, draft in enumerate(self._drafts())
            if isinstance(misfit := stream.misfit(draft.plan, inputs), int)
        ]
        return min(fits)[2] if fits and not (is_ideal and min(fits)[0]) else None

    def _miss(self, stream: Stream, inputs: Any) -> str:
        plans = [executable.plan for executable in tuple(self._planner.executables)]
        nearest = max(reversed(plans), key=lambda plan: plan.example.generality)
        return f"this no longer holds: {stream.misfit(nearest, inputs)}"

    @staticmethod
    def _cause(fit: Fit) -> str:
        return STOPGAP if fit.executable.plan.example.generality == Generality.STOPGAP else FAR

    def _samples(self, stream: Stream, inputs: Any) -> list[Sample]:
        weak_stream = weakref.proxy(stream)  # The compiler's garbage may outlive the session.
        return [
            Sample(
                tuple(tensor.shape[axis] for axis in range(tensor.rank)),
                functools.partial(Stream.element, weak_stream, tensor),
            )
            for tensor in (inputs[i] for i in range(len(self._planner.graph.inputs)))
        ]
