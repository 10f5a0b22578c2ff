"""Builds the C library. It includes no Python header, so one wheel serves every Python version."""

from glob import glob

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py


class PlainLibrary(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return fullname.replace(".", "/") + ".so"


class WithStartupFiles(build_py):
    """Python reads a .pth file only at the top of site-packages."""

    def run(self) -> None:
        super().run()
        is_editable = self.editable_mode
        top = self.get_finalized_command("install").install_lib if is_editable else self.build_lib
        for name in ("armnn_ep.pth", "armnn_ep_startup.py"):
            self.copy_file(f"armnn_ep/startup/{name}", f"{top}/{name}")


class AnyPythonWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[
        Extension(
            "armnn_ep.libarmnn_ep",
            sources=sorted(glob("armnn_ep/*/*.c")),
            depends=sorted(glob("armnn_ep/*/*.h")),
            libraries=["dl", "m", "pthread"],
            # Its own symbols must not resolve to those of a host program with the same names.
            extra_link_args=["-Wl,-Bsymbolic"],
        )
    ],
    cmdclass={
        "build_ext": PlainLibrary,
        "build_py": WithStartupFiles,
        "bdist_wheel": AnyPythonWheel,
    },
)
