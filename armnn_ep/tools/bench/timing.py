"""Times runs that are to be compared."""

import itertools
import statistics
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

Run = Callable[[], object]


@dataclass(frozen=True)
class Latencies:
    runs: int
    runs_per_second: float  # of all threads together
    p50_ms: float
    p99_ms: float
    worst_ms: float


def median_ms(runners: Mapping[str, Run], seconds: float, rounds: int = 3) -> dict[str, float]:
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


def latencies(
    runners: Mapping[str, Sequence[Run]], seconds: float, threads: int, rounds: int = 3
) -> dict[str, Latencies]:
    """The runners take turns. In each, all threads go through its runs without a pause."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    elapsed = dict.fromkeys(runners, 0.0)
    for runs in runners.values():
        _load(runs, 0, threads)  # Each thread's first run sets up memory of its own.
    for _ in range(rounds):
        for name, runs in runners.items():
            spans = _load(runs, seconds / rounds, threads)
            times[name] += [end - start for start, end in spans]
            elapsed[name] += max(end for _, end in spans) - min(start for start, _ in spans)
    return {
        name: Latencies(
            len(taken),
            len(taken) / elapsed[name],
            *(np.percentile(taken, [50, 99, 100], method="inverted_cdf") * 1e3).tolist(),
        )
        for name, taken in times.items()
    }


def _load(runs: Sequence[Run], seconds: float, threads: int) -> list[tuple[float, float]]:
    """When each run began and ended. It goes on past `seconds` until each has had its turn."""
    turns, together, stopped = itertools.count(), threading.Barrier(threads), threading.Event()
    spans = []

    def work() -> None:
        together.wait()
        deadline, is_over = time.perf_counter() + seconds, False
        while not (is_over or stopped.is_set()):
            turn, start = next(turns), time.perf_counter()
            runs[turn % len(runs)]()
            spans.append((start, end := time.perf_counter()))
            is_over = end >= deadline and turn + 1 >= len(runs)

    with ThreadPoolExecutor(threads) as pool:
        try:
            for worker in [pool.submit(work) for _ in range(threads)]:
                worker.result()
        finally:  # on Ctrl-C too
            stopped.set()
            together.abort()
    return spans
