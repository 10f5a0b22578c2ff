"""Inputs that change: how often a session compiles, and whether a run waits for that."""

import gc
import logging
import os
import queue
import sys
import threading
import time
import weakref
from unittest.mock import Mock

import numpy as np
import pytest

import armnn_ep
from armnn_ep.engine import build_log, compile_worker, dispatcher, recompile_policy
from armnn_ep.engine.kernel_library import KernelLibrary
from armnn_ep.ir.plans.example import Generality
from armnn_ep.runtime.programs.builder import Programs
from armnn_ep.runtime.workers import pool
from armnn_ep.runtime.workers.jobs import current_job
from models.synthetic import mixture_of_experts
from tests.kernels.test_matrix_vector import n_bits
from tests.support import (
    assert_close,
    assert_matches,
    has_ended,
    i64,
    model,
    on_cpu,
    on_opencl,
    plans,
    python,
    rand,
)

LAYER = model(
    "(float[b,n,64] x) => (float[b,n,64] y) { m = MatMul(x, w) y = Softmax(m) }", w=rand(64, 64)
)
SMALL, LARGE = ({"x": rand(2, n, 64)} for n in (3, 9000))


def kinds(ours):
    return [Generality(plan.example.generality).name for plan in plans(ours)]


def check(ours, proto, *feeds):
    for each in feeds:
        assert_close(ours.session.run(None, each)[0], on_cpu(proto).run(None, each)[0])


@pytest.fixture
def waits(monkeypatch):
    """The compilations that a caller waited for."""
    found, compile_plan = [], compile_worker.compile_plan

    def noting(graph, *others):
        found.extend([graph] * current_job().is_urgent)
        return compile_plan(graph, *others)

    monkeypatch.setattr(compile_worker, "compile_plan", noting)
    return found


@pytest.fixture
def gate(monkeypatch):
    """Holds up the builds in the background until it is set. `reached` says that one is waiting."""
    gate, request = threading.Event(), KernelLibrary.request
    gate.reached = threading.Event()

    def gated(*arguments):
        if not (job := current_job()).is_urgent:
            with job.interrupted_by(gate.set):
                gate.reached.set()
                gate.wait()
        return request(*arguments)

    monkeypatch.setattr(KernelLibrary, "request", gated)
    yield gate
    gate.set()


def test_a_plan_that_fits_runs_while_a_better_one_is_built(gate, waits):
    armnn_ep.wait_for_builds()
    interval = sys.getswitchinterval()
    ours = assert_matches(LAYER, SMALL, LARGE, rebuilds="background")
    assert gate.reached.wait(60)
    check(ours, LAYER, LARGE, SMALL)
    assert (len(plans(ours)), len(waits)) == (1, 1)
    assert sys.getswitchinterval() == interval
    gate.set()
    armnn_ep.wait_for_builds()
    check(ours, LAYER, LARGE, LARGE, SMALL)
    (stream,) = ours.provider.partitions[0]._streams.values()
    assert sorted(binding.native.runs for binding in stream._bindings.values()) == [2, 5]
    assert len(waits) == 1


@pytest.mark.parametrize(
    "is_other_release", [False, pytest.param(True, marks=pytest.mark.warns("has been replaced"))]
)
def test_a_background_plan_is_compiled_in_a_worker_if_that_works(is_other_release, monkeypatch):
    """The compiler reads the axes, and makes a table of the zero points."""
    if is_other_release:
        monkeypatch.setattr(compile_worker, "code_hash", lambda: "another")
    monkeypatch.setattr(
        compile_worker, "compile_plan", here := Mock(wraps=compile_worker.compile_plan)
    )
    node, weights = n_bits(64, 64, zeros="packed")
    ends = "(float[b,n,64] x) => (float[b,n] y)"
    proto = model(f"{ends} {{ {node} y = ReduceMax<keepdims=0>(t, axes) }}", axes=i64(2), **weights)
    ours = assert_matches(proto, SMALL, LARGE, rebuilds="background")
    armnn_ep.wait_for_builds()
    check(ours, proto, LARGE)
    assert (len(plans(ours)), here.call_count) == (2, 1 + is_other_release)


