"""Curves on an even grid."""

import numpy as np
from numpy.typing import NDArray


def resampled(curves: NDArray, grids: NDArray | None, length: int) -> NDArray:
    """(cases, channels, length) over [0, 1], by straight lines between the samples.

    `grids` has the samples' places in [0, 1], in one row or a row a case. None is even steps.
    """
    n = curves.shape[2]
    if grids is None and n == length:
        return curves
    grids = np.linspace(0, 1, n)[None] if grids is None else grids
    places = np.array([np.interp(np.linspace(0, 1, length), grid, np.arange(n)) for grid in grids])
    lefts = places.astype(np.intp)[:, None]
    left, right = (
        np.take_along_axis(curves, at, 2) for at in (lefts, np.minimum(lefts + 1, n - 1))
    )
    return left + (places[:, None] - lefts) * (right - left)


def cell_means(curves: NDArray, size: int) -> NDArray:
    """Of whole runs of `size` samples, (cases, channels * cells)."""
    whole = curves[:, :, : curves.shape[2] // size * size]
    return (whole if size == 1 else whole.reshape(len(curves), -1, size).mean(axis=2)).reshape(
        len(curves), -1
    )
