"""Qubits on the Bloch sphere: the paper's rotation gate, and mutation.

A qubit is its two angles, so it cannot leave the sphere. Arrays are (chromosomes, variables).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .compiler import inlined, kernel
from .randomness import next_key, random_bits


@inlined
def _fold(phi: Any, theta: Any) -> tuple[Any, Any]:
    """The same point with 0 <= theta <= pi and 0 <= phi < 2 pi."""
    real = type(phi)
    half_turn, turn = real(np.pi), real(2 * np.pi)
    crossed = (theta < real(0)) | (theta > half_turn)
    theta = turn - theta if theta > half_turn else abs(theta)
    phi = phi + half_turn if crossed else phi
    return phi - turn * np.floor(phi * real(0.5 / np.pi)), theta


@kernel
def rotate(
    phi: NDArray,
    theta: NDArray,
    best_phi: NDArray,
    best_theta: NDArray,
    size: float,
    stream: NDArray,
) -> None:
    """Turn both angles of every qubit by `size` towards the best chromosome's qubit."""
    real = phi.dtype.type
    step, zero, half_turn = real(size), real(0), real(np.pi)
    for n in range(len(phi)):
        phis, thetas, key = phi[n], theta[n], next_key(stream)
        for k in range(len(phis)):
            bits = random_bits(key, k)
            # x0 y - x y0 is sin(theta0) sin(theta) sin(phi - phi0), and z falls as theta grows.
            gap = best_phi[k] - phis[k]
            gap -= real(2 * np.pi) * np.rint(gap * real(0.5 / np.pi))
            poles = (
                thetas[k] * best_theta[k] * (half_turn - thetas[k]) * (half_turn - best_theta[k])
            )
            around = gap * (half_turn - abs(gap)) * poles
            down = best_theta[k] - thetas[k]
            forwards = (around > zero) | ((around == zero) & (np.int32(bits) < 0))
            downwards = (down > zero) | ((down == zero) & (np.int16(bits) < 0))
            phis[k], thetas[k] = _fold(
                phis[k] + (step if forwards else -step), thetas[k] + (step if downwards else -step)
            )


@kernel
def mutate(turns: NDArray, centre: NDArray, chance: float, stream: NDArray) -> None:
    """Replace both angles of some qubits by pi / 2 less themselves. An angle is centre + turn."""
    for n in range(turns.shape[1]):
        key = next_key(stream)
        for k in range(turns.shape[2]):
            if random_bits(key, k) < chance * 2.0**32:
                phi, theta = centre[0, k] + turns[0, n, k], centre[1, k] + turns[1, n, k]
                phi, theta = _fold(np.pi / 2 - phi, np.pi / 2 - theta)
                turns[0, n, k], turns[1, n, k] = phi - centre[0, k], theta - centre[1, k]
