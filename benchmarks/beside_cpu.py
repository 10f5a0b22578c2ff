"""A program under `armnn-ep run`, from empty caches, beside the same program on the CPU provider.

"Worst excess" is the most that a session's creation or a run took beyond three times the CPU
provider's. The times are those of the whole stream once builds have ended, in turns in one process.
"""

import argparse
import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

HEADER = """\
| Model | Worst excess, s | Settled, s | CPU provider, ms | Device, ms | `run`, ms | Over the better | On the device |
|---|---:|---:|---:|---:|---:|---:|---:|"""
ROUNDS, MIN_SECONDS, MAX_PASSES = 3, 0.3, 12
CPU = "CPUExecutionProvider"


def _pass(sessions: list[Any], runs: list[Any]) -> list[float]:
    times = []
    for number, feeds in runs:
        start = time.perf_counter()
        sessions[number].run(None, feeds)
        times.append(time.perf_counter() - start)
    return times


def _steady(sessions: list[Any], runs: list[Any]) -> float:
    totals = [sum(_pass(sessions, runs))]
    while sum(totals) < MIN_SECONDS:
        totals.append(sum(_pass(sessions, runs)))
    time.sleep(0.1)  # The CPU provider's threads spin after a run.
    return statistics.median(totals)


def program(file: str) -> dict[str, Any]:
    """It names only the CPU provider."""
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)
    options = onnxruntime.SessionOptions()
    paths, runs, options.intra_op_num_threads = pickle.loads(Path(file).read_bytes())
    sessions, first, began = [], [], time.perf_counter()
    for path in paths:
        start = time.perf_counter()
        sessions.append(onnxruntime.InferenceSession(path, options, providers=[CPU]))
        first.append(time.perf_counter() - start)
    names = [[each.name for each in session.get_inputs()] for session in sessions]
    runs = [(number, {name: feeds[name] for name in names[number]}) for number, feeds in runs]
    first += _pass(sessions, runs)
    if "armnn_ep" not in sys.modules:
        return {"first": first}
    return {"first": first} | _later(paths, options, sessions, runs, began)


def _later(
    paths: list[str], options: Any, ours: list[Any], runs: list[Any], began: float
) -> dict[str, Any]:
    import armnn_ep
    from armnn_ep.plugin.cpu.spare_session import PlainSession
    from armnn_ep.tools.sessions import open_observed
    from conformance.strict import exit_on_warnings

    exit_on_warnings()
    quiet, settled = 0, 0.0
    for _ in range(MAX_PASSES):
        start = time.perf_counter()
        armnn_ep.wait_for_builds()
        quiet = quiet + 1 if time.perf_counter() - start < 1e-3 else 0
        if quiet == 2:
            break
        settled = settled if quiet else time.perf_counter() - began
        _pass(ours, runs)
    alone = [open_observed(path, {"rebuilds": "background"}).session for path in paths]
    sides = {"cpu": [PlainSession(path, options, [CPU]) for path in paths], "device": alone}
    for _ in range(2):
        _pass(alone, runs)
        armnn_ep.wait_for_builds()
    times: dict[str, list[float]] = {}
    shares = {}
    for _ in range(ROUNDS):
        for side, sessions in (sides | {"ours": ours}).items():
            before = armnn_ep.run_counts()
            times.setdefault(side, []).append(_steady(sessions, runs))
            after = armnn_ep.run_counts()
            on_device, on_cpu = after.on_device - before.on_device, after.on_cpu - before.on_cpu
            shares[side] = on_device / max(on_device + on_cpu, 1)
            armnn_ep.wait_for_builds()
    assert (shares["cpu"], shares["device"]) == (0, 1), shares
    return {"settled": settled, "share": shares["ours"]} | {s: min(t) for s, t in times.items()}


def row(name: str, paths: list[str], runs: list[Any], threads: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "runs")).write_bytes(pickle.dumps((paths, runs, threads)))
        caches = dict.fromkeys(("ARMNN_EP_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"), folder)
        environment = os.environ | caches | {"ARMNN_EP_USE_CPU": ""}
        module = ["-m", "benchmarks.beside_cpu", "--program", str(file)]
        launcher = [sys.executable, "-c", "from armnn_ep.cli import main; main()", "run"]
        plain, ours = (
            json.loads(subprocess.check_output([*start, *module], env=environment))
            for start in ([sys.executable], launcher)
        )
    excess = max(a - 3 * b for a, b in zip(ours["first"], plain["first"], strict=True))
    times = " | ".join(f"{1e3 * ours[side]:.1f}" for side in ("cpu", "device", "ours"))
    return (
        f"| {name} | {excess:.2f} | {ours['settled']:.0f} | {times} | "
        f"{ours['ours'] / min(ours['cpu'], ours['device']):.2f} | {ours['share']:.0%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="default: all of models/streams.py")
    parser.add_argument("--requests", type=int, default=20)
    parser.add_argument("--threads", type=int, help="the CPU provider's; default: the stream's")
    parser.add_argument("--program", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.program:
        return print(json.dumps(program(arguments.program)))

    from models import catalog
    from models.streams import FRAMES, STREAMS

    print(HEADER)
    for name in arguments.models or STREAMS | FRAMES:
        stream = (STREAMS | FRAMES)[name]
        runs = [run for request in stream.requests(arguments.requests) for run in request]
        paths = [str(catalog.path(model)) for model in stream.models]
        threads = stream.threads if arguments.threads is None else arguments.threads
        print(row(name, paths, runs, threads), flush=True)


if __name__ == "__main__":
    main()
