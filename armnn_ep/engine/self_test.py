"""Hardware that we never saw proves itself.

A kernel family that uses an optional feature must give the generic target's results on a small sample
before a device and driver get to use it. The verdict is kept beside the programs.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from armnn_ep import targets
from armnn_ep.engine.fallbacks import report_fallback
from armnn_ep.engine.release import code_hash
from armnn_ep.engine.resources import Resources
from armnn_ep.engine.samples import Exercise, exact_matmul, exact_reductions
from armnn_ep.ir.errors import ArmNNError, KernelRefused
from armnn_ep.ir.graph import Array, Graph
from armnn_ep.ir.plan import Plan
from armnn_ep.kernels import sub_group_reduction
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.program_stores import CacheFolder

ROWS, COLUMNS, K = 150, 136, 160  # More than one tile on every axis, and parts of others.
_PASSED, _FAILED = b"passed", b"failed"

# Compiles a graph for a target, and runs it on its one input.
Run = Callable[[Graph, Array, Target], tuple[Plan, Array]]


def failing_families(plan: Plan, target: Target, resources: Resources, run: Run) -> set[str]:
    """Of those that the Plan uses."""
    if target.is_tried:
        return set()
    optional: dict[str, Callable[[], Exercise]] = {
        family.name: partial(exact_matmul, family.operand_type, ROWS, COLUMNS, K)
        for family in target.gemm_families
        if family.is_optional
    }
    optional[sub_group_reduction.FAMILY] = exact_reductions
    used = sorted(optional.keys() & _families(plan))
    return {name for name in used if not _passes(name, optional[name], target, resources, run)}


def _families(plan: Plan) -> set[str]:
    gemms = {schedule.partition("-")[0] for schedule in plan.choices.values()}
    return gemms | {launch.name.rpartition("_")[0] for launch in plan.launches}


def _passes(
    family: str, exercise: Callable[[], Exercise], target: Target, resources: Resources, run: Run
) -> bool:
    verdicts = CacheFolder(resources.options.cache_dir)
    facts = "self-test", code_hash(), target.device.identity, target.name, family
    key = hashlib.sha256(repr(facts).encode()).hexdigest()
    if not (verdict := verdicts.get(key)):
        matches = _matches_generic(family, exercise(), target, resources, run)
        verdicts.put(key, verdict := _PASSED if matches else _FAILED)
    if verdict != _PASSED:
        report_fallback("it is left out", f"{family} failed its test on {target.device.name}")
    return verdict == _PASSED


def _matches_generic(
    family: str, exercise: Exercise, target: Target, resources: Resources, run: Run
) -> bool:
    graph, x, settings = exercise.graph, exercise.a, exercise.settings
    generic = targets.target_for(target.device, settings, resources.device.query, "generic")
    _, expected = run(graph, x, generic)
    try:
        alone = replace(settings, preferred_family=family)
        plan, actual = run(graph, x, replace(target, settings=alone))
    except ArmNNError as error:
        if isinstance(error, KernelRefused) and error.group_size:
            raise  # Smaller work-groups may do.
        return False
    # A fault is off by a whole number, whereas sound float16 dot products may be off by a last bit.
    return family in _families(plan) and np.array_equal(np.rint(actual), expected)
