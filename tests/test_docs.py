"""The docs' samples run, their links lead somewhere, and what is generated or listed is current."""

import dataclasses
import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import armnn_ep
from armnn_ep import compiler, targets
from armnn_ep.engine.fallback.routing import RunCounts
from armnn_ep.engine.options import Options
from armnn_ep.ir.device import DeviceInfo
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.runtime.memory.allocator import MemoryUsage
from armnn_ep.tools.capabilities import Capabilities, NodeVerdict, PartitionInfo
from armnn_ep.tools.check.checking import CheckReport
from armnn_ep.verify.comparison import OutputCheck
from conformance import table
from tests.compiler.passes import compiled
from tests.support import (
    PROFILES,
    ROOT,
    assert_matches,
    families,
    launches,
    matches,
    model,
    python,
    rand,
)

PAGES = [
    *(ROOT / f"{name}.md" for name in ("README", "CHANGELOG", "CONTRIBUTING")),
    *sorted((ROOT / "docs").glob("*.md")),
]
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


def text_of(page):
    return (ROOT / "docs" / f"{page}.md").read_text()


def sample_of(page):
    (sample,) = re.findall(r"```python\n(.*?)```", text_of(page), re.DOTALL)
    return sample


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_headings(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text(), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "example", sorted(ROOT.glob("examples/**/[a-z]*.py")), ids=lambda f: f.stem
)
def test_an_example_needs_no_checkout_and_says_what_to_install(example):
    imported = re.findall(r"^ *(?:from|import) (\w+)", text := example.read_text(), re.MULTILINE)
    assert [name for name in imported if (ROOT / name).is_dir() and name != "armnn_ep"] == []
    assert "\npip install " in text


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert sorted(ROOT / page for page in listed) == sorted((ROOT / "docs").glob("*.md"))


def test_every_option_is_listed():
    listed = re.findall(r"^\| `([a-z_]+)` ", (ROOT / "docs/options.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(field.name for field in dataclasses.fields(Options))


def test_the_operator_page_is_current():
    assert table.PAGE.read_text() == table.page()


def test_every_target_is_listed():
    section = text_of("architecture").split("## Targets")[1].split("\n#")[0]
    assert set(targets.all_targets()) <= set(re.findall(r"^\| `(\w+)` ", section, re.MULTILINE))


def test_every_public_name_is_listed_with_its_parameters():
    public = {name: getattr(armnn_ep, name) for name in armnn_ep.__all__} | {
        name: value
        for name, value in inspect.getmembers(armnn_ep.tensors, inspect.isfunction)
        if value.__module__ == armnn_ep.tensors.__name__ and not name.startswith("_")
    }
    names = text_of("api").split("## Results")[0]
    rows = re.findall(r"^\| `(\w+)(.*?)` ", names, re.MULTILINE)
    assert {name: re.findall(r"[( ](\w+)", call) for name, call in rows} == {
        name: list(inspect.signature(value).parameters) if inspect.isfunction(value) else []
        for name, value in public.items()
    }


@pytest.mark.parametrize(
    "result",
    [
        DeviceInfo,
        Capabilities,
        NodeVerdict,
        PartitionInfo,
        CheckReport,
        OutputCheck,
        MemoryUsage,
        RunCounts,
    ],
)
def test_every_field_of_a_result_is_listed(result):
    (row,) = re.findall(rf"^\| `{result.__name__}` (.*)", text_of("api"), re.MULTILINE)
    assert [f.name for f in dataclasses.fields(result) if f"`{f.name}`" not in row] == []


def test_the_walk_through_quotes_the_compiler(tmp_path, monkeypatch):
    """An excerpt's fence names its file. A line of `...` stands for any lines."""
    monkeypatch.chdir(tmp_path)
    exec(sample_of("architecture"), {})
    page = text_of("architecture")
    batch, described = re.search(r"--dim N=(\d+) --for (\S+)", page).groups()
    device, query = targets.described_device(described)
    target = targets.target_for(device, Settings(), query)
    result = compiled(onnx.load("model.onnx"), {"x": rand(int(batch), 64)}, target)

    assert re.findall(r"^\| `(\w+)` \| `(\w+)` ", page, re.MULTILINE) == [
        (name, type(ir).__name__) for name, ir in result.ir.items()
    ]
    files = {f"{n:02}-{name}.txt": text for n, (name, text) in enumerate(result.text.items(), 1)}
    files["program.cl"] = result.source
    excerpts = re.findall(r"```\w+ (\S+)\n(.*?)```", page, re.DOTALL)
    assert excerpts
    for file, excerpt in excerpts:
        rest = "\n" + re.sub(r"_[0-9a-f]{16}", "_HASH", files[file])
        for lines in excerpt.split("...\n"):
            assert f"\n{lines}" in rest, file
            rest = "\n" + rest.partition(f"\n{lines}")[2]


def test_the_sample_fusion_saves_a_launch(monkeypatch):
    text = """(float[N,7] x, float[N,12] z) => (float[N,6] y) {
      p = MatMul(x, w) q = MatMul(z, v) y = Add(p, q) }"""
    proto = model(text, w=rand(7, 6), v=rand(12, 6))
    feeds = [{"x": rand(rows, 7), "z": rand(rows, 12)} for rows in (5, 9)]
    assert len(launches(assert_matches(proto, *feeds))) == 2

    exec(sample_of("adding-a-fusion"), sample := {})
    fuse = compiler.fuse
    monkeypatch.setattr(
        compiler,
        "fuse",
        lambda graph, target: fuse(sample["fuse_gemm_sums"](graph, target), target),
    )
    assert len(launches(assert_matches(proto, *feeds))) == 1


@pytest.fixture
def sample_target(tmp_path, monkeypatch):
    (tmp_path / "acme").mkdir()
    (tmp_path / "acme/__init__.py").write_text(sample_of("adding-a-target"))
    monkeypatch.setattr(targets, "__path__", [*targets.__path__, str(tmp_path)])
    targets.all_targets.cache_clear()
    yield
    targets.all_targets.cache_clear()


def test_the_sample_target_is_found_and_runs(sample_target, pretend):
    pretend(**PROFILES["desktop"], vendor_id=0xAC3E)
    ours = matches("y = MatMul(x, w)", {"x": rand(37, 50)}, w=rand(50, 41))
    assert ours.provider.partitions[0].planner.target.name == "acme"
    assert families(ours) == ["local_tiles"]
