"""Times runs that are to be compared."""

import statistics
import time
from collections.abc import Callable, Mapping


def median_ms(
    runners: Mapping[str, Callable[[], object]], seconds: float, rounds: int = 3
) -> dict[str, float]:
    """The runners take turns, so that a change in the machine's load falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            run()
            deadline = time.perf_counter() + seconds / rounds
            while (start := time.perf_counter()) < deadline or not times[name]:
                run()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken) * 1e3 for name, taken in times.items()}
