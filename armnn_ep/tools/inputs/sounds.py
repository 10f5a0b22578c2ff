"""Sounds as the inputs of models that read a waveform."""

from pathlib import Path

import numpy as np

from armnn_ep.ir.errors import InvalidInput
from armnn_ep.ir.graph import Array, DType
from armnn_ep.tools.inputs.media import Media, Sizes

RATE = 16000  # samples a second. ONNX records none, and models of speech are trained at this one.
_ENDINGS = ".wav", ".flac", ".ogg", ".opus", ".mp3"


class Sounds(Media):
    noun = "sound"

    @staticmethod
    def reads(path: Path) -> bool:
        return path.suffix.lower() in _ENDINGS

    @staticmethod
    def suits(sizes: Sizes, dtype: DType | None) -> bool:
        """Its axes are the samples, after a batch and one channel if it has those."""
        is_number = dtype is not None and (dtype.kind == "f" or dtype == np.int16)
        is_mono = len(sizes) in (1, 2) or (len(sizes) == 3 and sizes[1] == 1)
        return is_number and is_mono and sizes[-1] != 1

    def fitted(self, name: str, sizes: Sizes, dtype: DType | None) -> Array:
        if dtype is None or not self.suits(sizes, dtype):
            raise InvalidInput(
                f"the input {name!r} takes no sound, which needs floats or int16 in one channel, "
                "with the samples last. Save a spectrogram as a .npy file"
            )
        frames, rate = _read(self.paths[0])
        steps = [f"{len(frames) / rate:.2f} s", "mono", f"{RATE} Hz"]
        samples = _resampled(frames.mean(axis=1), rate)
        if (length := sizes[-1] or len(samples)) != len(samples):
            steps.append(f"{'cut' if length < len(samples) else 'padded'} to {length} samples")
            samples = np.pad(samples[:length], (0, max(length - len(samples), 0)))
        if dtype == np.int16:
            samples = (samples * 2**15).round().clip(-(2**15), 2**15 - 1)
        steps.append(f"{dtype} from {'-32768 to 32767' if dtype == np.int16 else '-1 to 1'}")
        self.tell(f"Sounds for {name!r}: {', '.join(steps)}.")
        return np.tile(samples.astype(dtype), [*(size or 1 for size in sizes[:-1]), 1])


def _read(path: Path) -> tuple[Array, int]:
    import soundfile  # here, since it loads a library

    try:
        with path.open("rb") as file:
            frames, rate = soundfile.read(file, dtype="float32", always_2d=True)
    except OSError as error:
        raise InvalidInput(f"cannot read the sound {path}: {error.strerror}") from None
    except soundfile.LibsndfileError as error:
        raise InvalidInput(f"cannot read the sound {path}: {error.error_string}") from None
    if not frames.size:
        raise InvalidInput(f"the sound {path} has no samples")
    return frames, rate


def _resampled(samples: Array, rate: int) -> Array:
    """By the Fourier method, which drops the frequencies that would alias."""
    if rate == RATE:
        return samples
    count = max(round(len(samples) * RATE / rate), 1)
    return np.fft.irfft(np.fft.rfft(samples), count) * (count / len(samples))
