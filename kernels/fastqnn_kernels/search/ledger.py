"""What every search keeps: its candidates, their values and the best so far."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..memory import aligned_zeros
from .compiler import inlined, kernel


class Ledger(NamedTuple):
    low: NDArray
    high: NDArray
    #: (candidates, variables), filled by `ask`.
    candidates: NDArray
    #: Filled by the caller before `tell`.
    values: NDArray[np.float64]
    #: Until the first `tell`, the starting point or NaN.
    best_point: NDArray
    #: The rest hold one number each.
    best_value: NDArray[np.float64]
    generations: NDArray[np.int64]
    evaluations: NDArray[np.int64]
    stream: NDArray[np.uint64]

    @classmethod
    def create(
        cls, low: NDArray, high: NDArray, n_candidates: int, start: NDArray | None, seed: int
    ) -> "Ledger":
        """The search runs in the precision of `low`."""
        return cls(
            low,
            high,
            aligned_zeros((n_candidates, len(low)), low.dtype),
            np.zeros(n_candidates),
            np.full(len(low), np.nan if start is None else start, low.dtype),
            np.array([np.inf]),
            np.zeros(1, np.int64),
            np.zeros(1, np.int64),
            np.array([seed], np.uint64),
        )

    def start_coordinates(self) -> NDArray | None:
        """The starting point, with its bounds mapped to [-1, 1]."""
        if np.isnan(self.best_point[0]):
            return None
        half = self.high / 2 - self.low / 2
        offset = self.best_point - (self.low / 2 + self.high / 2)
        return np.clip(offset / np.where(half > 0, half, 1), -1, 1)


@inlined
def place(coordinate: Any, low: Any, high: Any) -> Any:
    """From [-1, 1] to [low, high], and never outside it."""
    half = type(low)(0.5)
    value = (half * high + half * low) + (half * high - half * low) * coordinate
    value = value if value > low else low
    return value if value < high else high


@inlined
def copy(out: NDArray, values: NDArray) -> None:
    # Slice assignment does the same, but takes seconds to compile.
    for k in range(len(out)):
        out[k] = values[k]


@inlined
def offer_start(ledger: Ledger) -> None:
    """Make the starting point the very first candidate, to the last bit."""
    if ledger.generations[0] == 0 and not np.isnan(ledger.best_point[0]):
        copy(ledger.candidates[0], ledger.best_point)


@kernel
def enter(ledger: Ledger, n_scored: int) -> int:
    """Count a generation and keep its best. Returns that candidate if it is the best yet, or -1."""
    values, winner = ledger.values, 0
    for n in range(len(values)):
        if n >= n_scored or np.isnan(values[n]):
            values[n] = np.inf
        if values[n] < values[winner]:
            winner = n
    ledger.generations[0] += 1
    ledger.evaluations[0] += n_scored
    if ledger.generations[0] > 1 and not values[winner] < ledger.best_value[0]:
        return -1
    ledger.best_value[0] = values[winner]
    copy(ledger.best_point, ledger.candidates[winner])
    return winner
