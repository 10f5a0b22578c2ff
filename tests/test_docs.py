"""The docs' samples run, their links lead somewhere, and what is generated or listed is current."""

import dataclasses
import re
import shlex
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from armnn_ep.engine.options import Options
from conformance import table
from tests.support import ROOT, model, python, rand

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
AFTER_A_SESSION = """
import numpy
from tests.support import on_cpu
assert session.get_providers()[0].startswith("ArmNN")
feeds = {"x": numpy.ones((2, 8), "float32")}
numpy.testing.assert_allclose(
    session.run(None, feeds)[0], on_cpu(onnx.load("model.onnx")).run(None, feeds)[0], atol=1e-2
)
assert armnn_ep.memory_usage().peak_bytes > 0
"""


def samples(language):
    return [
        pytest.param(sample, id=page.stem)
        for page in PAGES
        for sample in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    ]


@pytest.fixture
def folder(tmp_path):
    text = "(float[N,8] x) => (float[N,4] y) { m = MatMul(x, w) y = Softmax(m) }"
    onnx.save(model(text, w=rand(8, 4)), tmp_path / "model.onnx")
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("sample", samples("python"))
def test_python_samples_run(sample, folder):
    check = AFTER_A_SESSION if "session = " in sample else ""
    python(f"import os, sys, onnx, tests.support\nos.chdir(sys.argv[1])\n{sample}{check}", folder)


@pytest.mark.slow
@pytest.mark.parametrize("sample", samples("console"))
def test_commands_run(sample, folder):
    for line in sample.splitlines():
        _, program, *arguments = shlex.split(line)
        subprocess.run(
            [Path(sys.executable).with_name(program), *arguments], cwd=folder, check=True
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_option_is_listed():
    listed = re.findall(r"^\| `([a-z_]+)` ", (ROOT / "docs/options.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(field.name for field in dataclasses.fields(Options))


def test_the_operator_page_is_current():
    assert table.PAGE.read_text() == table.page()
