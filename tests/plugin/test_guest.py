"""The provider leaves its host's signals, exceptions and threads as they were."""

import subprocess

import pytest

from armnn_ep.runtime.native import LIBRARY_PATH
from tests.support import python

MODEL = """
import os, signal, sys, threading, time
import onnxruntime as ort, armnn_ep
from tests.support import EP, assert_close, on_cpu, rand, untyped
feeds = {"x": rand(4, 32)}
proto = untyped("a = MatMul(x, w) y = Tanh(a)", feeds, w=rand(32, 32))
def opened():
    armnn_ep.register()
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return ort.InferenceSession(proto.SerializeToString(), options, providers=[EP])
def check(session):
    assert_close(session.run(None, feeds)[0], on_cpu(proto).run(None, feeds)[0])
"""
# A signal arrives while the first run compiles, inside code that catches errors of its own.
INTERRUPTED = (
    MODEL
    + """
from armnn_ep.engine import compile_worker
session, compile_plan = opened(), compile_worker.compile_plan
def interrupted(*arguments):
    compile_worker.compile_plan = compile_plan
    signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
    time.sleep(0.3)
    return compile_plan(*arguments)
compile_worker.compile_plan = interrupted
"""
)


@pytest.mark.parametrize("prefer", ["", "1"])
@pytest.mark.parametrize("kind", ["TimeoutError", "KeyboardInterrupt"])
def test_a_handlers_exception_comes_out_of_the_run_itself(kind, prefer, tmp_path):
    code = f"""
def handler(*_): raise {kind}("mine")
signal.signal(signal.SIGTERM, handler)
try:
    session.run(None, feeds)
except {kind} as error:
    print(error)
assert sys.gettrace() is None
check(session)
assert armnn_ep.memory_usage().current_bytes
"""
    result = python(INTERRUPTED + code, ARMNN_EP_PREFER=prefer, ARMNN_EP_CACHE_DIR=str(tmp_path))
    assert result.stdout == "mine\n"


def test_a_handler_that_exits_gives_its_code(tmp_path):
    code = "signal.signal(signal.SIGTERM, lambda *_: sys.exit(42)); session.run(None, feeds)"
    result = python(INTERRUPTED + code, check=False, ARMNN_EP_CACHE_DIR=str(tmp_path))
    assert result.returncode == 42 and "Traceback" not in result.stderr


def test_a_host_may_ignore_its_children_and_die_of_broken_pipes(tmp_path):
    code = """
signal.signal(signal.SIGCHLD, signal.SIG_IGN), signal.signal(signal.SIGPIPE, signal.SIG_DFL)
from armnn_ep.runtime.workers import pool
armnn_ep.register()
os.kill(pool.call(os.getpid), signal.SIGKILL)
check(opened())
"""
    python(MODEL + code, ARMNN_EP_CACHE_DIR=str(tmp_path), POCL_CACHE_DIR=str(tmp_path / "pocl"))


def test_greenlets_and_their_thread_pool_may_build(tmp_path):
    code = """
import gevent
session = opened()
gevent.joinall([gevent.spawn(check, session) for _ in range(2)], raise_error=True)
feeds = {"x": rand(1, 32)}
gevent.get_hub().threadpool.apply(check, [session])
armnn_ep.wait_for_builds()
"""
    patch = "from gevent import monkey; monkey.patch_all()"
    python(patch + MODEL + code, ARMNN_EP_CACHE_DIR=str(tmp_path))


def test_messages_go_to_onnx_runtimes_logger_and_follow_its_severity():
    code = """
import logging
armnn_ep.register()
logging.getLogger("armnn_ep").warning("first")
ort.set_default_logger_severity(3)
logging.getLogger("armnn_ep").warning("second")
"""
    said = python(MODEL + code).stderr
    assert "[W:onnxruntime" in said and said.count("first") == 1 and "second" not in said


def test_the_environment_is_left_as_it_was(tmp_path):
    """But for the one setting that PoCL reads at every launch, from version 4 on."""
    code = """
before = dict(os.environ)
armnn_ep.register()
assert os.environ == before
check(opened())
if not armnn_ep.devices()[0].driver.startswith("3."):
    os.environ.pop("POCL_WORK_GROUP_SPECIALIZATION", None)
assert os.environ == before
"""
    python(MODEL + code, POCL_CACHE_DIR=str(tmp_path))
    assert not [each for each in tmp_path.rglob("*.so") if each.parent.name != "0-0-0"]


def test_the_library_exports_only_what_must_be_found():
    listing = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY_PATH], text=True)
    names = {line.split()[-1] for line in listing.splitlines()}
    others = {name for name in names if not name.startswith(("replay_", "routing_", "shim_", "_"))}
    assert others == {"CreateEpFactories", "ReleaseEpFactory", "transfer_tensor"}
