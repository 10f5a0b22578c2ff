"""Work on other threads, which can be called off."""

import atexit
import contextvars
import functools
import os
from _thread import LockType
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

from armnn_ep.runtime import host
from armnn_ep.runtime.workers.threads import Lock, start_thread

T = TypeVar("T")

POLL_SECONDS = 0.05  # between a waiting thread's looks at whether it was cancelled


class Cancelled(BaseException):
    pass


def _wait_for(lock: LockType) -> None:
    while lock.locked():  # On Windows, Ctrl-C does not end a wait without a timeout.
        if lock.acquire(timeout=POLL_SECONDS):
            return lock.release()


class Future(Generic[T]):
    """That of `concurrent.futures` waits on locks that gevent patches."""

    def __init__(self) -> None:
        self.unfinished = Lock()
        self.unfinished.acquire()
        self.values: list[T] = []
        self.errors: list[BaseException] = []

    def wait(self) -> None:
        _wait_for(self.unfinished)

    def result(self) -> T:
        self.wait()
        if self.errors:  # Popped, or its traceback would make a cycle that holds device memory.
            raise self.errors.pop()
        return self.values[0]


class Job:
    """What a thread works on, with the threads that it starts."""

    def __init__(self, is_urgent: bool) -> None:
        self.is_urgent = is_urgent  # whether a caller waits for it
        self.is_cancelled, self._process = False, os.getpid()
        self._interrupts: list[Callable[[], None]] = []

    def check(self) -> None:
        if self.is_cancelled:
            raise Cancelled

    def cancel(self) -> None:
        self.is_cancelled = True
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

    @contextmanager
    def holding(self, lock: LockType) -> Iterator[None]:
        """For a lock that another job may keep for a whole build."""
        while not lock.acquire(timeout=POLL_SECONDS):
            self.check()
        try:
            yield
        finally:
            lock.release()

    def start(self, work: Callable[[], T]) -> Future[T]:
        """On a thread of its own. An executor would refuse work once a main thread has returned."""
        context, future = contextvars.copy_context(), Future[T]()
        context.run(_current.set, self)
        _running[future.unfinished] = self
        try:
            start_thread(functools.partial(_run, context, [(work, future)]))
        except RuntimeError:  # The process may have no more threads.
            del _running[future.unfinished]
            raise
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


_current: contextvars.ContextVar[Job] = contextvars.ContextVar("job")
_running: dict[LockType, Job] = {}  # Each lock is held until its thread's work has ended.
host.in_forked_child(_running.clear)


def _run(context: contextvars.Context, task: list[tuple[Callable[[], T], Future[T]]]) -> None:
    work, future = task.pop()  # so that the thread holds neither once a waiter goes on
    unfinished = future.unfinished
    try:
        future.values.append(context.run(work))
    except BaseException as error:
        future.errors.append(error)
    del work, future  # An error's traceback holds this frame.
    del _running[unfinished]
    unfinished.release()


def current_job() -> Job:
    """A caller's own thread gets a new, urgent one."""
    return _current.get(None) or Job(is_urgent=True)


def shielded(work: Callable[[], T]) -> T:
    """Does it on another thread, where no signal handler of the host's can raise inside our code.

    If one raises here, the work is cancelled, and has ended before that exception goes on.
    """
    job, working = Job(is_urgent=True), Lock()

    def unless_cancelled() -> T:
        with working:
            job.check()
            return work()

    try:
        (future := job.start(unless_cancelled)).wait()
    except BaseException:
        while True:
            with suppress(BaseException):  # A second Ctrl-C must wait too.
                job.cancel()
                with working:
                    break
        raise
    return future.result()


def wait_for_builds() -> None:
    """Returns when no session is building in the background."""
    while locks := [lock for lock, job in tuple(_running.items()) if not job.is_urgent]:
        _wait_for(locks[0])


@atexit.register
def _stop_all() -> None:
    """A driver must not be torn down under a thread that is inside it."""
    while running := tuple(_running.items()):
        for _, job in running:
            job.cancel()
        with running[0][0]:
            pass
