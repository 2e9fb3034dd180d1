"""The default step rule: an evolution strategy on the qubits' angles.

Each qubit turns all the way to a target, give or take a random step. The target is a weighted mean
of the best chromosomes. Steps come in mirrored pairs, grow while each generation clearly beats the
last and shrink otherwise, have a learned size for each angle, and lean along the target's path.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..memory import aligned_zeros
from .compiler import kernel, next_key, next_uniform, random_bits
from .trigonometry import is_single

FIRST_STEP = 0.5
_PATH_RATE = 0.15
_LEAN = 3.0
# The step holds steady when wins over the last generation exceed losses by this share.
_WANTED_LEAD = 0.25
_STEP_RATE = 0.4
_REVIEW_PERIOD = 20
_UNIT_UNIFORM = 3**0.5


class Strategy(NamedTuple):
    #: (2, variables) each: phi, then theta.
    spreads: NDArray
    path: NDArray
    moments: NDArray
    #: For each chromosome: its multiple of the path, and its value a generation ago.
    leans: NDArray[np.float64]
    previous: NDArray[np.float64]
    rank_weights: NDArray[np.float64]
    step: NDArray[np.float64]
    #: This population's best value: now, and at the last review.
    records: NDArray[np.float64]

    @classmethod
    def create(cls, n_chromosomes: int, n_variables: int, dtype: np.dtype) -> "Strategy":
        n_parents = max(1, int(0.3 * n_chromosomes))
        weights = np.log(n_parents + 0.5) - np.log(np.arange(1, n_parents + 1))
        spreads, path, moments = aligned_zeros((3, 2, n_variables), dtype)
        leans, previous = np.zeros((2, n_chromosomes))
        return cls(
            spreads,
            path,
            moments,
            leans,
            previous,
            weights / weights.sum(),
            np.zeros(1),
            np.zeros(2),
        )


@kernel
def begin(strategy: Strategy) -> None:
    strategy.spreads.fill(1)
    strategy.path.fill(0)
    strategy.step[0] = FIRST_STEP
    strategy.records[0] = strategy.records[1] = np.inf


@kernel
def scatter(strategy: Strategy, angles: NDArray, target: NDArray, stream: NDArray) -> None:
    real, n_chromosomes, n_variables = angles.dtype.type, angles.shape[1], angles.shape[2]
    step = strategy.step[0]
    unit = real(step * _UNIT_UNIFORM * 2.0**-31)
    for n in range(0, n_chromosomes, 2):
        mirror = min(n + 1, n_chromosomes - 1)
        lean = (
            (2 * next_uniform(stream) - 1) * _UNIT_UNIFORM * _LEAN / min(2 * n_variables, 40) ** 0.5
        )
        for a in range(2):
            key, centre = next_key(stream), target[a]
            spreads, path, moves = strategy.spreads[a], strategy.path[a], strategy.moments[a]
            # The two of a pair share their lean, so that it is judged apart from the noise.
            along = real(step * lean)
            for k in range(n_variables):
                moves[k] = unit * spreads[k] * real(np.int32(random_bits(key, k)))
            for row, sign in ((mirror, real(-1)), (n, real(1))):
                out = angles[a, row]
                for k in range(n_variables):
                    out[k] = centre[k] + along * path[k] + sign * moves[k]
        strategy.leans[n] = strategy.leans[mirror] = lean


@kernel
def _recombine(strategy: Strategy, angles: NDArray, target: NDArray, ranking: NDArray) -> None:
    real, weights, step = angles.dtype.type, strategy.rank_weights, strategy.step[0]
    effective = 1 / (weights * weights).sum()
    spread_rate = real(min(0.15, effective / (4 * angles.shape[2] + 20)))
    keep, push = real(1 - _PATH_RATE), real((_PATH_RATE * (2 - _PATH_RATE) * effective) ** 0.5)
    per_step, turn = real(1 / step), real(2 * np.pi)
    shifts, squares = strategy.moments[0], strategy.moments[1]
    for a in range(2):
        centre, spreads, path = target[a], strategy.spreads[a], strategy.path[a]
        strategy.moments.fill(0)
        for rank in range(len(weights)):
            parent, weight = angles[a, ranking[rank]], real(weights[rank])
            lean = real(strategy.leans[ranking[rank]])
            for k in range(len(centre)):
                move = (parent[k] - centre[k]) * per_step
                shifts[k] += weight * move
                squares[k] += weight * (move - lean * path[k]) ** 2
        for k in range(len(centre)):
            moved = centre[k] + real(step) * shifts[k]
            centre[k] = moved - turn * np.floor(moved / turn)
            # The limits matter only after a mutation, whose move is far larger than the step.
            path[k] = keep * path[k] + push * max(real(-20), min(shifts[k], real(20)))
            surplus = min(squares[k] / (spreads[k] * spreads[k]), real(3)) - real(1)
            spreads[k] = max(
                real(1e-6), min(spreads[k] * (real(1) + spread_rate * surplus), real(4))
            )


@kernel
def _rank(values: NDArray, count: int) -> NDArray:
    ranking = np.empty(count, np.int64)
    for n in range(len(values)):
        ahead = 0
        for m in range(len(values)):
            ahead += (values[m] < values[n]) | ((values[m] == values[n]) & (m < n))
        if ahead < count:
            ranking[ahead] = n
    return ranking


@kernel
def is_spent(strategy: Strategy, target: NDArray, best_ever: float, age: int) -> bool:
    """Whether the population has converged, or gains too slowly to catch up with an earlier one."""
    records = strategy.records
    if age % _REVIEW_PERIOD == 0:
        if 4 * (records[1] - records[0]) < records[0] - best_ever:
            return True
        records[1] = records[0]
    return strategy.step[0] < (1e-4 if is_single(target[0, 0]) else 1e-12)


@kernel
def learn(strategy: Strategy, angles: NDArray, target: NDArray, values: NDArray, age: int) -> None:
    """Update from each chromosome's best value."""
    _recombine(strategy, angles, target, _rank(values, len(strategy.rank_weights)))
    if age > 1:
        lead, previous = 0, strategy.previous
        for value in values:
            for m in range(len(previous)):
                lead += int(value < previous[m]) - int(value > previous[m])
        growth = np.exp(_STEP_RATE * (lead / len(values) ** 2 - _WANTED_LEAD))
        strategy.step[0] = min(strategy.step[0] * growth, 1.0)
    for n, value in enumerate(values):
        strategy.previous[n] = value
        strategy.records[0] = min(strategy.records[0], value)
