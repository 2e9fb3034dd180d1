"""Any recording as mono samples at one rate."""

import io
import os
import re
import threading
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._support.extras import require

RATE = 16_000
MAX_SECONDS = 4 * 3600
REMEDY = "Convert it to WAV or FLAC, for instance with `ffmpeg -i OLD NEW.wav`."
_BLOCK_VALUES, _UNKNOWN_LENGTH = 1 << 22, 1 << 60
_MOST_TAG_BYTES = 1024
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
    # A channel that is wired the other way round would cancel the rest.
    some = samples[:: 1 + len(samples) // 20_000].astype(np.float64)
    products = np.einsum("ka,kb->ab", some, some)
    sizes, loudest = np.sqrt(products.diagonal()), products.diagonal().argmax()
    signs = np.where(products[loudest] < -0.5 * sizes * sizes[loudest], -1, 1).astype(np.float32)
    return np.einsum("kc,c->k", samples, signs) / np.float32(samples.shape[1])


@cache
def _sound_file() -> Any:
    class Sequential(require("soundfile", "audio").SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            """It would seek after each block, which fails in a FLAC of unknown length."""
            return False

    return Sequential


def _open(file: Any) -> Any:
    with _OPENING:
        # Some releases of libsndfile close what they fail to open, even when told not to.
        sound = _sound_file()(os.dup(file.fileno()))
        if (
            sound.frames
            or not sound.format.startswith("WAV")
            or "PCM" not in sound.subtype.replace("FLOAT", "PCM")
        ):
            return sound
        # A recorder that was stopped leaves the sizes at zero. The samples follow all the same.
        with sound:
            layout = sound.samplerate, sound.channels, sound.subtype, "LITTLE", "RAW"
            rest = io.BytesIO(file.readall())
        return _sound_file()(rest, "r", *layout)


def _check_whole(path: str, sound: Any, n_unread: int) -> None:
    # A writer that cannot go back declares the largest size it can.
    sizes = re.search(r"(?m)^ *(?:data|SSND) *: (\d+) \(should be (\d+)\)", sound.extra_info)
    if sizes and int(sizes[2]) + 8 < int(sizes[1]) < 0x7FF00000:
        raise ValueError(
            f"{path} is cut short: it has {int(sizes[2]):,} of its {int(sizes[1]):,} sound bytes."
        )
    if sound.format == "MP3" and n_unread > _MOST_TAG_BYTES:
        raise ValueError(
            f"{path} does not state its length, so only part of it can be read. {REMEDY}"
        )


def _decode(path: str) -> tuple[NDArray, int]:
    failure = require("soundfile", "audio").LibsndfileError
    try:
        with open(path, "rb", buffering=0) as file, _open(file) as sound:
            _check_extent(path, sound.frames * (sound.frames < _UNKNOWN_LENGTH), sound.samplerate)
            blocks, count = [np.empty(0, np.float32)], 0
            size = min(_BLOCK_VALUES // sound.channels, sound.frames + 1)
            while len(block := sound.read(size, "float32")):
                blocks.append(_to_mono(block))
                count += len(block)
                _check_extent(path, count, sound.samplerate)
            if sound.format == "FLAC" and count < sound.frames < _UNKNOWN_LENGTH:
                raise ValueError(
                    f"{path} is cut short: it has {count:,} of its {sound.frames:,} samples."
                )
            _check_whole(path, sound, os.fstat(file.fileno()).st_size - file.tell())
            return blocks[1] if len(blocks) == 2 else np.concatenate(blocks), sound.samplerate
    except failure as error:
        raise ValueError(f"{path} cannot be read as audio: {error.error_string} {REMEDY}") from None


def _from_array(values: Any) -> NDArray:
    samples = np.asarray(values)
    is_sound = samples.ndim == 1 or (samples.ndim == 2 and 1 <= samples.shape[1] <= 64)
    if not is_sound or samples.dtype.kind not in "fiu":
        raise ValueError(
            "Samples must be numbers of shape (time,) or (time, channels); got "
            f"{samples.dtype} of shape {samples.shape}."
        )
    if samples.dtype.kind == "f":
        return _to_mono(samples.astype(np.float32, copy=False))
    floats, full = samples.astype(np.float32), 2.0 ** (8 * samples.itemsize - 1)
    if samples.dtype.kind == "u":
        floats -= full
    elif samples.itemsize > 2:
        # Wide integers often hold narrower samples.
        peak = np.abs(floats).max(initial=0)
        full = next((size for size in (2.0**15, 2.0**23, 2.0**31) if peak <= size), full)
    return _to_mono(floats / np.float32(full))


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
