"""A session's builds that no run waits for. They go one at a time, on a thread of their own."""

import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from armnn_ep.runtime.jobs import Job

_Task: TypeAlias = tuple[Callable[[], None], Callable[[], None], Job]

# A run needs the GIL to return, and Python's own interval would make it wait 5 ms for a task.
SWITCH_SECONDS = 1e-4

_intervals: list[float] = []  # that were set when each task began; the first is the program's own
_changing = threading.Lock()


@contextmanager
def _yielding_often() -> Iterator[None]:
    with _changing:
        _intervals.append(sys.getswitchinterval())
        sys.setswitchinterval(min(_intervals[0], SWITCH_SECONDS))
    try:
        yield
    finally:
        with _changing:
            sys.setswitchinterval(_intervals.pop())


class Background:
    def __init__(self) -> None:
        self._tasks: dict[Hashable, _Task] = {}  # The first is under way.
        self._lock, self._is_closed = threading.Lock(), False

    def __contains__(self, key: Hashable) -> bool:
        return key in self._tasks

    def add(self, key: Hashable, work: Callable[[], None], after: Callable[[], None]) -> None:
        """Unless a task has this key. `after` follows, whatever became of the work."""
        with self._lock:
            if key not in self._tasks and not self._is_closed:
                self._tasks[key] = work, after, Job(is_urgent=False)
                if len(self._tasks) == 1:
                    self._start_first()

    def cancel(self, key: Hashable) -> None:
        if task := self._tasks.get(key):
            task[2].cancel()

    def close(self) -> None:
        """It takes no lock, since a forked child may call it."""
        self._is_closed = True
        for key in tuple(self._tasks):
            self.cancel(key)

    def _start_first(self) -> None:
        key, (work, after, job) = next(iter(self._tasks.items()))

        def run() -> None:
            try:
                job.check()
                with _yielding_often():
                    work()
            finally:
                with self._lock:
                    del self._tasks[key]
                    after()
                    if self._is_closed:
                        self._tasks.clear()
                    if self._tasks:
                        self._start_first()

        job.start(run)
