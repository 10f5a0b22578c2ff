"""python -m conformance.language_models: onnxruntime-genai's graphs, from small random models.

It needs onnxruntime-genai, torch and transformers 5. Each model must run whole, and give the CPU
provider's logits for a prompt and for the tokens after it, which outgrow every sliding window.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np

import armnn_ep
from armnn_ep.plugin.provider import EP_NAME

VOCABULARY, PROMPT, LENGTH, TOLERANCE = 320, 6, 40, 1e-4
SMALL = {
    "vocab_size": VOCABULARY, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2,
    "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 64,
    "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0, "initializer_range": 0.1,
}  # fmt: skip
# By transformers' name for each, what differs from SMALL.
MODELS: dict[str, dict[str, Any]] = {
    "llama": {},
    "qwen2": {},
    "qwen3": {"head_dim": 32, "tie_word_embeddings": True},
    "gemma": {"head_dim": 16},
    "gemma2": {"head_dim": 16, "sliding_window": 8},
    "phi": {"hidden_size": 128, "num_key_value_heads": 4},
    "phi3": {"original_max_position_embeddings": 64},
}


def build(name: str, precision: str, folder: Path) -> Path:
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    source, result = folder / "source", folder / "result"
    config = transformers.AutoConfig.for_model(name, **SMALL | MODELS[name])
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(source)
    words = tokenizers.models.BPE({f"t{n}": n for n in range(VOCABULARY)}, [])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), eos_token="t2"
    ).save_pretrained(source)
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
    paths = ["-i", str(source), "-o", str(result), "-c", str(folder / "cache")]
    # By default the CPU provider may round activations to 8 bits.
    options = ["-p", precision, "--extra_options", "hf_token=false", "accuracy_level=1"]
    subprocess.run([*builder, *paths, *options], check=True, stdout=subprocess.DEVNULL)
    return result


def logits_of(folder: Path, provider: str | None) -> Any:
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    config.clear_providers()
    if provider:
        config.append_provider(provider)
        options = {"session.disable_cpu_ep_fallback": "1"}
        config.overlay(json.dumps({"model": {"decoder": {"session_options": options}}}))
    model = genai.Model(config)
    generator, found = genai.Generator(model, genai.GeneratorParams(model)), []
    tokens = np.random.default_rng(0).integers(3, VOCABULARY, LENGTH)
    for part in np.split(tokens, range(PROMPT, LENGTH)):
        generator.append_tokens(part)
        found.append(generator.get_logits())
    return np.stack(found)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(MODELS)))
@click.option("--precision", default="int4", type=click.Choice(["int4", "fp32"]))
def main(names: tuple[str, ...], precision: str) -> None:
    import onnxruntime_genai as genai

    genai.register_execution_provider_library(EP_NAME, str(armnn_ep.get_library_path()))
    failed = []
    for name in names or MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = build(name, precision, Path(scratch))
            ours, cpu = logits_of(folder, EP_NAME), logits_of(folder, None)
            found = armnn_ep.get_capabilities(folder / "model.onnx")
        error = abs(ours - cpu).max() / abs(cpu).max()
        click.echo(f"{name}: {len(found.partitions)} partition(s), error {error:.1e}")
        if found.refused or not error <= TOLERANCE:
            failed.append(f"{name} fails; its declined nodes are {found.refused}")
    sys.exit("\n".join(failed) or None)


if __name__ == "__main__":
    main()
