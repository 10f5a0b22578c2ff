"""Times the device against the CPU provider on one run's inputs, copies included."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from armnn_ep.runtime import host
from armnn_ep.runtime.native import library
from armnn_ep.runtime.replay.pausing import runs_paused
from armnn_ep.runtime.workers.jobs import current_job
from armnn_ep.runtime.workers.threads import Lock

Timer: TypeAlias = Callable[[], float]  # runs once, and gives the seconds

# Times the CPU provider's time. A closer call goes to the device, which frees the CPU.
CLEARLY = 1.05
LANDSLIDE = 4  # times as fast, which no load on the machine explains
CALL = 2e-5  # seconds that a session of its own costs a partition, mostly to wake its threads
FLOOR = 2e-5  # seconds that a launch and two copies take on the fastest GPU that we have timed
TURN, LONG_RUN = 0.005, 0.2  # seconds
ROUNDS, LONG_ROUNDS = 5, 3
BUSY_SHARE = 0.25  # of the cores; if other processes take more, the race is in doubt
MAX_DOUBTS = 4  # After so many, the load is there to stay.

_one_at_a_time = Lock()


class Race(NamedTuple):
    device: float  # seconds
    cpu: float
    date: float
    doubts: int = 0  # races in a row that load may have decided

    @property
    def without_us(self) -> float:
        """The CPU provider's time for the same nodes in the user's session."""
        return max(self.cpu - CALL, self.cpu / 2)

    @property
    def cpu_wins(self) -> bool:
        return self.device > CLEARLY * self.without_us

    @property
    def is_landslide(self) -> bool:
        return LANDSLIDE * self.device < self.cpu


def walkover(on_cpu: Timer) -> Race | None:
    """If the CPU provider answers before any device could, so that nothing need be built."""
    if on_cpu() > TURN:
        return None
    race = Race(FLOOR, min(_turn(on_cpu)), time.time())
    return race if race.cpu_wins else None


def race(on_device: Timer, on_cpu: Timer, earlier: Race | None) -> Race:
    first = Race(on_device(), on_cpu(), time.time())
    if first.cpu > LONG_RUN and first.is_landslide:
        return first
    device, cpu, is_disturbed = list[float](), list[float](), False
    with current_job().holding(_one_at_a_time):
        start, others = time.monotonic(), host.others_seconds()
        for _ in range(LONG_ROUNDS if first.device + first.cpu > LONG_RUN else ROUNDS):
            for timer, times in ((on_device, device), (on_cpu, cpu)):
                with runs_paused():
                    runs = sum(library.routing_runs)
                    times.append(statistics.median(_turn(timer)))
                    is_disturbed |= library.routing_active_runs or runs != sum(library.routing_runs)
        share = (host.others_seconds() - others) / (time.monotonic() - start) / host.cores()
    is_close = 1 / LANDSLIDE < min(device) / min(cpu) < LANDSLIDE
    doubts = (earlier.doubts if earlier else 0) + 1
    is_in_doubt = is_close and (is_disturbed or share > BUSY_SHARE) and doubts <= MAX_DOUBTS
    typical = statistics.median(device), statistics.median(cpu)
    return Race(*typical, time.time(), doubts if is_in_doubt else 0)


def _turn(timer: Timer) -> list[float]:
    times, end = [timer()], time.monotonic() + TURN
    while times[0] < 4 * TURN and time.monotonic() < end:
        times.append(timer())
    return times
