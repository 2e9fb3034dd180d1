"""How much to trust each of several fits, from their outputs on rows that they never saw."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar, nnls
from scipy.special import log_softmax, softmax

from ..settings import Curvature, Loss

# Of the fit that strays furthest from the constant.
_FAINTEST = 0.02


def derivatives(loss: Loss, outputs: NDArray, targets: NDArray, changes: NDArray) -> tuple:
    """Half the loss's slope, and its curvature times each change."""
    if loss.curvature == Curvature.SOFTMAX:
        chances = softmax(outputs, axis=1)
        centred = changes - np.einsum("ckm,km->ck", changes, chances)[:, :, None]
        return chances - targets, chances * centred
    if loss.kernel == "PoissonLoss":
        means, counts = (np.exp(np.minimum(loss.scales * v, 50)) for v in (outputs, targets))
        return (means - counts) / loss.scales, means * changes
    errors = outputs - targets
    pulls = 1.0 if loss.scales is None else loss.scales / np.maximum(np.abs(errors), loss.scales)
    return pulls * errors, pulls * changes


def deviances(loss: Loss, outputs: NDArray, targets: NDArray) -> NDArray:
    """For each row. For values, Pearson's are near enough."""
    if loss.curvature == Curvature.SOFTMAX:
        return -2 * (targets * log_softmax(outputs, axis=1)).sum(axis=1)
    slopes, curvatures = derivatives(loss, outputs, targets, np.ones((1, *outputs.shape)))
    return (slopes**2 / (curvatures[0] if loss.kernel == "PoissonLoss" else 1)).sum(axis=1)


def _trust(before: float, after: float, has_classes: bool, n_observations: float) -> float:
    """Near 1 only where the fall in deviance is far beyond luck, as in James and Stein's rule."""
    # Twice the logarithm of the likelihood ratio against the constant.
    gain = before - after if has_classes else np.log((before + 1e-300) / (after + 1e-300))
    # What noise reaches about once in a hundred fits. It has fatter tails among very few rows.
    lucky = (5 if has_classes else 7) * (1 + 8 / n_observations)
    return float(1 - (lucky / max(n_observations * gain, lucky)) ** 2)


def _cuts(by_row: NDArray) -> NDArray:
    """Each fit must beat the earlier one that it is most like by a standard error."""
    cuts = [np.linalg.norm(by_row[0]) / 2]
    for n in range(1, len(by_row)):
        errors = np.linalg.norm(by_row[:n] - by_row[n], axis=1)
        cuts.append(cuts[errors.argmin()] + errors.min())
    return np.array(cuts)


def _best_mix(
    loss: Loss, constant: NDArray, changes: NDArray, targets: NDArray, weights: NDArray,
    doubt: float,
) -> NDArray:  # fmt: skip
    found = np.zeros(len(changes))
    for _ in range(30):
        outputs = constant + np.tensordot(found, changes, 1)
        slopes, curved = derivatives(loss, outputs, targets, changes)
        by_row = np.einsum("ckm,km,k->ck", changes, slopes, weights)
        matrix = np.einsum("ckm,dkm->cd", changes * weights[:, None], curved)
        wanted = matrix @ found - by_row.sum(axis=1) - doubt * _cuts(by_row)
        values, vectors = np.linalg.eigh(matrix)
        roots = np.sqrt(np.maximum(values, 1e-12 * np.abs(values).max() + 1e-30))
        move = nnls(roots[:, None] * vectors.T, vectors.T @ wanted / roots)[0] - found
        # Far from the answer, a whole Newton step can overshoot.
        found = found + move / max(1, np.abs(move).sum())
        if np.abs(move).max() < 1e-3 or found.sum() > 2:
            break
    return found


def blend_weights(
    loss: Loss, constant: NDArray, outputs: NDArray, targets: NDArray, weights: NDArray,
    doubt: float, n_observations: float,
) -> NDArray:  # fmt: skip
    """The w >= 0 for which constant + sum of w (outputs - constant) does best, (fits,).

    `outputs` is (fits, rows, M), with the simpler fits first: between equals, they get it all.
    `doubt` multiplies the standard errors.
    """
    changes = outputs - constant
    if loss.curvature == Curvature.SOFTMAX:
        changes -= changes.mean(axis=2, keepdims=True)
    # A fit that is all but constant would take any weight for its rounding, and crowd others out.
    sizes, mix = np.einsum("ckm,ckm,k->c", changes, changes, weights), np.zeros(len(changes))
    counts = sizes >= _FAINTEST**2 * sizes.max()
    mix[counts] = _best_mix(loss, constant, changes[counts], targets, weights, doubt)
    if not mix.any():
        return mix
    mix /= mix.sum()
    change = np.tensordot(mix, changes, 1)
    size = _best_mix(loss, constant, change[None], targets, weights, 0)[0]
    before, after = (
        np.average(deviances(loss, constant + share * change, targets), weights=weights)
        for share in (0, size)
    )
    # Only mistakes can show that a fit is too timid: rows without one prove no certainty.
    size = min(size, 1 + min(1, n_observations * after / 50))
    return mix * size * _trust(before, after, loss.curvature == Curvature.SOFTMAX, n_observations)


def blend_outputs(
    loss: Loss, constant: NDArray, outputs: NDArray, targets: NDArray, *rest: Any
) -> NDArray:
    """`blend_weights` as (fits, M). Classes share their weights, and values each have their own."""
    found = np.empty((len(outputs), len(constant)))
    for own in [slice(None)] if loss.has_classes else np.arange(len(constant))[:, None]:
        part = loss._replace(scales=None if loss.scales is None else loss.scales[own])
        found[:, own] = blend_weights(
            part, constant[own], outputs[:, :, own], targets[:, own], *rest
        )[:, None]
    return found


def sharpness(scores: NDArray, targets: NDArray, weights: NDArray) -> float:
    """The factor that makes held-out scores the best log-odds. One row in all is taken as wrong."""
    doubt = 1 / (len(scores) + 2)
    softened = (1 - doubt) * targets + doubt / targets.shape[1]

    def loss(log_factor: float) -> float:
        return -weights @ (softened * log_softmax(np.exp(log_factor) * scores, axis=1)).sum(axis=1)

    return float(np.exp(minimize_scalar(loss, bounds=(-1, 5), options={"xatol": 0.02}).x))
