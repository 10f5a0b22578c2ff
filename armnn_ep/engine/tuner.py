"""Times other schedules for a Plan's GEMMs, on the inputs of a real run.

Trial n gives every GEMM its n-th candidate, so one build and one run try many kernels in their
real surroundings. A trial whose outputs differ from the untuned ones is thrown away whole.
"""

from collections import Counter
from collections.abc import Callable

from armnn_ep.engine.comparison import FLOAT32_TOLERANCE, HALF_TOLERANCE, compare
from armnn_ep.engine.fallbacks import report_fallback
from armnn_ep.engine.resources import Resources
from armnn_ep.ir.errors import ArmNNError, KernelRefused
from armnn_ep.ir.graph import Array
from armnn_ep.ir.plan import Plan
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.executable import Executable

TRIALS = {1: 4, 2: 12, 3: 40}  # by level
RUNS = 5
WORTHWHILE = 0.97  # of the time so far; less than that is noise

# Gives the outputs, and each launch's nanoseconds.
Measure = Callable[[Executable], tuple[list[Array], list[int]]]


def untuned_problems(resources: Resources, plan: Plan) -> set[str]:
    """Those that have not been tuned at the level that the options ask for."""
    level = resources.options.tuning_level
    return {problem for problem in plan.choices if resources.tuning.levels.get(problem, 0) < level}


def tune(
    resources: Resources,
    target: Target,
    build: Callable[[Target], Executable],
    measure: Measure,
) -> None:
    baseline = build(target)
    level, wanted = resources.options.tuning_level, untuned_problems(resources, baseline.plan)
    expected, best = _timed(baseline, measure)
    tolerance = HALF_TOLERANCE if target.settings.is_relaxed else FLOAT32_TOLERANCE
    for trial in range(TRIALS[level]):
        resources.progress(f"Tuning {len(wanted)} problems: trial {trial + 1} of {TRIALS[level]}")
        try:
            outputs, times = _timed(build(target.with_settings(trial=trial)), measure)
        except KernelRefused as refusal:
            report_fallback("the tuner skips a trial", refusal)
            continue
        except ArmNNError:  # A candidate may need more memory than there is.
            continue
        if compare("outputs", outputs, expected, tolerance).passed:
            best |= {
                p: times[p]
                for p in times.keys() & best.keys()
                if times[p][1] < WORTHWHILE * best[p][1]
            }
    resources.tuning.keep({problem: best[problem][0] for problem in wanted}, level)


def _timed(
    executable: Executable, measure: Measure
) -> tuple[list[Array], dict[str, tuple[str, int]]]:
    """The outputs, and for each problem its schedule and time."""
    runs = [measure(executable) for _ in range(RUNS)]
    totals: Counter[tuple[str, str]] = Counter()
    for launch, *times in zip(executable.plan.launches, *(times for _, times in runs), strict=True):
        if launch.choice:
            totals[launch.choice] += min(times)
    return runs[-1][0], {problem: (schedule, time) for (problem, schedule), time in totals.items()}
