"""piper writes speech, with a session that we give it.

pip install piper-tts huggingface_hub
"""

import json
import wave
from pathlib import Path
from typing import Any

import onnxruntime as ort
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice, SynthesisConfig

import armnn_ep

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def run(provider: str = "ArmNNExecutionProvider") -> Any:
    armnn_ep.register()
    model, config = (
        hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json")
    )
    voice = PiperVoice(
        session=ort.InferenceSession(model, providers=[provider]),
        config=PiperConfig.from_dict(json.loads(Path(config).read_bytes())),
    )
    (speech,) = voice.synthesize(
        "This voice runs on your graphics card.", SynthesisConfig(noise_scale=0, noise_w_scale=0)
    )
    return speech


if __name__ == "__main__":
    speech = run()
    with wave.open("speech.wav", "wb") as file:
        file.setparams((1, 2, speech.sample_rate, 0, "NONE", ""))
        file.writeframes(speech.audio_int16_bytes)
    print("Wrote speech.wav")
