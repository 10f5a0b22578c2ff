"""Fits a target's GEMM rates to the times from `benchmarks.gemm_times`, and prints them as JSON.

It starts from the target's present rates, and keeps those that are zero.
"""

import argparse
import copy
import csv
import json
import math
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from armnn_ep import targets
from armnn_ep.ir.plans.schedule import Schedule
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.kernels.gemm.family import GemmShape
from armnn_ep.kernels.target import Target

MIN_TIME = 3  # microseconds that the profile gives any kernel, and the estimates leave out
STEPS = (2, 1.4, 1.15, 1.05)  # factors by which the search moves a rate


class Timing(NamedTuple):
    shape: GemmShape
    schedule: Schedule
    microseconds: float


Families = Mapping[str, Any]  # GEMM families that have `rates`, by name


def contests(file: Path, families: Families, target: Target) -> list[list[Timing]]:
    """The timings of schedules that compete. Split-K is charged its second launch."""
    found = defaultdict(list)
    for row in csv.DictReader(file.read_text().splitlines()):
        name, *numbers = re.split(r"-|(?<=\d)x", row["schedule"])
        family, shape = families[name], GemmShape(1, *(int(row[n]) for n in GemmShape._fields[1:]))
        schedule = Schedule(name, *map(int, numbers))._replace(subtile_items=family.subtile_items)
        launch = target.launch_microseconds(2 * math.prod(shape) / family.speed)
        time = float(row["microseconds"]) + launch * (schedule.split_k > 1)
        found[shape, family.operand_type].append(Timing(shape, schedule, time))
    return list(found.values())


def _estimates(contest: Sequence[Timing], families: Families, target: Target) -> list[float]:
    return [families[t.schedule.family].cost(t.schedule, t.shape, target) for t in contest]


def dispatch_score(contest: Sequence[Timing], families: Families, target: Target) -> float:
    """Squared relative errors. The order matters most, so a shift of the whole contest counts little."""
    best = min(timing.microseconds for timing in contest)
    pairs = list(zip(contest, _estimates(contest, families, target), strict=True))
    weights = [(best / timing.microseconds) ** 4 for timing in contest]
    errors = [(estimate + MIN_TIME - timing.microseconds) / best for timing, estimate in pairs]
    shift = statistics.fmean(errors, weights)
    return statistics.fmean([(error - shift) ** 2 for error in errors], weights) + shift**2 / 10


def regret(contest: Sequence[Timing], families: Families, target: Target) -> float:
    """The time of the schedule that would be chosen, over the best one's."""
    estimates = _estimates(contest, families, target)
    chosen = contest[estimates.index(min(estimates))]
    return chosen.microseconds / min(timing.microseconds for timing in contest)


def fitted(all_contests: Sequence[Sequence[Timing]], start: Families, target: Target) -> Families:
    """By coordinate descent."""
    families = {name: copy.copy(family) for name, family in start.items()}
    for step in STEPS * 2:
        for name, family in families.items():
            own = [c for c in all_contests if any(t.schedule.family == name for t in c)]
            for rate in family.rates._fields if own else ():
                scores, rates = {}, family.rates
                for factor in (1, step, 1 / step):
                    value = float(f"{getattr(rates, rate) * factor:.3g}")
                    family.rates = rates._replace(**{rate: value})
                    scores[family.rates] = sum(dispatch_score(c, families, target) for c in own)
                family.rates = min(scores, key=scores.__getitem__)
    return families


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("device", choices=targets.described_devices(), help="that was timed")
    arguments = parser.parse_args()
    device, query = targets.described_device(arguments.device)
    target = targets.target_for(device, Settings(), query)
    present = {family.name: family for family in target.gemm_families if hasattr(family, "rates")}
    all_contests = contests(arguments.csv, present, target)
    new = fitted(all_contests, present, target)
    for label, families in (("present", present), ("fitted", new)):
        ratios = [regret(contest, families, target) for contest in all_contests]
        print(
            f"The {label} rates choose schedules that take {statistics.geometric_mean(ratios):.3f}"
            f" times the best one's time, and {max(ratios):.2f} at worst.",
            file=sys.stderr,
        )
    print(json.dumps({name: family.rates._asdict() for name, family in new.items()}, indent=2))


if __name__ == "__main__":
    main()
