"""Every kernel family and portable schedule under Oclgrind, which finds races and stray accesses."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT, python

pytestmark = pytest.mark.oclgrind
OCLGRIND = ["oclgrind", "--data-races", "--uniform-writes", "--check-api"]


@pytest.mark.parametrize(
    ("file", "selection"),
    [
        ("kernels/test_kernels.py", "cpu"),
        ("kernels/test_kernels.py", "desktop"),
        ("kernels/test_kernels.py", "mali"),
        ("kernels/test_gemm_schedules.py", "test"),
        ("kernels/test_matrix_vector.py", "not plain and not other_cpus"),
        ("kernels/test_attention.py", "not 256"),
        ("runtime/test_updates.py", "desktop or live_rows"),
        ("compiler/test_choose_storage.py", "test"),
        ("engine/test_speculations.py", "mali or desktop"),
        ("ops/nn/test_group_norms.py", "empty or small_and_large and desktop"),
        ("ops/indexing/test_scatter_nd_slices.py", "test"),
        ("ops/test_bad_input.py", "test"),
        ("ops/nn/test_recurrent.py", "small or desktop"),
        ("ops/indexing/test_sorting.py", "not many_work_groups"),
        ("ops/test_algorithms.py", "not fixed_length"),
        ("ops/test_workloads.py", "lstm or detection or recurrent or n_bits"),
        ("compiler/test_compiler.py", "winograd or nan_in"),
    ],
)
def test_clean_under_oclgrind(file, selection, tmp_path):
    assert_clean(file, selection, tmp_path)


def assert_clean(file, selection, tmp_path):
    log = tmp_path / "oclgrind.log"
    # The largest tiles are chosen only on devices with 48 KB.
    local_memory = (48 if file == "kernels/test_gemm_schedules.py" else 32) * 1024
    run = [
        *OCLGRIND,
        "--local-mem-size",
        str(local_memory),
        "--log",
        log,
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-x",
        "-m",
        "not oclgrind",
        f"tests/{file}",
        "-k",
        f"({selection}) and not long_sums",
    ]
    result = subprocess.run(
        run,
        cwd=ROOT,
        capture_output=True,
        text=True,
        env=os.environ | {"ARMNN_EP_DEVICE": "Oclgrind"},
    )
    assert result.returncode == 0, result.stdout[-3000:]
    assert log.read_text()[:3000] == ""


def test_oclgrind_would_notice_a_race(tmp_path):
    planted = """
from armnn_ep.kernels.writing.writer import Writer
from tests.support import *
import armnn_ep, dataclasses
from armnn_ep.runtime.devices import select_device
device, line = select_device("Oclgrind"), Writer.line
device.info = dataclasses.replace(device.info, **PROFILES["desktop"])
Writer.line = lambda self, text: line(self, "" if "barrier" in text else text)
on_opencl(untyped("y = Softmax(x)", {"x": rand(2, 99)})).session.run(None, {"x": rand(2, 99)})"""
    python(planted, prefix=[*OCLGRIND, "--log", tmp_path / "log"])
    assert "data race" in (tmp_path / "log").read_text()
