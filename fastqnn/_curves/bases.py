"""Orthonormal functions on [0, 1]. Each table is (times, terms)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

Table = Callable[[NDArray, int], NDArray]


class Basis(NamedTuple):
    values: Table
    #: Antiderivatives, each with any constant.
    integrals: Table


def _walsh_cells(n_terms: int) -> NDArray:
    """Signs on 2^m equal cells. The Gray code of l selects the square waves in function l."""
    n_bits = (n_terms - 1).bit_length()
    gray = np.arange(n_terms) ^ (np.arange(n_terms) >> 1)
    signs = np.ones((1, n_terms), np.int8)
    for bit in reversed(range(n_bits)):
        signs = np.concatenate([signs, np.where(gray >> bit & 1, -signs, signs)])
    return signs


def _cell_of(t: NDArray, n_cells: int) -> NDArray:
    return np.minimum((t * n_cells).astype(np.intp), n_cells - 1)


def _walsh(t: NDArray, n_terms: int) -> NDArray:
    signs = _walsh_cells(n_terms)
    return signs[_cell_of(t, len(signs))].astype(np.float64)


def _walsh_integrals(t: NDArray, n_terms: int) -> NDArray:
    signs = _walsh_cells(n_terms)
    cell = _cell_of(t, len(signs))
    past_cell_end = (t * len(signs) - cell - 1)[:, None]
    return (signs.cumsum(axis=0, dtype=np.int32)[cell] + past_cell_end * signs[cell]) / len(signs)


def _waves(rates_and_phases: Callable[[NDArray], tuple[NDArray, NDArray | float]]) -> Basis:
    """The constant 1, then sqrt(2) cos(rate t - phase) for terms 1, 2, ..."""

    def values(t: NDArray, n_terms: int) -> NDArray:
        rates, phases = rates_and_phases(np.arange(1, n_terms))
        return np.column_stack([np.ones(len(t)), np.sqrt(2) * np.cos(t[:, None] * rates - phases)])

    def integrals(t: NDArray, n_terms: int) -> NDArray:
        rates, phases = rates_and_phases(np.arange(1, n_terms))
        return np.column_stack([t, np.sqrt(2) / rates * np.sin(t[:, None] * rates - phases)])

    return Basis(values, integrals)


def _legendre(t: NDArray, n_terms: int) -> NDArray:
    return legvander(2 * t - 1, n_terms - 1) * np.sqrt(2 * np.arange(n_terms) + 1)


def _legendre_integrals(t: NDArray, n_terms: int) -> NDArray:
    polynomials = legvander(2 * t - 1, n_terms)
    higher = (polynomials[:, 2:] - polynomials[:, :-2]) / np.sqrt(8 * np.arange(1, n_terms) + 4)
    return np.column_stack([t, higher])


BASES = {
    "walsh": Basis(_walsh, _walsh_integrals),
    "fourier": _waves(lambda term: (2 * np.pi * ((term + 1) // 2), np.pi / 2 * (term % 2))),
    "cosine": _waves(lambda term: (np.pi * term, 0.0)),
    "legendre": Basis(_legendre, _legendre_integrals),
}