def test_freeing_a_session_kills_its_compiler(monkeypatch):
    children = queue.Queue()

    def stuck(*_):
        children.put(pool.call(os.getpid))
        pool.call(time.sleep, 3600)

    monkeypatch.setattr(compile_worker, "_apart", stuck)
    ours = assert_matches(LAYER, SMALL, LARGE, rebuilds="background")
    child = children.get(timeout=60)
    time.sleep(0.2)
    del ours
    gc.collect()
    armnn_ep.wait_for_builds()
    assert has_ended(child)


@pytest.mark.parametrize(("rebuilds", "count"), [("wait", 2), ("off", 1)])
def test_that_work_can_be_awaited_or_turned_off(rebuilds, count, waits):
    ours = assert_matches(LAYER, SMALL, LARGE, LARGE, rebuilds=rebuilds)
    armnn_ep.wait_for_builds()
    assert len(plans(ours)) == len(waits) == count


def test_after_one_miss_the_code_is_general():
    shapes = [(1, 5), (3, 1), (0, 4), (1, 1), (4, 0), (2, 2), (0, 0), (1, 5)]
    ours = assert_matches(LAYER, *({"x": rand(*shape, 64)} for shape in shapes), rebuilds="off")
    assert kinds(ours) == ["SPECIALISED", "FULLY_DYNAMIC"]


def test_a_general_slice_clamps():
    body = "a = Slice(x, start, end, axis) y = Slice(a, back, last, axis, step)"
    bounds = {"start": 2, "end": 6, "axis": 0, "back": -2, "last": -9, "step": -1}
    proto = model(
        f"(float[n] x) => (float[m] y) {{ {body} }}", **{k: i64(v) for k, v in bounds.items()}
    )
    ours = assert_matches(
        proto, *({"x": rand(n)} for n in (9, 5, 0, 1, 2, 3, 4, 7)), rebuilds="off"
    )
    assert kinds(ours) == ["SPECIALISED", "FULLY_DYNAMIC"]


def test_a_general_scan_serves_any_length():
    proto = model("(int64[n] x) => (int64[n] y) { y = CumSum(x, axis) }", axis=np.int64(0))
    ours = assert_matches(proto, *({"x": np.arange(n)} for n in (1, 9, 0, 70_000)), rebuilds="off")
    assert kinds(ours) == ["SPECIALISED", "FULLY_DYNAMIC"]


def test_sizes_that_never_change_stay_literals_when_the_rest_are_general(monkeypatch):
    monkeypatch.setattr(recompile_policy, "MAX_SPECIALISED", 1)
    ours = assert_matches(LAYER, *({"x": rand(1, n, 64)} for n in (5, 1, 0, 7)))
    assert kinds(ours) == ["SPECIALISED", "DYNAMIC"] and plans(ours)[1].example.steady == ((0,),)


@pytest.mark.parametrize("rebuilds", ["background", "wait", "off"])
def test_the_empty_experts_of_a_mixture_do_not_multiply_its_plans(rebuilds, waits):
    proto = mixture_of_experts(width=16, experts=5)
    ours, runs_that_waited = on_opencl(proto, rebuilds=rebuilds), 0
    for seed in range(60):
        before = len(waits)
        check(ours, proto, {"x": rand(1 if seed % 9 == 8 else 3, 16, seed=seed)})
        runs_that_waited += len(waits) > before
    armnn_ep.wait_for_builds()
    most = {"background": 5, "wait": 6, "off": 2}[rebuilds]
    assert max(p.planner.compilations for p in ours.provider.partitions) <= most
    assert rebuilds == "wait" or runs_that_waited == 2


def test_sizes_that_roam_stop_being_followed(monkeypatch):
    monkeypatch.setattr(dispatcher, "MAX_IMPROVEMENTS", 0)
    ours = assert_matches(LAYER, SMALL, LARGE, rebuilds="background")
    armnn_ep.wait_for_builds()
    assert len(plans(ours)) == 1


