"""python -m gpus.windows: installs the Windows wheel of `make wheels` under Wine, and tests it there.

It has conda-forge's Python, PyPI's wheels, and Intel's own CPU driver for Windows. Arguments go to pytest.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from gpus import parts, setup
from models import catalog

ROOT, FOLDER = Path(__file__).parent.parent, parts.CACHE / "windows"
PYTHON = FOLDER / "python/python.exe"
# pip reads markers for the system that it runs on, so it would leave out colorama.
_FOR_TESTS = "colorama", "hypothesis", "onnx-ir", "pytest"
_VENDORS = r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors"
_ENVIRONMENT = {
    "WINEPREFIX": str(FOLDER / "prefix"),
    "WINEDEBUG": "-all",
    # No offers to download, no debugger's window, and Microsoft's C runtime: Wine's own crashes at exit.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=;ucrtbase,msvcp140,msvcp140_1,vcruntime140,vcruntime140_1=n,b",
    "WINEPATH": f"Z:{FOLDER}/driver/Library/bin",
}


def on_windows(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def wine(*command: str | Path, folder: Path = ROOT, variables: Mapping[str, str] = {}) -> None:
    """Python there needs pipes, and Wine's services would hold those open, so they start first."""
    environment, quiet = os.environ | _ENVIRONMENT | dict(variables), subprocess.DEVNULL
    for start in (["wineserver", "-p10"], ["wine", "cmd", "/c", "exit"]):
        subprocess.run(start, env=environment, stdin=quiet, stdout=quiet, stderr=quiet)
    with subprocess.Popen(
        ["wine", *command], cwd=folder, env=environment, stdin=quiet,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
    ) as process:  # fmt: skip
        for line in process.stdout or ():
            print(line.decode(errors="replace").rstrip(), flush=True)
    if process.returncode:
        sys.exit(f"{command[0]} failed with exit status {process.returncode}")


def _install(target: Path, *requirements: str | Path) -> None:
    command = [sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:", "--upgrade"]
    command += ["--platform=win_amd64", "--python-version=3.12", "--no-compile"]
    subprocess.run([*command, f"--target={target}", *requirements], check=True)


def _set_up(wheel: Path) -> None:
    setup.install_tools({"wine": "/usr/bin/wine", "wine64": "/usr/lib/wine/wine64"})
    if not parts.stamp("windows").exists():
        shutil.rmtree(FOLDER, ignore_errors=True)
        (FOLDER / "prefix").mkdir(parents=True)
        setup.create_conda(PYTHON.parent, "--platform=win-64", "python=3.12")
        for made_for_linux in ("lib", "bin"):  # The first would hide `Lib`.
            shutil.rmtree(PYTHON.parent / made_for_linux, ignore_errors=True)
        (PYTHON.parent / "DLLs/_wmi.pyd").unlink()  # Wine 8 aborts in it.
        _install(PYTHON.parent / "Lib/site-packages", wheel, *_FOR_TESTS)
        _install(FOLDER / "driver", "intel-opencl-rt")
        wine("winecfg", "-v", "win10")
        driver = on_windows(FOLDER / "driver/Library/bin/intelocl64.dll")
        wine("reg", "add", _VENDORS, "/f", "/t", "REG_DWORD", "/d", "0", "/v", driver)
        parts.stamp("windows").touch()
    _install(PYTHON.parent / "Lib/site-packages", "--no-deps", wheel)


def _build_c_host(folder: Path) -> None:
    (library,) = PYTHON.parent.glob("Lib/site-packages/onnxruntime/capi/onnxruntime.dll")
    command = [sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-windows-gnu", "-municode"]
    sources = ROOT / "examples/deployment/host.c", library
    include = f"-I{os.environ['ONNXRUNTIME_INCLUDE']}"
    subprocess.run([*command, include, *sources, "-o", folder / "host.exe"], check=True)
    for each in (library, *PYTHON.parent.glob("[uv]c[r]*.dll"), *PYTHON.parent.glob("msvcp*.dll")):
        shutil.copy(each, folder)


def main() -> None:
    (wheel,) = ROOT.glob("dist/*-win_amd64.whl")
    _set_up(wheel)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)  # without the checkout's own package
        for part in ("tests", "conformance"):
            shutil.copytree(ROOT / part, folder / part)
        shutil.copy(ROOT / "pyproject.toml", folder)
        (folder / "host").mkdir()
        _build_c_host(folder / "host")
        given = {"MINILM": catalog.path("minilm").resolve(), "C_HOST": folder / "host/host.exe"}
        wine(
            PYTHON, "-m", "pytest", "-q", "-m", "", "tests/deployment/test_platform.py",
            "tests/deployment/test_windows.py", *sys.argv[1:], folder=folder,
            variables={f"ARMNN_EP_{name}": on_windows(path) for name, path in given.items()},
        )  # fmt: skip


if __name__ == "__main__":
    main()
