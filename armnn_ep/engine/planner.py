"""Makes a partition's Plans, and keeps the newest."""

import contextlib
import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from armnn_ep.autotune.calibration import calibrated
from armnn_ep.autotune.fallbacks import report_fallback
from armnn_ep.autotune.harness import Case
from armnn_ep.autotune.self_test import failing_families
from armnn_ep.autotune.tuner import tune, tune_switches
from armnn_ep.compiler import compile_plan
from armnn_ep.compiler.compiled_plan import CompiledPlan
from armnn_ep.engine import build_log
from armnn_ep.engine.compile_worker import compiled_apart
from armnn_ep.engine.session_state import SessionState
from armnn_ep.engine.storage.plan_cache import PlanCache, noting_reads
from armnn_ep.ir.errors import KernelRefused, WrongResults
from armnn_ep.ir.graph import Graph, fingerprint
from armnn_ep.ir.plans.example import Example, Generality, NeedsData, Sample
from armnn_ep.ir.plans.plan import Plan
from armnn_ep.ir.plans.settings import Switch
from armnn_ep.ir.plans.speculations import SpeculationFailed
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.replay.executable import Executable
from armnn_ep.runtime.workers.jobs import current_job
from armnn_ep.runtime.workers.threads import Lock

MAX_PLANS = 32
NODES_PER_WORKER = 12  # a guess at how many workers a first Plan will keep busy


class Planner:
    def __init__(self, graph: Graph, state: SessionState) -> None:
        self.graph, self.state = graph, state
        self.executables: deque[Executable] = deque(maxlen=MAX_PLANS)
        self.compilations = 0
        self.target = state.target  # less the speculations that failed and what the driver refused
        if state.tuning.schedules and (names := state.tuning.schedules.get(self._switches_name)):
            flipped = [each.value for each in Switch if str(each.name).lower() in names.split()]
            self.target = self.target.with_settings(flipped=Switch(sum(flipped)))
        self._changing = Lock()
        self._cache = PlanCache(graph, state.options.cache_dir, state.weights)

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

    def cached(self) -> list[CompiledPlan]:
        """What earlier sessions have compiled."""
        return self._cache.plans(self.target)

    def adopt(self, compiled: CompiledPlan, cause: str) -> Executable:
        """Compiles it anew if the driver refuses it."""
        example, target = compiled.plan.example, self.target
        generality = Generality(example.generality)
        if any(each is compiled for each in self._cache.plans(target)):
            with contextlib.suppress(KernelRefused):
                target = target.with_settings(generality=generality)
                executable = self.state.load(self.graph, compiled, target)
                return self._added(executable, target, example.samples, cause)
        return self.compile(example.samples, cause, generality)

    def trial(self, graph: Graph, samples: Sequence[Sample], target: Target) -> Executable:
        """A Plan that answers no run, for this graph or a part of it."""
        return self.state.load(graph, self._compiled(graph, samples, target), target)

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

    @cached_property
    def _switches_name(self) -> str:
        """Of the tuning file's entry for this partition."""
        precision = "relaxed" if self.state.target.settings.is_relaxed else "exact"
        return f"switches {self.state.target.name} {precision} {fingerprint(self.graph.nodes)[:16]}"

    def _tune(self, plan: Plan, case: Case, target: Target) -> bool:
        """The problems that are below the options' level. Returns whether the Plan is outdated."""
        file, level = self.state.tuning, self.state.options.tuning_level
        if level and plan.choices and target.switches and self._switches_name not in file.levels:
            flipped = tune_switches(self.state, case, target, self.state.progress)
            file.keep({self._switches_name: " ".join(str(s.name).lower() for s in flipped)}, level)
            self.target = self.target.with_settings(flipped=flipped)
            return True
        if not (wanted := {each for each in plan.choices if file.levels.get(each.name, 0) < level}):
            return False
        try:
            schedules = tune(self.state, case, target, wanted, level, self.state.progress)
        except SpeculationFailed as failure:
            self.deoptimise(failure)
            return True
        file.keep(schedules, level)
        return bool(schedules)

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
                for compiled in self._cache.plans(usual):
                    if _is_made_for(compiled.plan.example, samples, generality):
                        return self.state.load(self.graph, compiled, target), target
                with noting_reads() as reads:
                    compiled = self._compiled(self.graph, samples, target)
                self.compilations += 1
                if not self._learns_from_device(compiled.plan, usual):
                    self._cache.keep(compiled, reads, usual)
                    return self.state.load(self.graph, compiled, target), target
            except KernelRefused as refusal:
                self.fall_back(refusal)

    def _learns_from_device(self, plan: Plan, target: Target) -> bool:
        """Whether a family of the Plan's has just failed its self-test, or had its costs corrected."""
        if not self.passes_self_tests(plan, of_all_families=False):
            return True
        if timed := calibrated(self.state, self.state.options.cache_dir, target, plan):
            with self._changing:
                self.target = replace(self.target, corrections=timed.corrections)
        return bool(timed)

    def _compiled(self, graph: Graph, samples: Sequence[Sample], target: Target) -> CompiledPlan:
        job = current_job()
        if job.is_urgent:
            self.state.device.programs.start_workers(len(graph.nodes) // NODES_PER_WORKER)
        compiled = None if job.is_urgent else compiled_apart(graph, samples, target)
        return compiled or CompiledPlan.of(
            graph, *compile_plan(graph, samples, target, lambda *_: job.check())
        )


def _is_made_for(example: Example, samples: Sequence[Sample], generality: Generality) -> bool:
    with contextlib.suppress(NeedsData):
        return example == Example.of(samples, example.elements, generality)
    return False
