"""Ridge regression on thousands of inputs, with each row's prediction when it is held out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, eigh, get_blas_funcs

#: Beyond this many rows, the matrix is over the inputs.
MOST_DUAL_ROWS = 1500
_BLOCK_ROWS, _MOST_HELD_OUT = 2048, 3000


class Ridge(NamedTuple):
    #: (M, inputs), for the inputs as they are given.
    weights: NDArray
    bias: NDArray
    #: (K, M); NaN for a row that was never held out.
    held_out: NDArray
    #: For each unit of the inputs' summed variance.
    penalty: float


def _gram(rows: NDArray, is_dual: bool) -> NDArray:
    """Its upper triangle."""
    return get_blas_funcs("syrk", (rows,))(1, rows.T, trans=is_dual).astype(np.float64)


def _dual(
    Z: NDArray,
    targets: NDArray,
    roots: NDArray,
    folds: list[NDArray] | None,
    least: float,
    is_joint: bool,
) -> tuple:
    gram = _gram(Z, True)
    size = gram.trace() / len(Z) + 1e-300
    # One more input, far larger than the rest, stands for the bias, which has no penalty.
    squares, basis = eigh(
        gram / size + 100 * np.outer(roots, roots), lower=False, driver="evd", check_finite=False
    )
    penalties = np.geomspace(least, 10 * len(Z), 25)
    inverses, along = 1 / (np.maximum(squares, 0) + penalties[:, None]), basis.T @ targets
    solved = basis @ (inverses[:, :, None] * along)
    if folds is None:
        missed = solved / (inverses @ (basis * basis).T)[:, :, None]
    else:
        missed = np.full(solved.shape, np.nan)
        for rows in folds:
            blocks = (basis[rows] * inverses[:, None]) @ basis[rows].T
            missed[:, rows] = np.linalg.solve(blocks, solved[:, rows])
    losses, outputs = np.nansum(missed**2, axis=1), np.arange(targets.shape[1])
    best = (losses.sum(axis=1, keepdims=True) if is_joint else losses).argmin(axis=0)
    weights = (solved[best, :, outputs] / size).astype(Z.dtype) @ Z
    return weights, missed[best, :, outputs].T, penalties[best].min() / len(Z)


def _primal(centred: "_Centred", targets: NDArray, held: NDArray, least: float) -> tuple:
    def sums(rows: NDArray) -> tuple[NDArray, NDArray]:
        gram, products = 0.0, 0.0
        for some in np.array_split(rows, 1 + len(rows) // _BLOCK_ROWS):
            Z = centred.rows(some)
            gram, products = gram + _gram(Z, False), products + Z.T @ targets[some].astype(Z.dtype)
        return np.asarray(gram), np.asarray(products)

    def solve(gram: NDArray, products: NDArray, penalty: float) -> NDArray:
        matrix = gram.copy(order="F")
        matrix.flat[:: len(gram) + 1] += penalty * gram.trace() + 1e-300
        return cho_solve(cho_factor(matrix, overwrite_a=True, check_finite=False), products)

    gram, products = sums(np.setdiff1d(np.arange(len(targets)), held))
    Z, missed, best, penalty = centred.rows(held), np.full(targets.shape, np.nan), np.inf, 0.0
    for tried in np.geomspace(1e-2, least / 100, 5):
        errors = targets[held] - Z @ solve(gram, products, tried).astype(Z.dtype)
        if (errors**2).sum() > best:
            break
        missed[held], best, penalty = errors, (errors**2).sum(), tried
    more = sums(held)
    return solve(gram + more[0], products + more[1], penalty).T, missed, penalty


class _Centred(NamedTuple):
    X: NDArray
    means: NDArray
    factors: NDArray
    roots: NDArray

    def rows(self, chosen: NDArray | slice) -> NDArray:
        Z = self.X[chosen] - self.means
        Z *= self.factors
        if not (self.roots == 1).all():
            Z *= self.roots[chosen, None].astype(Z.dtype)
        return Z


def fit_ridge(
    X: NDArray,
    factors: NDArray,
    targets: NDArray,
    weights: NDArray,
    folds: list[NDArray],
    is_independent: bool,
    is_joint: bool = True,
) -> Ridge:
    """The inputs are multiplied by `factors`. Independent rows are held out one at a time.

    Unless the outputs are joint, each may get a penalty of its own.
    """
    weights = weights / weights.mean()
    means = (weights / len(X)).astype(X.dtype) @ X
    centred, middle = (
        _Centred(X, means, factors.astype(X.dtype), np.sqrt(weights)),
        weights @ targets / len(X),
    )
    given, least = (
        (targets - middle) * centred.roots[:, None],
        1e-4 if X.dtype == np.float32 else 1e-9,
    )
    if len(X) <= MOST_DUAL_ROWS:
        found, missed, penalty = _dual(
            centred.rows(slice(None)),
            given,
            centred.roots,
            None if is_independent else folds,
            least,
            is_joint,
        )
    else:
        held = np.concatenate(folds[: max(1, min(2, _MOST_HELD_OUT // len(folds[0])))])
        found, missed, penalty = _primal(centred, given, held, least)
    found = found * factors
    return Ridge(found, middle - found @ means, targets - missed / centred.roots[:, None], penalty)
