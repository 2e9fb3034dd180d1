"""The curves that the Bloch paper defines by formula, and a reader for files of curves."""

import numpy as np
from numpy.typing import NDArray

from ._io.curves import Curves, read_curves

__all__ = ["Curves", "make_trig_patterns", "read_curves"]


def make_trig_patterns(n_points: int = 1024) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The six two-channel curves of Li, Cheng and Zeng (2009), (6, 2, n_points), and their targets.

    Samples are taken at the middles of `n_points` equal cells of [0, 1].
    """
    if n_points < 1:
        raise ValueError(f"n_points must be at least 1, got {n_points}.")
    angle = np.pi * ((np.arange(n_points) + 0.5) / n_points - np.array([[0.1], [0.15], [0.2]]))
    first = np.stack([np.sin(2 * angle), np.cos(2 * angle)], axis=1)
    second = np.stack([1.5 * np.sin(2.2 * angle), 0.5 * np.cos(1.8 * angle)], axis=1)
    return np.concatenate([first, second]), np.repeat([0.5, 1.0], 3)
