"""Orthonormal functions on [0, 1], as tables (times, terms). The kernels hold their integrals."""

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray


def _walsh_cells(n_terms: int) -> NDArray:
    """Signs on 2^m equal cells. The Gray code of l selects the square waves in function l."""
    n_bits = (n_terms - 1).bit_length()
    gray = np.arange(n_terms) ^ (np.arange(n_terms) >> 1)
    signs = np.ones((1, n_terms), np.int8)
    for bit in reversed(range(n_bits)):
        signs = np.concatenate([signs, np.where(gray >> bit & 1, -signs, signs)])
    return signs


def _walsh(t: NDArray, n_terms: int) -> NDArray:
    signs = _walsh_cells(n_terms)
    return signs[np.minimum((t * len(signs)).astype(np.intp), len(signs) - 1)].astype(np.float64)


def _waves(t: NDArray, rates: NDArray, phases: NDArray | float) -> NDArray:
    return np.column_stack([np.ones(len(t)), np.sqrt(2) * np.cos(t[:, None] * rates - phases)])


def _fourier(t: NDArray, n_terms: int) -> NDArray:
    terms = np.arange(1, n_terms)
    return _waves(t, 2 * np.pi * ((terms + 1) // 2), np.pi / 2 * (terms % 2))


def _cosine(t: NDArray, n_terms: int) -> NDArray:
    return _waves(t, np.pi * np.arange(1, n_terms), 0.0)


def _legendre(t: NDArray, n_terms: int) -> NDArray:
    return legvander(2 * t - 1, n_terms - 1) * np.sqrt(2 * np.arange(n_terms) + 1)


BASES = {"walsh": _walsh, "fourier": _fourier, "cosine": _cosine, "legendre": _legendre}
