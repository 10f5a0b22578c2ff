"""Threads, long lives, large graphs, and faults of the machine. `make soak` runs these in full."""

import gc
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

import armnn_ep
from armnn_ep.compiler import compile_plan
from armnn_ep.ir.plans.example import Sample
from tests.support import (
    EP,
    PROFILES,
    assert_close,
    assert_matches,
    ints,
    model,
    on_cpu,
    on_opencl,
    python,
    rand,
    untyped,
)

pytestmark = pytest.mark.slow
SOAK = "ARMNN_EP_SOAK" in os.environ
MODEL = model(
    "(int64[B,S] ids) => (float[B,S,24] y) { e = Gather(table, ids) m = MatMul(e, w) y = Softmax(m) }",
    table=rand(50, 40),
    w=rand(40, 24) / 4,
)
SHAPES = [(1, 1), (1, 9), (2, 5), (3, 70), (8, 300), (4, 1)]
FEEDS = [{"ids": ints(0, 50, *shape)} for shape in SHAPES]
EXPECTED = [on_cpu(MODEL).run(None, feeds)[0] for feeds in FEEDS]


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.parametrize("sessions", [1, 3])
def test_eight_threads_get_the_same_bits_and_their_own_errors(sessions):
    """AsyncExecution"""
    with ThreadPoolExecutor(8) as pool:
        opened = list(pool.map(lambda _: on_opencl(MODEL).session, range(sessions)))
        quiet = ort.RunOptions()
        quiet.log_severity_level = 4

        def work(number):
            session, which = opened[number // 7 % sessions], number % len(FEEDS)
            if number % 11 == 0:
                with pytest.raises(Exception, match="out of range"):
                    session.run(None, {"ids": FEEDS[which]["ids"] + 50}, quiet)
            (actual,) = session.run(None, FEEDS[which])
            assert_close(actual, EXPECTED[which])
            return id(session), which, actual.tobytes()

        assert len(set(pool.map(work, range(800), timeout=300))) == sessions * len(FEEDS)


def test_threads_with_ever_larger_inputs():
    """In a process of its own, since PoCL aborts if their kernels overlap."""
    python(
        """
    from tests.test_load import *
    armnn_ep.register()
    proto = untyped("a = Sin(x) y = Softmax(a)", {"x": (x := rand(3000, 1000))})
    session, (expected,) = on_opencl(proto).session, on_cpu(proto).run(None, {"x": x})
    def last_row(row):
        return session.run(None, {"x": x[: row + 1]})[0][-1].copy()
    with ThreadPoolExecutor(8) as pool:
        assert_close(np.array([*pool.map(last_row, range(1000, 3000))]), expected[1000:])"""
    )


def test_run_async_and_parallel_execution():
    proto = untyped(
        "a = Tanh(x) b = Sin(a) c = Cos(a) d = Neg(b) e = Abs(c) y = Add(d, e)",
        feeds := {"x": rand(99)},
    )
    options = ort.SessionOptions()
    options.execution_mode, options.intra_op_num_threads = ort.ExecutionMode.ORT_PARALLEL, 3
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = ort.InferenceSession(
        proto.SerializeToString(), options, providers=[(EP, {"exclude": "Sin"})]
    )
    assert [group.ep_name for group in session.get_provider_graph_assignment_info()].count(EP) == 2
    results, done = [], threading.Semaphore(0)
    for _ in range(20):
        session.run_async(
            None,
            feeds,
            lambda outputs, _, error: (results.append(error or outputs[0].copy()), done.release()),
            None,
        )
    assert all(done.acquire(timeout=100) for _ in range(20))
    for actual in results:
        assert_close(actual, on_cpu(proto).run(None, feeds)[0])


@pytest.mark.parametrize("what", ["runs", "shapes", "sessions"])
def test_memory_stays_flat(what):
    session = on_opencl(MODEL).session
    count, step = {
        "runs": (10_000, lambda n: session.run(None, FEEDS[n % 4])),
        "shapes": (
            1_000,
            lambda n: session.run(None, {"ids": np.zeros((41 - n % 40, 26 - n // 40), np.int64)}),
        ),
        "sessions": (200, lambda n: on_opencl(MODEL).session.run(None, FEEDS[2])),
    }[what]
    for n in range(count // 5):
        step(n)
    host, device = resident_bytes(), armnn_ep.memory_usage().current_bytes
    for n in range(count):
        step(n)
    assert resident_bytes() - host < 4 * 2**20 and armnn_ep.memory_usage().current_bytes <= device


def test_plans_are_bounded_when_every_run_needs_a_new_one():
    feeds = [{"x": rand(50), "step": np.array([n])} for n in range(1, 41)]
    bounds = {"start": np.array([0]), "end": np.array([50])}
    ours = assert_matches(untyped("y = Slice(x, start, end, , step)", feeds[0], **bounds), *feeds)
    assert len(ours.provider.partitions[0].executables) == 32


def chain(nodes):
    layers = (
        f"a{i} = MatMul(v{i}, w) b{i} = Add(a{i}, v{i}) c{i} = Tanh(b{i}) "
        f"s{i} = Shape(c{i}) r{i} = Reshape(c{i}, s{i}) v{i + 1} = Softmax(r{i})"
        for i in range(nodes // 6)
    )
    return untyped(" ".join(layers), {"v0": rand(3, 8)}, f"v{nodes // 6}", w=rand(8, 8))


def test_compiling_grows_linearly():
    """Counts calls and allocated blocks, since a clock would make the test flaky."""
    costs = []
    for nodes in (3000, 30_000) if SOAK else (300, 3000):
        proto = chain(nodes)
        (partition,) = assert_matches(proto, {"v0": rand(3, 8)}).provider.partitions
        gc.collect()  # or earlier garbage, freed on the way, would be counted as savings
        calls, blocks, peak = [0], sys.getallocatedblocks(), [0]

        def count(frame, event, _, calls=calls, peak=peak):
            calls[0] += 1
            if frame.f_code.co_name == "compile_plan":
                peak[0] = max(peak[0], sys.getallocatedblocks())

        sys.setprofile(count)
        compile_plan(partition.graph, [Sample((3, 8))], partition.state.target)
        sys.setprofile(None)
        costs.append(np.array([calls[0], peak[0] - blocks]))
    assert (costs[1] < 12 * costs[0]).all(), costs


@pytest.mark.parametrize(
    "step",
    [
        "v{j} = Neg(v{i})",
        "v{j} = Transpose(v{i})",
        "t{i} = Abs(v{i}) v{j} = Min(v{i}, t{i})",
        "v{j} = Pad(v{i}, pads)",
    ],
)
def test_long_chains_hit_no_recursion_limit(step):
    body = " ".join(step.format(i=i, j=i + 1) for i in range(1000))
    assert_matches(
        untyped(body, feeds := {"v0": rand(3, 4)}, "v1000", pads=np.array([0, 1, 0, -1])), feeds
    )


@pytest.mark.parametrize("end", ["Relu(a60)", "MatMul(a60, w)"])
def test_a_sorting_network_does_not_hang_the_drivers_compiler(end, pretend):
    """In one kernel, each of its layers would double the time that LLVM takes."""
    pretend(**PROFILES["desktop"])
    body = " ".join(f"a{i + 1} = Max(a{i}, b{i}) b{i + 1} = Min(b{i}, a{i})" for i in range(60))
    feeds = {"a0": rand(5, 8), "b0": rand(5, 8, seed=1)}
    assert_matches(untyped(f"{body} y = {end}", feeds, w=rand(8, 3)), feeds)


def test_a_thread_compiles_after_the_main_one_has_returned():
    code = """
    import threading, armnn_ep
    from tests.support import matches, rand
    armnn_ep.register()
    def serve():
        threading.main_thread().join()
        matches("y = Relu(x)", {"x": rand(3)})
        print("served")
    threading.Thread(target=serve).start()"""
    assert "served" in python(code).stdout


def test_a_long_chain_of_size_arithmetic():
    body = (
        "s0 = Shape(x) "
        + " ".join(f"s{i + 1} = {'Add' if i % 2 else 'Sub'}(s{i}, one)" for i in range(1000))
        + " y = Reshape(x, s1000)"
    )
    assert_matches(untyped(body, feeds := {"x": rand(3, 4)}, one=np.array([1])), feeds)


INTERRUPTED = """
import os, signal, threading, time, numpy as np, pytest
from tests.test_load import *
"""


def test_ctrl_c_interrupts_a_compile():
    python(
        INTERRUPTED
        + """
from armnn_ep.engine import compile_worker
session, compile_plan = on_opencl(MODEL).session, compile_worker.compile_plan
def endless(graph, samples, target, after_pass):
    os.kill(os.getpid(), signal.SIGINT)
    while True:
        after_pass(), time.sleep(0.01)
compile_worker.compile_plan = endless
with pytest.raises(KeyboardInterrupt):
    session.run(None, FEEDS[2])
compile_worker.compile_plan = compile_plan
assert_close(session.run(None, FEEDS[2])[0], EXPECTED[2])"""
    )


def slow_model():
    """With a short input, and a long one that would take many minutes.

    That one takes 2.5 billion steps, each of which needs the result of the one before.
    """
    short, long = ({"x0": np.zeros((n, 1, 1), np.float32)} for n in (100, 40_000_000))
    layers = (
        f"h{i} = LSTM<hidden_size=1>(x{i}, w, w) x{i + 1} = Squeeze(h{i}, a)" for i in range(64)
    )
    return untyped(" ".join(layers), short, "x64", w=rand(1, 4, 1), a=np.array([1])), short, long


def slow_session():
    proto, short, long = slow_model()
    return on_opencl(proto).session, short, long


def test_ctrl_c_interrupts_a_run():
    python(
        INTERRUPTED
        + """
session, short, long = slow_session()
expected = session.run(None, short)[0]
threading.Timer(6, os.kill, (os.getpid(), signal.SIGINT)).start()
with pytest.raises(KeyboardInterrupt):
    try:
        session.run(None, long)
    finally:
        time.sleep(0.1)
assert_close(session.run(None, short)[0], expected)"""
    )


def test_short_runs_get_through_during_a_long_one():
    python(
        INTERRUPTED
        + """
session, short, long = slow_session()
other = on_opencl(MODEL).session
(thread := threading.Thread(target=session.run, args=(None, long), daemon=True)).start()
for _ in range(30):
    time.sleep(0.2)
    assert_close(other.run(None, FEEDS[2])[0], EXPECTED[2])
assert thread.is_alive()
os._exit(0)"""
    )


def work_in_a_child(number):
    return on_opencl(MODEL).session.run(None, FEEDS[number])[0]


def test_a_forked_child_gets_an_error_and_a_spawned_one_works():
    python(
        INTERRUPTED
        + """
import multiprocessing
session = on_opencl(MODEL).session
session.run(None, FEEDS[2])
if (child := os.fork()) == 0:
    signal.alarm(60)
    for attempt in (lambda: session.run(None, FEEDS[2]), armnn_ep.register):
        with pytest.raises(Exception, match="forked after its use"):
            attempt()
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
with multiprocessing.get_context("spawn").Pool(1) as pool:
    assert_close(pool.apply(work_in_a_child, [2]), EXPECTED[2])"""
    )
