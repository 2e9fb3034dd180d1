"""Fits a `Spread` to the errors on rows that a model has not learned from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from ..model.encoder import Feature, as_encoder
from ..model.spread import SCORES, Spread
from .features import ordinary_range
from .samples import Samples, Scaling

MOST_ROWS = 12_000
_MOST_COLUMNS, _MOST_ROUNDS = 24, 6
_MOST_CENTRES, _MOST_INPUTS_FOR_CENTRES = 32, 16


class Errors(NamedTuple):
    """Some rows, their predictions (K, M), and how far above those a new target would lie."""

    rows: NDArray[np.intp]
    means: NDArray
    errors: NDArray


def _box(X: NDArray, whole: NDArray) -> tuple[NDArray, NDArray]:
    """Each column's low end and range, with the margin that a new row usually stays within."""
    ordered = np.sort(X.T, axis=1)
    low, high = ordinary_range(ordered)
    n_wild = np.count_nonzero((ordered < low[:, None]) | (ordered > high[:, None]), axis=1)
    is_stray = (n_wild > 0) & (n_wild <= 1 + len(X) // 200)
    low = np.nan_to_num(np.where(is_stray, low, np.fmin.reduce(whole)))
    high = np.nan_to_num(np.where(is_stray, high, np.fmax.reduce(whole)))
    ranges = 2 * np.minimum(high / 2 - low / 2, 1e300)
    gaps = np.nan_to_num(np.diff(ordered[:, :2], axis=1).sum(axis=1) / np.maximum(ranges, 1e-300))
    margin = min(np.median(gaps), 0.5) * np.log(8 + 8 * X.shape[1] / len(X))
    return low - margin * ranges, ranges * (1 + 2 * margin)


def _cover(points: NDArray) -> tuple[NDArray, float]:
    """Centres that leave no point far off, and a radius that amply holds all the points."""
    distances, nearest = np.full(len(points), np.inf), np.zeros(len(points), np.intp)
    for n in range(min(_MOST_CENTRES, 1 + len(points) // 8)):
        offsets = points - points[distances.argmax()]
        squares = np.einsum("ka,ka->k", offsets, offsets)
        nearest[squares < distances] = n
        distances = np.minimum(distances, squares)
    sizes = np.bincount(nearest)
    centres = np.transpose([np.bincount(nearest, column) / sizes for column in points.T])
    return centres, 1.3 * np.linalg.norm(points - centres[nearest], axis=1).max()


class _Line:
    """A broken line through a column's quantiles, with a height of its own for gaps."""

    def __init__(self, values: NDArray, weights: NDArray, n_knots: int) -> None:
        known = np.sort(values[values == values]) if (values == values).any() else np.zeros(1)
        shares = ndtr(np.linspace(-2.5, 2.5, n_knots))
        knots = np.unique(known[(shares * (len(known) - 1)).round().astype(int)].round(12))
        self.knots, n = knots, len(knots)
        places = np.nan_to_num(np.interp(values, knots, np.arange(n)), nan=n)
        self.lefts = places.astype(np.intp)
        self.shares, self.weights, self.heights = places - self.lefts, weights, np.zeros(n + 2)
        between = np.bincount(self.lefts, weights * self.shares * (1 - self.shares), n + 1)
        # Neighbouring heights are drawn together, and all of them faintly to zero.
        ties = 12.0 * (np.arange(n + 1) < n - 1) - between
        self.prior = np.diag(np.r_[ties + between, 0] + np.r_[0, ties + between] + 2.0)
        self.prior -= np.diag(ties + between, 1) + np.diag(ties + between, -1)
        gram = np.diag(self._sums(1.0) - np.r_[between, 0] - np.r_[0, between])
        self.inverse = np.linalg.inv(gram + np.diag(between, 1) + np.diag(between, -1) + self.prior)

    def _sums(self, values: NDArray | float) -> NDArray:
        weighted, size = self.weights * values, len(self.heights)
        right = np.bincount(self.lefts, weighted * self.shares, size)
        return np.bincount(self.lefts, weighted, size) - right + np.r_[0, right[:-1]]

    def gain(self, excess: NDArray) -> float:
        sums = self._sums(excess)
        return sums @ self.inverse @ sums

    def move(self, excess: NDArray) -> NDArray:
        """A step of Fisher scoring. Returns the change at each row."""
        step = self.inverse @ (self._sums(excess) - self.prior @ self.heights)
        self.heights += (step := np.log1p(np.maximum(step, -0.8)))
        return step[self.lefts] + self.shares * np.diff(step)[self.lefts]

    def feature(self, column: int) -> Feature:
        knots, heights = self.knots, self.heights[: len(self.knots)]
        ramps = np.column_stack([knots[:-1], knots[1:], np.diff(heights) / np.diff(knots)])
        return Feature(column, np.interp(0, knots, heights), ramps, fill=self.heights[-2])


def _noise_shape(lines: dict[int, _Line], sizes: NDArray, weights: NDArray) -> tuple[list, NDArray]:
    """The lines whose sum is the logarithm of the errors' mean size, and that sum at each row."""
    logs = np.zeros(len(sizes))
    chosen: list[int] = []

    def excess() -> NDArray:
        ratios = sizes * np.exp(-logs)
        ratios = np.minimum(ratios * (weights.sum() / (weights @ ratios)), 8)
        return ratios - weights @ ratios / weights.sum()

    evidence = 8 + 2 * np.log(len(lines))
    for _ in range(_MOST_ROUNDS):
        left = excess()
        least = evidence * (weights @ left**2 / weights.sum())
        gains = {a: line.gain(left) for a, line in lines.items() if a not in chosen}
        best = [a for a in sorted(gains, key=gains.__getitem__)[:-4:-1] if gains[a] > least]
        for a in [*best, *chosen]:
            left = excess()
            if a in chosen or (len(chosen) < _MOST_COLUMNS and lines[a].gain(left) > least):
                logs += lines[a].move(left)
                chosen += [a] * (a not in chosen)
        if not chosen:
            break
    return [lines[a].feature(a) for a in chosen], logs


def _quantiles(scores: NDArray, weights: NDArray) -> NDArray:
    """A new error falls between any two of these as often as between any others."""
    order = np.argsort(scores)
    ends = np.cumsum(weights[order])
    places = ndtri((ends - weights[order] / 2 + 0.5) / (ends[-1] + 1))
    beyond = np.maximum(SCORES - places[-1], 0) + np.minimum(SCORES - places[0], 0)
    # Beyond the rows, tails are taken to be fatter than a normal distribution's.
    return np.interp(SCORES, places, scores[order]) + beyond * (1 + np.abs(beyond))


def calibrate(samples: Samples, found: Errors, is_number: NDArray, n_inputs: int) -> Spread:
    """It goes by the first of the `n_inputs`: those that `is_number` covers."""
    samples = samples._replace(X=samples.X[:, : len(is_number)])
    X, weights = samples.X[found.rows].astype(np.float64), samples.weights[found.rows]
    counted = samples.X if samples.weights.all() else samples.X[samples.weights > 0]
    weights = weights * (weights.sum() / (weights @ weights))
    (d, M), ends = (
        (X.shape[1], found.means.shape[1]),
        (_box(X, counted), _box(found.means, found.means)),
    )
    lows, ranges = map(np.concatenate, zip(*ends, strict=True))
    varies = ranges > np.maximum(1e-6 * np.abs(lows), 1e-290)
    ranges, is_bounded = np.where(varies, ranges, 1), is_number & varies[:d]
    with np.errstate(over="ignore"):
        v = np.clip((np.column_stack([X, found.means]) - lows) / ranges, -1e6, 1e6)
    centres, radius = np.empty((0, n_inputs)), 0.0
    if d == n_inputs <= _MOST_INPUTS_FOR_CENTRES:
        points = np.nan_to_num((v[:: 1 + len(v) // 3000, :d] - 0.5) * is_bounded)
        centres, radius = _cover(
            points[np.abs(points).max(axis=1) <= max(0.51, np.abs(points).max(axis=1).min())]
        )
    mean, units, is_varied = Scaling.measure(samples.targets[found.rows], weights, "standard")
    units = np.where(is_varied, units, 1e-9 * np.maximum(np.abs(mean), 1))
    # In a very wide table no input's effect on the noise stands out from luck.
    columns = np.flatnonzero(varies[:d] & (d <= len(X) / 5)).tolist()
    lines = {a: _Line(v[:, a], weights, 9) for a in columns}
    features, outputs, quantiles = [], [], []
    for m, errors in enumerate((found.errors / units).T):
        for line in lines.values():
            line.heights[:] = 0
        own = lines | {n_inputs + m: _Line(v[:, d + m], weights, 15)}
        shape, logs = _noise_shape(own, np.abs(errors) + 1e-15, weights)
        scores = errors * np.exp(-logs)
        size = np.sqrt(weights @ scores**2 / weights.sum()) + 1e-15
        features += [*shape, Feature(n_inputs + m, np.log(size))]
        outputs += [m] * (len(shape) + 1)
        quantiles.append(_quantiles(scores / size, weights))
    encoder, others = as_encoder(features, np.ones(n_inputs + M, bool)), [d] * (n_inputs - d)
    lows, ranges, is_bounded = (
        np.insert(lows, others, 0),
        np.insert(ranges, others, 1),
        np.pad(is_bounded, (0, len(others))),
    )
    return Spread(
        lows, ranges, encoder, np.array(outputs), is_bounded, centres, float(radius), units,
        np.array(quantiles),
    )  # fmt: skip


def left_out_residuals(
    jacobian: NDArray, residuals: NDArray, parameters: NDArray, least_ridge: float
) -> NDArray:
    """Each residual as it would be had its row been left out, for the network made linear.

    The rows come weighted. A run that ended early counts as a ridge that leaves the same error.
    """
    if is_tall := len(jacobian) > jacobian.shape[1]:
        squares, vectors = np.linalg.eigh(jacobian.T @ jacobian)
        is_kept = squares > 1e-15 * squares[-1]
        squares, basis = (
            squares[is_kept],
            jacobian @ (vectors[:, is_kept] / np.sqrt(squares[is_kept])),
        )
    else:
        squares, basis = np.linalg.eigh(jacobian @ jacobian.T)
    targets, top = residuals + jacobian @ parameters, squares.max(initial=1e-100)
    along = basis.T @ targets
    outside = (targets - basis @ along) * is_tall
    ridges = np.geomspace(max(least_ridge, 1e-14 * top), max(least_ridge, 10 * top), 64)[:, None]
    left = ridges / (np.maximum(squares, 0) + ridges)
    is_closer = (left * left) @ along**2 + outside @ outside <= residuals @ residuals
    left = left[max(np.count_nonzero(is_closer) - 1, 0)]
    free = (basis * basis) @ left + np.maximum(1 - (basis * basis).sum(axis=1), 0) * is_tall
    return (residuals if is_closer[1] else outside + basis @ (left * along)) / np.maximum(
        free, 1e-15
    )
