"""Times models of `models/` beside the CPU provider, host array in to host array out.

A wrong output, or a node left to the CPU, fails.
"""

import argparse
import functools
from collections.abc import Callable

from armnn_ep.tools.bench.timing import median_ms
from armnn_ep.tools.capabilities import capabilities_of
from armnn_ep.tools.sessions import open_observed, open_on_cpu
from armnn_ep.verify.comparison import FLOAT32_TOLERANCE, HALF_TOLERANCE, compare
from conformance.strict import exit_on_warnings
from models import catalog, inputs

FEEDS: dict[str, Callable[[int], inputs.Feeds]] = {
    "resnet50": inputs.image,
    "mobilenetv2": inputs.image,
    "minilm": functools.partial(inputs.tokens, length=128),
}


def measure(name: str, precision: str, batches: list[int], seconds: float) -> None:
    path, half = catalog.path(name), precision == "fp16"
    ours, cpu = open_observed(path, {"precision": precision} if half else {}), open_on_cpu(path)
    if refused := capabilities_of(ours).refused:
        raise SystemExit(f"{name}: {refused[0]}")
    for batch in batches:
        sessions, feeds = {"armnn_ep": ours.session, "cpu": cpu}, FEEDS[name](batch)
        runners = {key: functools.partial(each.run, None, feeds) for key, each in sessions.items()}
        actual, expected = (run()[0] for run in runners.values())
        result = compare(name, actual, expected, HALF_TOLERANCE if half else FLOAT32_TOLERANCE)
        if not result.passed:
            raise SystemExit(f"{precision}, batch {batch}: {result}")
        times = "  ".join(f"{key} {ms:8.3f} ms" for key, ms in median_ms(runners, seconds).items())
        print(f"{name:12} batch {batch:2}  {times}  error {result.error:.1e}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*FEEDS], help=", ".join(FEEDS))
    parser.add_argument("--batches", type=int, nargs="+", default=[1])
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each side of each row")
    arguments = parser.parse_args()
    for name in arguments.models:
        measure(name, arguments.precision, arguments.batches, arguments.seconds)


if __name__ == "__main__":
    exit_on_warnings()
    main()
