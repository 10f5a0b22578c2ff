"""Corrects guessed costs by timing a few tiles on the device, once for each type of operands.

Each tile multiplies the same sample. Its correction is its time over its cost, scaled so that the
corrections' mean is one, which is what all other tiles keep.
"""

import contextlib
import math
import statistics
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from armnn_ep.autotune import results, samples
from armnn_ep.autotune.harness import Failure, Session, measure
from armnn_ep.autotune.results import Result
from armnn_ep.autotune.self_test import for_samples
from armnn_ep.compiler import compile_plan
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graphs.nests import GemmNest
from armnn_ep.ir.plans.plan import Plan
from armnn_ep.kernels.gemm.family import GemmShape
from armnn_ep.kernels.gemm.selection import ranked
from armnn_ep.kernels.target import Target

SECONDS = 4.5  # for all that one Plan needs
TILES, ROUNDS = 6, 5
MIN_WORK = 2**24  # multiplications of a GEMM that is worth the wait
COLUMNS = K = 512
MIN_ROWS, MAX_ROWS = 256, 8192
_SAMPLE = "tiles of "  # and a type of operands


def with_stored_corrections(target: Target, cache_dir: Path) -> Target:
    table = results.read(cache_dir, target) if _is_guessed(target) else {}
    rows = {name.removeprefix(_SAMPLE): table[name] for name in table if name.startswith(_SAMPLE)}
    known = {**target.corrections, **{kind: _corrections(row) for kind, row in rows.items()}}
    return replace(target, corrections=dict(sorted(known.items())))


def calibrated(session: Session, cache_dir: Path, target: Target, plan: Plan) -> Target | None:
    """With corrections for the Plan's large GEMMs. None if it lacks none."""
    types = {family.name: family.operand_type for family in target.gemm_families}
    large = (s for problem, s in plan.choices.items() if math.prod(problem.shape) >= MIN_WORK)
    used = {types[schedule.family] for schedule in large if schedule.family in types}
    if not _is_guessed(target) or used <= target.corrections.keys():
        return None
    target = with_stored_corrections(target, cache_dir)  # Another process may have been here.
    known, end = dict(target.corrections), time.monotonic() + SECONDS
    for left, kind in reversed(list(enumerate(sorted(used - known.keys()), 1))):
        known[kind] = {}
        # A session without memory for the sample keeps its guesses, and leaves it to the next.
        with contextlib.suppress(ArmNNError):
            row = _timed_tiles(session, target, kind, (end - time.monotonic()) / left)
            results.keep(cache_dir, target, _SAMPLE + kind, row)
            known[kind] = _corrections(row)
    return replace(target, corrections=dict(sorted(known.items())))


def _is_guessed(target: Target) -> bool:
    return not target.is_tried and target.device.kind != "cpu"


def _timed_tiles(session: Session, target: Target, kind: str, seconds: float) -> dict[str, Result]:
    rows = min(max(target.busy_items // 4, MIN_ROWS), MAX_ROWS)
    case, target = samples.gemms(kind, [(rows, COLUMNS, K)]), for_samples(target, kind)
    passes: dict[str, Any] = {}
    compile_plan(case.graph, case.samples, target, passes.__setitem__)
    nests = (task.nest for bundle in passes["bufferise"].bundles for task in bundle)
    nest = next(nest for nest in nests if isinstance(nest, GemmNest))
    candidates = ranked(nest, GemmShape(1, rows, COLUMNS, K), target)
    tiles = [each for each in candidates if each.choice.schedule.split_k == 1][:TILES]
    targets = [target.with_settings(tuned={p.name: s.name}) for (p, s), _, _ in tiles]
    return {
        tile.choice.schedule.tile: Result(outcome.kind)
        if isinstance(outcome, Failure)
        else Result("right", sum(outcome.gemms.values()), tile.microseconds)
        for tile, outcome in zip(
            tiles, measure(session, case, targets, ROUNDS, seconds), strict=False
        )
    }


def _corrections(row: Mapping[str, Result]) -> dict[str, float]:
    """A tile that failed gets an infinite one."""
    ratios = {tile: r.microseconds / r.estimate for tile, r in row.items() if r.verdict == "right"}
    factors = dict.fromkeys(row.keys() - ratios.keys(), math.inf)
    if ratios and all(ratios.values()):  # Some drivers time nothing.
        mean = statistics.geometric_mean(ratios.values())
        factors |= {tile: round(ratio / mean, 3) for tile, ratio in ratios.items()}
    return dict(sorted(factors.items()))
