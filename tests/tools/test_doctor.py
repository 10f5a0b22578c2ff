"""The doctor, on made-up machines and with faults planted in its worker."""

import dataclasses
import itertools
import json
import os
import socket
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from onnx.helper import tensor_dtype_to_np_dtype

from armnn_ep import targets
from armnn_ep.ir.plans.settings import Settings
from armnn_ep.runtime import host
from armnn_ep.tools.doctor import examination, probes, samples
from armnn_ep.tools.doctor.findings import Check, DeviceFindings
from armnn_ep.tools.doctor.hardware import _permission, find_gpus
from armnn_ep.tools.doctor.privacy import scrubbed
from armnn_ep.tools.doctor.verdict import conclude
from tests.cli.test_cli import as_json, command, one_line
from tests.compiler.passes import compiled
from tests.support import ROOT


def write(root, **files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def problems(root, *working):
    devices = [targets.described_device(name)[0] for name in working]
    return {gpu.name: gpu.problem for gpu in find_gpus(devices, root)}


def test_each_step_from_a_bare_gpu_to_a_working_one(tmp_path, monkeypatch):
    card, name = tmp_path / "sys/bus/pci/devices/0000:00:02.0", "Intel GPU (PCI 8086:46d1)"
    write(card, **{"class": "0x030000\n", "vendor": "0x8086\n", "device": "0x46d1\n"})
    write(card.with_name("bridge"), **{"class": "0x060000", "vendor": "0x8086", "device": "0x1"})
    assert "no kernel driver" in problems(tmp_path)[name]

    (card / "driver").symlink_to("../../drivers/i915")
    (card / "drm/renderD128").mkdir(parents=True)
    assert "There is no /dev/dri/renderD128. In a container" in problems(tmp_path)[name]

    write(tmp_path, **{"dev/dri/renderD128": ""})
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)
        assert "may not open /dev/dri/renderD128. Add a udev rule" in problems(tmp_path)[name]
    assert "intel-opencl-icd" in problems(tmp_path, "mali-g610")[name]
    assert problems(tmp_path, "intel-xe") == {name: None}


def test_a_device_files_group_is_named():
    file = Mock(**{"stat.return_value": Mock(st_gid=109, st_mode=0o20660)})
    file.group.side_effect = ["render", KeyError]
    assert "usermod -aG render" in _permission(file) and "--group-add 109" in _permission(file)


def test_a_boards_gpu_is_found_in_its_device_tree(tmp_path):
    folder = tmp_path / "sys/bus/platform/devices"
    write(
        folder / "fb000000.gpu/of_node", compatible="rockchip,rk3588-mali\0arm,mali-valhall-csf\0"
    )
    write(folder / "display/of_node", compatible="arm,mali-dp650\0")
    (folder / "fb000000.gpu/driver").symlink_to("../../drivers/mali")
    write(tmp_path, **{"dev/mali0": ""})
    ((name, problem),) = problems(tmp_path).items()
    assert name == "Mali GPU (rockchip,rk3588-mali)" and "libmali" in problem


def test_messages_lose_paths_and_names(monkeypatch):
    monkeypatch.setenv("HOME", "/home/Ada L")
    monkeypatch.setenv("USER", "ada")
    monkeypatch.setattr(socket, "gethostname", lambda: "engine-1")
    message = "/home/Ada L/.cache/k.cl:3: ada@engine-1 adapts '/mnt/x/y.so' 1/2 of /dev/dri/card0"
    assert scrubbed(message) == "<path>:3: <name>@<name> adapts '<path>' 1/2 of /dev/dri/card0"


def plan_of(model, described, settings):
    types = {value.name: value.type.tensor_type for value in model.graph.input}
    feeds = {
        name: np.ones([d.dim_value for d in t.shape.dim], tensor_dtype_to_np_dtype(t.elem_type))
        for name, t in types.items()
    }
    device, query = targets.described_device(described)
    return compiled(model, feeds, targets.target_for(device, settings, query)).ir["assemble"]


@pytest.mark.slow
def test_the_samples_reach_every_shared_family():
    models = [
        *map(samples.operators, samples.OPERATORS),
        *(samples.attention("float", n) for n in (1, 70)),
    ]
    plans = [plan_of(model, "amd-rdna2", Settings()) for model in models]
    reached = {launch.name.rpartition("_")[0] for plan in plans for launch in plan.launches}
    assert reached >= {
        "pointwise", "reduction", "sliding_window", "serial", "cooperative", "zero_fill",
        "flash_attention", "flash_decoding",
    }  # fmt: skip


