"""Makes a partition's Plans, and keeps the newest."""

import contextlib
import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from armnn_ep.compiler import compile_plan
from armnn_ep.engine import notices
from armnn_ep.engine.calibration import calibrated
from armnn_ep.engine.compile_worker import compiled_apart
from armnn_ep.engine.drafts import Draft, Parcel
from armnn_ep.engine.fallbacks import report_fallback
from armnn_ep.engine.host_tensors import host_tensors
from armnn_ep.engine.plan_cache import PlanCache, noting_reads
from armnn_ep.engine.resources import Resources
from armnn_ep.engine.self_test import failing_families
from armnn_ep.engine.tuner import tune, untuned_problems
from armnn_ep.ir.assumptions import Refuted
from armnn_ep.ir.errors import KernelRefused
from armnn_ep.ir.example import Example, Generality, NeedsData, Sample
from armnn_ep.ir.graph import Array, Graph
from armnn_ep.ir.plan import Plan, Weight
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.executable import Executable
from armnn_ep.runtime.jobs import current_job
from armnn_ep.runtime.program_stores import ProgramStore
from armnn_ep.runtime.weights import pack

MOST_PLANS = 32
NODES_PER_WORKER = 12  # a guess at how many workers a first Plan will keep busy


class Planner:
    def __init__(self, graph: Graph, resources: Resources) -> None:
        self.graph, self.resources = graph, resources
        self.executables: deque[Executable] = deque(maxlen=MOST_PLANS)
        self.compilations = 0
        self.target = resources.target  # less what runs have refuted and the driver has refused
        self._changing = threading.Lock()
        self._cache = PlanCache(graph, resources.options.cache_dir, resources.weights)

    def compile(
        self,
        samples: Sequence[Sample],
        cause: str,
        generality: Generality = Generality.SPECIAL,
        inputs: Any = None,
    ) -> Executable:
        """Given the inputs of a run, it first tunes what the options ask for."""
        executable, target = self._accepted(samples, generality)
        if inputs is not None and untuned_problems(self.resources, executable.plan):
            self._tune(samples, generality, inputs)
            executable, target = self._accepted(samples, generality)
        return self._added(executable, target, samples, cause)

    def drafts(self) -> list[Draft]:
        """What earlier sessions have compiled."""
        return self._cache.drafts(self.target)

    def adopt(self, draft: Draft, cause: str) -> Executable:
        """Compiles it anew if the driver refuses it."""
        example, target = draft.plan.example, self.target
        generality = Generality(example.generality)
        if draft in self._cache.drafts(target):
            with contextlib.suppress(KernelRefused):
                target = target.with_settings(generality=generality)
                return self._added(self._loaded(draft), target, example.samples, cause)
        return self.compile(example.samples, cause, generality)

    def load(
        self, plan: Plan, packed: Callable[[Weight], Array], stores: Sequence[ProgramStore] = ()
    ) -> Executable:
        if self.resources.options.kernel_profiling:
            plan = plan.unmerged()
        job = current_job()
        programs = self.resources.kernels.request(plan.launches, self.target, stores, job)
        try:  # The driver builds while the weights are packed.
            weights = {w: self.resources.weights.upload(w, packed) for w in plan.weights}
            return Executable(plan, programs(), weights)
        except KeyboardInterrupt:
            job.cancel()
            raise

    def _tune(self, samples: Sequence[Sample], generality: Generality, inputs: Any) -> None:
        stream = self.resources.new_stream(profiles=True)

        def measure(executable: Executable) -> tuple[list[Array], list[int]]:
            stream.prepare(executable, stream.fits(executable, inputs), ())
            return stream.run(inputs, self.graph.output_types), [
                time.nanoseconds for time in stream.take_times()
            ]

        try:
            tune(
                self.resources,
                self.target.with_settings(generality=generality),
                lambda target: self._trial(samples, target),
                measure,
            )
        except KernelRefused as refusal:
            report_fallback("nothing is tuned", refusal)
        except Refuted as refutation:
            self.give_up(refutation)
            self._tune(samples, generality, inputs)

    def give_up(self, refutation: Refuted) -> None:
        """Drops all Plans, since any of them may make these assumptions."""
        assumptions = self.target.settings.assumptions
        left = assumptions & ~refutation.assumptions
        if left == assumptions:
            raise refutation
        logging.getLogger("armnn_ep").warning(
            "armnn_ep: %s, so this session goes on with slower kernels that allow for that.",
            refutation,
        )
        with self._changing:
            self.target = self.target.with_settings(assumptions=left)
            self.executables.clear()

    def fall_back(self, refusal: KernelRefused) -> None:
        """For a driver that would not build or launch a kernel. Raises if nothing simpler is left."""
        with self._changing:
            if not (simpler := self.target.after_refusal(refusal)):
                raise refusal
            self.target = simpler
        report_fallback("simpler ones are tried", refusal)

    def _added(
        self, executable: Executable, target: Target, samples: Sequence[Sample], cause: str
    ) -> Executable:
        executable.origin = notices.origin(self.graph, samples, cause)
        with self._changing:  # A run may have refuted its assumptions meanwhile.
            if target.settings.assumptions == self.target.settings.assumptions:
                self.executables.append(executable)
        self.resources.on_compile(self.graph, samples, target)
        return executable

    def _accepted(
        self, samples: Sequence[Sample], generality: Generality
    ) -> tuple[Executable, Target]:
        while True:
            usual = self.target
            target = usual.with_settings(generality=generality)
            try:
                for draft in self._cache.drafts(usual):
                    if _is_made_for(draft.plan.example, samples, generality):
                        return self._loaded(draft), target
                with noting_reads() as reads:
                    draft, parcel = self._compiled(samples, target)
                if self._calibrated(plan := draft.plan, usual):
                    continue
                if not (failed := failing_families(plan, target, self.resources, self._run)):
                    executable = self._loaded(draft)
                    self._cache.keep(parcel(), reads, usual)
                    return executable, target
                with self._changing:
                    left_out = self.target.settings.without_families | failed
                    self.target = self.target.with_settings(without_families=left_out)
            except KernelRefused as refusal:
                self.fall_back(refusal)

    def _calibrated(self, plan: Plan, target: Target) -> bool:
        """Whether the costs of the Plan's GEMMs have just been corrected."""
        cache_dir, new_stream = self.resources.options.cache_dir, self.resources.new_stream
        if timed := calibrated(plan, target, cache_dir, self.load, new_stream):
            with self._changing:
                self.target = replace(self.target, corrections=timed.corrections)
        return timed is not None

    def _compiled(
        self, samples: Sequence[Sample], target: Target
    ) -> tuple[Draft, Callable[[], Parcel]]:
        job = current_job()
        if job.is_urgent:
            self.resources.device.programs.workers.start(len(self.graph.nodes) // NODES_PER_WORKER)
        elif parcel := compiled_apart(self.graph, samples, target):
            self.compilations += 1
            return parcel.opened(self.resources.weights), lambda: parcel
        plan, constants = compile_plan(self.graph, samples, target, lambda *_: job.check())
        self.compilations += 1
        return Draft.of(plan, constants), lambda: Parcel.of(self.graph, plan, constants)

    def _run(self, graph: Graph, x: Array, target: Target) -> tuple[Plan, Array]:
        """Another graph than the partition's, once."""
        planner, stream = Planner(graph, self.resources), self.resources.new_stream()
        planner.target = target
        executable = planner._loaded(Draft.of(*compile_plan(graph, [Sample(x.shape)], target)))
        with host_tensors([x]) as inputs:
            stream.prepare(executable, stream.fits(executable, inputs), ())
            return executable.plan, stream.run(inputs, graph.output_types)[0]

    def _trial(self, samples: Sequence[Sample], target: Target) -> Executable:
        plan, constants = compile_plan(self.graph, samples, target)
        return self._loaded(Draft.of(plan.unmerged(), constants))

    def _loaded(self, draft: Draft) -> Executable:
        return self.load(draft.plan, lambda weight: pack(weight, draft.content(weight.source)))


def _is_made_for(example: Example, samples: Sequence[Sample], generality: Generality) -> bool:
    with contextlib.suppress(NeedsData):
        return example == Example.of(samples, example.elements, generality)
    return False
