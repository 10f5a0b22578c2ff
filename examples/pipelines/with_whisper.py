"""Whisper writes down speech, through optimum-onnx.

pip install optimum-onnx soundfile scipy
python with_whisper.py speech.wav
"""

import sys

import soundfile
from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
from scipy.signal import resample_poly
from transformers import AutoProcessor

import armnn_ep

MODEL, RATE = "Xenova/whisper-tiny", 16000


def run(recording: str, provider: str = "ArmNNExecutionProvider") -> str:
    """Of the first 30 seconds."""
    armnn_ep.register()
    model = ORTModelForSpeechSeq2Seq.from_pretrained(MODEL, subfolder="onnx", provider=provider)
    processor = AutoProcessor.from_pretrained(MODEL)
    channels, rate = soundfile.read(recording, always_2d=True)
    sound = resample_poly(channels.mean(axis=1), RATE, rate)
    tokens = model.generate(**processor(sound, sampling_rate=RATE, return_tensors="pt"))
    return str(processor.decode(tokens[0], skip_special_tokens=True)).strip()


if __name__ == "__main__":
    print(run(sys.argv[1]))
