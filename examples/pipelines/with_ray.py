"""Ray Data embeds a corpus with a pool of actors, each on an OpenCL device of its own.

Each node lists its devices as resources named opencl0, opencl1 and so on. To go past one machine,
start the other nodes with `ray start --resources` and the same names.

pip install 'ray[data]' transformers
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime as ort
import ray
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer

import armnn_ep

MODEL = "Xenova/all-MiniLM-L6-v2"
CORPUS = [
    f"The {animal} {deed}."
    for animal in ("cat", "heron", "old grey horse")
    for deed in ("sleeps", "waits by the river", "eats", "is late again")
]


class Embedder:
    def __init__(self, provider: str) -> None:
        armnn_ep.register()
        resources = ray.get_runtime_context().get_assigned_resources()
        self.device = next(
            name.removeprefix("opencl") for name in resources if name.startswith("opencl")
        )
        options = ort.SessionOptions()
        options.add_session_config_entry(
            "session.disable_cpu_ep_fallback", str(int(provider != "CPUExecutionProvider"))
        )
        self.session = ort.InferenceSession(
            hf_hub_download(MODEL, "onnx/model.onnx"),
            options,
            providers=[(provider, {"device": self.device})],
        )
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        feeds = dict(self.tokenizer(list(batch["item"]), padding=True, return_tensors="np"))
        vectors = (self.session.run(None, feeds)[0] * feeds["attention_mask"][..., None]).sum(
            axis=1
        )
        return {
            **batch,
            "vector": vectors / np.linalg.norm(vectors, axis=1, keepdims=True),
            "device": [self.device] * len(vectors),
        }


def run(provider: str = "ArmNNExecutionProvider", corpus: Sequence[str] = CORPUS) -> list[Any]:
    names = [f"opencl{device.index}" for device in armnn_ep.devices() if not device.problem]
    with ray.init(address="local", resources=dict.fromkeys(names, 1), include_dashboard=False):
        next_device = itertools.cycle(names)
        embedded = ray.data.from_items(list(corpus), override_num_blocks=6).map_batches(
            Embedder,
            fn_constructor_args=[provider],
            compute=ray.data.ActorPoolStrategy(size=len(names)),
            num_cpus=0,
            ray_remote_args_fn=lambda: {"resources": {next(next_device): 1}},
        )
        return sorted(embedded.take_all(), key=lambda row: row["item"])


if __name__ == "__main__":
    for row in run():
        print(row["device"], row["vector"][:3], row["item"])
