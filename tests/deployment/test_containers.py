"""The Dockerfile's steps: root warms a cache, and another user serves from it."""

import os
import re
import subprocess

import pytest

from tests.deployment.test_platform import MODEL
from tests.support import ROOT

pytestmark = [
    pytest.mark.versions,
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users"),
]
NOBODY, ANOTHER = 65534, 65533
PROGRAM = """
import numpy, onnxruntime, armnn_ep
from armnn_ep.runtime.devices import select_device
session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
session.run(None, {"x": numpy.ones((3, 64), "float32")})
print(armnn_ep.run_counts().on_device, select_device(None).programs.builds)
"""


def test_a_cache_that_root_warmed_serves_another_user(shipped):
    (app := shipped.with_name("app")).mkdir()
    (app / "model.onnx").write_bytes(MODEL.SerializeToString())
    (app / "warm.py").write_text(PROGRAM)
    python, cache = shipped / "bin/python", app / "cache"
    variables = {
        "PATH": "/usr/bin:/bin", "HOME": "/nonexistent", "ORT_DISABLE_TELEMETRY": "1",
        "POCL_CACHE_DIR": "/dev/null/pocl", "ARMNN_EP_CACHE_DIR": str(cache),
        "ARMNN_EP_PREFER": "1", "ARMNN_EP_USE_CPU": "while_building",
    }  # fmt: skip

    def run(command, user=None):
        result = subprocess.run(
            command, shell=True, cwd=app, env=variables, user=user, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result

    dockerfile = (ROOT / "examples/deployment/Dockerfile").read_text()
    (arguments,) = re.findall("^RUN armnn-ep (.*)", dockerfile, re.MULTILINE)
    run(f"'{python}' -c 'from armnn_ep.cli import main; main()' {arguments}")
    serve = f"'{python}' warm.py"
    warm = run(serve, NOBODY)
    assert warm.stdout == "1 0\n" and "cache" not in warm.stderr, warm.stderr

    for change, cause in [
        ("chmod -R go-r cache", "chmod -R a+rX"),
        ("chmod -R go+r cache; find cache -type f | xargs chmod o+w", "could have written"),
        (f"chmod -R o-w cache; chown -R {ANOTHER} cache", "could have written"),
    ]:
        run(change)
        cold = run(serve, NOBODY)
        assert cold.stdout.startswith("0 ") and cause in cold.stderr, cold.stderr