def found(index, *times, failure=None):
    """Given the milliseconds in float32 and float16, where the CPU provider takes 10."""
    info = dataclasses.replace(targets.described_device("mali-g610")[0], index=index)
    checks = [
        Check("network", probes.Outcome("ok", opencl_ms=ms, cpu_ms=10), options)
        for ms, options in zip(times, [{}, {"precision": "fp16"}], strict=True)
    ]
    return DeviceFindings(info, "mali", checks + [failure] * bool(failure))


@pytest.mark.parametrize(
    ("devices", "options", "words"),
    [
        ([found(0, 5, 4.9)], {}, "worth using"),
        ([found(0, 20, 10)], {"precision": "fp16"}, "the CPU provider is the faster"),
        ([found(0, 5, 5), found(1, 4.8, 4.8)], {}, "right results"),
        ([found(0, 5, 5), found(1, 2, 2)], {"device": "1"}, "right results"),
        (
            [found(0, 1, 1, failure=Check("c", probes.Outcome("wrong"))), found(1, 2, 2)],
            {"device": "1"},
            "Do not use it",
        ),
    ],
)
def test_verdicts(devices, options, words):
    report = conclude({}, [], [], devices)
    assert report.options == options and words in " ".join(report.verdict)
    assert report.all_right == (words != "Do not use it")


@pytest.fixture
def plant(tmp_path, monkeypatch):
    """Runs code in each worker as it starts."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(tmp_path)]))
    return (tmp_path / "sitecustomize.py").write_text


FAULTS = """
import os, sys
from armnn_ep.kernels.writing import syntax
from armnn_ep.tools.doctor import probes
syntax._FLOATS["sin"] = "cos({0})"
every, attempt = probes.list_probes, probes.try_probe

def few(options):
    target, found = every(options)
    return target, [each for each in found if each.name.startswith(("Sin", "Softmax", "Gather"))]

def crash(probe, options):
    if probe.name == "Softmax" and "target" not in options:
        print("fault in", os.path.expanduser("~/secret/kernel.cl"), file=sys.stderr, flush=True)
        os.abort()
    return attempt(probe, options)

probes.list_probes, probes.try_probe = few, crash
"""


@pytest.mark.slow
def test_a_wrong_result_and_a_crash_are_found_and_avoided(plant):
    plant(FAULTS)
    report = as_json("doctor", "--device", 0, code=1)
    assert report == json.loads(text := Path("armnn-ep-doctor.json").read_text())
    results = [check["outcome"]["result"] for check in report["devices"][0]["checks"]]
    assert results == ["wrong", "crashed", "ok"]
    assert report["options"] == {"exclude": "Sin,Log,Sqrt,Pow,Div", "target": "generic"}
    assert "fault in <path>" in text and "secret" not in text and report["devices"][0]["peaks"]


def test_a_driver_that_crashes_when_listed_is_named(plant, tmp_path, monkeypatch):
    write(tmp_path / "vendors", **{"bad.icd": "libc.so.6\n"})
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))
    plant("import os, pyopencl\npyopencl.get_platforms = os.abort")
    assert "bad.icd takes down every program" in command("doctor", code=2).stdout


def test_a_machine_without_a_driver(plant, tmp_path, monkeypatch):
    write(tmp_path / "vendors", **{"gone.icd": "libgone.so\n"})
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))
    verdict = as_json("doctor", code=2)["verdict"]
    assert "gone.icd names a library that does not load" in verdict[0] and "nstall" in verdict[1]


def test_the_verdict_tells_of_a_missing_gpu_and_a_busy_machine(monkeypatch):
    cpu = dataclasses.replace((device := found(0, 5, 5)).info, kind="cpu")
    monkeypatch.setattr(examination, "_discover", lambda *_: ([], [(cpu, {})]))
    monkeypatch.setattr(examination, "_try_device", lambda *_: device)
    monkeypatch.setattr(examination, "find_gpus", lambda _: [])
    monkeypatch.setattr(host, "others_seconds", itertools.count(step=1000).__next__)
    report = examination.examine({}, 1)
    assert report.all_right and "No GPU" in report.verdict[-2] and "busy" in report.verdict[-1]


def test_a_report_that_cannot_be_written_is_refused_at_once(tmp_path):
    for path in (tmp_path / "model.onnx", tmp_path / "absent/report.json"):
        assert "cannot write" in one_line("doctor", "--report", path)


@pytest.mark.slow
def test_this_machine_is_all_right(plant):
    text = command("doctor", "--device", 0, "--timeout", 600).stdout
    (device,) = json.loads(Path("armnn-ep-doctor.json").read_text())["devices"]
    assert "All is right." in text and "Transformer, precision=fp16" in text
    assert {check["outcome"]["result"] for check in device["checks"]} == {"ok"}
    assert min(filter(None, device["peaks"].values())) > 0
