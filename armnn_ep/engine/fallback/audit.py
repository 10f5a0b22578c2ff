"""Checks each Plan on a real run's inputs, and finds simpler kernels for one that is wrong.

A small difference can grow through a model, so outputs that differ prove nothing yet. Each kernel is
then judged alone: the CPU provider runs its nodes on the very tensors that the kernel read.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armnn_ep import targets
from armnn_ep.autotune.fallbacks import report_fallback
from armnn_ep.engine.fallback.cpu_copy import CpuCopy
from armnn_ep.engine.fallback.verdicts import Verdicts
from armnn_ep.engine.planner import Planner
from armnn_ep.ir.errors import ArmNNError, KernelRefused, WrongResults
from armnn_ep.ir.graph import Array, Graph, Value
from armnn_ep.ir.plans.example import Generality
from armnn_ep.ir.plans.plan import Plan
from armnn_ep.ir.plans.speculations import Speculation, SpeculationFailed
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.replay.executable import Executable
from armnn_ep.runtime.replay.host_tensors import arrays_of, host_tensors, samples_of
from armnn_ep.verify import gross_faults
from armnn_ep.verify.gross_faults import Tensors

MAX_SETTINGS = 64  # A tensor this small may hold sizes, not data.
MAX_NAMED = 4  # nodes


class Audit:
    def __init__(self, planner: Planner, cpu: CpuCopy, verdicts: Verdicts) -> None:
        self._planner, self._cpu, self._verdicts = planner, cpu, verdicts
        self._state, self._graph = planner.state, planner.graph
        if verdicts.simplification:
            step, families = verdicts.simplification
            planner.target = list(self._simpler_targets(families))[: step + 1][-1]

    def trusts(self, executable: Executable) -> bool:
        executable.is_checked = executable.is_checked or self._verdicts.is_right(executable.plan)
        return executable.is_checked

    def admits(self, executable: Executable, registers: Any, inputs: Any) -> bool:
        """If not, the Plan is gone and the next one will differ. Raises if no kernels are right."""
        if self.trusts(executable):
            return True
        try:
            executable.is_checked = self._check(executable, registers, inputs)
        except SpeculationFailed as failure:
            self._planner.deoptimise(failure)
        except KernelRefused as refusal:
            self._planner.fall_back(refusal)
        if not executable.is_checked:
            self._planner.drop(executable)
        return executable.is_checked

    def _check(self, executable: Executable, registers: Any, inputs: Any) -> bool:
        graph, plan = self._graph, executable.plan
        if _may_update_in_place(plan, registers, inputs):
            self._cpu.rule_out("a cache may be updated in place")
        if not self._cpu.is_possible:
            return self._planner.passes_self_tests(plan)
        arrays = list(map(lively, arrays_of(inputs, graph.input_types)))
        known = dict(zip(graph.inputs, arrays, strict=True))
        actual = self._on_device(executable, graph, known)
        if (expected := self._cpu.run(arrays)) is None:
            return self._planner.passes_self_tests(plan)
        if not gross_faults.agree(graph, actual, expected, self._is_relaxed):
            known, faulty = self._first_fault(plan, known, actual)
            if faulty:
                self._simplify(plan, faulty, known)
                return False
        self._verdicts.keep_right(plan)
        return True

    def _first_fault(
        self, plan: Plan, inputs: Tensors, actual: Tensors
    ) -> tuple[Tensors, Graph | None]:
        """The tensors that the device stored, and the nodes of the first kernel that is wrong."""
        graph, generality = self._graph, Generality(plan.example.generality)
        target = self._planner.target.with_settings(generality=generality, debug=True)
        try:
            keeping = self._planner.trial(graph, plan.example.samples, target)
            stored = self._on_device(keeping, graph, inputs)
        except ArmNNError:  # Memory may be short for all tensors at once.
            stored = {}
        for part in gross_faults.segments(graph, known := inputs | stored):
            if self._is_wrong(part, known):
                return known, part
        # A race between work-items need not show twice.
        again = [stored[value] for value in graph.outputs if stored]
        is_same = stored and gross_faults.agree(graph, actual, again, self._is_relaxed)
        return inputs, None if is_same or not self._is_wrong(graph, inputs | actual) else graph

    def _simplify(self, plan: Plan, faulty: Graph, known: Tensors) -> None:
        """Tries each simpler target on the faulty nodes alone, which are quick to build."""
        step, families = self._verdicts.simplification or (-1, [])
        labels = {node.label for node in faulty.nodes}
        used = {each.family for each in plan.unmerged().launches if labels & set(each.nodes)}
        suspects = sorted({*families, *used} - {self._planner.target.gemm_families[-1].name})
        for number, target in enumerate(self._simpler_targets(suspects)):
            is_new = number > step or (number == step and suspects != families)
            results = self._alone(faulty, known, target) if is_new else None
            if results and not self._is_wrong(faulty, known | results):
                report_fallback("simpler ones are used", f"wrong results of {_named(faulty)}")
                self._planner.target = target
                return self._verdicts.keep_simplification(number, suspects)
        self._verdicts.keep_fault(_named(self._culprit(faulty, known)))
        raise WrongResults(self._verdicts.fault)

    def _simpler_targets(self, families: Sequence[str]) -> Iterator[Target]:
        state = self._state
        first = state.target.with_settings(without_families=frozenset(families), tuned={})
        yield first
        first = first.with_settings(speculations=Speculation(0))
        generic = targets.target_for(first.device, first.settings, state.device.query, "generic")
        generic = generic.with_settings(
            without_families=frozenset(families) - {generic.gemm_families[-1].name}
        )
        for start in (first, generic):
            target: Target | None = start
            while target:
                yield target
                target = target.without_a_feature()

    def _culprit(self, faulty: Graph, known: Tensors) -> Graph:
        """The one node of a kernel's that is wrong, if it is wrong by itself too."""
        exposed = replace(faulty, outputs=[v for n in faulty.nodes for v in n.outputs if v])
        is_small = len(faulty.nodes) < len(self._graph.nodes) or len(faulty.nodes) <= MAX_SETTINGS
        results = self._alone(exposed, known, self._planner.target) if is_small else None
        parts = gross_faults.segments(faulty, known := known | results) if results else ()
        return next((part for part in parts if self._is_wrong(part, known)), faulty)

    def _alone(self, part: Graph, known: Tensors, target: Target) -> Tensors | None:
        samples = samples_of([known[value] for value in part.inputs])
        try:
            return self._on_device(self._planner.trial(part, samples, target), part, known)
        except ArmNNError:
            return None

    def _on_device(self, executable: Executable, graph: Graph, known: Tensors) -> Tensors:
        """The outputs, and any other values that the Plan keeps."""
        stream, inputs = self._state.new_stream(), host_tensors([known[v] for v in graph.inputs])
        stream.add(executable, inputs)
        outputs = dict(zip(graph.outputs, stream.run(inputs, graph.output_types), strict=True))
        values: dict[str, Value] = {value.name: value for value in graph.values}
        kept = stream.intermediates(executable)
        return {values[each.value]: data for each, data in kept if each.value} | outputs

    def _is_wrong(self, part: Graph, known: Tensors) -> bool:
        cpu = self._state.cpu_provider
        assert cpu
        return gross_faults.is_wrong(
            part, known, self._is_relaxed, lambda graph: cpu.open(graph, is_literal=True).run
        )

    @property
    def _is_relaxed(self) -> bool:
        return self._state.target.settings.is_relaxed


def _may_update_in_place(plan: Plan, registers: Any, inputs: Any) -> bool:
    """Only a cache that does not grow can be."""
    caches = ((inputs[each.update[0]], each.shape) for each in plan.outputs if each.update)
    return any(
        list(past.shape[0 : past.rank]) == [registers[size] for size in shape]
        for past, shape in caches
    )


def lively(array: Array) -> Array:
    """Programs warm up on zeros, which most faults get right."""
    if array.dtype.kind != "f" or array.size <= MAX_SETTINGS or array.any():
        return array
    return np.asarray(np.random.default_rng(0).random(array.shape, np.float32), array.dtype)


def _named(part: Graph) -> str:
    labels = [node.label for node in part.nodes]
    return ", ".join(["..."] * (len(labels) > MAX_NAMED) + labels[-MAX_NAMED:])
