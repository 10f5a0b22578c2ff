"""Device time per kernel, as the `kernel_profiling` option and the profile command give it."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from armnn_ep.compiler.tensor.lower import shapes_of
from armnn_ep.engine.diagnostics.kernel_names import kind_and_name
from armnn_ep.engine.partition import Partition
from armnn_ep.ir.errors import ArmNNError
from armnn_ep.ir.plans.example import NeedsData
from armnn_ep.runtime.replay.binding import KernelTime


@dataclass(frozen=True)
class KernelProfile:
    id: str  # partition, position and a hash of the source: the same from run to run
    name: str  # such as "Conv 3x3, 64 to 128"
    kind: str  # of layer, such as "Conv 3x3"
    partition: int
    nodes: tuple[str, ...]
    schedule: str | None
    start_us: float  # in the last run
    time_us: float  # a run, on average
    flops_per_second: float  # counts two for each term of a GEMM or a reduction
    bytes_per_second: float  # counts every tensor that the kernel touches, whole and once
    operations: int
    bytes: int
    live_bytes: int  # of the run's own tensors


def take_profile(partitions: Sequence[Partition]) -> list[KernelProfile]:
    """Of the runs since the last call."""
    timed = [
        (number, *each)
        for number, partition in enumerate(partitions)
        for each in _named_times(partition)
    ]
    zero = min((time.started for _, time, *_ in timed if time.started), default=0)
    return [
        KernelProfile(
            id=f"{number}.{time.position}.{time.launch.name}",
            name=name,
            kind=kind,
            partition=number,
            nodes=time.launch.nodes,
            schedule=time.launch.choice.schedule.name if time.launch.choice else None,
            start_us=max(time.started - zero, 0) / 1e3,
            time_us=time.nanoseconds / 1e3,
            flops_per_second=time.operations * 1e9 / max(time.nanoseconds, 1),
            bytes_per_second=time.bytes * 1e9 / max(time.nanoseconds, 1),
            operations=time.operations,
            bytes=time.bytes,
            live_bytes=time.live_bytes,
        )
        for number, time, kind, name in timed
    ]


def _named_times(partition: Partition) -> Iterator[tuple[KernelTime, str, str]]:
    graph, times = partition.graph, partition.take_times()
    nodes = {node.label: node for node in graph.nodes}
    for inputs, of_one_plan in itertools.groupby(times, lambda time: time.inputs):
        try:
            shapes = shapes_of(graph, inputs.samples, partition.state.target)
        except (ArmNNError, NeedsData):  # The last inputs did not fit this Plan.
            shapes = {}
        yield from ((time, *kind_and_name(time.launch, nodes, shapes)) for time in of_one_plan)


def write_trace(kernels: Iterable[KernelProfile], path: Path) -> None:
    """For Perfetto or chrome://tracing."""
    events = [
        {
            "name": k.id,
            "ph": "X",
            "pid": 0,
            "tid": k.partition,
            "ts": k.start_us,
            "dur": k.time_us,
            "args": asdict(k),
        }
        for k in kernels
    ]
    path.write_text(json.dumps({"traceEvents": events}))
