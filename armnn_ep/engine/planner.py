"""Makes a partition's Plans, and keeps the newest."""

import logging
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from armnn_ep.compiler import compile_plan
from armnn_ep.compiler.lowering import Sample
from armnn_ep.engine.fallbacks import report_fallback
from armnn_ep.engine.host_tensors import host_tensors
from armnn_ep.engine.resources import Resources
from armnn_ep.engine.self_test import failing_families
from armnn_ep.engine.tuner import tune, untuned_problems
from armnn_ep.ir.assumptions import Refuted
from armnn_ep.ir.errors import KernelRefused
from armnn_ep.ir.graph import Array, Graph
from armnn_ep.ir.plan import Plan, Weight
from armnn_ep.ir.tensors import Constant
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.executable import Executable
from armnn_ep.runtime.jobs import current_job
from armnn_ep.runtime.program_stores import ProgramStore
from armnn_ep.runtime.weights import pack

MOST_PLANS = 32


class Planner:
    def __init__(self, graph: Graph, resources: Resources) -> None:
        self.graph, self.resources = graph, resources
        self.executables: deque[Executable] = deque(maxlen=MOST_PLANS)
        self.compilations = 0
        self.target = resources.target  # less what runs have refuted and the driver has refused

    def compile(self, samples: Sequence[Sample], inputs: Any = None) -> None:
        """Given the inputs of a run, it first tunes what the options ask for."""
        self.compilations += 1
        executable = self._accepted(samples)
        if inputs is not None and untuned_problems(self.resources, executable.plan):
            self._tune(samples, inputs)
            executable = self._accepted(samples)
        self.executables.append(executable)
        self.resources.on_compile(self.graph, samples, self.target)

    def load(
        self, plan: Plan, packed: Callable[[Weight], Array], stores: Sequence[ProgramStore] = ()
    ) -> Executable:
        if self.resources.options.kernel_profiling:
            plan = plan.unmerged()
        used = [
            *(a for launch in plan.launches for a in launch.arguments),
            *(port.memory for port in plan.ports),
        ]
        job = current_job()
        programs = self.resources.kernels.request(plan.launches, self.target, stores, job)
        try:  # The driver builds while the weights are packed.
            weights = {
                w: self.resources.weights.upload(w, packed) for w in used if isinstance(w, Weight)
            }
            return Executable(plan, programs(), weights)
        except KeyboardInterrupt:
            job.cancel()
            raise

    def _tune(self, samples: Sequence[Sample], inputs: Any) -> None:
        stream = self.resources.new_stream(profiles=True)

        def measure(executable: Executable) -> tuple[list[Array], list[int]]:
            stream.prepare(executable, stream.fits(executable, inputs), ())
            return stream.run(inputs, self.graph.output_types), [
                time.nanoseconds for time in stream.take_times()
            ]

        try:
            tune(
                self.resources,
                self.target,
                lambda target: self._trial(samples, target),
                measure,
            )
        except KernelRefused as refusal:
            report_fallback("nothing is tuned", refusal)
        except Refuted as refutation:
            self.give_up(refutation)
            self._tune(samples, inputs)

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
        self.target = self.target.with_settings(assumptions=left)
        self.executables.clear()

    def fall_back(self, refusal: KernelRefused) -> None:
        """For a driver that would not build or launch a kernel. Raises if nothing simpler is left."""
        if not (simpler := self.target.after_refusal(refusal)):
            raise refusal
        report_fallback("simpler ones are tried", refusal)
        self.target = simpler

    def _accepted(self, samples: Sequence[Sample]) -> Executable:
        while True:
            try:
                plan, constants = compile_plan(self.graph, samples, self.target)
                if not (failed := failing_families(plan, self.target, self.resources, self._run)):
                    return self._loaded(plan, constants)
                left_out = self.target.settings.without_families | failed
                self.target = self.target.with_settings(without_families=left_out)
            except KernelRefused as refusal:
                self.fall_back(refusal)

    def _run(self, graph: Graph, x: Array, target: Target) -> tuple[Plan, Array]:
        """Another graph than the partition's, once."""
        planner, stream = Planner(graph, self.resources), self.resources.new_stream()
        planner.target = target
        executable = planner._loaded(*compile_plan(graph, [Sample(x.shape)], target))
        with host_tensors([x]) as inputs:
            stream.prepare(executable, stream.fits(executable, inputs), ())
            return executable.plan, stream.run(inputs, graph.output_types)[0]

    def _trial(self, samples: Sequence[Sample], target: Target) -> Executable:
        plan, constants = compile_plan(self.graph, samples, target)
        return self._loaded(plan.unmerged(), constants)

    def _loaded(self, plan: Plan, constants: Mapping[str, Constant]) -> Executable:
        return self.load(plan, lambda weight: pack(weight, constants[weight.source].take()))
