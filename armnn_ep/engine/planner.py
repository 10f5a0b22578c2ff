"""Makes a partition's Plans, and keeps the newest."""

import contextlib
import logging
from collections import deque
from collections.abc import Sequence
from typing import Any

from armnn_ep.autotune import tuner
from armnn_ep.autotune.fallbacks import report_fallback
from armnn_ep.autotune.harness import Case
from armnn_ep.autotune.self_test import failing_families
from armnn_ep.autotune.tuner import TRIES, Search
from armnn_ep.compiler.compiled_plan import CompiledPlan
from armnn_ep.engine import build_log
from armnn_ep.engine.session_state import SessionState
from armnn_ep.engine.storage.plan_cache import PlanCache, noting_reads
from armnn_ep.ir.errors import KernelRefused, WrongResults
from armnn_ep.ir.graph import Graph
from armnn_ep.ir.plans.example import Example, Generality, NeedsData, Sample
from armnn_ep.ir.plans.plan import Plan
from armnn_ep.ir.plans.schedule import Problem
from armnn_ep.ir.plans.settings import Switch
from armnn_ep.ir.plans.speculations import SpeculationFailed
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.files import is_writable
from armnn_ep.runtime.replay.executable import Executable
from armnn_ep.runtime.workers.jobs import current_job
from armnn_ep.runtime.workers.threads import Lock

MAX_PLANS = 32


