"""Times 4-bit SmolLM2-135M through onnxruntime-genai, beside the CPU provider and llama.cpp.

`examples/pipelines/with_genai.py` says how to build the model. llama.cpp's tools must be on PATH.
It runs random weights of the same shapes in Q4_0, which the package `gguf` writes.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import onnxruntime_genai as genai

import armnn_ep
from armnn_ep.plugin.observer import Observer, observer
from benchmarks.llama import CONTEXT, MODELS, Llama
from conformance.strict import exit_on_warnings
from examples.pipelines import with_genai

PROMPT, TOKENS, ROUNDS = 128, 32, 5


def rates(model: Any) -> tuple[float, float]:
    """Tokens a second, of a prompt and after it."""
    options = genai.GeneratorParams(model)
    options.set_search_options(min_length=PROMPT + TOKENS + 1)  # so that the answer does not end
    generator = genai.Generator(model, options)
    start = time.perf_counter()
    generator.append_tokens(np.arange(PROMPT) * 11 + 100)
    generator.generate_next_token()
    read = time.perf_counter()
    for _ in range(TOKENS):
        generator.generate_next_token()
    return PROMPT / (read - start), TOKENS / (time.perf_counter() - read)


def write_gguf(llama: Llama, path: Path) -> None:
    layers, width, inner, heads, key_heads, head_size, vocabulary, _ = llama
    writer, random = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    sizes = {
        "block_count": layers, "embedding_length": width, "feed_forward_length": inner,
        "attention.head_count": heads, "attention.head_count_kv": key_heads,
        "context_length": CONTEXT, "vocab_size": vocabulary,
    }  # fmt: skip
    for key, size in sizes.items():
        writer.add_uint32(f"llama.{key}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("none")
    shared = key_heads * head_size, width
    layer = {
        "attn_norm": (width,), "attn_q": (width, width), "attn_k": shared, "attn_v": shared,
        "attn_output": (width, width), "ffn_norm": (width,), "ffn_gate": (inner, width),
        "ffn_up": (inner, width), "ffn_down": (width, inner),
    }  # fmt: skip
    shapes = {f"blk.{n}.{name}": shape for n in range(layers) for name, shape in layer.items()}
    for name, shape in (
        shapes | {"token_embd": (vocabulary, width), "output_norm": (width,)}
    ).items():
        writer.add_tensor(f"{name}.weight", random.standard_normal(shape, np.float32) / 32)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def rates_of_llama_cpp(llama: Llama) -> tuple[float, float]:
    def output(*command: object) -> bytes:
        return subprocess.run([*map(str, command)], capture_output=True, check=True).stdout

    with tempfile.TemporaryDirectory() as folder:
        write_gguf(llama, floats := Path(folder, "floats.gguf"))
        output("llama-quantize", "--pure", floats, model := Path(folder, "model.gguf"), "Q4_0")
        bench = "llama-bench", "-m", model, "-o", "json", "-t", len(os.sched_getaffinity(0))
        (prompt,) = json.loads(output(*bench, "-p", PROMPT, "-n", 0))
        (decoding,) = json.loads(output(*bench, "-p", 0, "-n", TOKENS, "-d", PROMPT))
    return prompt["avg_ts"], decoding["avg_ts"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="of the model")
    folder = parser.parse_args().folder
    llama_cpp = rates_of_llama_cpp(MODELS["135m"])  # before other threads compete with it
    observer.set(seen := Observer())
    models = {"armnn_ep": with_genai.load(folder), "CPU provider": genai.Model(folder)}
    assert len(seen.partitions) == 1 and not seen.refusals, "a node was left to the CPU"
    for _ in range(2):  # the first Plans, and then the ideal ones
        rates(models["armnn_ep"])
        armnn_ep.wait_for_builds()
    rounds = [[rates(model) for model in models.values()] for _ in range(ROUNDS)]
    found = dict(zip(models, np.median(rounds, axis=0), strict=True))
    for name, (prompt, decoding) in (found | {"llama.cpp": llama_cpp}).items():
        print(f"{name:12} prompt {prompt:5.0f} tokens/s, decoding {decoding:4.0f}")


if __name__ == "__main__":
    exit_on_warnings()
    main()
