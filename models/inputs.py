"""Seeded inputs for the models. Each list has two sizes or more."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

Feeds = dict[str, Any]

# openwakeword's models, with the input that each takes for a frame of 80 ms.
WAKE_WORDS = {
    "melspectrogram": ("input", (1, 1760)),
    "embedding_model": ("input_1", (1, 76, 32, 1)),
    "alexa_v0.1": ("onnx::Flatten_0", (1, 16, 96)),
    "hey_jarvis_v0.1": ("x.1", (1, 16, 96)),
    "hey_marvin_v0.1": ("onnx::Flatten_0", (1, 16, 96)),
    "hey_mycroft_v0.1": ("input_1", (1, 16, 96)),
    "timer_v0.1": ("onnx::Flatten_0", (1, 34, 96)),
    "weather_v0.1": ("onnx::Flatten_0", (1, 22, 96)),
}


def noise(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def ids(limit: int, *shape: int) -> Any:
    return np.random.default_rng(0).integers(limit, size=shape)


def tokens(batch: int, length: int) -> Feeds:
    mask = np.ones((batch, length), np.int64)
    mask[1:, length - length // 4 :] = 0
    return {
        "input_ids": ids(30000, batch, length),
        "attention_mask": mask,
        "token_type_ids": 0 * mask,
    }


def image(batch: int, height: int = 224, width: int = 224) -> Feeds:
    return {"pixel_values": noise(batch, 3, height, width)}


def sentences() -> list[Feeds]:
    return [tokens(1, 128), tokens(3, 21)]


def images() -> list[Feeds]:
    return [image(1), image(2, 97, 131)]


def square_images() -> list[Feeds]:
    return [image(1), image(2)]


def page(batch: int, height: int, width: int) -> Feeds:
    """White, with lines of dark marks, so that the detector finds something."""
    marks = (noise(batch, 1, height // 2, width // 2) > 0.3).repeat(2, 2).repeat(2, 3)
    lines = (np.arange(height)[:, None] % 48 > 32) & (np.arange(width) > 16)
    return {"x": np.where(marks & lines, -1, 1).repeat(3, 1).astype(np.float32)}


def pages() -> list[Feeds]:
    return [page(1, 256, 320), page(2, 96, 160)]


def scene(batch: int, height: int, width: int) -> Feeds:
    """With values from 0 to 1, as the detector takes them."""
    return {"images": (noise(batch, 3, height, width) / 4 + 0.5).clip(0, 1)}


def scenes() -> list[Feeds]:
    return [scene(1, 320, 320), scene(2, 96, 160)]


def phonemes() -> list[Feeds]:
    repeatable = np.array([0, 1, 0], np.float32)  # no noise
    return [
        {"input": ids(120, 1, n), "input_lengths": np.array([n]), "scales": repeatable}
        for n in (23, 37)
    ]


def sound() -> list[Feeds]:
    return [
        {
            "input": noise(batch, samples) / 8,
            "state": noise(2, batch, 128) / 8,
            "sr": np.array(rate),
        }
        for batch, samples, rate in ((1, 576, 16000), (3, 288, 8000))
    ]


def prompt(token_ids: Any, past: int = 0, layers: int = 30, heads: int = 3) -> Feeds:
    """For SmolLM2, by default."""
    batch, length = token_ids.shape
    cache = {
        f"past_key_values.{n}.{kind}": noise(batch, heads, past, 64)
        for n in range(layers)
        for kind in ("key", "value")
    }
    positions = np.tile(np.arange(past, past + length), (batch, 1))
    mask = np.ones((batch, past + length), np.int64)
    return {"input_ids": token_ids, "attention_mask": mask, "position_ids": positions, **cache}


def prompts(model: Path) -> list[Feeds]:
    """With caches that the model made itself.

    On noise it is so ill-conditioned that the CPU provider's optimisation levels differ by 1e-4.
    """
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()[1:]]

    def continued(batch: int, past: int, length: int) -> Feeds:
        token_ids = ids(49000, batch, past + length)
        cache = session.run(names, prompt(token_ids[:, :past]))
        return prompt(token_ids[:, past:], past) | {
            name.replace("present", "past_key_values"): tensor
            for name, tensor in zip(names, cache, strict=True)
        }

    return [prompt(ids(49000, 1, 11)), continued(1, 11, 1), continued(2, 5, 3)]


def opening(token_ids: Any, past: int = 0) -> Feeds:
    """For distilgpt2."""
    return prompt(token_ids, past, layers=6, heads=12)


def openings() -> list[Feeds]:
    return [opening(ids(50000, 1, 11)), opening(ids(50000, 2, 5))]


def spectrograms() -> list[Feeds]:
    return [{"input_features": noise(batch, 80, 3000) / 2} for batch in (1, 2)]


def transcript(length: int, past: int = 0) -> Feeds:
    return {
        "input_ids": ids(50000, 1, length),
        "encoder_hidden_states": noise(1, 1500, 384),
        "use_cache_branch": np.array([past > 0]),
        "cache_position": np.arange(past, past + length),
        **{
            f"past_key_values.{n}.{side}.{kind}": noise(1, 6, size, 64)
            for n in range(4)
            for side, size in (("decoder", past), ("encoder", 1500 * (past > 0)))
            for kind in ("key", "value")
        },
    }


def transcripts() -> list[Feeds]:
    """Both branches of Whisper's merged decoder: without a cache, and with one."""
    return [transcript(4), transcript(1, 4)]
