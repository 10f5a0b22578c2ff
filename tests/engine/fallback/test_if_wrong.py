"""Each Plan is checked against the CPU provider."""

import numpy as np
import onnx
import pytest

import armnn_ep
from armnn_ep.engine.fallback import cpu_copy
from armnn_ep.plugin.cpu.partition_sessions import CpuProvider
from armnn_ep.tools.capabilities import capabilities_of
from tests.engine.fallback.support import answered, assert_answers
from tests.ops.contrib.test_microsoft import grouped, step
from tests.runtime.test_updates import assert_shared_matches
from tests.support import PROFILES, assert_matches, f32, families, model, python, rand, untyped

pytestmark = pytest.mark.caches_plans

X = {"x": rand(40, 64)}
LAYERS = untyped(
    "a = MatMul(x, w) b = Sin(a) c = Add(b, x) d = ReduceSum(c, one) y = Mul(c, d)",
    X, w=rand(64, 64) / 8, one=np.array([1]),
)  # fmt: skip
QKV = {name: rand(1, 2, 70, 32, seed=n) for n, name in enumerate("qkv")}
ATTENTION = untyped("y = Attention(q, k, v)", QKV, opset=23, dynamic=False)
SINE = "", r"\bsin\(", "cos("
ONE_STEP_SHORT = "gemm", r"step < (\w+); \+\+step", r"step < \1 - 1; ++step"


@pytest.fixture
def cpu_sessions(monkeypatch):
    opened, original = [], CpuProvider.open
    monkeypatch.setattr(
        CpuProvider, "open", lambda *given, **more: opened.append(1) or original(*given, **more)
    )
    return opened


def test_a_plan_is_checked_once_and_its_cpu_session_freed(start, cpu_sessions):
    for _ in range(2):
        ours = start(LAYERS, "if_wrong")
        for _ in range(2):
            assert_answers(ours, LAYERS, X, on_device=1)
        assert len(cpu_sessions) == 1 and not ours.provider.partitions[0].cpu.is_open


def test_a_better_plan_is_checked_before_it_answers(start, miscompile, caplog):
    ours, many = start(LAYERS, "if_wrong"), {"x": rand(40_000, 64)}
    assert_answers(ours, LAYERS, X, on_device=1)
    with answered(on_device=1):
        ours.session.run(None, many)
    armnn_ep.wait_for_builds()
    assert [each.is_checked for each in ours.provider.partitions[0].executables] == [True, True]


@pytest.mark.parametrize(
    ("proto", "feeds", "fault", "node"),
    [
        (LAYERS, X, SINE, "Sin node 'b'"),
        (LAYERS, {"x": 0 * X["x"]}, ONE_STEP_SHORT, "MatMul node 'a'"),
        (LAYERS, X, ("reduction", r"\.lo \+", ".lo -"), "ReduceSum node 'd'"),
    ],
    ids=["element-wise", "GEMM, after a warm-up on zeros", "reduction"],
)
def test_the_cpu_provider_answers_if_no_kernel_is_right(
    proto, feeds, fault, node, start, miscompile, caplog
):
    miscompile(*fault)
    ours = start(proto, "if_wrong")
    for each in (feeds, X):
        assert_answers(ours, proto, each, on_cpu=1)
    (warning,) = caplog.messages
    assert f"wrong results for {node}. Please report" in warning
    again = start(proto, "if_wrong")
    assert_answers(again, proto, X)
    assert node in capabilities_of(again).refused[0].reason


@pytest.mark.falls_back
def test_attention_that_is_wrong_is_not_fused(start, miscompile, cpu_sessions, caplog):
    miscompile("flash_attention", r"\bexp\(", "exp(0.8f * ")
    assert_answers(start(ATTENTION, "if_wrong"), ATTENTION, QKV, on_device=1)
    assert "wrong results of Attention node 'y'" in caplog.text
    cpu_sessions.clear()
    assert_answers(again := start(ATTENTION, "if_wrong"), ATTENTION, QKV, on_device=1)
    assert not cpu_sessions and not again.provider.partitions[0].planner.compilations


@pytest.mark.falls_back
def test_a_gemm_that_is_wrong_gets_another_family(start, miscompile, pretend):
    pretend(**PROFILES["desktop"])
    miscompile("gemm_local_tiles", r" \+= (?=\S+ \* )", " -= ")
    assert_answers(ours := start(LAYERS, "if_wrong"), LAYERS, X, on_device=1)
    assert families(ours) == ["vector_tiles"]


@pytest.mark.falls_back
def test_the_cpu_provider_answers_if_the_driver_builds_nothing(start, miscompile, caplog):
    miscompile("", "kernel void", "no OpenCL C")
    assert_answers(start(ATTENTION, "if_wrong"), ATTENTION, QKV, on_cpu=1)
    assert "the CPU provider answers for a partition" in caplog.text


