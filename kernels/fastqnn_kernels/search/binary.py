"""The binary quantum genetic algorithm of Han and Kim (2000), as ask and tell.

A variable is 15 qubits: a sign, 4 integer bits and 10 fraction bits. The number they spell is
clipped to [-10, 10], and that range is mapped to the bounds. Every angle in the method is a
multiple of 0.005 pi and matters only modulo pi, so an angle is a count from 0 to 199.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .compiler import inlined, kernel
from .ledger import Ledger, copy, enter, find_winner, offer_start, place
from .randomness import next_key, random_bits
from .trigonometry import sine_and_cosine

BITS = 15
HALF_TURN = 200
_FULL_SCALE = 10 * 2**10


class BinarySearch(NamedTuple):
    ledger: Ledger
    #: (chromosomes, BITS * variables), bit by bit: all the signs come first.
    angles: NDArray[np.int16]
    observed: NDArray[np.int8]
    best_bits: NDArray[np.int8]
    magnitudes: NDArray[np.int32]

    @classmethod
    def create(cls, ledger: Ledger) -> "BinarySearch":
        size, n_variables = len(ledger.candidates), ledger.n_variables
        best_bits = np.zeros((BITS, n_variables), np.int8)
        if (start := ledger.start_coordinates()) is not None:
            start = start[:n_variables]
            magnitudes = np.rint(np.abs(start) * _FULL_SCALE).astype(int)
            best_bits[0] = start < 0
            best_bits[1:] = magnitudes >> np.arange(BITS - 2, -1, -1)[:, None] & 1
        angles = np.full((size, best_bits.size), HALF_TURN // 4, np.int16)
        observed = np.zeros(angles.shape, np.int8)
        return cls(ledger, angles, observed, best_bits.ravel(), np.zeros(n_variables, np.int32))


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
def decode(bits: NDArray, ledger: Ledger, magnitudes: NDArray, out: NDArray) -> None:
    real, count, low, high = out.dtype.type, len(magnitudes), ledger.low, ledger.high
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
    ledger = search.ledger
    for n in range(len(search.angles)):
        observe(search.angles[n], ledger.stream, search.observed[n])
        decode(search.observed[n], ledger, search.magnitudes, ledger.candidates[n])
    if ledger.generations[0] == 0 and not np.isnan(ledger.best_point[0]):
        copy(search.observed[0], search.best_bits)
    offer_start(ledger)


@kernel
def tell(search: BinarySearch, n_scored: int) -> None:
    ledger = search.ledger
    best_before = ledger.best_value[0]
    winner = find_winner(ledger, n_scored)
    if winner >= 0:
        decode(search.observed[winner], ledger, search.magnitudes, ledger.candidates[winner])
    enter(ledger, n_scored, winner)
    for n in range(n_scored if ledger.generations[0] > 1 else 0):
        turn(search.angles[n], search.observed[n], search.best_bits, ledger.values[n] > best_before)
    if winner >= 0:
        copy(search.best_bits, search.observed[winner])
