"""Generates text with SmolLM2, keeping its key-value cache on the device between tokens.

pip install optimum-onnx
optimum-cli export onnx --model HuggingFaceTB/SmolLM2-135M-Instruct --task text-generation-with-past smollm2
python generate_text.py smollm2 The history of the bicycle began
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

import armnn_ep
from armnn_ep import tensors


def open_session(model: Any) -> Any:
    armnn_ep.register(device_tensors=True)
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return ort.InferenceSession(model, options, providers=["ArmNNDeviceExecutionProvider"])


def generate(session: Any, prompt: Sequence[int], count: int) -> Iterator[int]:
    """Greedily. Each step sends three small arrays and fetches the logits; the cache never moves."""
    caches = [each for each in session.get_inputs() if each.name.startswith("past_key_values")]
    heads, size = caches[0].shape[1], caches[0].shape[3]
    binding, tokens, past = session.io_binding(), list(prompt), 0
    for each in caches:
        binding.bind_ortvalue_input(each.name, tensors.empty((1, heads, 0, size)))
    for _ in range(count):
        total = past + len(tokens)
        binding.bind_cpu_input("input_ids", np.array([tokens]))
        binding.bind_cpu_input("position_ids", np.arange(past, total)[None])
        binding.bind_cpu_input("attention_mask", np.ones((1, total), np.int64))
        binding.bind_output("logits")
        for each in caches:
            tensors.bind_output(binding, each.name.replace("past_key_values", "present"))
        session.run_with_iobinding(binding)
        logits, *presents = binding.get_outputs()
        for each, present in zip(caches, presents, strict=True):
            binding.bind_ortvalue_input(each.name, present)
        tokens, past = [int(logits.numpy()[0, -1].argmax())], total
        yield tokens[0]


def main() -> None:
    if len(sys.argv) < 3 or not (model := Path(sys.argv[1], "model.onnx")).exists():
        sys.exit(__doc__)
    from transformers import AutoTokenizer

    tokenizer, prompt = AutoTokenizer.from_pretrained(model.parent), " ".join(sys.argv[2:])
    session = open_session(model)
    print(prompt, end="", flush=True)
    for token in generate(session, tokenizer.encode(prompt), 64):
        print(tokenizer.decode([token]), end="", flush=True)
    print()


if __name__ == "__main__":
    main()
