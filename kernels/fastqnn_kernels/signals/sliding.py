"""Process neurons whose weight functions slide along a curve, and are pooled over time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..dispatch import kernels_for

#: As in sliding.pxi.
TAPS, MIXED, FILTERS, N_LEVELS, N_POOLS = 9, 3, 32, 2, 3
GROUP_WIDTH = FILTERS * N_LEVELS * N_POOLS
#: A standardised sample is clipped here, so that no sum can overflow.
LIMIT = 1e6
# A response counts in full once it is this share of its deviation above a level.
_RAMP = 0.1


@dataclass(frozen=True, eq=False)
class Sliding:
    """Groups of 32 filters. For a group, with s the standardised curve or its differences::

        r[t] = sum over its channels c and taps j of weights[c, j] * s[c, t + (j - 4) * dilation]
        excess = max(r - level, 0);  share = min(excess, 1);  n = sum(share) + 1

    s is 0 outside the curve. t runs over all T times if the group is padded, and otherwise over
    those whose taps are all inside, if there are any. Each of a filter's two levels gives
    sum(share) / T, sum(excess) / n, and sum(share * (t - the middle time)) / (n T).
    """

    #: (channels,).
    offsets: NDArray[np.float64]
    scales: NDArray[np.float64]
    #: (groups, 6): 1 for differences; the dilation; 1 if padded; up to three channels, then -1.
    groups: NDArray[np.intp]
    #: (groups, 3, 9, 32) and (groups, 2, 32).
    weights: NDArray[np.float32]
    levels: NDArray[np.float32]

    def __post_init__(self) -> None:
        n, (orders, dilations, _, *channels) = len(self.groups), self.groups.T
        if not (
            (self.groups.shape, self.weights.shape, self.levels.shape)
            == ((n, 3 + MIXED), (n, MIXED, TAPS, FILTERS), (n, N_LEVELS, FILTERS))
            and self.offsets.shape == self.scales.shape == (len(self.scales),)
            and 0 <= orders.min() <= orders.max() <= 1 <= dilations.min() <= dilations.max() < 1e8
            and 0 <= channels[0].min() <= np.max(channels) < len(self.scales)
            and all(np.isfinite(a).all() for a in (self.offsets, self.weights, self.levels))
            and self.scales.min() > 0
        ):
            raise ValueError("The sliding filters' arrays do not fit together.")

    @property
    def width(self) -> int:
        return len(self.groups) * GROUP_WIDTH

    def standardised(self, curves: NDArray) -> NDArray[np.float32]:
        scaled = (curves - self.offsets[:, None]) / self.scales[:, None]
        return np.ascontiguousarray(scaled.clip(-LIMIT, LIMIT, out=scaled), np.float32)

    def apply(self, curves: NDArray, out: NDArray[np.float32], threads: Callable[[], int]) -> None:
        """From (cases, channels, time), without gaps."""
        arrays = self.groups, self.weights, self.levels
        kernels_for(np.float32).slide(self.standardised(curves), *arrays, out, threads)

    def times_of(self, length: int) -> Iterator[range]:
        """For each group, the times that it is pooled over."""
        for order, dilation, is_padded, *_ in self.groups.tolist():
            reach = 0 if is_padded else dilation * (TAPS // 2)
            yield range(reach, length - order - reach) or range(max(length - order, 1))

    def pull(self, curve: NDArray, of_features: NDArray) -> NDArray:
        """From slopes over one curve's features (M, width) to (M, channels, time)."""
        signal, margin = self.standardised(curve).astype(np.float64), self.groups[:, 1].max() * TAPS
        signals = np.zeros((2, len(curve), curve.shape[1] + 2 * margin))
        signals[0, :, margin:-margin], signals[1, :, margin : -margin - 1] = signal, np.diff(signal)
        found = np.zeros((len(of_features), *signals.shape))
        given = of_features.reshape(len(found), -1, N_LEVELS, N_POOLS, FILTERS).transpose(
            1, 3, 0, 2, 4
        )
        parts = self.groups, self.weights, self.levels, self.times_of(curve.shape[1]), given
        for (order, dilation, _, *channels), weights, levels, times, (a, b, c) in zip(
            *parts, strict=True
        ):
            t = (np.arange(len(times)) / len(times) - 0.5 + 0.5 / len(times))[:, None, None]
            places = margin + np.array(times)[:, None] + dilation * (np.arange(TAPS) - TAPS // 2)
            used = [
                (channel, own)
                for channel, own in zip(channels, weights, strict=True)
                if channel >= 0
            ]
            responses = np.sum([signals[order, c][places] @ own for c, own in used], axis=0)
            excess = np.maximum(responses[:, None] - levels, 0)
            n = (share := np.minimum(excess, 1)).sum(axis=0) + 1
            of_n = (b * excess.sum(axis=0) + c * (share * t).sum(axis=0)) / n**2
            of_share = (a / len(times) - of_n)[:, None] + (c / n)[:, None] * t
            of_responses = ((excess > 0) * ((b / n)[:, None] + (excess < 1) * of_share)).sum(axis=2)
            for channel, own in used:
                np.add.at(
                    found[:, order, channel].T, places, np.moveaxis(of_responses @ own.T, 0, 2)
                )
        of_steps = np.pad(found[:, 1, :, margin : -margin - 1], [(0, 0), (0, 0), (1, 1)])
        return (found[:, 0, :, margin:-margin] - np.diff(of_steps)) / self.scales[:, None]


def draw_filters(curves: NDArray, n_groups: int, rng: np.random.Generator) -> Sliding:
    """Two-valued filters that sum to zero, with levels among their responses to these curves."""
    n_cases, n_channels, length = curves.shape
    with np.errstate(over="ignore"):
        middles = np.median(curves.mean(axis=2), axis=0)
        scales = np.median(np.abs(curves - middles[:, None]).mean(axis=2), axis=0)
    scales = np.where(scales > np.maximum(1e-12 * np.abs(middles), 1e-290), scales, 1)
    numbers, widest = np.arange(n_groups), max((length - 1) / (TAPS - 1), 1)
    dilations = (widest ** ((numbers + 0.5) / n_groups) + 0.25).astype(np.intp)
    channels = np.full((n_groups, MIXED), -1)
    firsts = np.resize(rng.permutation(n_channels), n_groups)
    for c in range(min(MIXED, n_channels)):
        others = (firsts + c * (1 + numbers % max(1, (n_channels - 1) // 2))) % n_channels
        channels[:, c] = np.where(numbers // 4 % min(MIXED, n_channels) >= c, others, -1)
    groups = np.column_stack([numbers % 4 == 1, dilations, numbers % 3 > 0, channels])
    ranks = rng.random((n_groups, MIXED, FILTERS, TAPS)).argsort()
    is_high = ranks < rng.integers(3, 7, (n_groups, MIXED, FILTERS, 1))
    weights = (is_high - is_high.mean(axis=3, keepdims=True)) * (channels >= 0)[:, :, None, None]
    # Responses at random times of random curves. The first few become the levels.
    n_draws, reach = 24, (dilations * (TAPS // 2) * (1 - groups[:, 2]))[:, None]
    times = reach + rng.random((n_groups, n_draws)) * np.maximum(length - 1 - 2 * reach, 1)
    places = times.astype(np.intp)[:, :, None] + dilations[:, None, None] * (
        np.arange(TAPS) - TAPS // 2
    )
    cases, own = rng.integers(n_cases, size=(n_groups, 1, n_draws, 1)), channels[:, :, None, None]
    places, orders = places[:, None], groups[:, 0, None, None, None]
    here, later = (
        (
            (curves[cases, own, (places + step).clip(0, length - 1)] - middles[own]) / scales[own]
        ).clip(-LIMIT, LIMIT)
        for step in (0, 1)
    )
    taps = np.where(orders, later - here, here) * ((places >= 0) & (places < length - orders))
    responses = (taps @ weights.swapaxes(2, 3)).sum(axis=1)
    units = _RAMP * np.maximum(np.abs(responses).mean(axis=1, keepdims=True), 1e-4)
    levels = rng.permuted(responses / units, axis=1)[:, :N_LEVELS] - 0.5
    weights = weights.swapaxes(2, 3) / units[:, None]
    return Sliding(
        middles, scales, groups, *(np.ascontiguousarray(a, np.float32) for a in (weights, levels))
    )
