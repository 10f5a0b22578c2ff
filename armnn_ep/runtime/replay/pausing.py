"""The process's own runs would disturb a timing, so they wait a moment. See `routing.h`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from armnn_ep.runtime.native import library
from armnn_ep.runtime.workers.jobs import current_job
from armnn_ep.runtime.workers.threads import Lock, sleep

MAX_PAUSE, RESPITE = 0.5, 0.01  # seconds

_one_at_a_time = Lock()


@contextmanager
def runs_paused() -> Iterator[None]:
    """No run waits for over `MAX_PAUSE`, and those that waited get their turn afterwards."""
    with current_job().holding(_one_at_a_time):
        library.routing_is_paused, end = True, time.monotonic() + MAX_PAUSE
        try:
            while library.routing_active_runs and time.monotonic() < end:
                current_job().check()
                sleep(0.001)
            yield
        finally:
            library.routing_is_paused = False
        sleep(RESPITE)
    current_job().check()
