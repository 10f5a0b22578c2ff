"""Hardware that we never saw proves itself.

A kernel family that a device can do without must give the right results on a small sample, before that
device and driver get to use it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from armnn_ep.autotune import results, samples
from armnn_ep.autotune.fallbacks import report_fallback
from armnn_ep.autotune.harness import Case, Failure, Outcome, Session, Timing, measure
from armnn_ep.ir.errors import KernelRefused
from armnn_ep.ir.plans.plan import Plan
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.ir.plans.speculations import Speculation, SpeculationFailed
from armnn_ep.kernels.attention.flash_decoding import FlashDecoding
from armnn_ep.kernels.gemm.matrix_vector import MatrixVector
from armnn_ep.kernels.reductions import sub_group_reduction
from armnn_ep.kernels.target import Target

# Rows, columns and K: several tiles and parts of others; whole tiles; one row over a long K.
SHAPES = (150, 136, 160), (256, 256, 256), (1, 64, 2048)


class Test(NamedTuple):
    operand_type: str
    case: Callable[[], Case]
    is_required: bool  # before a Plan may use the family


def tests_of(target: Target, is_thorough: bool = False) -> dict[str, Test]:
    """By family. Only the doctor has the time to be thorough."""
    shapes, is_gpu = SHAPES if is_thorough else SHAPES[:1], target.device.kind != "cpu"
    tests = {MatrixVector.name: Test("exact", samples.four_bit_products, is_gpu)}
    for gemm in target.gemm_families:
        case = partial(samples.gemms, gemm.operand_type, shapes, is_thorough)
        tests[gemm.name] = Test(gemm.operand_type, case, gemm.is_optional)
    for each in target.attention_families:
        queries = 1 if isinstance(each, FlashDecoding) else 70
        case = partial(samples.attention, each.operand_type, queries)
        tests[each.name] = Test(each.operand_type, case, is_gpu)
    if target.reduces_in_sub_groups:
        tests[sub_group_reduction.FAMILY] = Test("exact", samples.reductions, True)
    return tests


def for_samples(target: Target, operand_type: str, family: str | None = None) -> Target:
    """With settings that let it use families of this type, whatever the session's are."""
    settings = Settings(
        fast_math=operand_type in ("float16", "tf32"),
        flipped=target.settings.flipped,
        without_families=target.settings.without_families,
        preferred_family=family,
        speculations=~Speculation.SHORT_WAITS,
    )
    return replace(target, settings=settings)


def run_test(session: Session, target: Target, family: str, test: Test) -> Outcome:
    try:
        return measure(session, test.case(), [for_samples(target, test.operand_type, family)])[0]
    except SpeculationFailed as error:  # No sample gives cause for that.
        return Failure("wrong", str(error))


def failing_families(
    session: Session, cache_dir: Path, target: Target, plan: Plan, of_all: bool = False
) -> set[str]:
    """Of those that the Plan uses. `of_all` is for a Plan that the CPU provider cannot check."""
    tests = tests_of(target) if of_all or not target.is_tried else {}
    tests = {family: test for family, test in tests.items() if of_all or test.is_required}
    failing, table = set(), results.read(cache_dir, target) if plan.families & tests.keys() else {}
    for family in sorted(plan.families & tests.keys()):
        sample = f"self-test of {family}"
        if not (row := table.get(sample)):
            row = {family: _result(run_test(session, target, family, tests[family]), family)}
            results.keep(cache_dir, target, {sample: row})
        if row[family].verdict != "right":
            report_fallback("it is left out", f"{family} failed its test on {target.device.name}")
            failing.add(family)
    return failing


def _result(outcome: Outcome, family: str) -> results.Result:
    if isinstance(outcome, Timing):
        return results.Result("right" if family in outcome.plan.families else "refused")
    if outcome.group_size:
        raise KernelRefused(outcome.detail, outcome.group_size)  # Smaller work-groups may do.
    return results.Result(outcome.kind)