class Planner:
    def __init__(self, graph: Graph, state: SessionState) -> None:
        self.graph, self.state = graph, state
        self.executables: deque[Executable] = deque(maxlen=MAX_PLANS)
        self.compilations = 0
        self.target = state.target  # less the speculations that failed and what the driver refused
        if tuned := state.tuning.schedules:
            flipped = Switch.of(tuned.get(tuner.switches_name(graph, self.target), ""))
            self.target = self.target.with_settings(flipped=flipped)
        self._changing = Lock()
        self._cache = PlanCache(graph, state.options.cache_dir, state.weights, state.tunes_itself)

    def compile(
        self,
        samples: Sequence[Sample],
        cause: str,
        generality: Generality = Generality.SPECIALISED,
        inputs: Any = None,
    ) -> Executable:
        """Given the inputs of a run, it first tunes what the options ask for."""
        executable, target = self._accepted(samples, generality)
        case = Case(self.graph, samples, inputs)
        if inputs is not None and self._tune(executable.plan, case, target):
            return self.compile(samples, cause, generality, inputs)
        return self._added(executable, target, samples, cause)

    def store_ahead(self, samples: Sequence[Sample]) -> None:
        """Fills the caches as `compile` would, but does not start OpenCL."""
        if is_writable(self.state.options.cache_dir) and not self._stored(
            samples, Generality.SPECIALISED
        ):
            with noting_reads() as reads:
                compiled = self.state.compile(self.graph, samples, self.target)
            self.compilations += 1
            self.state.kernels.store_ahead(compiled.plan.launches, self.target, current_job())
            self._cache.keep(compiled, reads, self.target)
            self._cache.read_again()

    def _stored(self, samples: Sequence[Sample], generality: Generality) -> CompiledPlan | None:
        stored = self._cache.plans(self.target)
        return next((c for c in stored if _is_made_for(c.plan.example, samples, generality)), None)

    def cached(self) -> list[CompiledPlan]:
        """What earlier sessions have compiled."""
        return self._cache.plans(self.target)

    def adopt(self, compiled: CompiledPlan, cause: str) -> Executable:
        """Compiles it anew if the driver refuses it."""
        example, target = compiled.plan.example, self.target
        generality = Generality(example.generality)
        if any(each is compiled for each in self._cache.plans(target)):
            with contextlib.suppress(KernelRefused):
                if self.passes_self_tests(compiled.plan, of_all_families=False):
                    target = target.with_settings(generality=generality)
                    executable = self.state.load(self.graph, compiled, target)
                    return self._added(executable, target, example.samples, cause)
        return self.compile(example.samples, cause, generality)

    def trial(self, graph: Graph, samples: Sequence[Sample], target: Target) -> Executable:
        """A Plan that answers no run, for this graph or a part of it."""
        return self.state.load(graph, self.state.compile(graph, samples, target), target)

    def put_first(self, executable: Executable, compiled: CompiledPlan, reads: set[str]) -> None:
        """A Plan that was tuned in the background. It wins where another fits as well."""
        self._cache.keep(compiled, reads, self.target, is_tuned=True)
        with self._changing:
            self.executables.appendleft(executable)

    def drop(self, executable: Executable) -> None:
        with self._changing, contextlib.suppress(ValueError):
            self.executables.remove(executable)

    def passes_self_tests(self, plan: Plan, of_all_families: bool = True) -> bool:
        """If not, later Plans do without the families that failed."""
        bench = self.state, self.state.options.cache_dir, self.target, plan
        if failed := failing_families(*bench, of_all_families):
            with self._changing:
                left_out = self.target.settings.without_families | failed
                self.target = self.target.with_settings(without_families=left_out)
            if self.target.gemm_families[-1].name in failed:
                last = self.target.gemm_families[-1].name
                self.target = self.target.with_settings(without_families=left_out - {last})
                self.fall_back(KernelRefused(str(WrongResults(f"the kernel family {last}"))))
        return not failed

    def _tune(self, plan: Plan, case: Case, target: Target) -> bool:
        """What is below the options' level. Returns whether the Plan is outdated."""
        file, level = self.state.tuning, self.state.options.tuning_level

        def is_wanted(problem: Problem) -> bool:
            return file.levels.get(problem.name, 0) < level

        if not (level and plan.choices):
            return False
        name, cache_dir = tuner.switches_name(self.graph, target), self.state.options.cache_dir
        switches = Switch.NONE if name in file.levels or not target.switches else ~Switch.NONE
        if not (switches or any(map(is_wanted, plan.choices))):
            return False
        search = Search(self.state, case, target, cache_dir, switches, is_wanted, TRIES[level])
        try:
            for share in search.steps():
                self.state.progress(share)
        except SpeculationFailed as failure:
            self.deoptimise(failure)
            return True
        found = {problem.name: s.name for problem, s in plan.choices.items() if is_wanted(problem)}
        if search.gains_on(target):
            found |= {p.name: search.best.settings.tuned.get(p.name, "") for p in search.problems}
            self.target = self.target.with_settings(flipped=search.best.settings.flipped)
        file.keep(found | ({name: self.target.settings.flipped.text} if switches else {}), level)
        return True

    def deoptimise(self, failure: SpeculationFailed) -> None:
        """Drops all Plans, since any of them may rest on these speculations."""
        speculations = self.target.settings.speculations
        left = speculations & ~failure.speculations
        if left == speculations:
            raise failure
        logging.getLogger("armnn_ep").warning(
            "armnn_ep: %s, so this session goes on with slower kernels that allow for that.",
            failure,
        )
        with self._changing:
            self.target = self.target.with_settings(speculations=left)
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
        executable.origin = build_log.origin(self.graph, samples, cause)
        with self._changing:  # Its speculations may have failed meanwhile.
            if target.settings.speculations == self.target.settings.speculations:
                self.executables.append(executable)
        self.state.on_compile(self.graph, samples, target)
        return executable

    def _accepted(
        self, samples: Sequence[Sample], generality: Generality
    ) -> tuple[Executable, Target]:
        while True:
            usual = self.target
            target = usual.with_settings(generality=generality)
            try:
                if compiled := self._stored(samples, generality):
                    if self.passes_self_tests(compiled.plan, of_all_families=False):
                        return self.state.load(self.graph, compiled, target), target
                    continue
                with noting_reads() as reads:
                    compiled = self.state.compile(self.graph, samples, target)
                self.compilations += 1
                if self.passes_self_tests(compiled.plan, of_all_families=False):
                    self._cache.keep(compiled, reads, usual)
                    return self.state.load(self.graph, compiled, target), target
            except KernelRefused as refusal:
                self.fall_back(refusal)


def _is_made_for(example: Example, samples: Sequence[Sample], generality: Generality) -> bool:
    with contextlib.suppress(NeedsData):
        return example == Example.of(samples, example.elements, generality)
    return False
