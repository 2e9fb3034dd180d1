"""The default step rule: an evolution strategy on the qubits' angles.

Each qubit turns all the way to a target, give or take a random step. The target is a weighted mean
of the best chromosomes. Steps come in mirrored pairs, grow while each generation clearly beats the
last and shrink otherwise, have a learned size for each angle, and lean along the target's path.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..memory import aligned_zeros
from .compiler import kernel
from .lanes import LANES, is_single, like, load, padded, store
from .randomness import next_key, next_uniform, random_pair
from .scoreboard import copy

FIRST_STEP = 0.5
_PATH_RATE = 0.25
_LEAN = 1.3
_FASTEST_SPREAD_RATE = 0.15
# The step holds steady when wins over the last generation exceed losses by this share.
_WANTED_LEAD = 0.25
_STEP_RATE = 0.4
_REVIEW_PERIOD = 20
_UNIT_UNIFORM = 3**0.5


class Strategy(NamedTuple):
    n_variables: int
    #: (2, width) each: phi, then theta.
    spreads: NDArray[np.float32]
    path: NDArray[np.float32]
    #: For each chromosome: its multiple of the path, and its best chain's value now and before.
    leans: NDArray[np.float64]
    values: NDArray[np.float64]
    previous: NDArray[np.float64]
    #: Room for comparing them.
    tallies: NDArray[np.float64]
    ties: NDArray[np.int64]
    rank_weights: NDArray[np.float64]
    effective_parents: float
    ranking: NDArray[np.int64]
    step: NDArray[np.float64]
    #: This population's best value: now, and at the last review.
    records: NDArray[np.float64]

    @classmethod
    def create(cls, n_chromosomes: int, n_variables: int, width: int) -> "Strategy":
        n_parents = max(1, int(0.3 * n_chromosomes))
        weights = np.log(n_parents + 0.5) - np.log(np.arange(1, n_parents + 1))
        spreads, path = aligned_zeros((2, 2, width), np.float32)
        rows = np.zeros((5, padded(n_chromosomes)))
        return cls(
            n_variables,
            spreads,
            path,
            rows[0],
            rows[1],
            rows[2],
            rows[3:],
            np.zeros(n_chromosomes, np.int64),
            weights / weights.sum(),
            float(weights.sum() ** 2 / (weights @ weights)),
            np.zeros(n_chromosomes, np.int64),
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
def scatter(strategy: Strategy, turns: NDArray, stream: NDArray) -> None:
    size, step, leans = turns.shape[1], strategy.step[0], strategy.leans
    widest_lean = _UNIT_UNIFORM * _LEAN / min(2 * strategy.n_variables, 40) ** 0.5
    for n in range(0, size, 2):
        leans[n] = (2 * next_uniform(stream) - 1) * widest_lean
        leans[n + 1] = -leans[n]
    unit = step * _UNIT_UNIFORM * 2.0**-31
    for k in range(0, turns.shape[2], LANES):
        key = next_key(stream)
        spreads = unit * load(strategy.spreads, (0, k)), unit * load(strategy.spreads, (1, k))
        paths = step * load(strategy.path, (0, k)), step * load(strategy.path, (1, k))
        for n in range(0, size, 2):
            draws = random_pair(key, n * LANES)
            for a in range(2):
                turn = leans[n] * paths[a] + spreads[a] * draws[a]
                store(turns, (a, min(n + 1, size - 1), k), 0 - turn)
                store(turns, (a, n, k), turn)


@kernel
def _recombine(strategy: Strategy, turns: NDArray, target: NDArray) -> None:
    weights, step, effective = strategy.rank_weights, strategy.step[0], strategy.effective_parents
    spread_rate = min(_FASTEST_SPREAD_RATE, effective / (4 * strategy.n_variables + 20))
    push, per_step = (_PATH_RATE * (2 - _PATH_RATE) * effective) ** 0.5, 1 / step
    for a in range(2):
        for k in range(0, turns.shape[2], LANES):
            path, spread = load(strategy.path, (a, k)), load(strategy.spreads, (a, k))
            shift = square = like(path, 0)
            for rank in range(len(weights)):
                parent = strategy.ranking[rank]
                move = load(turns, (a, parent, k)) * per_step
                noise = move - strategy.leans[parent] * path
                shift, square = shift + weights[rank] * move, square + weights[rank] * noise * noise
            store(target, (a, k), load(target, (a, k)) + step * shift)
            # The limits matter only after a mutation, whose move is far larger than the step.
            store(strategy.path, (a, k), (1 - _PATH_RATE) * path + push * min(max(shift, -20), 20))
            surplus = min(square / (spread * spread), 3) - 1
            store(strategy.spreads, (a, k), min(max(spread * (1 + spread_rate * surplus), 1e-6), 4))


@kernel
def _compare(strategy: Strategy, size: int) -> float:
    """Rank the values. Returns their wins over the last generation's, less their losses."""
    values, previous, tallies = strategy.values, strategy.previous, strategy.tallies
    for k in range(0, len(values), LANES):
        own = load(values, (k,))
        ahead = lead = like(own, 0)
        for m in range(size):
            ahead = ahead + (values[m] < own)
            lead = lead + ((own < previous[m]) - (previous[m] < own))
        store(tallies, (0, k), ahead)
        store(tallies, (1, k), lead)
    total, ranking = 0.0, strategy.ranking
    strategy.ties.fill(0)
    for n in range(size):
        rank = int(tallies[0, n])
        # Equal values have the same number ahead of them, and queue in their order.
        ranking[rank + strategy.ties[rank]] = n
        strategy.ties[rank] += 1
        total += tallies[1, n]
    return total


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
def learn(strategy: Strategy, turns: NDArray, target: NDArray, age: int) -> None:
    """Update from `strategy.values`."""
    size = turns.shape[1]
    lead = _compare(strategy, size)
    _recombine(strategy, turns, target)
    if age > 1:
        growth = np.exp(_STEP_RATE * (lead / size**2 - _WANTED_LEAD))
        strategy.step[0] = min(strategy.step[0] * growth, 1.0)
    copy(strategy.previous, strategy.values)
    strategy.records[0] = min(strategy.records[0], strategy.values[strategy.ranking[0]])
