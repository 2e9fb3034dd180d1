"""The Bloch quantum genetic algorithm of Li, Cheng and Zeng (2009), as ask and tell."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..memory import aligned_zeros
from . import adaptive
from .chains import Centre, locate, read_chains
from .compiler import inlined, kernel
from .gate import mutate, rotate
from .randomness import next_key, random_bits
from .scoreboard import Scoreboard, copy, enter, find_winner, offer_start


class BlochSearch(NamedTuple):
    scoreboard: Scoreboard
    #: The adaptive rule's target. Under a fixed step its angles stay zero.
    centre: Centre
    #: (2, chromosomes, width): phi, then theta, less the centre's.
    turns: NDArray[np.float32]
    #: What a fixed step turns the qubits towards.
    best_turns: NDArray[np.float32]
    #: Generations since the population was drawn.
    age: NDArray[np.int64]
    strategy: adaptive.Strategy
    #: 0 selects the adaptive rule.
    fixed_step: float
    mutation: float

    @classmethod
    def create(cls, scoreboard: Scoreboard, fixed_step: float, mutation: float) -> "BlochSearch":
        size, width = len(scoreboard.candidates) // 3, len(scoreboard.low)
        turns = aligned_zeros((2, size, width), np.float32)
        centre = Centre.create(scoreboard)
        _draw(turns, centre.angles, scoreboard.stream)
        if (start := scoreboard.start_coordinates()) is not None:
            turns[0, 0], turns[1, 0] = np.arccos(start), np.pi / 2
        return cls(
            scoreboard,
            centre,
            turns,
            aligned_zeros((2, width), np.float32),
            np.zeros(1, np.int64),
            adaptive.Strategy.create(size, scoreboard.n_variables, width),
            float(fixed_step),
            float(mutation),
        )


@kernel
def _draw(turns: NDArray, centre: NDArray, stream: NDArray) -> None:
    centre.fill(0)
    for a in range(2):
        flat, key, unit = turns[a].ravel(), next_key(stream), (2 - a) * np.pi * 2.0**-32
        for k in range(len(flat)):
            flat[k] = unit * random_bits(key, k)


@inlined
def _read(search: BlochSearch, first: int, end: int) -> None:
    mirrored = search.age[0] > 0 and not (search.fixed_step or search.mutation)
    read_chains(search.centre, search.turns, mirrored, search.scoreboard.candidates, first, end)


@kernel
def ask(search: BlochSearch) -> None:
    scoreboard, turns, best = search.scoreboard, search.turns, search.best_turns
    if search.age[0] > 0:
        if search.fixed_step:
            rotate(turns[0], turns[1], best[0], best[1], search.fixed_step, scoreboard.stream)
        else:
            adaptive.scatter(search.strategy, turns, scoreboard.stream)
        if search.mutation:
            mutate(turns, search.centre.angles, search.mutation, scoreboard.stream)
    locate(search.centre, scoreboard)
    _read(search, np.intp(0), turns.shape[1])
    offer_start(scoreboard)


@kernel
def tell(search: BlochSearch, n_scored: int) -> None:
    scoreboard, turns, fitness, age = (
        search.scoreboard,
        search.turns,
        search.strategy.values,
        search.age[0],
    )
    values, size, centre, leader = scoreboard.values, turns.shape[1], search.centre.angles, 0
    winner = find_winner(scoreboard, n_scored)
    if winner >= 0:
        pair = winner % size // 2 * 2
        _read(search, pair, pair + 1)
    enter(scoreboard, n_scored, winner)
    for n in range(size):
        fitness[n] = min(values[n], values[size + n], values[2 * size + n])
        leader = n if fitness[n] < fitness[leader] else leader
    search.age[0] += 1
    if search.fixed_step:
        for a in range(2 if winner >= 0 else 0):
            copy(search.best_turns[a], turns[a, leader])
    elif age == 0:
        for a in range(2):
            copy(centre[a], turns[a, leader])
        adaptive.begin(search.strategy)
    else:
        adaptive.learn(search.strategy, turns, centre, age)
        if adaptive.is_spent(search.strategy, centre, scoreboard.best_value[0], age):
            # The best point stays in the scoreboard, and the rest of the budget starts afresh.
            _draw(turns, centre, scoreboard.stream)
            search.age[0] = 0
