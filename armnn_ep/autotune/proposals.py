"""Which schedule to try next for a problem, given what has been timed on the device.

Three sources take turns: what won for similar problems, the cost model's next guess, and a neighbour
of the best so far. The last is a step of hill climbing.
"""

import math
import random
from collections.abc import Iterator, Mapping, Sequence

from armnn_ep.autotune.results import Row
from armnn_ep.ir.plans.schedule import Problem, Schedule

WORTHWHILE = 0.97  # of the time so far; less than that is noise


def winner(row: Row) -> tuple[str | None, float]:
    """Its name, or None for the untuned schedule, and its ratio to that one's time."""
    best: tuple[str | None, float] = None, 1
    for name, result in row.items():
        if result.verdict == "right" and result.ratio < WORTHWHILE * best[1]:
            best = name, result.ratio
    return best


def tries_since_gain(row: Row) -> int:
    name, _ = winner(row)
    return len(row) - (1 + list(row).index(name) if name else 0)


def propose(
    problem: Problem, space: Sequence[Schedule], rows: Mapping[Problem, Row], failed: set[str]
) -> Schedule | None:
    """The space starts with the untuned schedule. None once all others were tried."""
    row = rows.get(problem, {})
    untried = {s.name: s for s in space[1:] if s.name not in row and s.name not in failed}
    if not untried:
        return None
    borrowed = (untried[name] for name in _winners_near(problem, rows) if name in untried)
    if len(row) % 3 == 0 and (schedule := next(borrowed, None)):
        return schedule
    if len(row) % 3 == 1 or not row:
        return next(iter(untried.values()))
    name, _ = winner(row)
    best = next((each for each in space if each.name == name), space[0])
    return _neighbour(best, list(untried.values()), random.Random(f"{problem.name} {len(row)}"))


def _winners_near(problem: Problem, rows: Mapping[Problem, Row]) -> Iterator[str]:
    def distance(other: Problem) -> float:
        return sum(abs(math.log(a / b)) for a, b in zip(problem.shape, other.shape, strict=True))

    alike = (p for p in rows if (p.family, p.dtype) == (problem.family, problem.dtype))
    return filter(None, (winner(rows[other])[0] for other in sorted(alike, key=distance)))


def _neighbour(best: Schedule, untried: Sequence[Schedule], draw: random.Random) -> Schedule:
    """Each trait is as likely to change, however many values it has."""
    changes: dict[tuple[bool, ...], list[Schedule]] = {}
    for each in untried:
        differs = tuple(a != b for a, b in zip(_traits(each), _traits(best), strict=True))
        changes.setdefault(differs, []).append(each)
    fewest = min(map(sum, changes))
    return draw.choice(changes[draw.choice([each for each in changes if sum(each) == fewest])])


def _traits(s: Schedule) -> tuple[object, ...]:
    subtile = s.subtile_rows, s.subtile_columns, s.k, s.pipeline_stages
    group = s.rows // s.subtile_rows, s.columns // s.subtile_columns, s.sliced_k
    return s.family, subtile, group, s.split_k
