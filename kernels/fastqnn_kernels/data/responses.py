"""Any loss as weighted least squares about the present outputs, as in Fisher scoring."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..settings import Curvature, Loss
from .blend import derivatives

# In scaled units. Further than this, the parabola no longer stands for the loss.
_LONGEST_MOVE = 4.0


def curvatures_at(loss: Loss, outputs: NDArray) -> NDArray:
    """For each row, a bound on the loss's curvature in any direction."""
    if loss.curvature == Curvature.SOFTMAX:
        chances = softmax(outputs, axis=1)
        # A sure row would otherwise be free to drift until it is wrong.
        return np.maximum(2 * (chances * (1 - chances)).max(axis=1), 0.01)
    if loss.kernel == "PoissonLoss":
        return np.exp(np.minimum(loss.scales * outputs, 50)).max(axis=1)
    return np.ones(len(outputs))


def working_moves(loss: Loss, outputs: NDArray, targets: NDArray) -> tuple[NDArray, NDArray]:
    """The move that each linear output asks for (K, M), and each row's curvature (K,)."""
    slopes, curvatures = (
        derivatives(loss, outputs, targets, outputs[None])[0],
        curvatures_at(loss, outputs),
    )
    if loss.curvature == Curvature.SOFTMAX or loss.kernel == "PoissonLoss":
        curvatures = np.maximum(curvatures, np.abs(slopes).max(axis=1) / _LONGEST_MOVE) + 1e-30
        return -slopes / curvatures[:, None], curvatures
    # A few wild targets are clipped, but a shift of them all is not.
    limit = (
        max(_LONGEST_MOVE, 20 * np.median(np.abs(slopes)))
        if np.abs(slopes).max() > _LONGEST_MOVE
        else np.inf
    )
    return -np.clip(slopes, -limit, limit), curvatures


def blurred(rows: NDArray, others: NDArray, rng: np.random.Generator) -> NDArray:
    """Rows like these, each put together cell by cell from its nearest neighbours."""
    pool = np.concatenate([rows, others])
    with np.errstate(all="ignore"):
        known = np.nan_to_num(
            pool - np.nan_to_num(np.fmin.reduce(pool)).astype(float), posinf=1e300
        )
        points = known / np.maximum(known.max(axis=0), 1e-300)
    distances = (points * points).sum(axis=1) - 2 * points[: len(rows)] @ points.T
    np.fill_diagonal(distances, np.inf)
    count = max(1, min(4, len(pool) - 1))
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    # Taking the neighbours in turn keeps any one of them from giving a whole row.
    turns = rng.permuted(np.tile(np.arange(pool.shape[1]) % count, (len(rows), 1)), axis=1)
    return np.take_along_axis(pool, np.take_along_axis(nearest, turns, 1), 0)
