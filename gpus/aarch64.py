"""python -m gpus.aarch64: builds the library for 64-bit Arm, and checks a small model under qemu.

It runs in the Arm root of the part `mali`, on Mesa's software device, with PyPI's wheels.
"""

import shutil
import subprocess
import sys
import tempfile
import tomllib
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


def _build_package(work: Path) -> None:
    ignored = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "armnn_ep", work / "armnn_ep", ignore=ignored)
    sources = sorted(str(file.relative_to(work)) for file in work.glob("armnn_ep/*/*.c"))
    command = ["aarch64-linux-gnu-gcc", "-O2", "-shared", "-fPIC", "-Wl,-Bsymbolic-functions"]
    _run("aarch64", [*command, *sources, "-o", "armnn_ep/libarmnn_ep.so"], work, {})


def _install_dependencies(work: Path) -> None:
    python = (parts.folder("mali") / "usr/bin/python3").readlink().name
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    command = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--only-binary=:all:"]
    command += [f"--python-version={python.removeprefix('python')}", f"--target={work}"]
    command += [f"--platform=manylinux{glibc}_aarch64" for glibc in ("2014", "_2_27", "_2_28")]
    subprocess.run([*command, *project["dependencies"]], check=True)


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
        _install_dependencies(work)
        _build_package(work)
        _write_model(work / "model.onnx")
        python = ["qemu-aarch64", "/usr/bin/python3", "-c", "from armnn_ep.cli import main; main()"]
        environment = {"RUSTICL_ENABLE": "llvmpipe", "HOME": "/tmp", "ORT_DISABLE_TELEMETRY": "1"}
        _run("mali", [*python, "check", "model.onnx"], work, environment)


if __name__ == "__main__":
    main()
