"""Registration, devices and options, through a stock InferenceSession."""

import numpy as np
import onnxruntime as ort
import pytest

import armnn_ep
from armnn_ep.runtime import devices
from tests.support import EP, assert_close, assert_matches, model, python, rand

MODEL = model("(float[N] x) => (float[N] y) { [first] t = Relu(x) [second] y = Neg(t) }")
FEEDS = {"x": rand(5)}
RUN = """
import numpy as np, onnxruntime as ort
from tests.plugin.test_plugin import MODEL
def run(name="ArmNNExecutionProvider"):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = ort.InferenceSession(MODEL.SerializeToString(), options, providers=[name])
    assert session.run(None, {"x": np.float32([1, -1])})[0].tolist() == [-1, 0]
    return session
"""


def strict():
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return options


def test_by_name():
    assert EP in ort.get_available_providers()
    assert armnn_ep.get_ep_names() == [armnn_ep.get_ep_name()] == [EP]
    session = ort.InferenceSession(MODEL.SerializeToString(), strict(), providers=[EP])
    assert_close(session.run(None, FEEDS)[0], -np.maximum(FEEDS["x"], 0))


def test_by_device():
    options = strict()
    options.add_provider_for_devices(
        [d for d in ort.get_ep_devices() if d.ep_name == EP], {"device": "0"}
    )
    assert_close(
        ort.InferenceSession(MODEL.SerializeToString(), options).run(None, FEEDS)[0],
        -np.maximum(FEEDS["x"], 0),
    )


def test_registering_from_many_threads():
    python(
        RUN
        + """
import threading, armnn_ep
threads = [threading.Thread(target=armnn_ep.register) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
run()"""
    )


def test_registering_by_path_alone():
    code = """
import sys, numpy as np, onnxruntime as ort
ort.register_execution_provider_library("any name", sys.argv[1])
options = ort.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = ort.InferenceSession(bytes.fromhex(sys.argv[2]), options, providers=["ArmNNExecutionProvider"])
assert session.run(None, {"x": np.float32([1, -1])})[0].tolist() == [-1, 0]
import armnn_ep
armnn_ep.register()
assert sum(d.ep_name == "ArmNNExecutionProvider" for d in ort.get_ep_devices()) == len(armnn_ep.devices())"""
    python(code, armnn_ep.get_library_path(), MODEL.SerializeToString().hex())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"devise": "0"}, "unknown option 'devise'. The options are device, target"),
        ({"precision": "fp8"}, "It takes fp32, fp16"),
        ({"tuning_level": "7"}, "It takes 0, 1, 2, 3"),
        ({"memory_limit": "-1"}, "a number of bytes"),
        ({"allocator": "nobody's"}, "no allocator is registered"),
        ({"device": "no such card"}, "The devices are 0: "),
        ({"device": "99"}, "The devices are 0: "),
    ],
)
def test_a_bad_option_is_an_error_and_not_a_fallback(options, message):
    with pytest.raises(Exception, match=message):
        ort.InferenceSession(
            MODEL.SerializeToString(), providers=[(EP, options), "CPUExecutionProvider"]
        )


@pytest.mark.parametrize("exclude", ["Neg", "second", " Conv, Neg ,", ["Neg", "Conv"]])
def test_exclude(exclude):
    assert_matches(MODEL, FEEDS, left_to_cpu=["Neg"], exclude=exclude)


def test_choosing_among_devices():
    code = (
        RUN
        + """
import armnn_ep, os
from armnn_ep.plugin.observer import Observer, observer
first, second = (device.name for device in armnn_ep.devices() if "Portable" in device.platform)
assert first != second
assert armnn_ep.get_capabilities(MODEL, {"device": second[:5].upper()}).device == second
os.environ["ARMNN_EP_DEVICE"] = str(len(armnn_ep.devices()) - 1)
assert armnn_ep.get_capabilities(MODEL).device == second
del os.environ["ARMNN_EP_DEVICE"]
options = ort.SessionOptions()
options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == armnn_ep.get_ep_name()][-1:], {})
observer.set(seen := Observer())
ort.InferenceSession(MODEL.SerializeToString(), options)
assert seen.device.name == second"""
    )
    python(code, POCL_DEVICES="basic pthread")


def test_a_device_that_builds_nothing_is_passed_over(monkeypatch):
    working = devices.select_device(None).described
    monkeypatch.setattr(devices.device, "_PROBE", "this is not OpenCL C")
    monkeypatch.setattr(devices, "_found", [])
    broken = devices.all_devices()[0].described
    assert "failed to build" in broken.info.problem and not devices.working_devices()
    assert devices.description.rank(broken, []) > devices.description.rank(working, [])


def test_the_user_is_told_once_of_a_cpu_device():
    told = python(RUN + "import armnn_ep; armnn_ep.register(); run(); run()").stderr
    assert (
        told.count("found no OpenCL GPU")
        == told.count("intel-opencl-icd")
        == (armnn_ep.devices()[0].kind == "cpu")
    )


def test_without_a_device_the_user_is_told_what_to_install(tmp_path):
    code = (
        "import armnn_ep, onnxruntime; from tests.plugin.test_plugin import *; armnn_ep.register(); "
        "onnxruntime.InferenceSession(MODEL.SerializeToString(), providers=[EP]).run(None, FEEDS); "
        "assert armnn_ep.run_counts().on_device == 0"
    )
    assert "install pocl-opencl-icd" in python(code, OCL_ICD_VENDORS=str(tmp_path)).stderr


def test_a_plain_run_takes_no_gil():
    """A run that entered Python would show in a profile of this thread."""
    code = (
        RUN
        + """
import sys, armnn_ep
armnn_ep.register()
session, calls = run(), []
session.run(None, {"x": np.ones(900, np.float32)})
sys.setprofile(lambda frame, *_: calls.append(frame.f_code.co_filename))
session.run(None, {"x": np.ones(700, np.float32)})
assert not [name for name in calls if "armnn_ep" in name], calls
session.run(None, {"x": np.ones(1, np.float32)})
assert [name for name in calls if "armnn_ep" in name]"""
    )
    python(code)


@pytest.mark.parametrize(
    "ending",
    [
        "kept = run()",
        "import atexit; session = run(); atexit.register(run)",
        "cycle = [run()]; cycle.append(cycle); raise SystemExit",
        "armnn_ep.register(device_tensors=True); "
        "kept = run('ArmNNDeviceExecutionProvider'), armnn_ep.tensors.empty([4])",
        """
import threading, time
session = run()
def serve():
    while True:
        session.run(None, {"x": np.ones(100_000, np.float32)})
threading.Thread(target=serve, daemon=True).start()
time.sleep(0.5)""",
    ],
    ids=["live session", "atexit", "cycle", "device tensors", "daemon thread"],
)
def test_exit_is_clean(ending):
    assert (
        python(f"{RUN}import armnn_ep; armnn_ep.register()\n{ending}", ARMNN_EP_DEVICE="0").stderr
        == ""
    )
