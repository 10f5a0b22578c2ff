"""Hardware that we never saw proves itself.

A GEMM family that uses an optional feature must give the generic target's results on a small sample
before a device and driver get to use it. The verdict is kept beside the programs.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from armnn_ep import targets
from armnn_ep.engine.fallbacks import report_fallback
from armnn_ep.engine.release import code_hash
from armnn_ep.engine.resources import Resources
from armnn_ep.engine.samples import exact_matmul
from armnn_ep.ir.errors import ArmNNError, KernelRefused
from armnn_ep.ir.graph import Array, Graph
from armnn_ep.ir.plan import Plan
from armnn_ep.kernels.gemm.family import GemmFamily
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.program_stores import CacheFolder

ROWS, COLUMNS, K = 150, 136, 160  # More than one tile on every axis, and parts of others.
_PASSED, _FAILED = b"passed", b"failed"

# Compiles a graph for a target, and runs it on its one input.
Run = Callable[[Graph, Array, Target], tuple[Plan, Array]]


def failing_families(plan: Plan, target: Target, resources: Resources, run: Run) -> set[str]:
    """Of those that the Plan uses."""
    used = {schedule.partition("-")[0] for schedule in plan.choices.values()}
    doubtful = [
        f for f in target.gemm_families if f.name in used and f.is_optional and not target.is_tried
    ]
    return {family.name for family in doubtful if not _passes(family, target, resources, run)}


def _passes(family: GemmFamily, target: Target, resources: Resources, run: Run) -> bool:
    verdicts = CacheFolder(resources.options.cache_dir)
    facts = "self-test", code_hash(), target.device.identity, target.name, family.name
    key = hashlib.sha256(repr(facts).encode()).hexdigest()
    if not (verdict := verdicts.get(key)):
        verdict = _PASSED if _matches_generic(family, target, resources, run) else _FAILED
        verdicts.put(key, verdict)
    if verdict != _PASSED:
        report_fallback("it is left out", f"{family.name} failed its test on {target.device.name}")
    return verdict == _PASSED


def _matches_generic(family: GemmFamily, target: Target, resources: Resources, run: Run) -> bool:
    graph, x, _, settings = exact_matmul(family.operand_type, ROWS, COLUMNS, K)
    generic = targets.target_for(target.device, settings, resources.device.query, "generic")
    _, expected = run(graph, x, generic)
    try:
        alone = replace(settings, preferred_family=family.name)
        plan, actual = run(graph, x, replace(target, settings=alone))
    except ArmNNError as error:
        if isinstance(error, KernelRefused) and error.group_size:
            raise  # Smaller work-groups may do.
        return False
    has_run = any(schedule.startswith(f"{family.name}-") for schedule in plan.choices.values())
    # A fault is off by a whole number, whereas sound float16 dot products may be off by a last bit.
    return has_run and np.array_equal(np.rint(actual), expected)
