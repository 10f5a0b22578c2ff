"""The one pool of workers."""

import os
import signal
import time

import pytest

from armnn_ep.runtime import host
from armnn_ep.runtime.workers import pool
from armnn_ep.runtime.workers.jobs import Job
from tests.support import has_ended, python


def test_it_outlives_crashes_hangs_and_errors():
    for how, detail, call in [("crashed", "Aborted", [os.abort]), ("error", "x", [int, "x"])]:
        with pytest.raises(pool.Lost, match=detail) as lost:
            pool.call(*call)
        assert lost.value.how == how
    process = pool.call(os.getpid, environment={"A": "1"})
    with pytest.raises(pool.Lost, match="no answer"):
        pool.call(time.sleep, 100, timeout=0.1, environment={"A": "1"})
    assert has_ended(process)


def test_a_killed_worker_is_replaced_and_blames_no_kernel(tmp_path):
    once = (
        f"import os; os.path.exists(p := '{tmp_path}/x') or (os.mkdir(p), os.kill(os.getpid(), 9))"
    )
    assert pool.call(exec, once) is None and (tmp_path / "x").exists()
    with pytest.raises(pool.Lost) as lost:
        pool.call(signal.raise_signal, signal.SIGKILL)
    assert lost.value.how == "killed"


def test_a_worker_imports_no_more_than_it_needs():
    modules = (
        "__import__('armnn_ep.runtime.programs.build_driver') and list(__import__('sys').modules)"
    )
    assert not {"numpy", "onnxruntime"} & set(pool.call(eval, modules, environment={"B": "1"}))


def test_callers_share_a_bounded_number(monkeypatch):
    monkeypatch.setattr(pool, "size", lambda: 2)
    monkeypatch.setattr(pool, "_free_seat", object)  # whatever other processes hold
    pool.dismiss_idle()
    code = "__import__('time').sleep(0.2) or __import__('os').getpid()"
    calls = [Job(is_urgent=True).start(lambda: pool.call(eval, code)) for _ in range(6)]
    assert len({call.result() for call in calls}) == 2


def test_urgent_work_takes_the_place_of_the_rest_which_then_starts_again(monkeypatch, tmp_path):
    monkeypatch.setattr(pool, "size", lambda: 1)
    pool.dismiss_idle()
    mark = tmp_path / "started"
    code = f"import os, time; os.path.exists(p := '{mark}') or (os.mkdir(p), time.sleep(1000))"
    unhurried = Job(is_urgent=False).start(lambda: pool.call(exec, code))
    while not mark.exists():
        time.sleep(0.01)
    assert pool.call(os.getpriority, os.PRIO_PROCESS, 0) == os.getpriority(os.PRIO_PROCESS, 0)
    assert unhurried.result() is None


def test_a_process_gets_one_worker_while_others_hold_every_seat():
    pool.dismiss_idle()
    seats = list(iter(pool._free_seat, None))
    assert len(seats) == len(os.sched_getaffinity(0)) - 1
    code = "__import__('time').sleep(0.1) or __import__('os').getpid()"
    calls = [Job(is_urgent=True).start(lambda: pool.call(eval, code)) for _ in range(3)]
    (process,) = {call.result() for call in calls}
    assert Job(is_urgent=False).start(lambda: pool.call(os.getpid)).result() == process
    assert os.getpriority(os.PRIO_PROCESS, process) >= host.NICENESS


def test_the_option_caps_the_whole_process():
    python("""
        from armnn_ep.runtime.workers import pool
        from tests.support import *
        on_opencl(untyped("y = Relu(x)", {"x": rand(3)}), workers=1)
        on_opencl(untyped("y = Relu(x)", {"x": rand(3)}))
        assert pool.size() == 1
    """)


def test_a_worker_holds_none_of_the_hosts_files():
    read, write = os.pipe()
    os.set_inheritable(write, True)
    files = pool.call(os.listdir, "/proc/self/fd", environment={"C": "1"})
    assert str(write) not in files
    os.close(read), os.close(write)
