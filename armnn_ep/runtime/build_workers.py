"""Processes that build programs.

Within one process, drivers build one program at a time, and some also stop all
kernels meanwhile. Another process does neither, and can be killed.
"""

import atexit
import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pyopencl as cl

from armnn_ep.runtime import build_driver, pocl
from armnn_ep.runtime.build_driver import DriverError
from armnn_ep.runtime.jobs import current_job
from armnn_ep.runtime.native import OPENCL_LIBRARY

MOST_WORKERS = 8
MEMORY_PER_WORKER = 2 * 2**30  # of the device's; a context or a compiler takes a few hundred MB
IDLE_SECONDS = 20  # after which a worker gives that memory back
NICENESS = 10  # of a worker that nobody waits for


def can_start_python() -> bool:
    """A frozen program or a C host would start itself again."""
    return Path(sys.executable or "").name.startswith("python")


def lower_priority(process: int) -> None:
    with contextlib.suppress(OSError):  # It is nicer than that already.
        os.setpriority(os.PRIO_PROCESS, process, NICENESS)


class _Worker:
    def __init__(self, device: cl.Device, is_urgent: bool) -> None:
        self.is_urgent, self.is_ready, self._parent = is_urgent, False, os.getpid()
        self.retirement: threading.Timer | None = None
        script = sys.executable, "-I", "-S", build_driver.__file__
        self._process = subprocess.Popen(
            [*script, OPENCL_LIBRARY, device.platform.name, device.name],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
            env=os.environ | pocl.cache_environment(), process_group=0,
        )  # fmt: skip
        if not is_urgent:
            lower_priority(self._process.pid)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def build(self, source: str | bytes, options: str) -> bytes | str:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        self.is_ready = self.is_ready or pickle.load(answers) == "ready"
        pickle.dump((source, options), requests)
        requests.flush()
        answer: bytes | str = pickle.load(answers)
        return answer

    def kill(self) -> None:
        if os.getpid() == self._parent and self.is_alive:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)  # with the linker that it runs

    def close(self) -> None:
        self.kill()
        with contextlib.suppress(OSError):
            self._process.__exit__(None, None, None)


class BuildWorkers:
    def __init__(self, device: cl.Device) -> None:
        self._device = device
        self._idle: list[_Worker] = []
        self._lock = threading.Lock()
        self._can_start = can_start_python()
        room = max(1, device.global_mem_size // MEMORY_PER_WORKER)
        self._most = min(len(os.sched_getaffinity(0)), room)
        self._turns = {True: threading.Semaphore(self.count), False: threading.Semaphore()}
        atexit.register(self._kill_idle)

    @property
    def count(self) -> int:
        """Of those that build at once for callers who wait. All other work shares one more."""
        return min(self._most, MOST_WORKERS) if self._can_start else 1

    def start(self, count: int) -> None:
        """Ahead of need, since a driver may take a second to start."""
        with self._lock:
            missing = min(count, self.count) - sum(worker.is_urgent for worker in self._idle)
        for _ in range(missing):
            if worker := self._new(is_urgent=True):
                self._rest(worker)

    def build(self, source: str | bytes, options: str) -> bytes | None:
        """From text or a binary. Gives the binary, or None if no worker can reach the device."""
        job = current_job()
        with self._turns[job.is_urgent]:
            job.check()
            if not (worker := self._take(job.is_urgent)):
                return None
            try:
                with job.interrupted_by(worker.kill):
                    answer = worker.build(source, options)
            except BaseException as error:
                worker.close()
                if not isinstance(error, OSError | EOFError | pickle.UnpicklingError):
                    raise
                if worker.is_ready:
                    raise DriverError("the OpenCL driver's compiler died") from None
                self._can_start = False
                return None
            self._rest(worker)
        if isinstance(answer, str):
            raise DriverError(answer)
        return answer

    def _new(self, is_urgent: bool) -> _Worker | None:
        with contextlib.suppress(OSError):  # A sandbox may forbid processes.
            return _Worker(self._device, is_urgent) if self._can_start else None
        return None

    def _take(self, is_urgent: bool) -> _Worker | None:
        for worker in tuple(self._idle):
            if worker.is_urgent == is_urgent and self._withdraw(worker):
                if worker.is_alive:
                    return worker
                worker.close()
        return self._new(is_urgent)

    def _rest(self, worker: _Worker) -> None:
        worker.retirement = threading.Timer(IDLE_SECONDS, self._retire, [worker])
        worker.retirement.daemon = True
        worker.retirement.start()
        with self._lock:
            self._idle.insert(0, worker)

    def _withdraw(self, worker: _Worker) -> bool:
        with self._lock:
            if was_idle := worker in self._idle:
                self._idle.remove(worker)
        if was_idle and worker.retirement:
            worker.retirement.cancel()
        return was_idle

    def _retire(self, worker: _Worker) -> None:
        if self._withdraw(worker):
            worker.close()

    def _kill_idle(self) -> None:
        for worker in tuple(self._idle):
            worker.kill()
