"""Times many GEMM schedules on the present device, for `benchmarks.gemm_rates` to fit."""

import argparse
import csv
import itertools
import multiprocessing
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from armnn_ep.engine.diagnostics.profiling import take_profile
from armnn_ep.ir.graph import Array
from armnn_ep.ir.plans.example import Sample
from armnn_ep.plugin.observer import Observer
from armnn_ep.tools.sessions import open_observed
from conformance.strict import exit_on_warnings

# Rows at batch 1, columns and K of layers in ResNets, MobileNets and transformers.
LAYERS = [
    (3136, 64, 576), (3136, 256, 64), (784, 128, 1152), (784, 512, 128), (196, 256, 2304),
    (196, 1024, 256), (196, 256, 1024), (49, 512, 4608), (49, 2048, 512), (1, 1000, 2048),
    (12544, 96, 16), (3136, 24, 144), (784, 192, 32), (196, 64, 384), (49, 160, 960),
    (128, 384, 384), (128, 1536, 384), (128, 384, 1536), (77, 2304, 768), (197, 768, 3072),
]  # fmt: skip
SHAPES = [(batch * rows, columns, k) for rows, columns, k in LAYERS for batch in (1, 32)]
MODES = [{}, {"fast_math": "on"}, {"precision": "fp16"}]
CANDIDATES, RUNS = 20, 5  # for each shape, the best by the present rates

_PROCESSES = multiprocessing.get_context("fork")
_TIMING = _PROCESSES.Lock()  # Builds run side by side, and timings one at a time.


def _model() -> onnx.ModelProto:
    """As in a network, the kernel before has just written A, and nothing large goes to the host."""
    nodes, random = [], np.random.default_rng(0)
    weights: dict[str, Array] = {}
    for n, (rows, columns, k) in enumerate(SHAPES):
        nodes.append(
            f"c{n} = Add(x{n}, down{n}) s{n} = Add(c{n}, across{n}) a{n} = Sin(s{n})"
            f" p{n} = MatMul(a{n}, w{n}) q{n} = Add(p{n}, b{n}) r{n} = Relu(q{n})"
            f" x{n + 1} = ReduceMax(r{n})"
        )
        shapes = {"down": (rows, 1), "across": (k,), "w": (k, columns), "b": (columns,)}
        weights |= {f"{name}{n}": random.random(shape, "f4") / k for name, shape in shapes.items()}
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]>'
        f"g (float[1,1] x0) => (float[1,1] x{len(SHAPES)}) {{ {' '.join(nodes)} }}"
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, n) for n, v in weights.items())
    return model


def _time_trial(task: tuple[int, dict[str, str]]) -> dict[tuple[int, int, int, str], float]:
    trial, options = task
    options |= {"kernel_profiling": "on"}
    ours = open_observed(_model(), options, seen=Observer(compile=False), optimise=False)
    (partition,) = ours.provider.partitions
    planner, samples = partition.planner, [Sample((1, 1))] * len(partition.graph.inputs)
    spaces = partition.state.search_space(partition.graph, samples, planner.target)
    tuned = {problem.name: space[trial % len(space)].name for problem, space in spaces.items()}
    planner.target = planner.target.with_settings(tuned=tuned)
    partition.start()
    runs = []
    with _TIMING:
        for _ in range(RUNS):
            ours.session.run(None, {"x0": np.ones((1, 1), np.float32)})
            runs.append(take_profile([partition]))
    shapes = {f"MatMul node 'p{n}'": shape for n, shape in enumerate(SHAPES)}
    times: dict[tuple[int, int, int, str], float] = defaultdict(float)
    for kernel, *later in zip(*runs, strict=True):
        if kernel.schedule:  # Split-K has two kernels.
            shape = next(shapes[node] for node in kernel.nodes if node in shapes)
            times[*shape, kernel.schedule] += min(each.time_us for each in later)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    with _PROCESSES.Pool() as pool, parser.parse_args().csv.open("w", buffering=1) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["rows", "columns", "k", "schedule", "microseconds"])
        for times in pool.imap_unordered(_time_trial, itertools.product(range(CANDIDATES), MODES)):
            table.writerows((*key, round(time, 2)) for key, time in times.items())


if __name__ == "__main__":
    exit_on_warnings()
    main()
