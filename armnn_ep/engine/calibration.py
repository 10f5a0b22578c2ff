"""Corrects guessed costs by timing a few tiles on the device, once for each type of operands.

Each tile multiplies the same sample. Its correction is its time over its cost, scaled so that the
corrections' mean is one, which is what all other tiles keep. They are stored beside the programs.
"""

import contextlib
import hashlib
import json
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from armnn_ep.compiler import compile_plan
from armnn_ep.engine.host_tensors import host_tensors
from armnn_ep.engine.release import code_hash
from armnn_ep.engine.samples import MatMul, exact_matmul
from armnn_ep.ir.errors import ArmNNError, KernelRefused
from armnn_ep.ir.example import Sample
from armnn_ep.ir.graph import Array
from armnn_ep.ir.nests import GemmNest
from armnn_ep.ir.plan import Plan, Weight
from armnn_ep.kernels.gemm.family import GemmShape
from armnn_ep.kernels.gemm.selection import Choice, multiplications_of, ranked
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.executable import Executable
from armnn_ep.runtime.program_stores import CacheFolder
from armnn_ep.runtime.stream import Stream
from armnn_ep.runtime.weights import pack

SECONDS = 4.5  # for all that one Plan needs
TILES, ROUNDS = 6, 5
LEAST_WORK = 2**24  # multiplications of a GEMM that is worth the wait
COLUMNS = K = 512
FEWEST_ROWS, MOST_ROWS = 256, 8192

Corrections: TypeAlias = Mapping[str, float]  # by tile
Load: TypeAlias = Callable[[Plan, Callable[[Weight], Array]], Executable]


def with_stored_corrections(target: Target, cache_dir: Path) -> Target:
    return (
        replace(target, corrections=_stored(target, cache_dir)) if _is_guessed(target) else target
    )


def calibrated(
    plan: Plan, target: Target, cache_dir: Path, load: Load, new_stream: Callable[..., Stream]
) -> Target | None:
    """With corrections for the Plan's large GEMMs. None if it lacks none."""
    types = {family.name: family.operand_type for family in target.gemm_families}
    large = (s for problem, s in plan.choices.items() if multiplications_of(problem) >= LEAST_WORK)
    used = {types[family] for s in large if (family := s.partition("-")[0]) in types}
    if not _is_guessed(target) or used <= target.corrections.keys():
        return None
    stored = _stored(target, cache_dir)  # Another partition or process may have been here.
    missing = sorted(used - stored.keys() - target.corrections.keys())
    end = time.monotonic() + SECONDS
    for done, operand_type in enumerate(missing):
        seconds = (end - time.monotonic()) / (len(missing) - done)
        # A session without memory for the sample keeps its guesses, and leaves it to the next.
        with contextlib.suppress(ArmNNError):
            timing = _Timing(operand_type, target, load, new_stream(profiles=True))
            stored[operand_type] = timing.corrections(seconds)
            CacheFolder(cache_dir).put(_key(target), json.dumps(stored).encode())
    known: dict[str, Corrections] = {kind: {} for kind in used}
    known |= {**target.corrections, **stored}
    return replace(target, corrections=dict(sorted(known.items())))


def _is_guessed(target: Target) -> bool:
    return not target.is_tried and target.device.kind != "cpu"


def _stored(target: Target, cache_dir: Path) -> dict[str, Corrections]:
    return dict(sorted(json.loads(CacheFolder(cache_dir).get(_key(target)) or "{}").items()))


def _key(target: Target) -> str:
    facts = "calibration", code_hash(), target.device.identity, target.name
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _within(seconds: float, items: list[Any]) -> Iterator[Any]:
    """Stops before an item that, if it took as long as the longest so far, would end too late."""
    end, longest = time.monotonic() + seconds, 0.0
    for item in items:
        if (start := time.monotonic()) + longest > end:
            return
        yield item
        longest = max(longest, time.monotonic() - start)


class _Timing:
    def __init__(self, operand_type: str, target: Target, load: Load, stream: Stream) -> None:
        rows = min(max(target.busy_items // 4, FEWEST_ROWS), MOST_ROWS)
        self._sample: MatMul = exact_matmul(operand_type, rows, COLUMNS, K)
        left_out = target.settings.without_families
        self._target = replace(
            target, settings=replace(self._sample.settings, without_families=left_out)
        )
        self._shape, self._load, self._stream = GemmShape(1, rows, COLUMNS, K), load, stream

    def corrections(self, seconds: float) -> Corrections:
        """A tile that fails, or gives other results, gets an infinite one."""
        start, built = time.monotonic(), []
        failed: dict[str, float] = {}
        for choice in _within(0.8 * seconds, self._candidates()):
            if executable := self._checked(choice):
                built.append((choice, executable))
            else:
                failed[choice.schedule.tile] = math.inf
        # They take turns, since a GPU raises its clock as it gets work.
        rounds = _within(start + seconds - time.monotonic(), list(range(ROUNDS)))
        times = [[self._run(each)[1] for _, each in built] for _ in rounds]
        if not times or not built or not all(map(all, times)):  # Some drivers time nothing.
            return failed
        ratios = {
            choice.schedule.tile: min(own)
            / choice.family.cost(choice.schedule, self._shape, self._target)
            for (choice, _), *own in zip(built, *times, strict=True)
        }
        mean = statistics.geometric_mean(ratios.values())
        return failed | {tile: round(ratio / mean, 3) for tile, ratio in ratios.items()}

    def _compiled(self, target: Target, trace: Callable[[str, Any], None] = lambda *_: None) -> Any:
        return compile_plan(self._sample.graph, [Sample(self._sample.a.shape)], target, trace)

    def _candidates(self) -> list[Choice]:
        passes: dict[str, Any] = {}
        self._compiled(self._target, passes.__setitem__)
        nests = (task.nest for bundle in passes["bufferise"].bundles for task in bundle)
        nest = next(nest for nest in nests if isinstance(nest, GemmNest))
        whole = (c for c in ranked(nest, self._shape, self._target) if c.schedule.split_k == 1)
        return list(whole)[:TILES]

    def _checked(self, choice: Choice) -> Executable | None:
        tuned = {choice.problem: choice.schedule.name}
        with contextlib.suppress(KernelRefused):
            plan, constants = self._compiled(self._target.with_settings(tuned=tuned))
            executable = self._load(plan.unmerged(), lambda w: pack(w, constants[w.source].array))
            a, b, last = self._sample.a, self._sample.b, slice(-FEWEST_ROWS // 4, None)
            expected = a[last].astype(float) @ b.astype(float)
            if np.array_equal(np.rint(self._run(executable)[0][last]), expected):
                return executable
        return None

    def _run(self, executable: Executable) -> tuple[Array, int]:
        """The result, and the nanoseconds of the GEMM."""
        with host_tensors([self._sample.a]) as inputs:
            self._stream.prepare(executable, self._stream.fits(executable, inputs), ())
            (result,) = self._stream.run(inputs, self._sample.graph.output_types)
        return result, sum(t.nanoseconds for t in self._stream.take_times() if t.launch.choice)
