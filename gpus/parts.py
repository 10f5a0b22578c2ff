"""The parts that `gpus.setup` installs, where they lie, and how to run a program of one."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

CACHE = Path(os.getenv("ARMNN_EP_GPUS") or Path.home() / ".cache/armnn_ep-gpus").absolute()

_MESA = "mesa-opencl-icd", "mesa-drm-shim", "python3-minimal", "libpython3-stdlib"
# Each is a Debian root of its own, so that one can be had without the others.
DEBIAN = {
    "mali": (*_MESA, "qemu-user:amd64"),  # Debian builds Panfrost for Arm only
    "mesa": _MESA,
    "intel": ("intel-ocloc", "libigc2", "libigdfcl2"),
    "rocm": ("clang-21", "rocm-device-libs-21"),
}
CONDA = {"intel-cpu": ("intel-opencl-rt",)}
PACKAGES = DEBIAN | CONDA


def stamp(part: str) -> Path:
    """Written last. It lists the packages, so that a change to them sets the part up anew."""
    return CACHE / part / "installed"


def is_installed(part: str) -> bool:
    return stamp(part).exists() and tuple(stamp(part).read_text().split()) == PACKAGES[part]


def folder(part: str) -> Path:
    if not is_installed(part):
        raise SystemExit(f"{part} is not set up. Run: python -m gpus.setup {part}")
    return CACHE / part


def run(
    part: str, command: Sequence[str], work: Path, environment: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """In the part's root, with `work` as /tmp and the current folder. Errors join the output."""
    root = folder(part)
    # fmt: off
    sandbox: list[str | Path] = [
        "bwrap", "--die-with-parent", "--clearenv", "--setenv", "PATH", "/usr/bin",
        "--ro-bind", root / "usr", "/usr", "--ro-bind", root / "etc", "/etc",
        "--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64",
        "--dev", "/dev", "--proc", "/proc", "--bind", work, "/tmp", "--chdir", "/tmp",
    ]
    # fmt: on
    for name, value in (environment or {}).items():
        sandbox += ["--setenv", name, value]
    return subprocess.run(
        [*sandbox, *command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
