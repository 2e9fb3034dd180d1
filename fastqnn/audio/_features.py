"""Voiced frames and their features. None depends on how loud the recording is."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.fft import dct, rfft

from fastqnn_kernels.dispatch import kernels_for
from fastqnn_kernels.memory import LINE_BYTES, aligned_zeros

from ._reading import RATE, Recording, read

EMPHASIS = 0.97
# Below the edge of a resampler's filter, so that the original rate leaves no mark.
TOP_FREQUENCY = 7600
_SILENCE_POWER = 10 ** (-80 / 10)
_VOICED_RANGE = 10 ** (-30 / 10)
_SURELY_VOICED, _PERHAPS_VOICED = 0.3, 0.6
_BAND_FLOOR = 1e-7
_FRAMES_AT_ONCE = 1024
WHOLE_BAND = (0.0, RATE / 2)
# Of the default features. What lies 45 dB below a frame's power differs from channel to channel.
_ROBUST_FLOOR, _ROBUST_BANDS, _ROBUST_WIDTH = 3e-5, 128, 64


@cache
def _mel_tables(
    length: int, n_bands: int, heard: tuple = WHOLE_BAND
) -> tuple[NDArray, NDArray, NDArray]:
    """Triangles evenly spaced in mel with a peak of 1, their corners' bins, and the DCT past c0."""
    top = np.log1p(TOP_FREQUENCY / 700)
    corners = 700 * np.expm1(np.linspace(0, top, n_bands + 2))
    bins, width = np.fft.rfftfreq(length, 1 / RATE), n_bands + -n_bands % (LINE_BYTES // 4)
    bank, cosines = (aligned_zeros((n, width), np.float32) for n in (len(bins), n_bands))
    for band in range(n_bands):
        bank[:, band] = np.interp(bins, corners[band : band + 3], [0, 1, 0])
    bank[(bins < heard[0]) | (bins > heard[1])] = 0
    cosines[:, : n_bands - 1] = dct(np.eye(n_bands), norm="ortho")[:, 1:]
    return bank, bins.searchsorted(corners, "right") - 1, cosines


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
    return _mfcc(array, n_coefficients, n_bands)


def _mfcc(frames: NDArray, n_coefficients: int, n_bands: int) -> NDArray[np.float32]:
    spectra, tables = rfft(frames).view(np.float32), _mel_tables(frames.shape[1], n_bands)
    return kernels_for(np.float32).cepstra(spectra, *tables, n_coefficients, _BAND_FLOOR)


def robust_cepstra(spectra: NDArray, heard: tuple) -> NDArray[np.float32]:
    """From real and imaginary parts in turn, of which only the frequencies `heard` count."""
    tables = _mel_tables(spectra.shape[1] - 2, _ROBUST_BANDS, heard)
    return kernels_for(np.float32).cepstra(spectra, *tables, _ROBUST_WIDTH, _ROBUST_FLOOR)


def narrowness(cepstra: NDArray) -> NDArray[np.float64]:
    """From each clip's mean cepstra: near 0 for the whole band, and 1 for a telephone's."""
    cosines = _mel_tables(FEATURE_SETS["robust"].length, _ROBUST_BANDS)[2][:, :_ROBUST_WIDTH]
    levels = np.einsum("ka,ba->kb", cepstra, cosines)
    # An empty band lies flat on the floor: here above 4 kHz, and below 250 Hz.
    top, bottom = levels[:, -28:-2], levels[:, 5:17]
    rise = np.maximum(bottom.mean(axis=1) - top.mean(axis=1), 0)
    return np.exp(-10 * top.std(axis=1)) * (0.25 + 0.75 * np.exp(-(rise**2)))


def lpc(frames: ArrayLike, order: int = 12) -> NDArray[np.float64]:
    """a_1 ... a_order of the all-pole model 1 / (1 + sum a_k z^-k) of each windowed frame."""
    return kernels_for(np.float32).linear_prediction(_check_frames(frames), order)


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
    taper: Callable[[int], NDArray]
    #: From windowed frames, their aperiodicity, their period and the band heard, to columns.
    describe: Callable[[NDArray, NDArray, NDArray, tuple], list[NDArray]]

    @property
    def window(self) -> NDArray[np.float32]:
        return _window(self.taper, self.length)

    def _voicing(self, signal: NDArray) -> tuple[NDArray, NDArray[np.intp]]:
        measures = kernels_for(np.float32).measure_voicing(
            signal, self.length, self.hop, _SILENCE_POWER
        )
        return measures, _select_voiced(*measures[:2])

    def _cut(self, signal: NDArray, frames: NDArray) -> NDArray[np.float32]:
        return kernels_for(np.float32).cut_frames(signal, frames * self.hop, self.window, EMPHASIS)

    def extract(
        self, signal: NDArray[np.float32], heard: tuple = WHOLE_BAND
    ) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
        """The features of the voiced frames, and the sample at which each starts."""
        (_, aperiodicity, period), voiced = self._voicing(signal)
        features = np.empty((len(voiced), self.width), np.float32)
        for first in range(0, len(voiced), _FRAMES_AT_ONCE):
            some = voiced[first : first + _FRAMES_AT_ONCE]
            columns = self.describe(
                self._cut(signal, some), aperiodicity[some, None], period[some, None], heard
            )
            np.concatenate(columns, axis=1, out=features[first : first + len(some)])
        return features, voiced * self.hop

    def powers(self, signal: NDArray[np.float32], most: int) -> NDArray[np.float32]:
        """Spectra of up to about `most` voiced frames, in runs spread evenly, at unit loudness."""
        measures, voiced = self._voicing(signal)
        voiced = voiced[np.arange(len(voiced)) // 32 % (1 + len(voiced) // most) == 0]
        loudness = measures[0, voiced].sum() / max(1, len(voiced))
        return np.square(np.abs(rfft(self._cut(signal, voiced)))) / np.float32(loudness)


@cache
def _window(taper: Callable, length: int) -> NDArray[np.float32]:
    return taper(length).astype(np.float32)


FEATURE_SETS = {
    "paper": FeatureSet(
        256, 256, 28, np.hamming, lambda frames, *_: [_mfcc(frames, 16, 26), lpc(frames)]
    ),
    "rich": FeatureSet(
        512, 128, 92, np.hamming,
        lambda frames, noisiness, period, _: [_mfcc(frames, 90, 128), noisiness, np.log(period)],
    ),
    # Long frames lift harmonics out of noise, and Hann's window leaks nothing into an empty band.
    "robust": FeatureSet(
        768, 256, _ROBUST_WIDTH, np.hanning,
        lambda frames, _, __, heard: [robust_cepstra(rfft(frames).view(np.float32), heard)],
    ),
}  # fmt: skip


def frame_features(recording: Recording) -> NDArray[np.float32]:
    """The paper's features, (voiced frames, 28): 16 MFCC and 12 LPC of each 16 ms."""
    return FEATURE_SETS["paper"].extract(read(recording))[0]


def speaker_features(recording: Recording) -> NDArray[np.float32]:
    """The "rich" features, (voiced frames, 92): 90 MFCC, aperiodicity and log period.

    Frames are 32 ms long and 8 ms apart.
    """
    return FEATURE_SETS["rich"].extract(read(recording))[0]
