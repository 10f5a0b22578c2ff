"""Work on other threads, which can be called off."""

import atexit
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class Cancelled(BaseException):
    pass


class Job:
    """What a thread works on, with the threads that it starts."""

    def __init__(self, is_urgent: bool) -> None:
        self.is_urgent = is_urgent  # whether a caller waits for it
        self._is_cancelled, self._process = False, os.getpid()
        self._interrupts: list[Callable[[], None]] = []

    def check(self) -> None:
        if self._is_cancelled:
            raise Cancelled

    def cancel(self) -> None:
        self._is_cancelled = True
        if os.getpid() == self._process:  # A forked child must leave its parent's work alone.
            for interrupt in tuple(self._interrupts):
                interrupt()

    @contextmanager
    def interrupted_by(self, interrupt: Callable[[], None]) -> Iterator[None]:
        self._interrupts.append(interrupt)
        try:
            self.check()
            yield
        finally:
            self._interrupts.remove(interrupt)
            self.check()

    def start(self, work: Callable[[], T]) -> Future[T]:
        """On a thread of its own. An executor would refuse work once a main thread has returned."""
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        _Thread(self, run).start()
        return future

    @contextmanager
    def alongside(self, works: Iterable[Callable[[], object]]) -> Iterator[None]:
        """Does these in turn on another thread, and waits for them at the end."""
        future = self.start(lambda: [work() for work in works])
        try:
            yield
            future.result()
        except BaseException:
            self.cancel()
            raise


class _Thread(threading.Thread):
    def __init__(self, job: Job, run: Callable[[], None]) -> None:
        super().__init__(target=run, name="armnn_ep build", daemon=True)
        self.job = job


def _threads() -> list[_Thread]:
    return [each for each in threading.enumerate() if isinstance(each, _Thread) and each.is_alive()]


def current_job() -> Job:
    """A caller's own thread gets a new, urgent one."""
    thread = threading.current_thread()
    return thread.job if isinstance(thread, _Thread) else Job(is_urgent=True)


def wait_for_builds() -> None:
    """Returns when no session is building in the background."""
    while threads := [thread for thread in _threads() if not thread.job.is_urgent]:
        threads[0].join()


@atexit.register
def _stop_all() -> None:
    """A driver must not be torn down under a thread that is inside it."""
    while threads := _threads():
        for thread in threads:
            thread.job.cancel()
        threads[0].join()
