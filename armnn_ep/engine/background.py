"""A session's builds that no run waits for. They go one at a time, on a thread of their own."""

from collections.abc import Callable, Hashable
from typing import TypeAlias

from armnn_ep.runtime.workers.jobs import Job
from armnn_ep.runtime.workers.threads import Lock

_Task: TypeAlias = tuple[Callable[[], None], Callable[[], None], Job]


class Background:
    def __init__(self) -> None:
        self._tasks: dict[Hashable, _Task] = {}  # The first is under way.
        self._lock, self._is_closed = Lock(), False

    def __contains__(self, key: Hashable) -> bool:
        return key in self._tasks

    def __len__(self) -> int:
        return len(self._tasks)

    def add(
        self, key: Hashable, work: Callable[[], None], after: Callable[[], None] = lambda: None
    ) -> None:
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
