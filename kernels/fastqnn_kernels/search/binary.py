"""The binary quantum genetic algorithm of Han and Kim (2000), as ask and tell.

A variable is 15 qubits: a sign, 4 integer bits and 10 fraction bits. The number they spell is
clipped to [-10, 10], and that range is mapped to the bounds. Every angle in the method is a
multiple of 0.005 pi and matters only modulo pi, so an angle is a count from 0 to 199.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .compiler import inlined, kernel
from .randomness import next_key, random_bits
from .scoreboard import Scoreboard, copy, enter, find_winner, offer_start, place
from .trigonometry import sine_and_cosine

BITS = 15
HALF_TURN = 200
_FULL_SCALE = 10 * 2**10


class BinarySearch(NamedTuple):
    scoreboard: Scoreboard
    #: (chromosomes, BITS * variables), bit by bit: all the signs come first.
    angles: NDArray[np.int16]
    observed: NDArray[np.int8]
    best_bits: NDArray[np.int8]
    magnitudes: NDArray[np.int32]

    @classmethod
    def create(cls, scoreboard: Scoreboard) -> "BinarySearch":
        size, n_variables = len(scoreboard.candidates), scoreboard.n_variables
        best_bits = np.zeros((BITS, n_variables), np.int8)
        if (start := scoreboard.start_coordinates()) is not None:
            start = start[:n_variables]
            magnitudes = np.rint(np.abs(start) * _FULL_SCALE).astype(int)
            best_bits[0] = start < 0
            best_bits[1:] = magnitudes >> np.arange(BITS - 2, -1, -1)[:, None] & 1
        angles = np.full((size, best_bits.size), HALF_TURN // 4, np.int16)
        observed = np.zeros(angles.shape, np.int8)
        return cls(scoreboard, angles, observed, best_bits.ravel(), np.zeros(n_variables, np.int32))


@inlined
def _table(observed: int, best: int, is_worse: bool) -> int:
    """The turn, in units of 0.005 pi, for an angle with sin(2 a) >= 0."""
    if observed:
        return (1 if best else -2) if is_worse else 5
    return -10 if best and not is_worse else 0


@kernel
def turn(angles: NDArray, observed: NDArray, best_bits: NDArray, is_worse: bool) -> None:
    for k in range(len(angles)):
        size = np.int16(_table(observed[k], best_bits[k], is_worse))
        angle = np.int16(angles[k] + (size if angles[k] <= HALF_TURN // 2 else np.int16(-size)))
        angle = np.int16(angle + HALF_TURN) if angle < 0 else angle
        angles[k] = np.int16(angle - HALF_TURN) if angle >= HALF_TURN else angle


@kernel
def observe(angles: NDArray, stream: NDArray, bits_out: NDArray) -> None:
    """Each bit is 1 with probability sin(a)^2."""
    key = next_key(stream)
    for k in range(len(angles)):
        sine, _ = sine_and_cosine(np.float32(angles[k]) * np.float32(np.pi / HALF_TURN))
        draw = np.float32(np.int32(random_bits(key, k) >> np.uint32(12))) + np.float32(0.5)
        bits_out[k] = draw < sine * sine * np.float32(2**20)


@kernel
def decode(bits: NDArray, scoreboard: Scoreboard, magnitudes: NDArray, out: NDArray) -> None:
    real, count, low, high = out.dtype.type, len(magnitudes), scoreboard.low, scoreboard.high
    magnitudes.fill(0)
    for bit in range(1, BITS):
        plane = bits[bit * count : (bit + 1) * count]
        for k in range(count):
            magnitudes[k] = 2 * magnitudes[k] + plane[k]
    for k in range(count):
        size = real(magnitudes[k]) * real(1 / _FULL_SCALE)
        out[k] = place(-size if bits[k] else size, low[k], high[k])


@kernel
def ask(search: BinarySearch) -> None:
    scoreboard = search.scoreboard
    for n in range(len(search.angles)):
        observe(search.angles[n], scoreboard.stream, search.observed[n])
        decode(search.observed[n], scoreboard, search.magnitudes, scoreboard.candidates[n])
    if scoreboard.generations[0] == 0 and not np.isnan(scoreboard.best_point[0]):
        copy(search.observed[0], search.best_bits)
    offer_start(scoreboard)


@kernel
def tell(search: BinarySearch, n_scored: int) -> None:
    scoreboard = search.scoreboard
    best_before = scoreboard.best_value[0]
    winner = find_winner(scoreboard, n_scored)
    if winner >= 0:
        decode(
            search.observed[winner], scoreboard, search.magnitudes, scoreboard.candidates[winner]
        )
    enter(scoreboard, n_scored, winner)
    for n in range(n_scored if scoreboard.generations[0] > 1 else 0):
        turn(
            search.angles[n],
            search.observed[n],
            search.best_bits,
            scoreboard.values[n] > best_before,
        )
    if winner >= 0:
        copy(search.best_bits, search.observed[winner])
