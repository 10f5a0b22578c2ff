"""Builds the C library. It includes no Python header, so one wheel serves every Python version."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from glob import glob
from pathlib import Path

import cffi
from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

NATIVE = "armnn_ep/runtime/native"


class PlainLibrary(build_ext):
    @property
    def _is_for_windows(self) -> bool:
        wheel = self.distribution.get_command_obj("bdist_wheel")
        return (wheel.plat_name or sysconfig.get_platform()).startswith("win")

    def get_ext_filename(self, fullname: str) -> str:
        name = "armnn_ep.dll" if self._is_for_windows else "libarmnn_ep.so"
        return str(Path(*fullname.split(".")[:-1], name))

    def build_extension(self, extension: Extension) -> None:
        if not self._is_for_windows:
            return super().build_extension(extension)
        # Microsoft's compiler lacks C99's arrays and POSIX's threads. Zig has both, on any system.
        zig = shlex.split(os.getenv("ZIG", "")) or [sys.executable, "-m", "ziglang"]
        with tempfile.TemporaryDirectory() as folder:  # It also writes files that we do not ship.
            library, target = (
                Path(folder, "armnn_ep.dll"),
                Path(self.get_ext_fullpath(extension.name)),
            )
            options = "-target", "x86_64-windows-gnu", "-O2", "-shared", "-s", "-o", library
            subprocess.run([*zig, "cc", *options, *extension.sources], check=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, target)


class WithGeneratedFiles(build_py):
    def run(self) -> None:
        super().run()
        is_editable = self.editable_mode
        write_declarations(Path("." if is_editable else self.build_lib, NATIVE, "declarations.py"))
        # Python reads a .pth file only at the top of site-packages.
        top = self.get_finalized_command("install").install_lib if is_editable else self.build_lib
        for name in ("armnn_ep.pth", "armnn_ep_startup.py"):
            self.copy_file(f"armnn_ep/startup/{name}", f"{top}/{name}")


def write_declarations(module: Path) -> None:
    """The C headers as a cffi module. Parsing them at each start would take a fifth of a warm one."""
    text = "".join(Path(NATIVE, name).read_text() for name in ("replay.h", "routing.h", "shim.h"))
    ffi = cffi.FFI()
    ffi.cdef(re.sub(r"^#.*|^EXPORT ", "", text, flags=re.MULTILINE))
    ffi.set_source("declarations", None)
    ffi.emit_python_code(str(module))


class AnyPythonWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[
        Extension(
            "armnn_ep.libarmnn_ep",
            sources=sorted(glob(f"{NATIVE}/*.c")),
            depends=sorted(glob(f"{NATIVE}/*.h")),
            libraries=["dl", "m", "pthread"],
            extra_compile_args=["-fvisibility=hidden"],
            # What it exports must not resolve to a host program's symbols of the same names.
            extra_link_args=["-Wl,-Bsymbolic"],
        )
    ],
    cmdclass={
        "build_ext": PlainLibrary,
        "build_py": WithGeneratedFiles,
        "bdist_wheel": AnyPythonWheel,
    },
)
