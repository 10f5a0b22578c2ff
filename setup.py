"""Builds the C library. It includes no Python header, so one wheel serves every Python version."""

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext


class PlainLibrary(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return fullname.replace(".", "/") + ".so"


class AnyPythonWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[
        Extension(
            "armnn_ep.libarmnn_ep",
            sources=["armnn_ep/plugin/shim.c", "armnn_ep/runtime/replay.c"],
            depends=["armnn_ep/plugin/shim.h", "armnn_ep/runtime/replay.h"],
            libraries=["dl", "pthread"],
        )
    ],
    cmdclass={"build_ext": PlainLibrary, "bdist_wheel": AnyPythonWheel},
)
