"""Decides who answers a run, and has the device's Plans built, checked and raced meanwhile."""

import functools
import logging
from collections.abc import Sequence
from typing import Any

from armnn_ep.engine.dispatcher import Dispatcher, Fit
from armnn_ep.engine.fallback import race
from armnn_ep.engine.fallback.audit import Audit
from armnn_ep.engine.fallback.cpu_copy import CpuCopy
from armnn_ep.engine.fallback.routing import ASK_PYTHON, ON_CPU, ON_DEVICE, SIZE_CLASSES, Routing
from armnn_ep.engine.fallback.standings import Standings
from armnn_ep.engine.fallback.verdicts import Verdicts
from armnn_ep.engine.options import UseCpu
from armnn_ep.engine.planner import Planner
from armnn_ep.ir.errors import ArmNNError, InvalidInput, KernelRefused, NoDevice, WrongResults
from armnn_ep.ir.graph import Array
from armnn_ep.ir.plans.plan import Plan
from armnn_ep.runtime.replay.host_tensors import arrays_of, host_tensors
from armnn_ep.runtime.replay.stream import Stream
from armnn_ep.runtime.workers.jobs import current_job
from armnn_ep.runtime.workers.threads import Lock

BUILDING, SLOWER = "kernels were being built and checked", "the device is slower"
FAILED, WRONG = "the device failed", "the device gives wrong results"
MAX_WALKOVER_CLASS = 18  # No larger inputs are even read in that time.


