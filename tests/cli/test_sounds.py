"""Sounds as `--inputs`."""

import numpy as np
import pytest
import soundfile

from armnn_ep.tools.inputs.feeds import complete_feeds
from armnn_ep.tools.inputs.files import read_inputs
from armnn_ep.tools.inputs.sounds import Sounds
from armnn_ep.tools.sessions import open_observed
from tests.cli.test_cli import as_json, command, one_line
from tests.cli.test_pictures import saved


def tone(rate, hertz=440):
    return np.sin(2 * np.pi * hertz * np.arange(rate // 2) / rate) / 2


def fitted(path, *sizes, dtype="float32"):
    return Sounds((path,)).fitted("x", sizes, np.dtype(dtype))


@pytest.fixture
def wave(tmp_path):
    soundfile.write(tmp_path / "à tone.wav", tone(16000), 16000)
    return tmp_path / "à tone.wav"


@pytest.mark.parametrize(
    ("name", "container", "coding", "rate", "channels", "step"),
    [
        ("a.wav", "WAV", "PCM_16", 16000, 1, 2**-15),
        ("a.WAV", "WAV", "PCM_U8", 8000, 1, 2**-7),
        ("a.wav", "WAVEX", "PCM_24", 44100, 2, 2**-20),
        ("a.wav", "WAV", "FLOAT", 48000, 6, 2**-20),
        ("a.flac", "FLAC", "PCM_16", 22000, 2, 2**-15),
    ],
)
def test_every_recording_gives_the_same_tone(
    name, container, coding, rate, channels, step, tmp_path
):
    frames = np.tile(tone(rate)[:, None], channels)
    soundfile.write(tmp_path / name, frames, rate, coding, format=container)
    np.testing.assert_allclose(fitted(tmp_path / name, None), tone(16000), atol=2 * step)


def test_what_is_too_high_to_keep_does_not_alias(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(48000, 10000), 48000, "FLOAT")
    assert abs(fitted(tmp_path / "a.wav", None)).max() < 1e-5


def test_it_is_cut_padded_repeated_and_scaled(wave):
    np.testing.assert_allclose(fitted(wave, 2, 1, 50), [[tone(16000)[:50]]] * 2, atol=1e-4)
    padded = fitted(wave, None, 9000, dtype="int16")
    assert (padded.shape, padded.dtype, padded.max()) == ((1, 9000), np.int16, 2**14)
    assert not padded[0, 8000:].any()


def test_it_goes_to_the_input_that_takes_a_waveform(wave, tmp_path):
    signature = "(float[1] gain, float[2,N,8] state, float[N,T] x, int64 sr) => (float[N,T] y)"
    path = saved(tmp_path, signature)
    report = as_json("bench", path, "-i", wave, "--seconds", 0.001)
    assert report["shapes"]["x"] == [1, 8000] and report["check"]["passed"]
    told = command("check", path, "-i", tmp_path, "--dim", "T=512").stderr
    assert (
        "Sounds for 'x': 0.50 s, mono, 16000 Hz, cut to 512 samples, float32 from -1 to 1." in told
    )


def test_what_cannot_be_used_gets_one_line(wave, tmp_path):
    path = saved(tmp_path, "(float[N,80,T] x) => (float[N,80,T] y)")
    assert "no input of the model has a sound's shape" in one_line("check", path, "-i", wave)
    assert "Save a spectrogram" in one_line("check", path, "-i", f"x={wave}")
    path = saved(tmp_path, "(float[N,T] x) => (float[N,T] y)")
    assert "No such file" in one_line("check", path, "-i", tmp_path / "absent.wav")
    soundfile.write(wave, np.zeros(0), 16000)
    assert "has no samples" in one_line("check", path, "-i", wave)
    wave.write_text("<html>")
    assert "cannot read the sound" in one_line("check", path, "-i", wave)


def test_a_rate_that_is_left_out_is_that_of_the_sound(wave, tmp_path):
    path = saved(tmp_path, "(float[N,T] x, int64 sr) => (float[N,T] y)")
    feeds = complete_feeds(open_observed(path), read_inputs([str(wave)], print), None)
    assert feeds["sr"] == 16000
