"""python -m gpus.aarch64: installs the Arm wheel of `make wheels`, and checks a model under qemu.

It runs in the Arm root of the part `mali`, on Mesa's software device, with PyPI's wheels.
"""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from gpus import parts

ROOT = Path(__file__).parent.parent
_MODEL = """<ir_version: 10, opset_import: ["": 21]>
small (float[2,3,12,12] x) => (float[2,10] y) {
    c = Conv(x, filters) r = Relu(c) p = GlobalAveragePool(r) f = Flatten(p)
    m = MatMul(f, classes) y = Softmax(m)
}"""
_WEIGHTS = {"filters": (8, 3, 3, 3), "classes": (8, 10)}


def _run(part: str, command: Sequence[str], work: Path, environment: Mapping[str, str]) -> None:
    result = parts.run(part, command, work, environment)
    print(result.stdout, end="")
    if result.returncode:
        sys.exit(f"{command[0]} failed with exit status {result.returncode}")


def _install_wheel(work: Path) -> None:
    python = (parts.folder("mali") / "usr/bin/python3").readlink().name
    (wheel,) = ROOT.glob("dist/*_aarch64.whl")
    command = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--only-binary=:all:"]
    command += [f"--python-version={python.removeprefix('python')}", f"--target={work}"]
    command += [f"--platform=manylinux{glibc}_aarch64" for glibc in ("2014", "_2_27", "_2_28")]
    subprocess.run([*command, wheel], check=True)


def _write_model(file: Path) -> None:
    model, random = onnx.parser.parse_model(_MODEL), np.random.default_rng(0)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32), name)
        for name, shape in _WEIGHTS.items()
    )
    onnx.save(model, file)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        _install_wheel(work)
        _write_model(work / "model.onnx")
        python = ["qemu-aarch64", "/usr/bin/python3", "-c", "from armnn_ep.cli import main; main()"]
        environment = {"RUSTICL_ENABLE": "llvmpipe", "HOME": "/tmp", "ORT_DISABLE_TELEMETRY": "1"}
        _run("mali", [*python, "check", "model.onnx"], work, environment)


if __name__ == "__main__":
    main()
