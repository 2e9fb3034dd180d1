"""What every search keeps: its candidates, their values and the best so far."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..memory import aligned_zeros
from .compiler import inlined, kernel
from .lanes import like, padded


class Scoreboard(NamedTuple):
    #: Every row is padded to whole lanes, with variables that are fixed at zero.
    n_variables: int
    low: NDArray
    high: NDArray
    #: (candidates, width), filled by `ask`.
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
    ) -> "Scoreboard":
        """The search runs in the precision of `low`."""
        count, width = len(low), padded(len(low))
        rows = aligned_zeros((3 + n_candidates, width), low.dtype)
        rows[0, :count], rows[1, :count] = low, high
        rows[2, :count] = np.nan if start is None else start
        return cls(
            count,
            rows[0],
            rows[1],
            rows[3:],
            np.zeros(n_candidates),
            rows[2],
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
    top, bottom = like(low, 0.5) * high, like(low, 0.5) * low
    return min(max((top + bottom) + (top - bottom) * coordinate, low), high)


@inlined
def copy(out: NDArray, values: NDArray) -> None:
    # Slice assignment does the same, but takes seconds to compile.
    for k in range(len(out)):
        out[k] = values[k]


@inlined
def offer_start(scoreboard: Scoreboard) -> None:
    """Make the starting point the very first candidate, to the last bit."""
    if scoreboard.generations[0] == 0 and not np.isnan(scoreboard.best_point[0]):
        copy(scoreboard.candidates[0], scoreboard.best_point)


@kernel
def find_winner(scoreboard: Scoreboard, n_scored: int) -> int:
    """The generation's best candidate if it is the best yet, or -1."""
    values, winner, lowest = scoreboard.values, 0, np.inf
    for n in range(len(values)):
        values[n] = values[n] if n < n_scored and not np.isnan(values[n]) else np.inf
        if values[n] < lowest:
            winner, lowest = n, values[n]
    return winner if scoreboard.generations[0] == 0 or lowest < scoreboard.best_value[0] else -1


@kernel
def enter(scoreboard: Scoreboard, n_scored: int, winner: int) -> None:
    """Count a generation and keep its winner.

    The caller first writes that candidate again, since the objective may have changed it. That is
    cheaper than handing every evaluation a copy.
    """
    if winner >= 0:
        offer_start(scoreboard)
        scoreboard.best_value[0] = scoreboard.values[winner]
        copy(scoreboard.best_point, scoreboard.candidates[winner])
    scoreboard.generations[0] += 1
    scoreboard.evaluations[0] += n_scored
