"""The CPU provider answers until the device has a checked Plan."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import armnn_ep
from armnn_ep.engine.kernel_library import KernelLibrary
from tests.engine.fallback.support import answered, assert_answers
from tests.engine.fallback.test_if_wrong import LAYERS, SINE, X
from tests.support import EP, assert_close, model, on_cpu, python, rand, untyped

pytestmark = pytest.mark.caches_plans


@pytest.fixture
def may_build(monkeypatch, start):
    """No build begins until this is set."""
    event, request = threading.Event(), KernelLibrary.request
    monkeypatch.setattr(KernelLibrary, "request", lambda *given: event.wait() and request(*given))
    yield event
    event.set()


@pytest.mark.parametrize("dynamic", [True, False])
def test_nothing_waits_for_a_build(dynamic, start, may_build):
    proto = untyped("a = MatMul(x, w) y = Tanh(a)", X, dynamic=dynamic, w=rand(64, 64) / 8)
    ours = start(proto, "while_building")
    for _ in range(3):
        assert_answers(ours, proto, X, on_cpu=1)
    may_build.set()
    armnn_ep.wait_for_builds()
    assert_answers(ours, proto, X, on_device=1)
    assert not ours.provider.partitions[0].cpu.is_open
    again = start(proto, "while_building")
    assert not again.provider.partitions[0].cpu.is_open
    assert_answers(again, proto, X, on_device=1)


def test_inputs_that_fit_no_plan_do_not_wait_either(start, may_build):
    ours, one = start(LAYERS, "while_building"), {"x": rand(1, 64)}
    for feeds in (one, X):
        may_build.clear()
        assert_answers(ours, LAYERS, feeds, on_cpu=1)
        may_build.set()
        armnn_ep.wait_for_builds()
        assert_answers(ours, LAYERS, feeds, on_device=1)


def test_a_warm_start_does_not_wait_for_programs_that_were_evicted(start, may_build, tmp_path):
    may_build.set()
    (first := start(LAYERS, "while_building")).session.run(None, X)
    armnn_ep.wait_for_builds()
    assert_answers(first, LAYERS, X, on_device=1)
    may_build.clear()
    for file in (tmp_path / "programs").iterdir():
        file.unlink()
    assert_answers(start(LAYERS, "while_building"), LAYERS, X, on_cpu=1)


@pytest.mark.parametrize("options", [{"rebuilds": "wait"}, {"rebuilds": "off"}])
def test_bits_that_must_repeat_come_from_the_device(options, start):
    with answered(on_device=4):
        sessions = [start(LAYERS, "if_faster", **options).session for _ in range(2)]
        assert len({each.run(None, X)[0].tobytes() for each in 2 * sessions}) == 1


def test_a_wrong_plan_never_answers(start, miscompile, caplog):
    miscompile(*SINE)
    ours = start(LAYERS, "while_building")
    for _ in range(2):
        assert_answers(ours, LAYERS, X, on_cpu=1)
        armnn_ep.wait_for_builds()
    assert "Sin node 'b'" in caplog.text


def test_the_cpu_provider_takes_runs_for_which_the_device_lacks_memory(start, caplog):
    ours, many = start(LAYERS, "while_building", memory_limit="1MiB"), {"x": rand(2**13, 64)}
    ours.session.run(None, X)
    armnn_ep.wait_for_builds()
    for _ in range(2):
        assert_answers(ours, LAYERS, many, on_cpu=1)
        assert_answers(ours, LAYERS, X, on_device=1)
    assert len(caplog.messages) == 1 and "memory_limit" in caplog.text


def test_bad_requests_fail_at_once_and_do_not_keep_the_device_away(start):
    proto = model("(float[a] x, float[b] z) => (float[a] y) { y = Add(x, z) }")
    ours = start(proto, "while_building")
    for _ in range(20):
        with pytest.raises(Exception, match="broadcast"):
            ours.session.run(None, {"x": rand(3), "z": rand(4)})
        armnn_ep.wait_for_builds()
    for counts in ({"on_cpu": 1}, {"on_device": 1}):
        assert_answers(ours, proto, {"x": rand(3), "z": rand(3)}, **counts)
        armnn_ep.wait_for_builds()


def test_a_body_whose_declared_shapes_are_false(start):
    proto = model(
        """(float[2] x, int64 n) => (float[?] y) { y = Loop(n, "", x) <body = b
        (int64 i, bool c, float[2] v) => (bool d, float[?] u) { d = Identity(c) u = Concat<axis=0>(v, v) }> }"""
    )
    ours, feeds = start(proto, "while_building"), {"x": rand(2), "n": np.array(3)}
    assert_close(ours.session.run(None, feeds)[0], np.tile(feeds["x"], 8))
    assert sum(each.routing.counts.on_cpu for each in ours.provider.partitions) == 3


def test_threads_get_right_answers_through_the_change(start):
    ours, cpu = start(LAYERS, "if_faster"), on_cpu(LAYERS)
    cases = [({"x": x}, cpu.run(None, {"x": x})[0]) for x in (rand(n, 64) for n in (1, 9, 300))]
    is_over = threading.Event()

    def work(_):
        while not is_over.is_set():
            for feeds, expected in cases:
                assert_close(ours.session.run(None, feeds)[0], expected)

    for feeds, _ in cases:
        ours.session.run(None, feeds)
    with ThreadPoolExecutor(3) as threads:
        results = threads.map(work, range(3))
        armnn_ep.wait_for_builds()
        is_over.set()
        list(results)
    assert len(ours.provider.partitions[0].arbiter.verdicts.races) == 3


def test_the_users_own_weights_and_options_reach_the_cpu_session(tmp_path):
    weights, options = rand(64, 64, seed=1) / 8, ort.SessionOptions()
    options.add_initializer("w", value := ort.OrtValue.ortvalue_from_numpy(weights))
    options.intra_op_num_threads = 1
    ours = {"use_cpu": "while_building", "cache_dir": str(tmp_path)}
    proto = untyped("y = MatMul(x, w)", X, w=rand(64, 64))
    session = ort.InferenceSession(proto.SerializeToString(), options, [(EP, ours)])
    for counts in ({"on_cpu": 1}, {"on_device": 1}):
        with answered(**counts):
            assert_close(session.run(None, X)[0], X["x"] @ value.numpy())
        armnn_ep.wait_for_builds()


def test_options_that_choose_the_provider_do_not_nest_it(tmp_path):
    options, ours = ort.SessionOptions(), {"use_cpu": "while_building", "cache_dir": str(tmp_path)}
    options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == EP][:1], ours)
    session = ort.InferenceSession(LAYERS.SerializeToString(), options)
    with answered(on_cpu=1):
        assert_close(session.run(None, X)[0], on_cpu(LAYERS).run(None, X)[0])
    armnn_ep.wait_for_builds()


def test_a_freed_session_keeps_no_memory_and_no_threads(start):
    gc.collect()
    before = armnn_ep.memory_usage().current_bytes
    start(LAYERS, "if_faster").session.run(None, X)
    armnn_ep.wait_for_builds()
    gc.collect()
    assert armnn_ep.memory_usage().current_bytes == before


def test_a_program_that_exits_after_each_build_still_gets_to_the_device(tmp_path):
    functions = ["Sin", "Cos", "Tanh", "Erf", "Atan"]
    body = " ".join(
        f"a{n} = MatMul(x{n}, w{n}) x{n + 1} = {f}(a{n})" for n, f in enumerate(functions)
    )
    weights = {f"w{n}": rand(16 + n, 17 + n) / 8 for n in range(len(functions))}
    onnx.save(untyped(body, {"x0": rand(5, 16)}, "x5", **weights), tmp_path / "m.onnx")
    code = """
    import sys, time, numpy, onnxruntime, armnn_ep
    from armnn_ep.runtime.programs.builder import Program
    from armnn_ep.engine import kernel_library
    kernel_library.PROGRAM_COST = 1
    armnn_ep.register()
    built, save = [], Program.save
    def noted(program, stores):
        is_new = stores[0].lacks(program.name)
        save(program, stores)
        built.extend([program] * is_new)
    Program.save = noted
    session = onnxruntime.InferenceSession(sys.argv[1], providers=["ArmNNExecutionProvider"])
    while not (built or armnn_ep.run_counts().on_device):
        session.run(None, {"x0": numpy.ones((5, 16), "float32")})
        time.sleep(0.01)
    print(armnn_ep.run_counts().on_device)"""
    given = {"ARMNN_EP_CACHE_DIR": str(tmp_path), "ARMNN_EP_USE_CPU": "while_building"}
    starts = (python(code, tmp_path / "m.onnx", **given).stdout for _ in range(12))
    assert next(n for n, on_device in enumerate(starts) if int(on_device)) >= 2
