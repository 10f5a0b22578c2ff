"""`make windows` runs these under Wine, from the wheel."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import armnn_ep
from armnn_ep.runtime import devices, host
from armnn_ep.runtime.workers import pool
from conformance.node_cases import cases, judge
from tests.deployment.test_c_host import EXPECTED, MODEL
from tests.deployment.test_platform import ARMNN_EP
from tests.support import assert_close, python

pytestmark = pytest.mark.windows


def test_it_is_the_installed_wheel():
    assert host.IS_WINDOWS and "site-packages" in Path(armnn_ep.__file__).parts


def test_a_worker_has_no_console_window():
    assert pool.call(eval, "__import__('ctypes').windll.kernel32.GetConsoleWindow()") == 0


def test_the_advice_names_no_linux_package():
    assert "graphics driver" in devices.NO_DEVICE and "icd" not in devices.NO_DEVICE


def test_node_cases():
    results = [judge(name) for name in sorted(cases())[::40]]
    assert not [each for each in results if each.outcome == "wrong"]
    eligible = [each.outcome for each in results if each.eligible]
    assert eligible.count("passed") >= 0.9 * len(eligible) > 20


def test_minilm():
    command = [*ARMNN_EP, "check", os.environ["ARMNN_EP_MINILM"], "--json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert report["passed"] and report["opencl_share"] == 1


def test_a_process_ends_while_a_daemon_thread_runs():
    python("""
        import threading, time
        from tests.deployment.test_platform import *
        session, has_run = on_opencl(MODEL).session, threading.Event()
        def serve():
            while session.run(None, FEEDS):
                has_run.set()
        threading.Thread(target=serve, daemon=True).start()
        has_run.wait()
    """)


@pytest.mark.parametrize("is_venv", [False, True], ids=["conda", "venv"])
def test_a_c_program(is_venv, tmp_path):
    library = Path(armnn_ep.get_library_path())
    if is_venv:
        subprocess.run(
            [sys.executable, "-m", "venv", "--without-pip", tmp_path / "a ü"], check=True
        )
        copy = tmp_path / "a ü/Lib/site-packages/armnn_ep"
        library = (
            shutil.copytree(library.parent, copy, copy_function=shutil.copyfile) / library.name
        )
        # In place of installing the dependencies again.
        (copy.parent / "others.pth").write_text(str(Path(np.__file__).parents[1]))
    (file := tmp_path / "模型.onnx").write_bytes(MODEL.SerializeToString())
    command = [os.environ["ARMNN_EP_C_HOST"], library, file]
    result = subprocess.run(command, capture_output=True, errors="replace")
    assert result.returncode == 0, result.stderr
    assert_close(np.float32([result.stdout.split()]), EXPECTED)


def test_the_doctor(tmp_path):
    command = [*ARMNN_EP, "doctor", "--timeout", "600"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    text = (tmp_path / "armnn-ep-doctor.json").read_text("utf-8")
    assert result.returncode == 0 and json.loads(text)["all_right"], result.stdout
    assert "\\\\" not in text and "opencl-icd" not in text
