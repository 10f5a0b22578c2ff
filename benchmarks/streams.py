"""Streams requests of changing sizes through a model, from empty caches, and reports the stalls.

A run waits if it makes a Plan on its own thread. Each other run is set against its later time.
With ARMNN_EP_SHOW_PLANS set, it also prints each new Plan's cause and each run's ratio.
"""

import argparse
import logging
import multiprocessing
import os
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from conformance.strict import exit_on_warnings
from models.streams import STREAMS, Request

HEADER = """\
| Model | `shapes` | Creation, s | First answer, s | Later runs that waited | Median ratio | Worst ratio | Worst, ms |
|---|---|---:|---:|---:|---:|---:|---:|"""
LONG_RUN = 0.1  # seconds; such a run's later time is taken once, and a shorter one's three times
ON_THE_CPU = {"If", "Loop", "RandomNormalLike", "RandomUniformLike", "SequenceEmpty"}


class _Plans(logging.Handler):
    """Counts those that are made on the main thread."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        is_plan = "a Plan for" in record.getMessage()
        self.count += is_plan and record.thread == threading.main_thread().ident
        if os.getenv("ARMNN_EP_SHOW_PLANS"):
            print(record.threadName, record.getMessage(), flush=True)


def _seconds(session: Any, feeds: Any) -> float:
    feeds = {each.name: feeds[each.name] for each in session.get_inputs()}
    start = time.perf_counter()
    session.run(None, feeds)
    return time.perf_counter() - start


def row(name: str, paths: Mapping[str, str], requests: Iterable[Request], prepares: bool) -> str:
    """In a process that has not used OpenCL."""
    import armnn_ep
    from armnn_ep.tools.sessions import open_observed

    logging.getLogger("armnn_ep").addHandler(plans := _Plans())
    logging.getLogger("armnn_ep").setLevel(logging.INFO)
    armnn_ep.register()
    first, *others = requests
    start = time.perf_counter()
    opened = [
        open_observed(paths[model], {"rebuilds": "background", "shapes": shapes * prepares})
        for model, shapes in STREAMS[name].models.items()
    ]
    creation, sessions = time.perf_counter() - start, [each.session for each in opened]
    refused = {node.op_type for each in opened for node, _ in each.provider.refusals.values()}
    assert all(each.provider.partitions for each in opened) and refused <= ON_THE_CPU, refused
    before = plans.count
    answer = sum(_seconds(sessions[number], feeds) for number, feeds in first)
    waits, timed = int(prepares and plans.count > before), []
    for number, feeds in (run for request in others for run in request):
        before, seconds = plans.count, _seconds(sessions[number], feeds)
        waits += plans.count > before
        timed += [(seconds, sessions[number], feeds)] * (plans.count == before)

    def later(session: Any, feeds: Any) -> float:
        before = _seconds(session, feeds)
        armnn_ep.wait_for_builds()
        repeats = 1 if before > LONG_RUN else 3
        return sorted(_seconds(session, feeds) for _ in range(repeats))[repeats // 2]

    armnn_ep.wait_for_builds()
    ratios = [(seconds / later(*run), seconds) for seconds, *run in timed]
    if os.getenv("ARMNN_EP_SHOW_PLANS"):
        print(*(f"{ratio:.1f} ({seconds * 1e3:.1f} ms)" for ratio, seconds in ratios), sep=", ")
    ratios.sort()
    return (
        f"| {name} | {'yes' if prepares else 'no'} | {creation:.1f} | {answer:.2f} | {waits} | "
        f"{ratios[len(ratios) // 2][0]:.2f} | {ratios[-1][0]:.1f} | {ratios[-1][1] * 1e3:.1f} |"
    )


def in_a_new_process(
    name: str, paths: Mapping[str, str], requests: Sequence[Request], prepares: bool
) -> str:
    with tempfile.TemporaryDirectory() as empty:
        for cache in ("ARMNN_EP_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"):
            os.environ[cache] = empty
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(row, name, paths, requests, prepares).result()


def main() -> None:
    from models import catalog

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"default: {', '.join(STREAMS)}")
    parser.add_argument("--requests", type=int, default=50)
    parser.add_argument("--shapes", choices=["no", "yes"], action="append", help="default: both")
    arguments = parser.parse_args()
    print(HEADER)
    for name in arguments.models or STREAMS:
        paths = {model: str(catalog.path(model)) for model in STREAMS[name].models}
        requests = list(STREAMS[name].requests(arguments.requests))
        for shapes in arguments.shapes or ("no", "yes"):
            print(in_a_new_process(name, paths, requests, shapes == "yes"), flush=True)


if __name__ == "__main__":
    exit_on_warnings()
    main()