def test_a_driver_that_really_miscompiles(tmp_path):
    onnx.save(LAYERS, tmp_path / "m.onnx")
    code = """
    import sys, numpy, onnxruntime, armnn_ep
    armnn_ep.register()
    ours, cpu = (
        onnxruntime.InferenceSession(sys.argv[1], providers=[name + "ExecutionProvider"])
        for name in ("ArmNN", "CPU"))
    x = {"x": numpy.random.rand(3, 64).astype("float32")}
    print(numpy.allclose(ours.run(None, x), cpu.run(None, x), atol=1e-3), armnn_ep.run_counts())"""
    caches = dict.fromkeys(("ARMNN_EP_CACHE_DIR", "POCL_CACHE_DIR"), str(tmp_path))
    driver = {"POCL_EXTRA_BUILD_FLAGS": "-D_cl_sin=_cl_cos", "ARMNN_EP_DEVICE": "pthread", **caches}
    result = python(code, tmp_path / "m.onnx", ARMNN_EP_USE_CPU="", **driver)
    assert (
        result.stdout == "True RunCounts(on_device=0, on_cpu=1)\n" and "Sin node" in result.stderr
    )
    result = python(code, tmp_path / "m.onnx", **driver)  # as all other tests run
    assert result.stdout == "False RunCounts(on_device=1, on_cpu=0)\n"


def test_a_fault_still_fails_the_suite_conformance_and_the_benchmarks(
    miscompile, monkeypatch, tmp_path
):
    from benchmarks import speed
    from conformance import node_cases

    monkeypatch.setenv("ARMNN_EP_USE_CPU", "if_faster")
    monkeypatch.setenv("ARMNN_EP_CACHE_DIR", str(tmp_path))
    miscompile(*SINE)
    with pytest.raises(AssertionError, match="Mismatched elements"):
        assert_matches(LAYERS, X)
    assert not armnn_ep.check(LAYERS, X).passed
    assert node_cases.judge("test_sin").outcome == "wrong"
    onnx.save(LAYERS, tmp_path / "m.onnx")
    monkeypatch.setattr(speed.catalog, "path", lambda _: tmp_path / "m.onnx")
    monkeypatch.setitem(speed.FEEDS, "layers", lambda _: X)
    with pytest.raises(SystemExit, match="passed=False"):
        speed.measure("layers", "fp32", [1], 0.01)


NAN = np.float32("nan")
LOWEST = np.iinfo(np.int32).min
DEPARTURES = {
    "NaN in a maximum": ("a = Sqrt(x) y = ReduceMax(a, one)", {"x": f32([4, -1, 9], [-1, 1, 0])}),
    "the lowest integer over -1": ("y = Div(x, d)", {"x": np.int32([LOWEST, 6]), "d": np.int32([-1, -1])}),
    "a long sum": ("y = CumSum(x, zero)", {"x": np.full(2**23, 0.1, np.float32)}),
    "terms that cancel": ("a = Mul(x, x) b = Sqrt(a) c = Abs(x) d = Exp(b) e = Log(d) y = Sub(e, c)", X),
    "steps beside their edges": ("a = Exp(x) b = Log(a) c = Div(b, x) y = Floor(c)", X),
    "chaos": (
        "a = MatMul(x, w) b = Mul(a, big) c = Sin(b) d = MatMul(c, w) e = Mul(d, big) y = Sin(e)", X,
    ),
    "float16's range": (
        "a = Mul(x, x) b = Softmax(x) c = Mul(a, b) y = Sqrt(c)", {"x": np.float16(X["x"] * 200)},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", DEPARTURES)
def test_no_alarm_where_two_right_providers_differ(name, start):
    body, feeds = DEPARTURES[name]
    constants = {"one": [1], "zero": 0, "big": np.float32(1e4), "w": rand(64, 64)}
    ours = start(untyped(body, feeds, **constants), "if_wrong")
    with answered(on_device=1):
        ours.session.run(None, feeds)


def test_a_bad_first_request_fails_and_the_next_is_checked(start, cpu_sessions):
    proto = model("(int64[N] i) => (float[N,4] y) { y = Gather(w, i) }", w=rand(8, 4))
    ours = start(proto, "if_wrong")
    with pytest.raises(Exception, match=r"Message: armnn_ep: Gather node 'y'"):
        ours.session.run(None, {"i": np.array([8, 0])})
    assert_answers(ours, proto, {"i": np.array([7, 0])}, on_device=1)
    assert cpu_sessions


@pytest.mark.falls_back
def test_weights_that_would_not_fit_twice_are_checked_on_samples(
    start, miscompile, monkeypatch, cpu_sessions
):
    monkeypatch.setattr(cpu_copy, "free_memory", lambda: 1000)
    miscompile("gemm", r" \+= (?=\S+ \* )", " -= ")
    with pytest.raises(Exception, match="wrong results for the kernel family"):
        start(LAYERS, "if_faster").session.run(None, X)
    assert not cpu_sessions


@pytest.mark.parametrize("use_cpu", ["if_wrong", "if_faster"])
def test_a_cache_that_is_updated_in_place_waits_for_the_device(use_cpu, start):
    feeds = step([4, 2], 1, 18)
    ours = start(proto := grouped("do_rotary=1", feeds), use_cpu)
    with answered(on_device=2):
        for _ in range(2):
            assert_shared_matches(ours.session, proto, feeds)
    armnn_ep.wait_for_builds()
    assert not ours.provider.partitions[0].cpu.is_open
