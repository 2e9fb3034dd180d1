"""What may befall a recording, on waveforms. Nothing is shared with enrolment's copies."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
import soundfile
from numpy.typing import NDArray
from scipy import signal

RATE = 16_000
#: From a clip, a generator and some other people's clips, to a recording.
Channel = Callable[[NDArray, np.random.Generator, list], tuple[NDArray, int]]


def _coded(form: str, x: NDArray, *_: object) -> tuple[NDArray, int]:
    soundfile.write(file := io.BytesIO(), x, RATE, format=form, compression_level=0.8)
    file.seek(0)
    return soundfile.read(file, dtype="float32")


def _reverberant(x: NDArray, rng: np.random.Generator, _: list) -> tuple[NDArray, int]:
    """Echoes that die away in 0.3 to 0.6 s, and are as loud in all as the direct sound."""
    times = np.arange(9600) / RATE
    room = rng.normal(size=len(times)) * 1e-3 ** (times / rng.uniform(0.3, 0.6)) * (times > 0.003)
    room /= np.linalg.norm(room)
    room[0] = 1
    return signal.fftconvolve(x, room)[: len(x)], RATE


def _tilted(x: NDArray, rng: np.random.Generator, _: list) -> tuple[NDArray, int]:
    """About 19 dB from one end of the spectrum to the other, either way."""
    top, bottom = ([1, -0.8], [1]) if rng.random() < 0.5 else ([0.2], [1, -0.8])
    return signal.lfilter(top, bottom, x), RATE


def _telephone(x: NDArray, *_: object) -> tuple[NDArray, int]:
    band = signal.ellip(5, 0.5, 45, (300, 3400), "bandpass", fs=8000, output="sos")
    x = signal.sosfilt(band, signal.resample_poly(x, 1, 2))
    soundfile.write(file := io.BytesIO(), 0.5 * x / np.abs(x).max(), 8000, "ULAW", format="WAV")
    file.seek(0)
    return soundfile.read(file, dtype="float32")


def _noisy(kind: str, decibels: float, x: NDArray, rng: np.random.Generator, others: list) -> tuple:
    noise = rng.normal(size=len(x))
    if kind == "pink":
        spectrum = np.fft.rfft(noise) / np.sqrt(np.maximum(np.fft.rfftfreq(len(x), 1 / RATE), 20))
        noise = np.fft.irfft(spectrum, len(x))
    elif kind == "voices":
        talkers = [np.resize(others[n], len(x)) for n in rng.integers(len(others), size=3)]
        noise = sum(talker / talker.std() for talker in talkers)
    return x + noise * x.std() / noise.std() * 10 ** (-decibels / 20), RATE


CHANNELS: dict[str, Channel] = {
    "clean": lambda x, *_: (x, RATE),
    "MP3": partial(_coded, "MP3"),
    "Ogg": partial(_coded, "OGG"),
    "reverberation": _reverberant,
    "tilt": _tilted,
    "8 kHz": lambda x, *_: (signal.resample_poly(x, 1, 2), 8000),
    "white noise, 20 dB": partial(_noisy, "white", 20),
    "pink noise, 20 dB": partial(_noisy, "pink", 20),
    "telephone": _telephone,
    "white noise, 10 dB": partial(_noisy, "white", 10),
    "pink noise, 10 dB": partial(_noisy, "pink", 10),
    "other voices, 10 dB": partial(_noisy, "voices", 10),
}


def through(channel: str, recordings: list, names: NDArray, seed: int = 0) -> list[tuple]:
    rng, signals = np.random.default_rng(seed), [x for x, _ in recordings]
    others = {name: [signals[n] for n in np.flatnonzero(names != name)] for name in set(names)}
    heard = (
        CHANNELS[channel](x, rng, others[name]) for x, name in zip(signals, names, strict=True)
    )
    return [(np.asarray(x, np.float32), rate) for x, rate in heard]


def not_speech(count: int, seed: int = 0) -> list[tuple]:
    """Two seconds each of tones, hum, chords, and melodies with vibrato, over a little noise."""
    rng, times, clips = np.random.default_rng(seed), np.arange(2 * RATE) / RATE, []

    def played(pitch: NDArray, n_harmonics: int) -> NDArray:
        phase = 2 * np.pi * np.cumsum(np.broadcast_to(pitch, times.shape)) / RATE
        sizes = rng.uniform(0.3, 1, n_harmonics) / np.arange(1, n_harmonics + 1) ** rng.uniform(
            0.5, 2
        )
        return sum(size * np.sin((n + 1) * phase) for n, size in enumerate(sizes))

    def melody(vibrato: float) -> NDArray:
        beat = rng.uniform(0.12, 0.5)
        notes = 110 * 2 ** (rng.integers(20, size=17) / 12)
        pitch = notes[(times / beat).astype(int)] * (1 + vibrato * np.sin(2 * np.pi * 5.5 * times))
        return played(pitch, 18) * np.exp(-rng.uniform(0, 6) * (times % beat))

    makers = (
        lambda: played(rng.uniform(70, 1000), 1),
        lambda: played(rng.choice([50, 60, 100, 120]), 40),
        lambda: melody(0),
        lambda: melody(0.015),
        lambda: melody(0) + melody(0) + melody(0.005),
    )
    for n in range(count):
        x = makers[n % len(makers)]()
        clips.append(
            (0.1 * (x / x.std() + 10 ** rng.uniform(-3, -1) * rng.normal(size=len(x))), RATE)
        )
    return clips
