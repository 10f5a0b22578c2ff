"""The process's one pool of workers, which build programs, compile Plans and run the doctor's checks.

A driver builds one program at a time in a process, may stop its kernels meanwhile, and may crash or
hang. The compiler's garbage sets off collections that stop every thread. A worker spares the host all that.
"""

import atexit
import contextlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from armnn_ep.ir.errors import ArmNNError
from armnn_ep.runtime import host
from armnn_ep.runtime.workers import serving
from armnn_ep.runtime.workers.jobs import Job, current_job
from armnn_ep.runtime.workers.threads import Lock, sleep, start_thread

T = TypeVar("T")

MAX_WORKERS = 8
WORKER_BYTES = 2**29  # of free memory for each; a driver's compiler takes a few hundred MB
ATTEMPTS = 3  # of a call whose workers are killed, as the kernel does when memory is short
SEATS = "armnn_ep"  # what their names start with


class Unavailable(ArmNNError):
    """No worker can be started, as in a frozen program or a sandbox."""


class Lost(ArmNNError):
    """A call gave no result. `how` is "error", "crashed", "killed" or "hung"."""

    def __init__(self, how: str, detail: str) -> None:
        super().__init__(detail)
        self.how = how


class _Worker:
    def __init__(self, environment: Mapping[str, str], purpose: str) -> None:
        """`purpose` is only there for `ps` to show."""
        if not host.can_start_python():
            raise Unavailable(f"{sys.executable} is no Python interpreter")
        self.environment, self.is_urgent = environment, True
        self.is_busy = self.is_ready = self.is_dismissed = False
        self._alive, self._exit_code = Lock(), 0
        self.seat: Any = None
        arguments = ["-P", serving.__file__, purpose, str(os.getpid()), *map(str, sys.path)]
        try:
            self._output = tempfile.TemporaryFile()  # noqa: SIM115
            variables = {**os.environ, "ARMNN_EP_PREFER": "", **environment}
            self._child = host.Child(arguments, variables, self._output)
        except OSError as error:
            raise Unavailable(f"cannot start a worker: {error}") from None
        self._alive.acquire()
        start_thread(self._reap)

    def lower_priority(self) -> None:
        """For good, since only root may raise it again."""
        self.is_urgent = False
        with contextlib.suppress(OSError):  # It is nicer than that already.
            self._child.lower_priority()

    def call(self, call: bytes, timeout: float | None, answer: Callable[[Any], Any]) -> Any:
        channel, message = self._child.channel, call
        while True:
            try:
                self.is_ready = self.is_ready or bool(channel.receive(timeout))
                channel.send(message)
                kind, content = pickle.loads(channel.receive(timeout))
            except TimeoutError:
                raise Lost("hung", f"no answer in {timeout:g} s") from None
            except (EOFError, OSError):
                raise self._death() from None
            if kind == "error":
                raise Lost("error", content)
            if kind == "result":
                return content
            message = pickle.dumps(answer(content), pickle.HIGHEST_PROTOCOL)

    def dismiss(self) -> None:
        self.is_dismissed, self.seat = True, None  # A kernel driver may hold on to its process.
        if self._alive.locked():
            with contextlib.suppress(OSError):
                self._child.kill()

    def _reap(self) -> None:
        self._exit_code = self._child.wait()
        self._alive.release()
        with _lock:
            _workers.remove(self)
            self.seat = None
            if not self.is_busy:
                self.close()

    def close(self) -> None:
        self._child.channel.close()
        self._output.close()

    def _death(self) -> ArmNNError:
        if self._alive.acquire(timeout=5):  # A kernel driver can hold on to it.
            self._alive.release()
        self._output.seek(0)
        last_words = " ".join(self._output.read().decode(errors="replace").splitlines()[-4:])
        code = self._exit_code
        if code > 0 and not self.is_ready:
            return Unavailable(f"a worker does not start: {last_words}")
        # 0 is an idle worker that has just left, or one whose end only the host was told of.
        how = "killed" if not code or host.was_killed(code) else "crashed"
        return Lost(how, f"{host.describe_exit(code)}. {last_words}".strip())


_workers: list[_Worker] = []
_waiting: list[Job] = []  # for a worker
_lock = Lock()
_cap = MAX_WORKERS


def _forget() -> None:
    for worker in _workers:
        worker.seat = None
    _workers.clear()


host.in_forked_child(_forget)


def cap(count: int) -> None:
    """Lowers the most workers that this process has at once."""
    global _cap
    _cap = min(_cap, count)


def size() -> int:
    """How many workers there may be now."""
    return max(1, min(_cap, host.cores(), len(_workers) + host.free_memory() // WORKER_BYTES))


def call(
    function: Callable[..., T],
    *arguments: Any,
    environment: Mapping[str, str] = {},
    timeout: float | None = None,
    answer: Callable[[Any], Any] = lambda _: None,
) -> T:
    """In a worker that has these variables too. `answer` serves its calls of `serving.ask_host`."""
    job, message, deaths = current_job(), pickle.dumps((function, arguments)), 0
    while True:
        worker = _take(environment, function.__module__)
        try:
            with job.interrupted_by(worker.dismiss):
                result: T = worker.call(message, timeout, answer)
                return result
        except BaseException as error:
            deaths += not worker.is_dismissed  # Otherwise it gave way to an urgent call.
            worker.dismiss()  # Its driver may be in any state.
            if not (isinstance(error, Lost) and error.how == "killed" and deaths < ATTEMPTS):
                raise
        finally:
            with _lock:
                worker.is_busy = False
                if worker not in _workers:
                    worker.close()


def _take(environment: Mapping[str, str], purpose: str) -> _Worker:
    job = current_job()
    _waiting.append(job)
    try:
        while True:
            job.check()
            with _lock:
                if worker := _free_worker(environment, job.is_urgent, purpose):
                    worker.is_busy = True
                    if not job.is_urgent:
                        worker.lower_priority()
                    return worker
            sleep(0.01)
    finally:
        _waiting.remove(job)


def _free_worker(environment: Mapping[str, str], is_urgent: bool, purpose: str) -> _Worker | None:
    """Work that nobody waits for gets half of them at most, and gives way to urgent work."""
    living = [each for each in _workers if not each.is_dismissed]
    idle = [each for each in living if not each.is_busy]
    unhurried = [each for each in living if each.is_busy and not each.is_urgent]
    is_full = len(unhurried) >= max(1, size() // 2)
    if not is_urgent and (is_full or any(job.is_urgent for job in tuple(_waiting))):
        return None
    for worker in idle:
        if (worker.environment, worker.is_urgent) == (environment, is_urgent):
            return worker
    seat = _free_seat() if 0 < len(living) < size() else None
    if seat or not living:
        _workers.append(worker := _Worker(environment, purpose))
        worker.seat = seat
        return worker
    if not is_urgent and (alike := [each for each in idle if each.environment == environment]):
        return alike[0]
    if spare := idle or unhurried:
        spare[0].dismiss()
        return _free_worker(environment, is_urgent, purpose)
    return None


def _free_seat() -> Any:
    """A process's further workers each need one, or a server's processes would each fill all cores."""
    seats = (host.claim(f"{SEATS}-{number}") for number in range(1, host.cores()))
    return next(filter(None, seats), None)


@atexit.register
def dismiss_idle() -> None:
    with _lock:
        for worker in _workers:
            if not worker.is_busy:
                worker.dismiss()
