"""Each example against its real library. `make pipelines` runs these."""

import importlib
import json
import sys
import unittest
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from armnn_ep.plugin.observer import Observer, observer
from armnn_ep.verify.comparison import compare
from tests.support import python

pytestmark = pytest.mark.pipelines


def on_both(name, *arguments, sessions=1, left_to_cpu=()):
    run = partial(importlib.import_module(f"examples.pipelines.with_{name}").run, *arguments)
    token = observer.set(seen := Observer())
    ours = run()
    observer.reset(token)
    assert (
        len({id(partition.state) for partition in seen.partitions if partition.has_run}) == sessions
    )
    assert {node.op_type for node, _ in seen.refusals.values()} == set(left_to_cpu)
    return ours, run("CPUExecutionProvider")


@pytest.mark.parametrize("name", ["fastembed", "optimum", "sentence_transformers"])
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


def test_whisper_writes_down_what_piper_says(tmp_path):
    speech = importlib.import_module("examples.pipelines.with_piper").run("CPUExecutionProvider")
    recording = tmp_path / "speech.wav"
    importlib.import_module("soundfile").write(
        recording, speech.audio_float_array, speech.sample_rate
    )
    ours, theirs = on_both("whisper", recording, sessions=2, left_to_cpu=["If"])
    assert ours == theirs and "graphics card" in ours


def test_genai_chats_with_its_builders_default_model(tmp_path):
    example = importlib.import_module("examples.pipelines.with_genai")
    python(
        "import runpy; runpy.run_module('onnxruntime_genai.models.builder', run_name='__main__', alter_sys=True)",
        *("-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "-e", "cpu", "-p", "int4", "-o", tmp_path),
        *("-c", tmp_path / "cache", "--extra_options", "hf_token=false"),
        PYTHONPATH=str(Path(sys.prefix, "builder")),
    )

    def answers(model):
        chat = example.Chat(model)
        questions = "I am Ada. What is the capital of France? Answer briefly.", "What is my name?"
        return [list(chat.answer(question)) for question in questions]

    token = observer.set(seen := Observer())
    city, name = answers(example.load(str(tmp_path)))
    observer.reset(token)
    assert len(seen.partitions) == 1 and seen.partitions[0].has_run and not seen.refusals
    assert " Paris" in city and "Ada" in "".join(name)
    # Only a short answer is compared, since the CPU provider rounds activations to 8 bits.
    assert city == answers(example.genai.Model(str(tmp_path)))[0]


UNMODIFIED = {
    "ultralytics": """
from ultralytics import YOLO
(result,) = YOLO(model, task="detect")(picture, imgsz=320, conf=0.1, verbose=False)
found = result.boxes.data.tolist()""",
    "nudenet": """
import cv2
head = cv2.imread(picture)[:500, 700:1200]
found = [[*each["box"], each["score"]] for each in nudenet.NudeDetector().detect(head)]""",
}
AROUND = """
import json, sys, nudenet, ultralytics
model, picture = nudenet.__path__[0] + "/320n.onnx", ultralytics.__path__[0] + "/assets/zidane.jpg"
{}
print(json.dumps([found, "armnn_ep" in sys.modules and sys.modules["armnn_ep"].memory_usage().peak_bytes]))"""


@pytest.mark.parametrize("library", UNMODIFIED)
def test_an_unmodified_detector_finds_the_same_faces(library, tmp_path):
    code = AROUND.format(UNMODIFIED[library])
    quiet = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(tmp_path)}
    results = [
        python(code, prefix=prefix, **quiet)
        for prefix in ([Path(sys.executable).with_name("armnn-ep"), "run"], [])
    ]
    (ours, device_bytes), (theirs, _) = (json.loads(r.stdout.splitlines()[-1]) for r in results)
    assert ours and device_bytes > 10**7 and results[0].stderr.count("sessions run on") == 1
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)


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