def test_a_new_plan_builds_only_its_new_kernels(monkeypatch, tmp_path):
    """Profiling keeps the two out of one megakernel."""
    proto = model(
        "(float[a] p, float[b] q) => (float[a] r, float[b] s) { r = Sinh(p) s = Cosh(q) }"
    )
    ours = assert_matches(
        proto, {"p": rand(5), "q": rand(6)}, cache_dir=tmp_path, kernel_profiling=1
    )
    sources, get = [], Programs.get
    monkeypatch.setattr(Programs, "get", lambda *all: sources.append(all[1]) or get(*all))
    check(ours, proto, {"p": rand(5), "q": rand(1)})
    assert [("sinh(" in source, "cosh(" in source) for source in sources] == [(False, True)]


def test_freeing_a_session_calls_off_its_build(gate):
    ours = assert_matches(LAYER, SMALL, LARGE, rebuilds="background")
    assert gate.reached.wait(60)
    executables, state = (
        (p := ours.provider.partitions[0]).executables,
        weakref.ref(p.state),
    )
    del ours, p
    armnn_ep.wait_for_builds()
    assert len(executables) == 1
    gc.collect()
    assert state() is None


def test_a_failed_build_in_the_background_leaves_the_session_working(monkeypatch):
    ours = assert_matches(LAYER, SMALL, rebuilds="background")

    def out_of_memory(*_):
        raise armnn_ep.ArmNNError("out of memory")

    monkeypatch.setattr(compile_worker, "compile_plan", out_of_memory)
    for _ in range(3):
        check(ours, LAYER, LARGE)
        armnn_ep.wait_for_builds()


BUILDING = """
import os, sys, threading, time, armnn_ep
from tests.engine.test_streams import *
ours = assert_matches(LAYER, SMALL, rebuilds="background", cache_dir=sys.argv[1])
call, started = pool.call, threading.Event()
def stuck(*request, **options):
    print(worker := call(os.getpid), flush=True)
    os.kill(worker, 19)  # SIGSTOP
    started.set()
    return call(*request, **options)
pool.call = stuck
check(ours, LAYER, LARGE)
assert started.wait(100)
check(ours, LAYER, LARGE)
"""


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "del ours; armnn_ep.wait_for_builds()",
        "os.fork() or sys.exit(); assert not os.wait()[1]",
    ],
    ids=["exit", "free", "fork"],
)
def test_a_build_that_never_ends_holds_up_nothing(ending, tmp_path):
    result = python(BUILDING + ending, tmp_path)
    assert "Traceback" not in result.stderr
    assert has_ended(int(result.stdout))


def test_each_new_plan_says_why(caplog):
    caplog.set_level(logging.INFO, "armnn_ep")
    ours = assert_matches(LAYER, {"x": rand(1, 3, 64)}, SMALL, LARGE)
    origins = [each.origin for each in ours.provider.partitions[0].executables]
    assert all(origin in caplog.text for origin in origins)
    assert "'x' [2, 3, 64]" in origins[1] and "in0.size[0] == 1, for input 'x'" in origins[1]
    assert "amount of work" in origins[2]


def test_a_guard_names_its_node():
    proto = model("(float[n] x, int64[1] a) => (float[m] y) { y = ReduceSum(x, a) }")
    ours = assert_matches(proto, *({"x": rand(3), "a": i64(axis)} for axis in (0, -1)))
    assert "for ReduceSum node 'y'" in ours.provider.partitions[0].executables[1].origin


def test_a_long_wait_is_announced_once(monkeypatch, caplog):
    told, tell, compile_plan = (
        threading.Semaphore(0),
        build_log.BuildLog._tell,
        compile_worker.compile_plan,
    )
    monkeypatch.setattr(build_log, "PATIENCE", 0)
    monkeypatch.setattr(build_log.BuildLog, "_tell", lambda *a: (tell(*a), told.release()))
    monkeypatch.setattr(
        compile_worker, "compile_plan", lambda *a: told.acquire() and compile_plan(*a)
    )
    assert len(plans(assert_matches(LAYER, SMALL, LARGE))) == 2
    assert caplog.text.count("may take a while") == 1


