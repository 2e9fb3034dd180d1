"""Any recording as mono samples at one rate."""

import os
import threading
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._support.extras import require

RATE = 16_000
MAX_SECONDS = 4 * 3600
_BLOCK_VALUES = 1 << 22
# libsndfile keeps the state of an opening in globals, so two at once can garble an error.
_OPENING = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_OPENING.acquire, after_in_parent=_OPENING.release, after_in_child=_OPENING.release
    )

#: A path, or (samples, rate) with samples of shape (time,) or (time, channels).
Recording = str | os.PathLike | tuple[Any, float]


def name_of(recording: Any) -> str:
    return os.fspath(recording) if isinstance(recording, str | os.PathLike) else "The recording"


def _check_extent(name: str, n_samples: int, rate: Any) -> None:
    if not (isinstance(rate, Real) and 1000 <= float(rate) <= 1e6):
        raise ValueError(f"{name} has a sample rate of {rate!r}; it must be from 1 kHz to 1 MHz.")
    if n_samples > MAX_SECONDS * float(rate):
        raise ValueError(f"{name} is longer than the limit of {MAX_SECONDS // 3600} hours.")


def _to_mono(samples: NDArray) -> NDArray:
    if samples.ndim == 1 or samples.shape[1] == 1:
        return samples.ravel()
    return np.einsum("kc->k", samples) / np.float32(samples.shape[1])


def _decode(path: str) -> tuple[NDArray, int]:
    soundfile = require("soundfile", "audio")
    # libsndfile does not say why a file cannot be opened; the system does.
    open(path, "rb").close()
    try:
        with _OPENING:
            sound = soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path))
        with sound:
            blocks, count, size = [np.empty(0, np.float32)], 0, _BLOCK_VALUES // sound.channels
            while len(block := sound.read(size, "float32")):
                blocks.append(_to_mono(block))
                count += len(block)
                _check_extent(path, count, sound.samplerate)
            return blocks[1] if len(blocks) == 2 else np.concatenate(blocks), sound.samplerate
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{path} cannot be read as audio: {error.error_string}") from None


def _from_array(values: Any) -> NDArray:
    samples = np.asarray(values)
    is_sound = samples.ndim == 1 or (samples.ndim == 2 and 1 <= samples.shape[1] <= 64)
    if not is_sound or samples.dtype.kind not in "fiu":
        raise ValueError(
            "Samples must be numbers of shape (time,) or (time, channels); got "
            f"{samples.dtype} of shape {samples.shape}."
        )
    return _to_mono(samples.astype(np.float32, copy=False))


def read(recording: Recording) -> NDArray[np.float32]:
    """Mono samples at 16 kHz, from a path or from (samples, rate).

    Files may be WAV, FLAC, NIST SPHERE or anything else that libsndfile decodes.
    """
    name = name_of(recording)
    if isinstance(recording, str | os.PathLike):
        samples, rate = _decode(name)
    elif isinstance(recording, tuple) and len(recording) == 2:
        samples, rate = _from_array(recording[0]), recording[1]  # type: ignore[assignment]
    else:
        raise TypeError(
            f"A recording is a path or (samples, rate), not {type(recording).__name__}."
        )
    _check_extent(name, len(samples), rate)
    if len(samples) and not -1e12 < samples.min() <= samples.max() < 1e12:
        raise ValueError(f"{name} has samples that are NaN, infinite or absurdly large.")
    samples = np.ascontiguousarray(samples)
    return samples if rate == RATE else require("soxr", "audio").resample(samples, rate, RATE)
