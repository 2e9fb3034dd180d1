"""Voiced frames and their features. None depends on how loud the recording is."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.fft import dct, rfft

from fastqnn_kernels import speech

from .._threads import single_threaded_blas
from ._reading import RATE, Recording, read

EMPHASIS = 0.97
# Below the edge of a resampler's filter, so that the original rate leaves no mark.
TOP_FREQUENCY = 7600
_SILENCE_POWER = 10 ** (-80 / 10)
_VOICED_RANGE = 10 ** (-30 / 10)
_SURELY_VOICED, _PERHAPS_VOICED = 0.3, 0.6
_BAND_FLOOR = 1e-7
_FRAMES_AT_ONCE = 1024


@cache
def _mel_bank(length: int, n_bands: int) -> NDArray[np.float32]:
    """(bins, bands): triangles evenly spaced in mel, each with a peak of 1."""
    top = np.log1p(TOP_FREQUENCY / 700)
    corners = 700 * np.expm1(np.linspace(0, top, n_bands + 2))
    bins = np.fft.rfftfreq(length, 1 / RATE)
    triangles = [np.interp(bins, corners[band : band + 3], [0, 1, 0]) for band in range(n_bands)]
    return np.array(triangles, np.float32).T.copy()


@cache
def _cosines(n_bands: int, n_coefficients: int) -> NDArray[np.float32]:
    return dct(np.eye(n_bands, dtype=np.float32), norm="ortho")[:, 1 : n_coefficients + 1].copy()


def _check_frames(frames: ArrayLike) -> NDArray[np.float32]:
    array = np.ascontiguousarray(frames, np.float32)
    if array.ndim != 2 or array.shape[1] < 2 or not np.isfinite(array).all():
        raise ValueError(
            f"frames must be finite and of shape (frames, samples); got {array.shape}."
        )
    return array


def mfcc(frames: ArrayLike, n_coefficients: int = 16, n_bands: int = 26) -> NDArray[np.float32]:
    """Mel cepstral coefficients, without c0, of windowed 16 kHz frames (frames, samples)."""
    array = _check_frames(frames)
    if not 1 <= n_coefficients < n_bands:
        raise ValueError(f"n_coefficients must be from 1 to {n_bands - 1}, got {n_coefficients}.")
    spectra = rfft(array)
    with single_threaded_blas():
        bands = (spectra.real**2 + spectra.imag**2) @ _mel_bank(array.shape[1], n_bands)
        bands += _BAND_FLOOR * bands.sum(axis=1, keepdims=True) + 1e-30
        return np.log(bands) @ _cosines(n_bands, n_coefficients)


def lpc(frames: ArrayLike, order: int = 12) -> NDArray[np.float64]:
    """a_1 ... a_order of the all-pole model 1 / (1 + sum a_k z^-k) of each windowed frame."""
    return speech.linear_prediction(_check_frames(frames), order)


def _select_voiced(power: NDArray, aperiodicity: NDArray) -> NDArray[np.intp]:
    """Loud frames in stretches that are fairly periodic throughout, and clearly so somewhere."""
    sure, perhaps = aperiodicity < _SURELY_VOICED, aperiodicity < _PERHAPS_VOICED
    if not sure.any():
        return np.empty(0, np.intp)
    loud = np.partition(power[sure], rank := int(0.9 * sure.sum()))[rank]
    stretch = np.cumsum(~perhaps)
    confirmed = np.bincount(stretch, sure)[stretch] > 0
    return np.flatnonzero(perhaps & confirmed & (power > _VOICED_RANGE * loud))


class FeatureSet(NamedTuple):
    length: int
    hop: int
    width: int
    #: From windowed frames, their aperiodicity and their period, to blocks of columns.
    describe: Callable[[NDArray, NDArray, NDArray], list[NDArray]]

    def extract(self, signal: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
        """The features of the voiced frames, and the sample at which each starts."""
        power, aperiodicity, period = speech.measure_voicing(
            signal, self.length, self.hop, _SILENCE_POWER
        )
        voiced = _select_voiced(power, aperiodicity)
        features, window = np.empty((len(voiced), self.width), np.float32), _window(self.length)
        for first in range(0, len(voiced), _FRAMES_AT_ONCE):
            some = voiced[first : first + _FRAMES_AT_ONCE]
            frames = speech.cut_frames(signal, some * self.hop, window, EMPHASIS)
            columns = self.describe(frames, aperiodicity[some, None], period[some, None])
            np.concatenate(columns, axis=1, out=features[first : first + len(some)])
        return features, voiced * self.hop


@cache
def _window(length: int) -> NDArray[np.float32]:
    return np.hamming(length).astype(np.float32)


FEATURE_SETS = {
    "paper": FeatureSet(256, 256, 28, lambda frames, *_: [mfcc(frames), lpc(frames)]),
    "rich": FeatureSet(
        512,
        128,
        92,
        lambda frames, aperiodicity, period: [mfcc(frames, 90, 128), aperiodicity, np.log(period)],
    ),
}


def frame_features(recording: Recording) -> NDArray[np.float32]:
    """The paper's features, (voiced frames, 28): 16 MFCC and 12 LPC of each 16 ms."""
    return FEATURE_SETS["paper"].extract(read(recording))[0]


def speaker_features(recording: Recording) -> NDArray[np.float32]:
    """The default features, (voiced frames, 92): 90 MFCC, aperiodicity and log period.

    Frames are 32 ms long and 8 ms apart.
    """
    return FEATURE_SETS["rich"].extract(read(recording))[0]
