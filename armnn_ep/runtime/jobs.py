"""Work on other threads, which can be called off."""

import atexit
import contextvars
import os
import threading
import weakref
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
            _current.set(self)
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        thread = threading.Thread(target=run, name="armnn_ep build", daemon=True)
        thread.start()
        _threads[thread] = self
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


_current: contextvars.ContextVar[Job | None] = contextvars.ContextVar("job", default=None)
_threads: weakref.WeakKeyDictionary[threading.Thread, Job] = weakref.WeakKeyDictionary()


def current_job() -> Job:
    """A caller's own thread gets a new, urgent one."""
    return _current.get() or Job(is_urgent=True)


@atexit.register
def _stop_all() -> None:
    """A driver must not be torn down under a thread that is inside it."""
    for job in list(_threads.values()):
        job.cancel()
    for thread in list(_threads):
        thread.join()
