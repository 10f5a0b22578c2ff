"""OpenCL starts at the first run, so that processes which are forked before that use the device."""

import json

import onnx
import pytest

from armnn_ep.runtime.programs import clcontext
from armnn_ep.tools.compiling import compile_model
from tests.deployment.test_platform import MODEL, OPEN, RUN
from tests.support import python

FORK = """
import os
for _ in range(2):
    if os.fork() == 0:
        break
    assert os.wait()[1] == 0
"""


@pytest.fixture
def file(tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def builds_of_each_process(file, **variables):
    variables |= {"ARMNN_EP_CACHE_DIR": str(file.with_name("cache")), "PYTHONUNBUFFERED": "1"}
    end = "os._exit(0)"  # ONNX Runtime cannot free a session whose threads stayed in the parent.
    return list(map(int, python(OPEN + FORK + RUN + end, file, **variables).stdout.split()))


@pytest.mark.parametrize("use_cpu", ["never", "if_wrong"])
def test_forked_children_run_an_inherited_session_on_the_device(use_cpu, file):
    assert builds_of_each_process(file, ARMNN_EP_USE_CPU=use_cpu) == [1, 0, 0]


def test_a_model_of_fixed_sizes_is_still_built_when_its_session_is_created(file):
    fixed = onnx.load(file)
    fixed.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 3
    onnx.save(fixed, file)
    assert builds_of_each_process(file) == [1, 1, 1]  # Each has inherited that count.


def test_a_compiled_model_loads_its_kernels_in_each_child(file):
    compile_model(file, compiled := file.with_name("compiled.onnx"), dims={"N": 3})
    assert builds_of_each_process(compiled) == [0, 0, 0]


def test_a_child_that_is_too_late_tells_the_truth(file):
    code = """
        import os, sys, onnxruntime
        from tests.deployment.test_platform import *
        session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
        session.run(None, FEEDS)
        if os.fork() == 0:
            assert session.get_providers() == ["CPUExecutionProvider"]
            assert_close(session.run(None, FEEDS)[0], EXPECTED)
            sys.exit()
        assert os.wait()[1] == 0 and len(session.get_providers()) == 2
    """
    assert "--preload" in python(code, file, ARMNN_EP_PREFER="1").stderr


def test_a_driver_that_changed_since_it_was_listed_costs_one_start(file):
    variables = {"ARMNN_EP_CACHE_DIR": str(file.with_name("cache")), "ARMNN_EP_USE_CPU": "if_wrong"}
    python(OPEN, file, **variables)
    (stored,) = file.with_name("cache").glob("devices/*")
    ((name, listing),) = clcontext.decode(stored.read_bytes()).items()
    (devices := json.loads(listing))[0][0]["driver"] = "an older one"
    stored.write_bytes(clcontext.encode({name: json.dumps(devices).encode()}))
    on_cpu = (
        "assert_close(session.run(None, FEEDS)[0], EXPECTED); assert armnn_ep.run_counts().on_cpu"
    )
    assert "has changed since" in python(OPEN + on_cpu, file, **variables).stderr
    python(OPEN + RUN, file, **variables)


def test_under_prefer_the_first_run_does_not_wait_for_opencl_and_a_failure_is_remembered(file):
    code = """
        import sys, armnn_ep, onnxruntime
        from armnn_ep.runtime import devices
        from armnn_ep.runtime.workers.jobs import current_job
        def broken(*_):
            print("waited" if current_job().is_urgent else "in the background")
            return "it is broken"
        devices.Device.try_on = broken
        from tests.deployment.test_platform import *  # It runs a session, which may open the device.
        session = onnxruntime.InferenceSession(sys.argv[1])
        for _ in range(2):
            assert_close(session.run(None, FEEDS)[0], EXPECTED)
            armnn_ep.wait_for_builds()
    """
    cache = file.with_name("cache")
    variables = {"ARMNN_EP_CACHE_DIR": str(cache), "ARMNN_EP_PREFER": "use_cpu=while_building"}
    result = python(code, file, **variables)
    assert result.stdout == "in the background\n" and "it is broken" in result.stderr
    assert not list(cache.glob("programs/*"))
    python(
        "import sys, onnxruntime, armnn_ep; onnxruntime.InferenceSession(sys.argv[1])",
        file,
        **variables,
    )
    assert list(cache.glob("programs/*"))  # the test kernel


def test_a_build_that_fails_after_its_session_has_ended_gives_no_warning(file):
    code = """
        import gc, sys, threading, armnn_ep, numpy, onnxruntime
        from armnn_ep.runtime import devices
        has_begun, has_ended = threading.Event(), threading.Event()
        def broken(*_):
            has_begun.set()
            has_ended.wait()
            return "it is broken"
        devices.Device.try_on = broken
        session = onnxruntime.InferenceSession(sys.argv[1])
        session.run(None, {"x": numpy.ones((3, 64), "float32")})
        assert has_begun.wait(100)
        del session
        gc.collect()
        has_ended.set()
        armnn_ep.wait_for_builds()
    """
    cache = str(file.with_name("cache"))
    result = python(code, file, ARMNN_EP_CACHE_DIR=cache, ARMNN_EP_PREFER="use_cpu=while_building")
    assert "it is broken" not in result.stderr
