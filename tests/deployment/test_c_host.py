"""The C example, a host that is not Python. `make abi` runs it."""

import os
import shutil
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

MODEL = model("(float[1,4] x) => (float[1,4] y) { m = MatMul(x, w) y = Softmax(m) }", w=rand(4, 4))
EXPECTED = on_cpu(MODEL).run(None, {"x": f32(1, 2, 3, 4)[None]})[0]
LIBRARY = "lib/python3.*/site-packages/armnn_ep/libarmnn_ep.so"


@pytest.fixture
def host(tmp_path):
    """Linked to the wheel's libonnxruntime. The first Python on its PATH is a broken one."""
    (library,) = Path(onnxruntime.__file__).with_name("capi").glob("libonnxruntime.so.*")
    for name in ("libonnxruntime.so", "libonnxruntime.so.1"):
        (tmp_path / name).symlink_to(library)
    (tmp_path / "python3").symlink_to("/bin/false")
    build = ["cc", ROOT / "examples/deployment/host.c", "-I", os.environ["ONNXRUNTIME_INCLUDE"]]
    build += ["-L", tmp_path, f"-Wl,-rpath,{tmp_path}", "-lonnxruntime", "-o", tmp_path / "host"]
    subprocess.run(build, check=True)
    (tmp_path / "m.onnx").write_bytes(MODEL.SerializeToString())
    bare = {"PATH": f"{tmp_path}:/usr/bin", "HOME": str(tmp_path), "ORT_DISABLE_TELEMETRY": "1"}
    return lambda library, **variables: subprocess.run(
        [tmp_path / "host", library, tmp_path / "m.onnx"],
        env=bare | variables, capture_output=True, text=True,
    )  # fmt: skip


def assert_answers(result):
    assert result.returncode == 0, result.stderr
    assert_close(np.float32([result.stdout.split()]), EXPECTED)


@pytest.mark.parametrize("environment", ["venv", "shipped"])
def test_the_librarys_path_is_all_that_it_needs(environment, host, request):
    assert_answers(host(next(request.getfixturevalue(environment).glob(LIBRARY))))


def test_variables_name_the_python_of_a_checkout(host):
    assert "lies in no Python environment" in host(armnn_ep.get_library_path()).stderr
    python = str(Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME")))
    paths = os.pathsep.join([str(ROOT), *site.getsitepackages()])
    assert_answers(host(armnn_ep.get_library_path(), ARMNN_EP_LIBPYTHON=python, PYTHONPATH=paths))


def test_a_failure_names_what_is_missing(host, venv, tmp_path):
    package = next(venv.glob(LIBRARY)).parent
    for folder in (package.parent.relative_to(venv), "lib/python3.39/site-packages"):
        shutil.copytree(package, tmp_path / "env" / folder / "armnn_ep")
    shutil.copy(venv / "pyvenv.cfg", tmp_path / "env")
    without_packages, without_python = map(host, sorted((tmp_path / "env").glob(LIBRARY)))
    assert without_packages.returncode == 1 and "No module named" in without_packages.stderr
    assert without_python.returncode == 1 and "libpython3.39.so" in without_python.stderr
