"""Races PyTorch's best mode on an NVIDIA GPU, host array in to host array out.

Each architecture is prepared in a process of its own, side by side. Then they are timed one at a
time. A wrong output, or a node left to the CPU, fails.
"""

import argparse
import functools
import json
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import onnxruntime

from armnn_ep.runtime.workers import pool
from armnn_ep.tools.bench.timing import Run, median_ms
from armnn_ep.tools.capabilities import capabilities_of
from armnn_ep.tools.sessions import open_observed
from armnn_ep.verify.comparison import FLOAT32_TOLERANCE, HALF_TOLERANCE, compare
from benchmarks import pytorch_peer
from benchmarks.architectures import ARCHITECTURES
from conformance.strict import exit_on_warnings

Row = dict[str, Any]


class Heat(NamedTuple):
    row: Row
    runners: dict[str, Run]


def _heats(name: str, precision: str, folder: Path) -> Iterator[Heat]:
    network, feeds_of, largest = ARCHITECTURES[name]
    half, path = precision == "fp16", folder / f"{name}.onnx"
    module = pytorch_peer.calibrated(network, feeds_of(8))
    pytorch_peer.export(module, feeds_of(2), path)
    ours = open_observed(path, {"precision": precision} if half else {})
    capabilities = capabilities_of(ours)
    assert not capabilities.refused, capabilities.refused[0]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    cpu = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    for batch in (1, largest):
        feeds = feeds_of(batch)
        (expected,), peers = cpu.run(None, feeds), pytorch_peer.runners(module, feeds, half)
        tolerance = HALF_TOLERANCE if half else FLOAT32_TOLERANCE
        if half:
            tolerance = max(tolerance, 3 * (compare(name, peers["eager"](), expected).error or 0))
        run = functools.partial(ours.session.run, None, feeds)
        result = compare(name, run()[0], expected, tolerance)
        assert result.passed, f"batch {batch}: {result}"
        row = {"model": name, "precision": precision, "batch": batch, "error": result.error}
        yield Heat(row | {"device": capabilities.device}, {"armnn_ep": run} | peers)


_prepared: list[Heat] = []  # of this process


def _prepare(name: str, precision: str, folder: Path) -> None:
    exit_on_warnings()
    pool.cap(1)  # Each takes a context's worth of the device's memory.
    _prepared.extend(_heats(name, precision, folder))


def _timed(seconds: float) -> list[Row]:
    rows = []
    for row, runners in _prepared:
        ms = median_ms(runners, seconds, rounds=4)  # Short turns, since a launch's cost drifts.
        ours, *peers = ms.values()
        rows.append(row | {"ms": ms, "speed": min(peers) / ours})
    return rows


def race(names: Sequence[str], precision: str, seconds: float, folder: Path) -> Iterator[Row]:
    spawn = multiprocessing.get_context("spawn")
    processes = {name: ProcessPoolExecutor(1, spawn) for name in names}
    ready = {name: processes[name].submit(_prepare, name, precision, folder) for name in names}
    wait(ready.values())
    for name, process in processes.items():
        if error := ready[name].exception():
            print(f"{name}, {precision}: {error.__cause__ or error}", file=sys.stderr)
        else:
            yield from process.submit(_timed, seconds).result()
    for process in processes.values():
        process.shutdown(wait=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*ARCHITECTURES], help=" ".join(ARCHITECTURES))
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    parser.add_argument("--seconds", type=float, default=0.15, help="for each peer on each row")
    parser.add_argument("--keep", type=Path, help="a folder for the exported models")
    parser.add_argument("--json", type=Path, help="a file for the rows")
    arguments = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "3"}
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        for row in race(arguments.models, arguments.precision, arguments.seconds, folder):
            rows.append(row)
            times = "  ".join(f"{peer} {ms:7.2f}" for peer, ms in row["ms"].items())
            print(f"{row['model']:12} batch {row['batch']:2}  {times} ms  speed {row['speed']:.2f}")
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=1) + "\n")
    if len(rows) < 2 * len(arguments.models):
        raise SystemExit("some rows are missing")
    speeds = [row["speed"] for row in rows]
    print(f"{rows[0]['device']}: mean {geometric_mean(speeds):.2f}, worst {min(speeds):.2f}")


if __name__ == "__main__":
    exit_on_warnings()
    main()
