"""Installs the project as users do, and runs a model far from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.support import EP, ROOT, model, rand

pytestmark = pytest.mark.versions
MODEL = model("(float[N,8] x) => (float[N,8] y) { m = MatMul(x, w) y = Softmax(m) }", w=rand(8, 8))
PROGRAM = """
import armnn_ep, os, numpy as np, onnxruntime as ort
armnn_ep.register(device_tensors=True)
assert armnn_ep.__file__.startswith(os.getcwd())
options = ort.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
x = np.ones((3, 8), np.float32)
expected = ort.InferenceSession("m.onnx", providers=["CPUExecutionProvider"]).run(None, {"x": x})[0]
for path in ("m.onnx", "m_ctx.onnx"):
    session = ort.InferenceSession(path, options, providers=["ArmNNExecutionProvider"])
    np.testing.assert_allclose(session.run(None, {"x": x})[0], expected, 1e-5)
session = ort.InferenceSession("m.onnx", options, providers=["ArmNNDeviceExecutionProvider"])
binding = session.io_binding()
binding.bind_ortvalue_input("x", armnn_ep.tensors.from_numpy(x))
armnn_ep.tensors.bind_output(binding, "y")
session.run_with_iobinding(binding)
np.testing.assert_allclose(binding.get_outputs()[0].numpy(), expected, 1e-5)
options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == armnn_ep.get_ep_name()], {})
np.testing.assert_allclose(ort.InferenceSession("m.onnx", options).run(None, {"x": x})[0], expected, 1e-5)
"""
UNMODIFIED = """
import onnxruntime as ort
print(ort.InferenceSession("m.onnx", providers=["CPUExecutionProvider"]).get_providers()[0])
"""


def run(*command, cwd=None, **variables):
    environment = os.environ | {"PYTHONPATH": ""} | variables
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository, without anything that git ignores."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Copy"],
    ):
        run("git", *arguments, cwd=folder)
    return folder


def install(python, folder, *requirements):
    if not (folder / "env").exists():
        run(python, "-m", "venv", folder / "env")
    run(folder / "env/bin/pip", "install", "-q", *requirements)


def use(folder):
    (folder / "m.onnx").write_bytes(MODEL.SerializeToString())
    (folder / "m_ctx.onnx").unlink(missing_ok=True)
    for arguments in (["check"], ["compile", "--dim", "N=3"], ["profile", "--html", "page.html"]):
        run(folder / "env/bin/armnn-ep", *arguments, "m.onnx", cwd=folder)
    run(folder / "env/bin/python", "-c", PROGRAM, cwd=folder)
    unmodified = [folder / "env/bin/python", "-c", UNMODIFIED]
    assert run(*unmodified, cwd=folder) == "CPUExecutionProvider\n"
    assert run(*unmodified, cwd=folder, ARMNN_EP_PREFER="1") == f"{EP}\n"
    assert run(folder / "env/bin/armnn-ep", "run", *unmodified, cwd=folder) == f"{EP}\n"


def test_the_wheel_on_the_newest_the_oldest_and_a_middle_onnx_runtime(wheel, tmp_path):
    for requirement in (wheel, "onnxruntime==1.25.1", "onnxruntime==1.30.*"):
        install(sys.executable, tmp_path, requirement)
        use(tmp_path)


def test_the_docs_way_to_install_keeps_another_build_of_onnx_runtime(wheel, tmp_path):
    page = (ROOT / "docs/deploying.md").read_text()
    (others,) = re.findall(r"pip install --no-deps \S+\npip install (.*)", page)
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {*others.split(), "onnxruntime"} == {re.match(r"\w+", each)[0] for each in needed}
    for arguments in (["onnxruntime-gpu"], ["--no-deps", wheel], others.split()):
        install(sys.executable, tmp_path, *arguments)
    use(tmp_path)
    providers = "import armnn_ep, onnxruntime; print(onnxruntime.get_all_providers(), onnxruntime.get_device())"
    assert run(tmp_path / "env/bin/python", "-c", providers, cwd=tmp_path).endswith("GPU\n")


def test_an_editable_install(repository, tmp_path):
    install(sys.executable, tmp_path, "-e", shutil.copytree(repository, tmp_path / "checkout"))
    use(tmp_path)


def test_a_git_url(repository, tmp_path):
    install(sys.executable, tmp_path, f"git+{repository.as_uri()}")
    use(tmp_path)


@pytest.mark.skipif("NEWEST_PYTHON" not in os.environ, reason="no second interpreter is named")
def test_the_same_wheel_on_another_python(wheel, tmp_path):
    install(os.environ["NEWEST_PYTHON"], tmp_path, wheel)
    use(tmp_path)
