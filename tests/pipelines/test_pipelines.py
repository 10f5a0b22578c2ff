"""Each example against its real library. `make pipelines` runs these."""

import importlib
import os
import site
import subprocess
import sysconfig
import unittest
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import armnn_ep
from armnn_ep.engine.comparison import compare
from armnn_ep.plugin.observer import Observer, observer
from tests.support import ROOT, assert_close, f32, model, on_cpu, python, rand

pytestmark = pytest.mark.pipelines


def on_both(name, sessions=1, left_to_cpu=()):
    run = importlib.import_module(f"examples.pipelines.with_{name}").run
    token = observer.set(seen := Observer())
    ours = run()
    observer.reset(token)
    assert (
        len({id(partition.resources) for partition in seen.partitions if partition.has_run})
        == sessions
    )
    assert {node.op_type for node, _ in seen.refusals.values()} == set(left_to_cpu)
    return ours, run("CPUExecutionProvider")


@pytest.mark.parametrize("name", ["fastembed", "optimum"])
def test_embeddings_by_provider_name(name):
    assert compare(name, *map(np.array, on_both(name))).passed


def test_rapidocr():
    ours, theirs = on_both("rapidocr", sessions=3)
    assert ours.txts == theirs.txts == ("OpenCL reads this", "Invoice 2048")
    np.testing.assert_array_equal(ours.boxes, theirs.boxes)


def test_piper():
    ours, theirs = on_both("piper", left_to_cpu=["RandomNormalLike"])
    assert len(ours.audio_float_array) > ours.sample_rate
    assert (result := compare("speech", ours.audio_float_array, theirs.audio_float_array)).passed, (
        result
    )


def test_ray_gives_each_actor_a_device():
    """The actors disable CPU fallback. PoCL stands in for two devices."""
    code = """
import numpy as np
from examples.pipelines.with_ray import run
ours, theirs = run(), run("CPUExecutionProvider")
assert {row["device"] for row in ours} == {"0", "1"}
np.testing.assert_allclose([row["vector"] for row in ours], [row["vector"] for row in theirs], atol=1e-5)"""
    python(
        code,
        POCL_DEVICES="basic pthread",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    )


def test_onnxs_own_runner():
    example, prepared = importlib.import_module("examples.pipelines.with_onnx_backend"), []
    prepare = example.Backend.prepare
    example.Backend.prepare = lambda *arguments, **options: (
        prepared.append(prepare(*arguments, **options)) or prepared[-1]
    )
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(example.OnnxBackendNodeModelTest).run(result)
    assert result.wasSuccessful() and len(prepared) == 6
    assert all(each.capabilities.partitions and not each.capabilities.refused for each in prepared)


def test_a_c_program(tmp_path):
    """Linked to the wheel's libonnxruntime. ONNXRUNTIME_INCLUDE names the folder of its headers."""
    (library,) = Path(onnxruntime.__file__).with_name("capi").glob("libonnxruntime.so.*")
    for name in ("libonnxruntime.so", "libonnxruntime.so.1"):
        (tmp_path / name).symlink_to(library)
    build = [
        "cc",
        ROOT / "examples/pipelines/host.c",
        "-I",
        os.environ["ONNXRUNTIME_INCLUDE"],
        "-L",
        tmp_path,
        "-lonnxruntime",
        "-o",
        tmp_path / "host",
    ]
    subprocess.run(build, check=True)
    proto = model(
        "(float[1,4] x) => (float[1,4] y) { m = MatMul(x, w) y = Softmax(m) }", w=rand(4, 4)
    )
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    environment = {
        "LD_LIBRARY_PATH": str(tmp_path),
        "ARMNN_EP_LIBPYTHON": str(Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME"))),
        "PYTHONPATH": os.pathsep.join([str(ROOT), *site.getsitepackages()]),
    }
    result = subprocess.run(
        [tmp_path / "host", armnn_ep.get_library_path(), tmp_path / "m.onnx"],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert_close(
        np.float32([result.stdout.split()]),
        on_cpu(proto).run(None, {"x": f32(1, 2, 3, 4)[None]})[0],
    )
