"""The Bloch quantum genetic algorithm of Li, Cheng and Zeng (2009), as ask and tell."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..memory import aligned_zeros
from . import adaptive
from .compiler import kernel, next_key, random_bits
from .gate import mutate, read_chains, rotate
from .ledger import Ledger, copy, enter, offer_start


class BlochSearch(NamedTuple):
    ledger: Ledger
    #: (2, chromosomes, variables): phi, then theta.
    angles: NDArray
    #: (2, variables): what the qubits turn towards.
    target: NDArray
    limits: NDArray
    #: Each chromosome's best chain.
    fitness: NDArray[np.float64]
    #: Generations since the population was drawn.
    age: NDArray[np.int64]
    strategy: adaptive.Strategy
    #: 0 selects the adaptive rule.
    fixed_step: float
    mutation: float

    @classmethod
    def create(cls, ledger: Ledger, fixed_step: float, mutation: float) -> "BlochSearch":
        n_candidates, n_variables = ledger.candidates.shape
        size, dtype = n_candidates // 3, ledger.low.dtype
        angles = aligned_zeros((2, size, n_variables), dtype)
        _draw(angles, ledger.stream)
        if (start := ledger.start_coordinates()) is not None:
            angles[0, 0], angles[1, 0] = np.arccos(start), np.pi / 2
        limits = aligned_zeros((2, size * n_variables), dtype)
        limits[:] = np.tile([ledger.low, ledger.high], size)
        return cls(
            ledger,
            angles,
            aligned_zeros((2, n_variables), dtype),
            limits,
            np.zeros(size),
            np.zeros(1, np.int64),
            adaptive.Strategy.create(size, n_variables, dtype),
            float(fixed_step),
            float(mutation),
        )


@kernel
def _draw(angles: NDArray, stream: NDArray) -> None:
    for a in range(2):
        flat, key, unit = angles[a].ravel(), next_key(stream), (2 - a) * np.pi * 2.0**-32
        for k in range(len(flat)):
            flat[k] = unit * random_bits(key, k)


@kernel
def ask(search: BlochSearch) -> None:
    ledger, angles, target = search.ledger, search.angles, search.target
    if search.age[0] > 0:
        if search.fixed_step:
            rotate(angles[0], angles[1], target[0], target[1], search.fixed_step, ledger.stream)
        else:
            adaptive.scatter(search.strategy, angles, target, ledger.stream)
        if search.mutation:
            mutate(angles[0], angles[1], search.mutation, ledger.stream)
    read_chains(angles, search.limits, ledger.candidates)
    offer_start(ledger)


@kernel
def tell(search: BlochSearch, n_scored: int) -> None:
    winner = enter(search.ledger, n_scored)
    values, fitness, size, age = (
        search.ledger.values,
        search.fitness,
        len(search.fitness),
        search.age[0],
    )
    leader = 0
    for n in range(size):
        fitness[n] = min(values[n], values[size + n], values[2 * size + n])
        leader = n if fitness[n] < fitness[leader] else leader
    search.age[0] += 1
    if age == 0 or (search.fixed_step and winner >= 0):
        copy(search.target[0], search.angles[0, leader])
        copy(search.target[1], search.angles[1, leader])
    if age == 0:
        adaptive.begin(search.strategy)
    elif not search.fixed_step:
        adaptive.learn(search.strategy, search.angles, search.target, fitness, age)
        if adaptive.is_spent(search.strategy, search.target, search.ledger.best_value[0], age):
            # The best point stays in the ledger, and the rest of the budget starts afresh.
            _draw(search.angles, search.ledger.stream)
            search.age[0] = 0
