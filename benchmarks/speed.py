"""Times models on the provider and its peers in one run, host array in to host array out.

With --pytorch, the models are exported from PyTorch with random weights, and PyTorch on CUDA is
timed too. Without it, they are those of `models/`. A wrong output, or a node left to the CPU, fails.
"""

import argparse
import functools
import json
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from armnn_ep.engine.comparison import FLOAT32_TOLERANCE, HALF_TOLERANCE, compare
from armnn_ep.tools.capabilities import capabilities_of
from armnn_ep.tools.sessions import Observed, open_observed, open_on_cpu
from armnn_ep.tools.timing import median_ms
from models import inputs

# The README's three models, then others at odd sizes.
FEEDS: dict[str, Callable[[int], inputs.Feeds]] = {
    "resnet50": inputs.image,
    "mobilenetv2": inputs.image,
    "minilm": functools.partial(inputs.tokens, length=128),
    "vit": inputs.image,
    "efficientnet": functools.partial(inputs.image, height=201, width=255),
    "bert": functools.partial(inputs.tokens, length=77),
}


def measure(name: str, arguments: argparse.Namespace, folder: Path) -> Iterator[dict[str, Any]]:
    if arguments.pytorch:
        from benchmarks import pytorch_peer

        module, path = pytorch_peer.network(name, FEEDS[name](8)), folder / f"{name}.onnx"
        pytorch_peer.export(module, FEEDS[name](2), path)
    else:
        from models import catalog

        path = catalog.path(name)
    cpu = open_on_cpu(path)
    for precision in arguments.precisions:
        half = precision == "fp16"
        ours = open_observed(path, {"precision": precision} if half else {})
        capabilities = capabilities_of(ours)
        if capabilities.refused:
            raise SystemExit(f"{name}: {capabilities.refused[0]}")
        for batch in arguments.batches:
            feeds = FEEDS[name](batch)
            runners = {
                "armnn_ep": functools.partial(ours.session.run, None, feeds),
                "cpu": functools.partial(cpu.run, None, feeds),
            }
            expected, tolerance = runners["cpu"]()[0], HALF_TOLERANCE if half else FLOAT32_TOLERANCE
            peers = pytorch_peer.runners(module, feeds, half) if arguments.pytorch else {}
            if half and peers:
                tolerance = max(
                    tolerance, 3 * (compare(name, peers["eager"](), expected).error or 0)
                )
            result = compare(name, runners["armnn_ep"]()[0], expected, tolerance)
            if not result.passed:
                raise SystemExit(f"{precision}, batch {batch}: {result}")
            if peers:
                # Short turns, since a launch's cost drifts, and without the CPU's spinning threads.
                ours_and_peers = {"armnn_ep": runners.pop("armnn_ep")} | peers
                times = median_ms(ours_and_peers, arguments.seconds, rounds=20)
                times |= median_ms(runners, arguments.seconds / 5, rounds=1)
            else:
                times = median_ms(runners, arguments.seconds)
            speed = min(times[peer] for peer in peers or ["cpu"]) / times["armnn_ep"]
            row = {
                "model": name,
                "batch": batch,
                "precision": precision,
                "device": capabilities.device,
            }
            work = {
                "transferred": expected.nbytes + sum(array.nbytes for array in feeds.values())
            } | _work(ours)
            yield row | {"error": result.error, "ms": times, "speed": speed} | work


def _work(ours: Observed) -> dict[str, int]:
    """The last run's arithmetic, bytes and launches, for the floors in the chart."""
    times = ours.provider.partitions[0].take_times()
    return {
        "launches": len(times),
        "kernels": sum(len(time.launch.stages) or 1 for time in times),
        "operations": sum(time.operations for time in times),
        "bytes": sum(time.bytes for time in times),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(FEEDS)[:3], help=", ".join(FEEDS))
    parser.add_argument("--pytorch", action="store_true")
    parser.add_argument("--batches", type=int, nargs="+", default=[1])
    parser.add_argument("--precisions", nargs="+", default=["fp32"])
    parser.add_argument("--seconds", type=float, default=1.0, help="for each peer on each row")
    parser.add_argument("--keep", type=Path, help="a folder for the exported models")
    parser.add_argument("--json", type=Path, help="a file for the rows")
    arguments = parser.parse_args()

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models:
            for row in measure(name, arguments, arguments.keep or Path(folder)):
                rows.append(row)
                times = "  ".join(f"{peer} {ms:8.3f} ms" for peer, ms in row["ms"].items())
                print(
                    f"{name:12} {row['precision']} batch {row['batch']:2}  {times}  speed "
                    f"{row['speed']:.2f}x  error {row['error']:.1e}",
                    flush=True,
                )
    for precision in arguments.precisions:
        mean = statistics.geometric_mean(
            row["speed"] for row in rows if row["precision"] == precision
        )
        print(
            f"{rows[0]['device']}, {precision}: geometric mean {mean:.2f}x the speed of the fastest peer"
        )
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=1) + "\n")


if __name__ == "__main__":
    main()
