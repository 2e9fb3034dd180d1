"""From qubits to their three chains of candidates.

A qubit is held as a float32 turn away from a centre that all chromosomes share. Only the change
that the turn makes is worked out in float32, so candidates gain precision as the steps shrink.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..memory import aligned_zeros
from .compiler import inlined, kernel
from .lanes import LANES, load, store
from .scoreboard import Scoreboard, place
from .trigonometry import sine_and_cosine, sine_and_versine, within_half_turn


class Centre(NamedTuple):
    #: Phi, then theta.
    angles: NDArray
    #: Sine and cosine of phi, then of theta.
    waves: NDArray[np.float32]
    #: Its own three candidates.
    places: NDArray
    #: The least that each of its three coordinates may gain, then the most.
    leeway: NDArray[np.float32]
    #: Half of each variable's range, and a little under its reciprocal.
    units: NDArray

    @classmethod
    def create(cls, scoreboard: Scoreboard) -> "Centre":
        width, dtype = len(scoreboard.low), scoreboard.low.dtype
        angles, places, units = (aligned_zeros((n, width), dtype) for n in (2, 3, 2))
        waves, leeway = (aligned_zeros((n, width), np.float32) for n in (4, 6))
        units[0] = scoreboard.high / 2 - scoreboard.low / 2
        # The shortfall is more than rounding can add, so no candidate crosses a bound.
        units[1] = (1 - 5e-7) / np.maximum(units[0], np.finfo(dtype).tiny)
        return cls(angles, waves, places, leeway, units)


@kernel
def locate(centre: Centre, scoreboard: Scoreboard) -> None:
    """Bring the rest of the centre up to date with its angles."""
    angles, waves = centre.angles, centre.waves
    # Without fused multiply-adds, a move across the widest bounds would overflow.
    farthest = 0.5 * np.finfo(angles.dtype).max
    for k in range(0, angles.shape[1], LANES):
        phi, theta = within_half_turn(load(angles, (0, k))), within_half_turn(load(angles, (1, k)))
        sin_phi, cos_phi = sine_and_cosine(phi)
        sin_theta, cos_theta = sine_and_cosine(theta)
        store(angles, (0, k), phi)
        store(angles, (1, k), theta)
        for row, wave in enumerate((sin_phi, cos_phi, sin_theta, cos_theta)):
            store(waves, (row, k), wave)
        low, high = load(scoreboard.low, (k,)), load(scoreboard.high, (k,))
        scale = 2 * load(centre.units, (1, k))
        for chain, coordinate in enumerate((cos_phi * sin_theta, sin_phi * sin_theta, cos_theta)):
            at = place(coordinate, low, high)
            store(centre.places, (chain, k), at)
            store(centre.leeway, (chain, k), max(0.5 * low - 0.5 * at, -farthest) * scale)
            store(centre.leeway, (3 + chain, k), min(0.5 * high - 0.5 * at, farthest) * scale)


@inlined
def _axis(centre: Centre, chain: int, k: int) -> tuple:
    least, most = load(centre.leeway, (chain, k)), load(centre.leeway, (3 + chain, k))
    return load(centre.places, (chain, k)), load(centre.units, (0, k)), least, most


@inlined
def _write(out: NDArray, n: int, k: int, axes: tuple, waves: tuple, turn: tuple) -> None:
    """`turn` is the sine and versine of the turn in phi, then of that in theta."""
    sin_phi, cos_phi, sin_theta, cos_theta = waves
    around, around_loss, down, down_loss = turn
    sine_gain = cos_phi * around - sin_phi * around_loss
    cosine_loss = sin_phi * around + cos_phi * around_loss
    radius_gain = cos_theta * down - sin_theta * down_loss
    radius = sin_theta + radius_gain
    gains = (
        cos_phi * radius_gain - cosine_loss * radius,
        sin_phi * radius_gain + sine_gain * radius,
        -1 * sin_theta * down - cos_theta * down_loss,
    )
    for chain in range(3):
        at, unit, least, most = axes[chain]
        store(
            out, (chain * (len(out) // 3) + n, k), at + unit * min(max(gains[chain], least), most)
        )


@inlined
def _read_turn(turns: NDArray, n: int, k: int) -> tuple:
    return sine_and_versine(load(turns, (0, n, k))) + sine_and_versine(load(turns, (1, n, k)))


@kernel
def read_chains(
    centre: Centre, turns: NDArray, mirrored: bool, out: NDArray, first: int, end: int
) -> None:
    """Write the candidates of the chromosomes from `first`, which is even, in pairs.

    All the x chains come first, then the y and the z. If `mirrored`, a pair's turns are opposite.
    """
    rows = centre.waves
    for k in range(0, turns.shape[2], LANES):
        waves = load(rows, (0, k)), load(rows, (1, k)), load(rows, (2, k)), load(rows, (3, k))
        axes = _axis(centre, 0, k), _axis(centre, 1, k), _axis(centre, 2, k)
        for n in range(first, end, 2):
            turn = _read_turn(turns, n, k)
            _write(out, n, k, axes, waves, turn)
            if n + 1 == turns.shape[1]:
                break
            if mirrored:
                _write(out, n + 1, k, axes, waves, (-1 * turn[0], turn[1], -1 * turn[2], turn[3]))
            else:
                _write(out, n + 1, k, axes, waves, _read_turn(turns, n + 1, k))
