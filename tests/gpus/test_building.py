"""A kernel is built once, whichever program it comes in."""

import re

import pytest

from gpus import building, parts
from gpus.compilers.interface import Program

A = "__attribute__((one))\nkernel void a(\n    int x) {\n#pragma unroll\n  {\n\n  }\n}\n"
B = "kernel void b() { two(); }\n"


class Recorder:
    part = "none"

    def __init__(self):
        self.sources = []

    def listings(self, program, work):
        self.sources.append((work / "program.cl").read_text())
        return {name: f"code of {name}" for name in re.findall(r"void (\w+)", program.source)}

    def figures(self, listing):
        return listing


@pytest.fixture
def compiler(monkeypatch, tmp_path):
    monkeypatch.setattr(parts, "folder", lambda _: tmp_path)
    return Recorder()


def test_only_new_kernels_are_built(compiler):
    building.build(compiler, Program(f"int f();\n{A}", ""))
    for _ in range(2):
        kernels = building.build(compiler, Program(f"int f();\n{A}{B}", ""))
        assert [(k.name, k.disassembly) for k in kernels] == [
            ("a", "code of a"),
            ("b", "code of b"),
        ]
    assert [s.split() for s in compiler.sources] == [f"int f(); {k}".split() for k in (A, B)]


def test_other_preludes_options_or_bodies_are_built_anew(compiler):
    programs = [(A, ""), (f"int f();\n{A}", ""), (A, "-w"), (A.replace("unroll", "other"), "")]
    for program in programs:
        building.build(compiler, Program(*program))
    assert len(compiler.sources) == len(programs)
