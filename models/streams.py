"""Requests as programs make them: each has other sizes. The text is this project's own manual."""

import functools
import json
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from models import inputs

Run = tuple[int, inputs.Feeds]  # the number of a session, and its inputs
Request = list[Run]

STEPS = 3  # that a decoder takes after its prompt


@dataclass(frozen=True)
class Stream:
    models: dict[str, str]  # a name in the catalog, and its option `shapes`
    request: Callable[[random.Random], Request]
    threads: int = 0  # that its usual program gives the CPU provider; 0 is ONNX Runtime's default

    def requests(self, count: int) -> Iterator[Request]:
        return (self.request(random.Random(number)) for number in range(count))


def _sentence(draw: random.Random, most: int) -> str:
    pages = sorted(Path(__file__).parents[1].glob("docs/*.md"))
    text = " ".join(" ".join(page.read_text().split()) for page in pages)
    found = re.findall(r"(?<=\. )[A-Z][A-Za-z ,']+\.", text)
    return str(draw.choice([each for each in found if len(each) <= most]))


def _hub_file(repository: str, name: str) -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, name)


@functools.cache
def _tokenizer(repository: str) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(_hub_file(repository, "tokenizer.json")).compile()


def _tokens(repository: str, text: str) -> Any:
    return np.array([list(_tokenizer(repository).encode(text, padding=None).ids)])


def _piper(draw: random.Random) -> Request:
    """Letters stand for phonemes, here and for Kokoro."""
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx.json"
    ids = json.loads(Path(_hub_file("rhasspy/piper-voices", voice)).read_bytes())["phoneme_id_map"]
    letters = f"^{_sentence(draw, 80).lower()}$"
    phonemes = np.array([[n for c in letters if c in ids for n in (*ids[c], 0)]])
    scales = np.array([0, 1, 0], np.float32)  # no noise, so that a second run is the same
    return [(0, {"input": phonemes, "input_lengths": np.array([phonemes.size]), "scales": scales})]


def _kokoro(draw: random.Random) -> Request:
    letters = [43 + ord(c) - ord("a") if c.isalpha() else 16 for c in _sentence(draw, 40).lower()]
    voice = {"style": inputs.noise(1, 256) / 8, "speed": np.ones(1, np.float32)}
    return [(0, {"input_ids": np.array([[0, *letters, 0]]), **voice})]


def _sides(draw: random.Random) -> list[int]:
    return [32 * round(5 * 8 ** draw.random()) for _ in range(2)]


def _scenes(draw: random.Random) -> Request:
    return [(0, inputs.scene(draw.choice([1, 1, 2, 4]), *_sides(draw)))]


def _page(draw: random.Random) -> Request:
    return [(0, inputs.page(1, *_sides(draw)))]


def _sentences(draw: random.Random) -> Request:
    count = draw.choice([1, 1, 2, 4, 8, 32])
    rows = [_tokens("Xenova/all-MiniLM-L6-v2", _sentence(draw, 200))[0] for _ in range(count)]
    ids = np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])
    return [(0, {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids})]


def _completion(draw: random.Random) -> Request:
    ids = _tokens("distilbert/distilgpt2", _sentence(draw, 200))
    later = (inputs.opening(ids[:, -1:], ids.size + step) for step in range(STEPS))
    return [(0, feeds) for feeds in (inputs.opening(ids), *later)]


def _transcription(draw: random.Random) -> Request:
    sound = np.roll(inputs.spectrograms()[0]["input_features"], draw.randrange(3000))
    prompt = draw.randrange(3, 40)
    later = (inputs.transcript(1, prompt + step) for step in range(STEPS))
    return [(0, {"input_features": sound}), *((1, f) for f in (inputs.transcript(prompt), *later))]


def _routed_tokens(draw: random.Random) -> Request:
    numbers = np.random.default_rng(draw.randrange(2**32))
    return [(0, {"x": numbers.standard_normal((draw.choice([1, 4, 4, 30]), 64), np.float32)})]


def _wake_words(_: random.Random) -> Request:
    fed = inputs.WAKE_WORDS.values()
    return [(number, {name: inputs.noise(*shape)}) for number, (name, shape) in enumerate(fed)]


def _older_voice_activity(_: random.Random) -> Request:
    state = {name: inputs.noise(2, 1, 64) / 8 for name in "hc"}
    return [(0, {"input": inputs.noise(1, 480) / 8, "sr": np.array(16000), **state})]


_PICTURES = "batch=1..4,height=160..1280,width=160..1280"
_PAGES = "DynamicDimension.1=160..1280,DynamicDimension.2=160..1280"
_DECODING = "{0}=1,{0}=2..64,past_{0}=0,past_{0}=4..64"
_HEARD = ",encoder_sequence_length=1500"

STREAMS = {
    "piper": Stream({"piper": "phonemes=16..176"}, _piper),
    "kokoro": Stream({"kokoro": "sequence_length=10..42"}, _kokoro),
    "detector": Stream({"detector": _PICTURES}, _scenes),
    "text-detector": Stream({"text-detector": _PAGES}, _page),
    "detector-nms": Stream({"detector-nms": _PICTURES}, _scenes),
    "minilm": Stream({"minilm": "batch_size=1..32,sequence_length=4..64"}, _sentences),
    "distilgpt2": Stream({"distilgpt2": _DECODING.format("sequence_length")}, _completion),
    "whisper": Stream(
        {
            "whisper-encoder": "batch_size=1",
            "whisper-decoder": _DECODING.format("decoder_sequence_length") + _HEARD,
        },
        _transcription,
    ),
    "experts": Stream({"experts": "tokens=1..32"}, _routed_tokens),
}

# Frames of sound, all of one size. The Python packages of both projects ask for one thread.
FRAMES = {
    "openwakeword": Stream(
        {f"openwakeword-{name}": "" for name in inputs.WAKE_WORDS}, _wake_words, 1
    ),
    "silero-4": Stream({"openwakeword-silero_vad": ""}, _older_voice_activity, 1),
    "silero-6": Stream({"voice-activity": ""}, lambda _: [(0, inputs.sound()[0])], 1),
}
