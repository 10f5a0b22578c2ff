"""Searches for a Plan's fastest switches and schedules, on the inputs of a real run.

A trial gives every problem another schedule, so one build and one run try many kernels in their real
surroundings. Each result goes into the device's table, from which a later search goes on.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from armnn_ep.autotune import results
from armnn_ep.autotune.fallbacks import report_fallback
from armnn_ep.autotune.harness import Case, Failure, Outcome, Session, Timing, measure
from armnn_ep.autotune.proposals import WORTHWHILE, propose, tries_since_gain, winner
from armnn_ep.autotune.results import Result, Row
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.graph import Graph, fingerprint
from armnn_ep.ir.plans.schedule import Problem, Schedule
from armnn_ep.ir.plans.settings import Switch
from armnn_ep.kernels.target import Target
from armnn_ep.runtime.replay.executable import Executable

TRIES = {1: 6, 2: 18, 3: 48}  # for each problem, by level
RUNS, FINAL_RUNS = 5, 15
MAX_FAULTS = 3  # for a problem. The model may be one in which any other rounding shows.
FULL_SHARE = 0.02  # of the time of all problems. One that takes less gets fewer tries.


def switches_name(graph: Graph, target: Target) -> str:
    """Of a partition's entry in the tuning file, and of its row in the device's table."""
    precision = "relaxed" if target.settings.is_relaxed else "exact"
    return f"switches {target.name} {precision} {fingerprint(graph.nodes)[:16]}"


def winners(cache_dir: Path, target: Target) -> dict[str, tuple[str, float]]:
    """For each problem that has gained on this device: its schedule, and its share of the untuned time."""
    table = results.read(cache_dir, target)
    best = {name: winner(row) for name, row in table.items() if Problem.named(name)}
    return {problem: (name, ratio) for problem, (name, ratio) in sorted(best.items()) if name}


@dataclass
class Search:
    session: Session
    case: Case
    best: Target  # so far
    cache_dir: Path
    switches: Switch  # to try
    is_wanted: Callable[[Problem], bool]
    tries: int
    patience: float = math.inf  # tries without a gain, after which a problem is left alone

    def __post_init__(self) -> None:
        self.ratio = 1.0  # of the best time to the first, as far as the trials tell
        self.problems: list[Problem] = []  # the wanted ones

    def steps(self) -> Iterator[float]:
        """Each makes at most one trial, and gives the share of the search that is done."""
        # Its outputs are those that all must give.
        untuned = measure(self.session, self.case, [self.best])[0]
        if isinstance(untuned, Failure):
            return report_fallback("nothing is tuned", untuned.detail)
        yield from self._try_switches()
        yield from self._try_schedules()

    def gains_on(self, rival: Target | Executable) -> Executable | None:
        """Kernels that won one by one may lose together, as when their launches no longer merge."""
        result, executable = self._compare(rival, self.best)
        return executable if result.ratio < WORTHWHILE else None

    def _try_switches(self) -> Iterator[float]:
        """Each in turn, on top of what has won so far."""
        name = switches_name(self.case.graph, self.best)
        row = results.read(self.cache_dir, self.best).get(name, {})
        for switch in (each for each in self.switches if each in self.best.switches):
            flipped = self.best.with_settings(flipped=self.best.settings.flipped ^ switch)
            if (trial := flipped.settings.flipped.text) not in row:
                row[trial], _ = self._compare(self.best, flipped)
                results.keep(self.cache_dir, self.best, {name: row})
            if row[trial].ratio < WORTHWHILE:
                self.best, self.ratio = flipped, self.ratio * row[trial].ratio
            yield 0

    def _compare(self, old: Target | Executable, new: Target) -> tuple[Result, Executable | None]:
        before, after = self._measure([old, new], FINAL_RUNS, merged=True)
        if isinstance(after, Failure):
            return Result(after.kind), None
        if isinstance(before, Failure) or before.plan == after.plan:
            return Result("right"), None
        return Result("right", after.whole / before.whole), after.executable

    def _try_schedules(self) -> Iterator[float]:
        start, ratio, case = self.best, self.ratio, self.case
        untuned = start.with_settings(tuned={})
        spaces = self.session.search_space(case.graph, case.samples, untuned)
        self.problems = [problem for problem in spaces if self.is_wanted(problem)]
        base = self._measure([untuned], RUNS)[0] if self.problems else None
        if not isinstance(base, Timing) or not (total := sum(base.problems.values())):
            return  # Some drivers time nothing.
        shares = {problem: base.problems.get(problem, 0) / total for problem in self.problems}
        tries = {p: round(self.tries * min(1, share / FULL_SHARE)) for p, share in shares.items()}
        table = results.read(self.cache_dir, start)
        rows = {p: table[name] for name in table if (p := Problem.named(name))}
        suspects: list[dict[Problem, Schedule]] = []
        while True:
            best = {p: winner(rows.setdefault(p, {})) for p in self.problems}
            tuned = {p.name: name or spaces[p][0].name for p, (name, _) in best.items()}
            self.best = start.with_settings(tuned={**start.settings.tuned, **tuned})
            self.ratio = ratio * (1 - sum(shares[p] * (1 - r) for p, (_, r) in best.items()))
            yield sum(min(len(rows[p]), n) for p, n in tries.items()) / max(sum(tries.values()), 1)
            if not (trial := suspects.pop() if suspects else self._proposed(spaces, rows, tries)):
                return
            suspects += self._try(trial, untuned, base.executable, rows)

    def _proposed(
        self, spaces: Mapping[Problem, Sequence[Schedule]], rows: Mapping[Problem, Row],
        tries: Mapping[Problem, int],
    ) -> dict[Problem, Schedule]:  # fmt: skip
        faults = {p: [n for n, r in rows[p].items() if r.verdict != "right"] for p in self.problems}
        failed, trial = set().union(*faults.values()), {}
        for problem in self.problems:
            row = rows[problem]
            has_hope = tries_since_gain(row) < self.patience and len(faults[problem]) < MAX_FAULTS
            if has_hope and len(row) < tries[problem]:
                trial[problem] = propose(problem, spaces[problem], rows, failed)
        return {problem: schedule for problem, schedule in trial.items() if schedule}

    def _try(
        self, trial: dict[Problem, Schedule], untuned: Target, base: Executable,
        rows: Mapping[Problem, Row],
    ) -> list[dict[Problem, Schedule]]:  # fmt: skip
        """If several schedules fail together, gives their two halves, to find the one at fault."""
        target = untuned.with_settings(tuned={p.name: s.name for p, s in trial.items()})
        before, after = self._measure([base, target], RUNS)
        if isinstance(after, Failure) and len(pairs := list(trial.items())) > 1:
            return [dict(pairs[::2]), dict(pairs[1::2])]
        for problem, schedule in trial.items():
            rows[problem][schedule.name] = _result(problem, before, after)
        results.keep(self.cache_dir, untuned, {problem.name: rows[problem] for problem in trial})
        return []

    def _measure(
        self, candidates: Sequence[Target | Executable], runs: int = 0, merged: bool = False
    ) -> list[Outcome]:
        try:
            return measure(self.session, self.case, candidates, runs, merged)
        except ArmNNError as error:  # A candidate may need more memory than there is.
            return [Failure("refused", str(error))] * len(candidates)


def _result(problem: Problem, before: Outcome, after: Outcome) -> Result:
    if isinstance(after, Failure):
        return Result(after.kind)
    old = before.problems.get(problem) if isinstance(before, Timing) else None
    new = after.problems.get(problem)
    return Result("right", round(new / old, 3) if old and new else 1)