class Arbiter:
    def __init__(self, planner: Planner, dispatcher: Dispatcher, routing: Routing) -> None:
        graph, state = planner.graph, planner.state
        self._planner, self._dispatcher, self._state = planner, dispatcher, state
        self.routing, self.cpu = routing, CpuCopy(graph, state.cpu_provider, routing)
        self.verdicts = Verdicts(graph.nodes, state.target, state.options.cache_dir)
        if state.options.tuning_level:
            self.verdicts.forget_races()
        self._audit = Audit(planner, self.cpu, self.verdicts)
        self._standings = Standings(self.verdicts)
        self._checking = Lock()
        self._failed = set(SIZE_CLASSES if self.verdicts.fault else ())
        self._pending: set[int] = set()  # size classes with a task in the background
        self._publish()

    @property
    def waits(self) -> bool:
        """Whether a run waits for a build."""
        return self._state.use_cpu < UseCpu.WHILE_BUILDING or not self.cpu.is_possible

    def open_ahead(self) -> None:
        """While the session is created, as the CPU provider itself would."""
        if self._failed or (not self.waits and (self.verdicts.is_cold or self._has_lost)):
            self.cpu.open()

    def answers_before_opening(self, inputs: Any, size_class: int) -> bool:
        """Whether the CPU provider takes this run, while the background starts OpenCL if it is needed."""
        if self.waits or not self.verdicts.is_cold or not self.cpu.open():
            return False
        self._dispatcher.note(inputs)
        self._publish()
        self.routing.native.routes[size_class] = ON_CPU
        if size_class not in self.verdicts.races:
            self.routing.causes.add(BUILDING)
        if self._needs_race(size_class) or not self._cpu_leads(size_class):
            self._start_task(inputs, size_class)
        return True

    def route(self, stream: Stream, inputs: Any, size_class: int) -> int:
        """Gives the stream a checked Plan, or else opens the CPU provider's session."""
        self._dispatcher.note(inputs)
        if self.routing.native.review_at or not self.cpu.is_possible:
            self._publish()
        try:
            if size_class in self._failed and self.cpu.open():
                return ON_CPU
            is_bound = not self.waits and self._bind_without_waiting(stream, inputs, size_class)
            if not is_bound and not self.waits and self.cpu.open():
                return ON_CPU
            if not is_bound:
                self._wait(stream, inputs, size_class)
        except ArmNNError as error:
            self.after_failure(error, size_class)
            return ON_CPU
        self.close_if_idle()
        return ON_DEVICE

    def after_failure(self, error: ArmNNError, size_class: int) -> None:
        """Leaves such runs to the CPU provider, or else raises the error."""
        lacks_kernels = isinstance(error, WrongResults | KernelRefused | NoDevice)
        if isinstance(error, InvalidInput) or (self.waits and not lacks_kernels):
            raise error
        if not self.cpu.open():
            raise error
        if not self._failed:
            logging.getLogger("armnn_ep").warning(
                "armnn_ep: the CPU provider answers for a partition, in place of %s: %s.",
                self._state.device.info.name,
                error,
            )
        self._failed.update(SIZE_CLASSES if lacks_kernels else [size_class])
        self._publish()

    def after_tuning(self, plan: Plan) -> None:
        """The Plan gave a checked one's outputs. It may win where that one lost."""
        self.verdicts.keep_right(plan)
        if self._has_lost:
            self.verdicts.forget_races()
            self._publish()

    def close_if_idle(self) -> None:
        if not (self._pending or ON_CPU in self.routing.native.routes):
            self.cpu.close()

    def _wait(self, stream: Stream, inputs: Any, size_class: int) -> None:
        dispatcher = self._dispatcher
        if self.verdicts.fault:
            raise WrongResults(self.verdicts.fault)
        # Otherwise the Plan that answers must not depend on which ones have been checked.
        checks_later = self._state.rebuilds == "background" and self.cpu.is_possible
        fit = dispatcher.best(stream, inputs, self._audit.trusts) if checks_later else None
        while not (fit and self._admits(fit, inputs)):
            fit = dispatcher.wait_for(stream, inputs)
        dispatcher.bind(stream, fit)
        if fit.dispatch_score and checks_later and self.cpu.is_possible:
            self._queue(stream, inputs, size_class, fit)
        elif fit.dispatch_score:
            dispatcher.improve(stream, inputs, fit)

    def _bind_without_waiting(self, stream: Stream, inputs: Any, size_class: int) -> bool:
        """Returns whether the device can answer, and should."""
        native, is_lost, fit = self.routing.native, self._cpu_leads(size_class), None
        if not is_lost:
            fit = self._dispatcher.ready(stream, inputs, self._audit.trusts, self.verdicts.is_right)
        if fit:
            self._dispatcher.bind(stream, fit)
        # Set first, since a task that ends at once sets it again.
        is_served = fit or (not is_lost and native.runs[size_class][ON_DEVICE])
        native.routes[size_class] = ON_DEVICE if is_served else ON_CPU
        if not (fit or self.cpu.open()):
            self._publish()
            return False
        if not fit and size_class not in self.verdicts.races:
            self.routing.causes.add(BUILDING)
        if self._needs_race(size_class) or not is_lost:
            self._queue(stream, inputs, size_class, fit)
        return bool(fit)

    def _admits(self, fit: Fit, inputs: Any) -> bool:
        with current_job().holding(self._checking):
            is_current = fit.executable in self._planner.executables
            return is_current and self._audit.admits(fit.executable, fit.registers, inputs)

    # The background

    def _queue(self, stream: Stream, inputs: Any, size_class: int, fit: Fit | None) -> None:
        """A task for these inputs, if there is anything to build, check or time."""
        if size_class in self._pending:
            return
        best = self._dispatcher.best(stream, inputs)
        is_unchecked = best and not self._audit.trusts(best.executable)
        may_build = (not fit or fit.dispatch_score) and self._dispatcher.may_improve
        if is_unchecked or may_build or (best and self._needs_race(size_class)):
            self._start_task(inputs, size_class)

    def _start_task(self, inputs: Any, size_class: int) -> None:
        if size_class not in self._pending | self._failed:
            self._pending.add(size_class)
            arrays = [a.copy() for a in arrays_of(inputs, self._planner.graph.input_types)]
            work = functools.partial(self._settle, arrays, size_class)
            self._dispatcher.in_background(work, work)

    def _settle(self, arrays: Sequence[Array], size_class: int) -> None:
        try:
            self._build_check_and_race(arrays, size_class)
        except InvalidInput as error:
            if not self.waits and self.cpu.run(arrays) is not None:  # It is no bad request.
                self.after_failure(ArmNNError(str(error)), size_class)
        except ArmNNError as error:
            self.after_failure(error, size_class)
        except Exception:
            if not self.waits:  # Or every run would start this task again.
                self._failed.add(size_class)
            raise
        finally:
            self._pending.remove(size_class)
            self._publish()
            self._state.has_new_verdicts = True
            self.close_if_idle()
            self._state.allocator.release_pool()

    def _build_check_and_race(self, arrays: Sequence[Array], size_class: int) -> None:
        if size_class in self._failed:
            return
        self.cpu.forget_false_shapes([array.shape for array in arrays])
        if self._needs_race(size_class) and size_class <= MAX_WALKOVER_CLASS:
            cpu = self.cpu.open()
            if cpu and (result := race.walkover(cpu.timer(arrays))):
                return self._standings.keep(size_class, result)
        stream, inputs = self._state.new_stream(), host_tensors(arrays)
        while (fit := self._dispatcher.improved(stream, inputs)) and not self._admits(fit, inputs):
            pass
        if not fit:
            return
        self._dispatcher.announce(fit.executable)
        if self._needs_race(size_class) and (cpu := self.cpu.open()):
            stream.add(fit.executable, inputs)
            on_device = stream.timer(inputs, self._planner.graph.output_types)
            result = race.race(on_device, cpu.timer(arrays), self.verdicts.races.get(size_class))
            self._standings.keep(size_class, result)

    # What is settled

    @property
    def _is_racing(self) -> bool:
        return self._state.use_cpu == UseCpu.IF_FASTER and self.cpu.is_possible

    @property
    def _has_lost(self) -> bool:
        return self._is_racing and any(each.cpu_wins for each in self.verdicts.races.values())

    def _cpu_leads(self, size_class: int) -> bool:
        return self._is_racing and self._standings.cpu_leads(size_class)

    def _needs_race(self, size_class: int) -> bool:
        return self._is_racing and self._standings.needs_race(size_class)

    def _publish(self) -> None:
        """Tells C, so that only the other runs ask."""
        self.routing.native.review_at = self._standings.next_review()
        if self._failed or self._has_lost:
            failure = WRONG if self.verdicts.fault else FAILED
            self.routing.causes.add(failure if self._failed else SLOWER)
        self.routing.native.routes = list(map(self._settled_route, SIZE_CLASSES))

    def _settled_route(self, size_class: int) -> int:
        if size_class in self._failed:
            return ON_CPU
        if self._needs_race(size_class):
            return ASK_PYTHON
        return ON_CPU if self._cpu_leads(size_class) else ON_DEVICE
