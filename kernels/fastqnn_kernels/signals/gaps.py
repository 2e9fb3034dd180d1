"""Gaps in curves."""

import numpy as np
from numpy.typing import NDArray


def bridge_gaps(
    curves: NDArray, grids: NDArray | None, cases: NDArray, channels: NDArray
) -> NDArray:
    """Straight lines across the gaps; the first and last values carry on to the ends."""
    grids = np.broadcast_to(np.arange(curves.shape[1]) if grids is None else grids, curves.shape)
    bridged = np.empty(curves.shape)
    for n, (curve, grid) in enumerate(zip(curves, grids, strict=True)):
        known = ~np.isnan(curve)
        if np.isinf(curve).any() or not known.any():
            fault = "contains infinity" if known.any() else "is all gaps (NaN)"
            raise ValueError(f"Channel {channels[n]} of case {cases[n]} {fault}.")
        bridged[n] = np.interp(grid, grid[known], curve[known])
    return bridged
