"""The C example, a host that is not Python. `make abi` runs it."""

import os
import site
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import armnn_ep
from tests.support import ROOT, assert_close, f32, model, on_cpu, rand

pytestmark = pytest.mark.abi


def test_a_c_program(tmp_path):
    """Linked to the wheel's libonnxruntime. ONNXRUNTIME_INCLUDE names the folder of its headers."""
    (library,) = Path(onnxruntime.__file__).with_name("capi").glob("libonnxruntime.so.*")
    for name in ("libonnxruntime.so", "libonnxruntime.so.1"):
        (tmp_path / name).symlink_to(library)
    build = [
        "cc",
        ROOT / "examples/pipelines/host.c",
        "-I",
        os.environ["ONNXRUNTIME_INCLUDE"],
        "-L",
        tmp_path,
        "-lonnxruntime",
        "-o",
        tmp_path / "host",
    ]
    subprocess.run(build, check=True)
    proto = model(
        "(float[1,4] x) => (float[1,4] y) { m = MatMul(x, w) y = Softmax(m) }", w=rand(4, 4)
    )
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    environment = {
        "LD_LIBRARY_PATH": str(tmp_path),
        "ARMNN_EP_LIBPYTHON": str(Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME"))),
        "PYTHONPATH": os.pathsep.join([str(ROOT), *site.getsitepackages()]),
    }
    result = subprocess.run(
        [tmp_path / "host", armnn_ep.get_library_path(), tmp_path / "m.onnx"],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert_close(
        np.float32([result.stdout.split()]),
        on_cpu(proto).run(None, {"x": f32(1, 2, 3, 4)[None]})[0],
    )
