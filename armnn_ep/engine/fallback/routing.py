"""Who answers a partition's runs, and how often each did. See `routing.h`."""

from dataclasses import dataclass

from armnn_ep.runtime.native import ffi, library

ON_DEVICE: int = library.ON_DEVICE
ON_CPU: int = library.ON_CPU
ASK_PYTHON: int = library.ASK_PYTHON
SIZE_CLASSES = range(library.SIZE_CLASSES)


@dataclass(frozen=True)
class RunCounts:
    on_device: int
    on_cpu: int


def run_counts() -> RunCounts:
    """This process's runs of partitions, by who answered them."""
    return RunCounts(*library.routing_runs)


class Routing:
    """It holds nothing large, so a report may keep it after its session has gone."""

    def __init__(self) -> None:
        self.native = ffi.new("Routing *")
        self.causes: set[str] = set()  # of the CPU provider's answers

    @property
    def counts(self) -> RunCounts:
        return RunCounts(*map(sum, zip(*self.native.runs, strict=True)))
