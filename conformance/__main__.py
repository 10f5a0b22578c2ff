"""python -m conformance: fails on any wrong result, or if too few cases pass on the device."""

import argparse
import json
import os
import sys
from collections import Counter

from conformance import table
from conformance.node_cases import MIN_PASSED, cases
from conformance.strict import exit_on_warnings
from conformance.workers import judge_all


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--exported", action="store_true", help="also the models that PyTorch must export"
    )
    parser.add_argument("--no-models", action="store_true")
    parser.add_argument("--target", default="", help="the option, for the node cases")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument(
        "--record", action="store_true", help="rewrite results.json and docs/operators.md"
    )
    arguments = parser.parse_args()

    options = {"device": os.getenv("ARMNN_EP_DEVICE", "0"), "target": arguments.target}
    results = list(judge_all(list(cases()), arguments.workers, options))
    problems = [
        f"{result.name}: {result.detail}" for result in results if result.outcome == "wrong"
    ]
    summary = table.summarise(results)
    print(json.dumps(summary["totals"], indent=1))
    for reason, count in Counter(
        r.detail for r in results if r.eligible and r.outcome == "declined"
    ).most_common():
        print(f"{count:4} declined: {reason}")
    if summary["totals"]["eligible"].get("passed", 0) < MIN_PASSED * sum(
        summary["totals"]["eligible"].values()
    ):
        problems.append(f"fewer than {MIN_PASSED:.0%} of the eligible cases pass on the device")
    if arguments.record:
        table.RESULTS.write_text(json.dumps(summary, indent=0, sort_keys=True) + "\n")
        table.PAGE.write_text(table.page())
    elif table.is_outdated(summary):
        problems.append(
            "conformance/results.json is out of date; run python -m conformance --record"
        )

    if not arguments.no_models:
        from conformance.real_models import judge_model
        from models.catalog import MODELS

        exit_on_warnings()
        for name in (
            name for name, entry in MODELS.items() if arguments.exported or not entry.needs_pytorch
        ):
            model = judge_model(name)
            print(
                f"{name}: {model.claimed} of {model.nodes} nodes in {model.partitions} "
                f"partition(s); {model.measure} {model.error:.1e}",
                flush=True,
            )
            problems += [f"{name}: {problem}" for problem in model.problems]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