# The option `shapes`


def test_no_run_waits_within_the_ranges_given(waits):
    ours = on_opencl(LAYER, shapes="b=1..4, n=2..4000", rebuilds="background")
    waits.clear()
    check(
        ours, LAYER, *({"x": rand(*s, 64)} for s in ((1, 2), (3, 700), (1, 4000), (4, 1), (0, 9)))
    )
    armnn_ep.wait_for_builds()
    assert not waits


def test_listed_sizes_get_ideal_plans_and_no_others(waits):
    ours = on_opencl(LAYER, shapes="b=1,b=2,n=3")
    assert kinds(ours) == ["SPECIALISED"] * 2
    check(ours, LAYER, SMALL, {"x": rand(1, 3, 64)})
    assert len(waits) == 2


def test_shapes_reach_partitions_behind_data_and_other_providers(waits):
    body = "p = Relu(x) q = Sin(p) i = NonZero(q) f = Cast<to=1>(i) y = Exp(f)"
    proto = model(f"(float[n] x) => (float[1,m] y) {{ {body} }}")
    ours = on_opencl(proto, ["Sin"], shapes="n=8", exclude="Sin", rebuilds="background")
    assert len(ours.provider.partitions) == 3
    waits.clear()
    check(ours, proto, *({"x": np.float32(np.arange(8) < n)} for n in (5, 0, 1)))
    armnn_ep.wait_for_builds()
    assert not waits


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ("batch=1", "no size named 'batch'. Its sizes are b, n"),
        ("b=8..1", "NAME=LOW..HIGH"),
        ("b", "NAME=SIZE"),
        (",".join(f"b={n}" for n in range(65)), "at most 64"),
    ],
)
def test_bad_shapes_are_an_error(shapes, message):
    with pytest.raises(armnn_ep.ArmNNError, match=message):
        on_opencl(LAYER, shapes=shapes)


def test_sizes_that_the_model_cannot_take_give_a_warning(caplog):
    proto = model("(float[n] x) => (float[m,2] y) { r = Reshape(x, s) y = Abs(r) }", s=i64(-1, 2))
    assert_matches(proto, {"x": rand(4)}, shapes="n=5")
    assert "not prepared" in caplog.text and "Reshape" in caplog.text


def test_a_decoders_first_wait_serves_its_tokens_too(waits):
    ends = """(float[1,n,64] x, float[1,1,40,16] pk, float[1,1,40,16] pv, int32[1] ends, int32 total)
              => (float[1,n,32] y, float[1,1,40,16] nk, float[1,1,40,16] nv)"""
    node = "com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>"
    proto = model(f'{ends} {{ y, nk, nv = {node}(x, "", "", pk, pv, ends, total) }}')
    caches = {"pk": rand(1, 1, 40, 16), "pv": rand(1, 1, 40, 16, seed=1)}
    prompt, *tokens = (
        {"x": rand(1, n, 64), "ends": np.int32([total - 1]), "total": np.array(total, np.int32)}
        | caches
        for n, total in ((12, 12), (1, 13), (1, 14))
    )
    ours = on_opencl(proto, rebuilds="background")
    check(ours, proto, prompt)
    assert len(waits) == 2
    check(ours, proto, *tokens)
    assert kinds(ours) == ["SPECIALISED"] * 2 and len(waits) == 2


def test_a_session_that_is_freed_during_a_build_gives_its_memory_back_at_once():
    python("""
        import gc
        from tests.engine.test_streams import *
        gc.disable()
        session = on_opencl(LAYER, rebuilds="background").session
        session.run(None, SMALL), session.run(None, LARGE)
        del session
        armnn_ep.wait_for_builds()
        assert armnn_ep.memory_usage().current_bytes == 0
    """)
