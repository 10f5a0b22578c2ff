"""What the partitions of one session share."""

import functools
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from armnn_ep import targets
from armnn_ep.autotune.tuning_file import TuningFile
from armnn_ep.compiler.compiled_plan import CompiledPlan
from armnn_ep.engine import compile_worker
from armnn_ep.engine.background import Background
from armnn_ep.engine.build_log import BuildLog
from armnn_ep.engine.fallback.cpu_copy import CpuProvider
from armnn_ep.engine.kernel_library import KernelLibrary
from armnn_ep.engine.options import Options, UseCpu
from armnn_ep.engine.storage.plan_cache import read_constant
from armnn_ep.ir.graph import Array, Graph, Value
from armnn_ep.ir.plans.example import Sample
from armnn_ep.ir.plans.plan import Plan, Weight
from armnn_ep.ir.plans.schedule import Problem, Schedule
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.kernels.target import Target
from armnn_ep.runtime import pocl
from armnn_ep.runtime.devices import Device
from armnn_ep.runtime.memory.allocator import PoolAllocator
from armnn_ep.runtime.memory.sources import registered_allocator
from armnn_ep.runtime.memory.weights import Weights, pack
from armnn_ep.runtime.programs.stores import CacheFolder, NetworkFile, ProgramStore
from armnn_ep.runtime.replay.executable import Executable
from armnn_ep.runtime.replay.stream import Stream
from armnn_ep.runtime.replay.watchdog import guess_budget
from armnn_ep.runtime.workers import pool
from armnn_ep.runtime.workers.jobs import current_job

NODES_PER_WORKER = 12  # a guess at how many workers a first Plan will keep busy

# Told of each compilation, once it has succeeded.
OnCompile: TypeAlias = Callable[[Graph, Sequence[Sample], Target], None]


class SessionState:
    def __init__(
        self,
        options: Options,
        device: Device,
        progress: Callable[[float], None],
        on_compile: OnCompile,
        cpu_provider: CpuProvider | None = None,
    ) -> None:
        pool.cap(options.workers)
        if device.is_pocl_cpu:
            pocl.keep_builds_out_of_launches(device.info.driver)
        self.on_compile = on_compile
        self.background, self.build_log = Background(), BuildLog(device.info.name)
        self.on_miss: list[weakref.WeakMethod[Callable[[str], None]]] = []  # one for each partition
        self.options, self.device, self.progress = options, device, progress
        # The tuner needs real inputs.
        self.rebuilds = "wait" if options.tuning_level else options.rebuilds
        # Who answers must not depend on timing where bits must repeat, or the device is studied.
        is_timeless = self.rebuilds != "background" or options.kernel_profiling or options.debug
        self.use_cpu = min(options.use_cpu, UseCpu.IF_WRONG if is_timeless else UseCpu.IF_FASTER)
        self.cpu_provider, self.has_new_verdicts = cpu_provider, False
        source = registered_allocator(options.allocator) if options.allocator else None
        self.stores: list[ProgramStore] = [CacheFolder(options.cache_dir)]
        if options.cached_network_file:
            self.stores.insert(0, NetworkFile(options.cached_network_file))
        self.kernels = KernelLibrary(device.programs, self.stores)
        self.tuning = TuningFile(
            options.tuning_file or options.cache_dir / "tuning.json",
            device.info,
            options.tuning_file is not None,
        )
        settings = Settings(
            options.precision == "fp16",
            options.fast_math,
            options.debug,
            self.tuning.schedules,
        )
        self.target = targets.target_for(device.info, settings, device.query, options.target)
        is_guessed = not self.target.is_tried and device.info.kind != "cpu"
        reads_inputs = cpu_provider is not None  # Otherwise they may be on the device.
        may_tune = options.background_tuning and not is_timeless and reads_inputs
        self.tunes_itself = may_tune and is_guessed
        self.allocator = PoolAllocator(
            device, source, options.memory_limit, self.target.shares_only_its_own_memory
        )
        self.weights = Weights(self.allocator)

    def compile(self, graph: Graph, samples: Sequence[Sample], target: Target) -> CompiledPlan:
        if current_job().is_urgent:
            self.device.programs.start_workers(len(graph.nodes) // NODES_PER_WORKER)
        return compile_worker.wherever_best(compile_worker.compiled, graph, samples, target)

    def search_space(
        self, graph: Graph, samples: Sequence[Sample], target: Target
    ) -> dict[Problem, list[Schedule]]:
        return compile_worker.wherever_best(compile_worker.search_space, graph, samples, target)

    def load(self, graph: Graph, compiled: CompiledPlan, target: Target) -> Executable:
        content = compiled.contents(graph)
        return self.load_packed(compiled.plan, lambda w: pack(w, content(w.source)), target)

    def load_packed(
        self, plan: Plan, packed: Callable[[Weight], Array], target: Target,
        stores: Sequence[ProgramStore] = (),
    ) -> Executable:  # fmt: skip
        if self.options.kernel_profiling:
            plan = plan.unmerged()
        job, weights = current_job(), {}
        programs = self.kernels.request(plan.launches, target, stores, job)
        for weight in plan.weights:  # The driver builds meanwhile.
            job.check()
            weights[weight] = self.weights.upload(weight, packed)
        return Executable(plan, programs(), weights)

    def new_stream(self, profiles: bool = False) -> Stream:
        budget = guess_budget(self.device, self.target.unit.multiply_adds, self.target.busy_items)
        checks_events = not self.target.finish_reports_failures
        return Stream(
            self.allocator, budget, checks_events, self.target.hides_killed_jobs, profiles
        )

    def keep_constant(self, value: Value, content: Array) -> None:
        self._redirect(value, self.weights.add(f"weight:{value.name}", content))

    def keep_in_file(self, value: Value, file: Path, offset: int) -> None:
        name = f"weight:{value.name}"
        self._redirect(value, self.weights.add_from_file(name, file, offset, *value.stored_form))

    def _redirect(self, value: Value, source: str) -> None:
        value.source = source
        # Weakly, or the compiler's garbage would keep device memory until Python collects it.
        value.load = functools.partial(read_constant, weakref.proxy(self.weights), value.source)
