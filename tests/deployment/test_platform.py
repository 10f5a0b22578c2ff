"""What rests on the operating system. `make windows` also runs this file."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

from armnn_ep.runtime import host
from armnn_ep.runtime.files import write_atomically
from armnn_ep.runtime.workers import pool
from armnn_ep.tools.compiling import compile_model
from armnn_ep.tools.doctor.privacy import scrubbed
from tests.support import assert_close, model, on_cpu, on_opencl, python, rand

MODEL = model(
    "(float[N,64] x) => (float[N,32] y) { m = MatMul(x, w) y = Softmax(m) }", w=rand(64, 32)
)
FEEDS = {"x": rand(3, 64)}
EXPECTED = on_cpu(MODEL).run(None, FEEDS)[0]
ARMNN_EP = sys.executable, "-c", "from armnn_ep.cli import main; main()"
OPEN = """
import sys, armnn_ep, onnxruntime
from tests.deployment.test_platform import *
armnn_ep.register()
session = onnxruntime.InferenceSession(sys.argv[1], providers=["ArmNNExecutionProvider"])
"""
RUN = """
assert_close(session.run(None, FEEDS)[0], EXPECTED)
assert vars(armnn_ep.run_counts()) == {"on_device": 1, "on_cpu": 0}
from armnn_ep.runtime.devices import select_device
print(select_device(None).programs.builds)
"""


@pytest.fixture
def file(tmp_path):
    """In a folder whose name no one code page has, with its weights beside it."""
    (folder := tmp_path / "模型 ü").mkdir()
    proto = onnx.ModelProto.FromString(MODEL.SerializeToString())
    (folder / "вес.bin").write_bytes((weight := proto.graph.initializer[0]).raw_data)
    onnx.external_data_helper.set_external_data(weight, "вес.bin")
    weight.ClearField("raw_data")
    (folder / "модель.onnx").write_bytes(proto.SerializeToString())
    return folder / "модель.onnx"


def test_a_worker_answers_fails_crashes_and_hangs():
    assert pool.call(os.getpid) != os.getpid()
    assert pool.call(bytes, 2**24) == bytes(2**24)
    for how, call in [("error", [int, "x"]), ("crashed", [os.abort]), ("hung", [time.sleep, 99])]:
        with pytest.raises(pool.Lost) as lost:
            pool.call(*call, timeout=1 if how == "hung" else None)
        assert lost.value.how == how


def test_a_name_has_one_holder_at_a_time():
    name = f"armnn_ep-test-{os.getpid()}"
    holder = host.claim(name)
    assert holder and not host.claim(name)
    del holder
    assert host.claim(name)


def test_the_host_tells_what_it_has_to_spare():
    assert 2**24 < host.free_memory() < 2**44 and 1 <= host.cores() <= os.cpu_count()
    before, end = host.others_seconds(), time.monotonic() + 0.2
    while time.monotonic() < end:
        pass
    assert -0.15 < host.others_seconds() - before < 10 * os.cpu_count()


def test_a_file_is_replaced_while_it_is_read(tmp_path):
    write_atomically(path := tmp_path / "file", b"\n" * 99)
    with ThreadPoolExecutor() as threads, path.open("rb") as reader:
        writing = threads.submit(write_atomically, path, b"\r\n\x1a")
        time.sleep(0.05)
        assert reader.read() == b"\n" * 99
        reader.close()
        writing.result()
    assert path.read_bytes() == b"\r\n\x1a"


def test_processes_share_a_cache_in_any_script(file):
    cache = {"ARMNN_EP_CACHE_DIR": str(file.with_name("缓存")), "ARMNN_EP_USE_CPU": "if_wrong"}
    with ThreadPoolExecutor() as threads:
        cold = [threads.submit(python, OPEN + RUN, file, **cache) for _ in range(2)]
    assert sum(int(each.result().stdout) for each in cold) > 0
    assert int(python(OPEN + RUN, file, **cache).stdout) == 0


def test_a_compiled_model_with_a_side_file(file):
    compile_model(file, compiled := file.with_name("готово.onnx"), dims={"N": 3})
    file.unlink(), file.with_name("вес.bin").unlink()
    ours = on_opencl(compiled)
    assert_close(ours.session.run(None, FEEDS)[0], EXPECTED)
    assert ours.provider.partitions[0].planner.compilations == 0


def test_weights_may_be_removed_before_the_first_run_but_not_overwritten(file):
    removed, overwritten = on_opencl(file), on_opencl(file)
    weights = file.with_name("вес.bin")
    original = weights.read_bytes()
    time.sleep(0.05)
    with weights.open("r+b") as opened:
        opened.write(bytes(64))
    with pytest.raises(Exception, match="has changed"):
        overwritten.session.run(None, FEEDS)
    with weights.open("r+b") as opened:
        opened.write(original)
    weights.unlink()
    assert_close(removed.session.run(None, FEEDS)[0], EXPECTED)


def test_run_warms_a_cache_and_gives_the_programs_exit_code(file):
    file.with_name("app.py").write_text(
        "import sys, numpy, onnxruntime\n"
        "session = onnxruntime.InferenceSession(sys.argv[1], providers=['CPUExecutionProvider'])\n"
        "session.run(None, {'x': numpy.ones((3, 64), 'float32')})\n"
        "print(sys.modules['armnn_ep'].run_counts().on_device)\n"
        "sys.exit(7)"
    )
    options = "-O", "cache_dir=cache", "-O", "use_cpu=while_building"
    for warm in (["--warm"], []):
        command = [*ARMNN_EP, "run", *warm, *options, "app.py", file.name]
        result = subprocess.run(command, cwd=file.parent, capture_output=True, errors="replace")
        assert result.returncode == 7 and "2 of 2 nodes taken" in result.stderr, result.stderr
    assert int(result.stdout) == 1


def test_ctrl_c_ends_a_build(file):
    code = """
import signal, time
from armnn_ep.engine.session_state import SessionState
def endless(*_):
    signal.raise_signal(signal.SIGINT)
    pool.call(time.sleep, 3600)
usual, SessionState.compile = SessionState.compile, endless
with pytest.raises(KeyboardInterrupt):
    session.run(None, FEEDS)
SessionState.compile = usual
"""
    python(OPEN + code + RUN, file, ARMNN_EP_CACHE_DIR=str(file.with_name("cache")))


@pytest.mark.parametrize(
    "path",
    [
        r"C:\Users\Ann Lee\secret plans\kernel.cl",
        "D:/work/Ann Lee/kernel.cl",
        r"\\server\Ann Lee\kernel.cl",
        "/srv/ann/kernel.cl",
    ],
)
def test_the_doctor_leaks_no_path(path):
    assert scrubbed(f"cannot open {path}: denied") == "cannot open <path>: denied"
