"""Made-up microphones, lines and rooms, as tables over a frame's spectrum; and a band's edge."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import rfft

_COUNT, _N_DRAWS = 1024, 512
#: The shares of channels that are left clean, and that have each fault.
_CLEAN, _COLOURED, _TELEPHONE, _NARROW = 0.2, 0.6, 0.2, 0.15
_NOISY, _ECHOING, _CROWDED = 0.55, 0.3, 0.3


class Channels(NamedTuple):
    #: (channels, bins): the factor on each power, and the power added to speech of unit power.
    gains: NDArray[np.float32]
    noises: NDArray[np.float32]
    #: (channels, 2): the power of the echoes and of another voice, over the speaker's.
    shares: NDArray[np.float32]
    #: Spectra of windowed noise with unit power in each bin: real and imaginary parts in turn.
    draws: NDArray[np.float32]

    @classmethod
    def draw(
        cls, window: NDArray, rate: int, emphasis: float, rng: np.random.Generator
    ) -> "Channels":
        hertz = np.fft.rfftfreq(len(window), 1 / rate).astype(np.float32) + 1
        mel, energy = np.log1p(hertz / 700) / np.log1p(hertz[-1] / 700), window @ window

        def between(low: float, high: float) -> NDArray:
            return rng.uniform(low, high, (_COUNT, 1)).astype(np.float32)

        def some(share: float) -> NDArray:
            return (between(0, 1) < share) & is_changed

        def ripples() -> NDArray:
            orders = np.arange(2, 6)[:, None]
            return rng.normal(0, 2, (_COUNT, 4)) @ (np.cos(np.pi * orders * mel) / orders**0.5)

        is_changed = between(0, 1) > _CLEAN
        is_line = some(_TELEPHONE)
        is_narrow = is_line | some(_NARROW)
        tops = np.select(
            [is_line, is_narrow, some(_NARROW)],
            [between(3200, 3800), between(3600, 4100), between(4000, 8000)], rate,
        )  # fmt: skip
        bottoms = np.select([is_line, some(_NARROW)], [between(200, 380), between(50, 250)], 1)
        decibels = (
            some(_COLOURED) * (between(-8, 8) * (2 * mel - 1) + ripples())
            - np.maximum(0, hertz - tops) * between(0.04, 0.3)
            - np.maximum(0, np.log2(bottoms / hertz)) * between(12, 70)
        )
        gains = _power(np.maximum(decibels, -90))
        colours = np.maximum(hertz, 40) ** -between(-0.3, 1.8) * _power(ripples())
        colours /= colours.mean(axis=1, keepdims=True)
        noises = gains * colours * some(_NOISY) * _power(-between(8, 35))
        # A line's coarse samples add their noise after its filter.
        noises += (is_narrow & some(0.5)) * _power(-between(33, 45)) * (hertz < 4000)
        noises *= energy * np.abs(1 - emphasis * np.exp(2j * np.pi * hertz / rate)) ** 2
        shares = np.c_[
            some(_ECHOING) * _power(between(-12, 2)), some(_CROWDED) * _power(-between(9, 24))
        ]
        draws = rfft(
            rng.standard_normal((_N_DRAWS, len(window)), np.float32) * window / energy**0.5
        )
        return cls(gains, noises, shares, draws.view(np.float32))


def _power(decibels: NDArray) -> NDArray[np.float32]:
    return np.exp((np.log(10) / 10 * decibels).astype(np.float32))


def upper_edge(powers: NDArray, rate: int) -> float:
    """Where the frames' mean spectrum falls off a cliff: by 30 dB within 700 Hz, and for good."""
    totals, per_bin = (
        np.r_[0, powers.mean(axis=0, dtype=np.float64).cumsum()],
        rate / 2 / (powers.shape[1] - 1),
    )
    for edge in range(2400, rate // 2 - 800, 100):
        low, high, above = (round((edge + shift) / per_bin) for shift in (-600, 0, 700))
        beyond = (totals[-1] - totals[above]) / (len(totals) - 1 - above)
        if beyond < 1e-3 * (totals[high] - totals[low]) / (high - low):
            return float(edge)
    return rate / 2
