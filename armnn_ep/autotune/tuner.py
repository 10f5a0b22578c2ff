"""Times other switches for a Plan, and other schedules for its GEMMs, on the inputs of a real run.

Trial n gives every GEMM its n-th candidate, so one build and one run try many kernels in their
real surroundings. A trial whose outputs differ from the untuned ones is thrown away whole.
"""

from collections.abc import Callable

from armnn_ep.autotune.fallbacks import report_fallback
from armnn_ep.autotune.harness import Case, Failure, Session, Timing, measure
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.plans.schedule import Choice, Problem
from armnn_ep.ir.plans.settings import Switch
from armnn_ep.kernels.target import Target

TRIALS = {1: 4, 2: 12, 3: 40}  # by level
RUNS, FINAL_RUNS = 5, 15
WORTHWHILE = 0.97  # of the time so far; less than that is noise


def tune_switches(
    session: Session, case: Case, target: Target, progress: Callable[[str], None]
) -> Switch:
    """Those to flip. Each is tried in turn, on top of what has won so far."""
    for switch in Switch:
        if switch in target.switches:
            progress(f"Trying the switch {str(switch.name).lower()}")
            flipped = target.with_settings(flipped=target.settings.flipped ^ switch)
            target = flipped if _gains(session, case, target, flipped) else target
    return target.settings.flipped


def tune(
    session: Session, case: Case, target: Target, wanted: set[Problem], level: int,
    progress: Callable[[str], None],
) -> dict[str, str]:  # fmt: skip
    """The name of the best schedule for each of these problems, by its name."""
    if isinstance(baseline := measure(session, case, [target], RUNS)[0], Failure):
        report_fallback("nothing is tuned", baseline.detail)
        return {}
    best = {c.problem: (c, time) for c, time in baseline.gemms.items() if c.problem in wanted}
    before = _names([choice for choice, _ in best.values()])
    for trial in range(TRIALS[level]):
        progress(f"Tuning {len(wanted)} problems: trial {trial + 1} of {TRIALS[level]}")
        try:
            (outcome,) = measure(session, case, [target.with_settings(trial=trial)], RUNS)
        except ArmNNError:  # A candidate may need more memory than there is.
            continue
        if isinstance(outcome, Timing):
            for choice, time in outcome.gemms.items():
                if choice.problem in best and time < WORTHWHILE * best[choice.problem][1]:
                    best[choice.problem] = choice, time
        elif outcome.kind == "refused":
            report_fallback("the tuner skips a trial", outcome.detail)
    after = _names([choice for choice, _ in best.values()])
    # Kernels that won one by one may lose together, as when their launches no longer merge.
    tuned = target.with_settings(tuned={**target.settings.tuned, **after})
    return after if after != before and _gains(session, case, target, tuned) else before


def _gains(session: Session, case: Case, target: Target, tuned: Target) -> bool:
    try:
        old, new = measure(session, case, [target, tuned], FINAL_RUNS, merged=True)
    except ArmNNError:
        return False
    if not (isinstance(old, Timing) and isinstance(new, Timing)):
        return False
    return new.plan != old.plan and new.whole < WORTHWHILE * old.whole


def _names(choices: list[Choice]) -> dict[str, str]:
    return {problem.name: schedule.name for problem, schedule in choices}
