"""Judges cases in worker processes, so that a crash is a result and not the end of the run."""

import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from conformance.node_cases import Result, judge


def judge_all(names: Sequence[str], workers: int, options: dict[str, str]) -> Iterator[Result]:
    waiting = list(names)
    while waiting:
        try:
            for result in _in_pool(list(waiting), workers, options):
                waiting.remove(result.name)
                yield result
        except BrokenProcessPool:
            suspects, waiting = waiting[: 2 * workers], waiting[2 * workers :]
            for name in suspects:
                try:
                    yield from _in_pool([name], 1, options)
                except BrokenProcessPool:
                    yield Result(name, (), True, "wrong", "the process crashed")


def _in_pool(names: Sequence[str], workers: int, options: dict[str, str]) -> Iterator[Result]:
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(judge, names, [options] * len(names))
