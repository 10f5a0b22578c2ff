"""Times each operator at a realistic size and at ten times that, beside the CPU provider.

A cliff is a time over that of the CPU provider plus a launch and the copies. A CPU device is allowed
five times the CPU provider's. Ten times the work may take twenty times as long, or grow as it does there.
"""

import argparse
import functools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from armnn_ep.ir.graph import Array
from armnn_ep.ops.registry import OPERATORS
from armnn_ep.runtime.devices import select_device
from armnn_ep.tools.bench.timing import median_ms
from armnn_ep.tools.capabilities import capabilities_of
from armnn_ep.tools.sessions import open_observed, open_on_cpu
from benchmarks.operators.cases import CASES
from benchmarks.operators.inputs import Case, build, real
from conformance.strict import exit_on_warnings

CPU_DEVICE_ALLOWANCE, MAX_GROWTH = 5, 20


class Timing(NamedTuple):
    ours: float  # milliseconds
    cpu: float
    sizes: list[int]  # in bytes, of each input and output


def timings(case: Case, seconds: float) -> Iterator[Timing]:
    model, scaled = build(case)
    ours, cpu = open_observed(model), open_on_cpu(model)
    capabilities = capabilities_of(ours)
    assert capabilities.partitions and not capabilities.refused, capabilities.refused
    for feeds in scaled:
        sessions = {"ours": ours.session, "cpu": cpu}
        runners = {n: functools.partial(s.run, None, feeds) for n, s in sessions.items()}
        actual, expected = (run() for run in runners.values())
        assert [y.shape for y in actual] == [y.shape for y in expected], case.operator
        moved = [array.nbytes for array in (*feeds.values(), *actual)]
        times = median_ms(runners, seconds)
        yield Timing(times["ours"], times["cpu"], moved)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the cases' names; default: all")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each timing")
    arguments = parser.parse_args()
    device = select_device(os.getenv("ARMNN_EP_DEVICE")).info
    allowance = CPU_DEVICE_ALLOWANCE if device.kind == "cpu" else 1
    copies = [
        timing
        for length in (16, 5 * 10**4, 3 * 10**5)
        for timing in timings(Case("Neg", functools.partial(_vector, length)), arguments.seconds)
    ]
    copies.sort(key=lambda timing: timing.sizes)

    def is_slow(timing: Timing) -> bool:
        launch, sizes = copies[0].ours, [each.sizes[0] for each in copies]
        times = [(each.ours - launch) / 2 for each in copies]  # Neg copies two tensors.
        overhead = launch + sum(
            np.interp(n, sizes, times) * max(1, n / sizes[-1]) for n in timing.sizes
        )
        return bool(timing.ours > allowance * timing.cpu + overhead)

    print(f"{device.name}, in ms. A launch takes {copies[0].ours:.3f}.")
    print(f"{'':52}" + f"{'ours':>10}{'CPU':>10}{'ratio':>7}" * 2)
    for name, case in CASES.items():
        if re.search(arguments.pattern, name):
            small, large = timings(case, arguments.seconds)
            grows = large.ours / small.ours > max(MAX_GROWTH, 2 * large.cpu / small.cpu)
            cells = (f"{t.ours:10.3f}{t.cpu:10.3f}{t.ours / t.cpu:7.2f}" for t in (small, large))
            marks = ["slow"] * (is_slow(small) or is_slow(large)) + ["grows"] * grows
            print(f"{name:52}{''.join(cells)}", *marks, flush=True)
    timed = {name.split()[0] for name in CASES}
    print("Not timed:", *sorted({".".join(filter(None, key)) for key in OPERATORS} - timed))


def _vector(length: int, n: int) -> list[Array]:
    return [real(n * length)]


if __name__ == "__main__":
    exit_on_warnings()
    main()
