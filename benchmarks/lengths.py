"""Times MiniLM's first run at lengths that a warmed session has not seen.

Each is set against the same length's time once it has been seen. Any OpenCL build fails the script.
"""

import argparse
import functools
import statistics
import time

from armnn_ep.tools.sessions import open_observed
from armnn_ep.tools.timing import median_ms
from models import inputs

WARM = (16, 48, 96, 144, 200)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", help="default: MiniLM from models/")
    if not (path := parser.parse_args().model):
        from models import catalog

        path = catalog.path("minilm")
    ours = open_observed(path, config={"session.disable_cpu_ep_fallback": "1"})
    (partition,) = ours.provider.partitions
    for length in WARM:
        ours.session.run(None, inputs.tokens(1, length))
    builds, ratios = partition.device.programs.builds, []
    for length in sorted(set(range(17, 200, 3)) - set(WARM)):
        run = functools.partial(ours.session.run, None, inputs.tokens(1, length))
        start = time.perf_counter()
        run()
        first = (time.perf_counter() - start) * 1e3
        ratios.append(first / median_ms({"seen": run}, 0.05)["seen"])
    if partition.device.programs.builds != builds:
        raise SystemExit("a new length needed a build")
    print(
        f"{partition.device.info.name}: {len(ratios)} new lengths, no build, {partition.planner.compilations} Plans. "
        f"First run / later runs: median {statistics.median(ratios):.2f}, worst {max(ratios):.2f}"
    )


if __name__ == "__main__":
    main()
