"""A member for data with little or no noise: a wide layer of fixed random units, solved exactly.

Each input is first bent like a logarithm, and so is the target. The bends and
the inputs' gains are those of the greatest evidence under an endlessly wide layer, whose kernel is
an arcsine (Williams, 1997). Bending makes products of powers, as physics has them, nearly additive.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, lapack
from scipy.optimize import minimize

from ..model.architecture import Layer

# An input's logarithm is a sum of this many units, which a faint one passes on.
_BENDING_UNITS, _FAINT = 9, 0.05
# The output's unit is a logistic near this share of its height, where it is an exponential.
_FOOT = 0.01
# A fainter unit would leave too few digits for finite differences, and so would a weaker ridge.
_LEAST_BEND, _LEAST_RIDGE = 0.005, 1e-10
_MOST_EVALUATIONS = 120
# On the gains' logarithms, towards their mean. A gain that has vanished would never return.
_PULL = 0.2


class Shape(NamedTuple):
    """What the evidence chooses, for inputs and a target that span [-1, 1]."""

    log_gains: NDArray
    bends: NDArray
    log_bias: float
    output_bend: float
    log_ridge: float

    @classmethod
    def first(cls, n_inputs: int) -> "Shape":
        return cls(np.full(n_inputs, np.log(2 / n_inputs**0.5)), np.zeros(n_inputs), -0.5, 0, -9)

    def loosened(self) -> "Shape":
        """A second start. A search may settle on bends where larger gains would do better."""
        gains = np.minimum(self.log_gains + 1.5, 1)
        return self._replace(log_gains=gains, bends=0 * self.bends, output_bend=0.0, log_ridge=-14)

    @classmethod
    def of(cls, values: NDArray) -> "Shape":
        return cls(*values[:-3].reshape(2, -1), *values[-3:])  # type: ignore[call-arg]


def _not_zero(bends: NDArray | float, least: float) -> NDArray:
    return np.copysign(np.maximum(np.abs(bends), least), bends)


def _bent_inputs(U: NDArray, bends: NDArray) -> tuple[NDArray, NDArray]:
    """With a value of 0 and a slope of 1 in the middle; and their slopes over the bends."""
    bent = np.log1p(bends * U) / bends
    return bent, (U / (1 + bends * U) - bent) / bends


def _unbent_targets(y: NDArray, bend: NDArray | float) -> tuple[NDArray, NDArray, float, float]:
    """The logits and their slopes over the bend; the same for the log of their stretch."""
    q = 1 + bend * y
    rest = (1 - _FOOT * q) / (1 - _FOOT)
    z = np.log(q / rest) / bend
    slopes = (y / (q * rest * (1 - _FOOT)) - z) / bend
    return z, slopes, -np.log(q * rest).sum(), -(y / q - _FOOT * y / (1 - _FOOT * q)).sum()


def _misfit(values: NDArray, U: NDArray, y: NDArray) -> tuple[float, NDArray, float]:
    """Minus the log evidence a row, its gradient, and the mean square of left-out errors."""
    shape, n = Shape.of(values), len(U)
    gains, ridge = np.exp(shape.log_gains), np.exp(shape.log_ridge)
    bent, of_bends = _bent_inputs(U, _not_zero(shape.bends, 1e-4))
    z, of_bend, stretch, stretch_slope = _unbent_targets(y, _not_zero(shape.output_bend, 1e-4))
    inputs = np.column_stack([bent * gains, np.full(n, np.exp(shape.log_bias))])
    shrinks = 1 / np.sqrt(1 + (inputs * inputs).sum(axis=1, keepdims=True))
    directions = inputs * shrinks
    cosines = directions @ directions.T
    kernel = np.arcsin(cosines) + 1
    kernel.flat[:: n + 1] += ridge
    factor, failed = lapack.dpotrf(kernel, lower=True)
    if failed or not z.any():
        return 1e3, 0 * values, np.inf
    solved, inverse = lapack.dpotrs(factor, z, lower=True)[0], lapack.dpotri(factor, lower=True)[0]
    size = z @ solved / n
    of_kernel = inverse + inverse.T - np.outer(solved, solved / size)
    of_kernel.flat[:: n + 1] -= inverse.diagonal()
    pulls = (of_kernel / np.sqrt(1 - cosines * cosines)) @ directions
    pulls = (pulls - directions * (pulls * directions).sum(axis=1, keepdims=True)) * shrinks
    of_logs = (pulls * inputs).sum(axis=0)
    # A bend pays its square, so that it takes some evidence.
    strays = (shape.log_gains - shape.log_gains.mean()) * _PULL
    value = (
        strays @ strays / _PULL / 2
        + n / 2 * np.log(size)
        + np.log(factor.diagonal()).sum()
        - stretch
        + shape.bends @ shape.bends
    )
    gradient = np.r_[
        of_logs[:-1] + strays, (pulls[:, :-1] * of_bends).sum(axis=0) * gains + 2 * shape.bends,
        of_logs[-1], solved @ of_bend / size - stretch_slope, of_kernel.trace() * ridge / 2,
    ]  # fmt: skip
    return (
        value / n,
        gradient / n,
        np.mean((solved / inverse.diagonal()) ** 2) * np.exp(-2 * stretch / n),
    )


def choose_shape(U: NDArray, y: NDArray, start: Shape) -> tuple[float, float, Shape]:
    """Its misfit, the mean square of left-out errors, and the shape."""
    d = U.shape[1]
    limits = (
        [(-7, 3)] * d + [(-0.95, 0.95)] * d + [(-2, 2), (-0.95, 0.95), (np.log(_LEAST_RIDGE), 0)]
    )
    options = {"maxfun": _MOST_EVALUATIONS // (1 + len(U) // 150), "ftol": 1e-7, "maxcor": 30}
    values = minimize(
        lambda values: _misfit(values, U, y)[:2], np.hstack(start), jac=True, method="L-BFGS-B",
        bounds=limits, options=options,
    ).x  # fmt: skip
    value, _, missed = _misfit(values, U, y)
    return value, missed, Shape.of(values)


def _bending_layers(bends: NDArray) -> list[Layer]:
    """tanh(x / t), summed over a geometric run of t, is log x to many digits."""
    grid, rates, sums = np.cos(np.linspace(0, np.pi, 60)), [], []
    for bend in bends:
        own = np.geomspace(0.2 / (1 + abs(bend)), 3 / (1 - abs(bend)), _BENDING_UNITS)
        units = np.c_[np.tanh(np.outer(1 + bend * grid, own)), np.ones(len(grid))]
        wanted = np.arctanh(_FAINT * _bent_inputs(grid, bend)[0])
        even = np.r_[np.full(len(own), _FAINT * np.log(own[1] / own[0]) / bend), 0]
        sums.append(even + np.linalg.lstsq(units, wanted - units @ even, rcond=1e-7)[0])
        rates.append(own)
    first = block_diag(*(bend * own[:, None] for bend, own in zip(bends, rates, strict=True)))
    second = block_diag(*(own[:-1] for own in sums))
    return [Layer(first, np.ravel(rates)), Layer(second, np.array(sums)[:, -1])]


def through(hidden: list[Layer], values: NDArray) -> NDArray:
    for weights, bias, _ in hidden:
        values = np.tanh(values @ weights.T + bias)
    return values


def _ridge_fit(hidden: NDArray, z: NDArray, least: float) -> tuple[NDArray, NDArray, float]:
    """The weights, each row's residual when left out, and the ridge that makes those least."""
    if is_tall := len(hidden) > hidden.shape[1]:
        squares, vectors = np.linalg.eigh(hidden.T @ hidden)
        squares = np.maximum(squares, 1e-15 * squares[-1])
        basis = hidden @ (vectors / np.sqrt(squares))
    else:
        squares, basis = np.linalg.eigh(hidden @ hidden.T)
    ridges, along = least * 4.0 ** np.arange(8), basis.T @ z
    left = ridges / (np.maximum(squares, 0)[:, None] + ridges)
    residuals, free = basis @ (left * along[:, None]), (basis * basis) @ left
    if is_tall:
        residuals += (z - basis @ along)[:, None]
        free += np.maximum(1 - (basis * basis).sum(axis=1, keepdims=True), 0)
    best = np.abs(residuals / free).mean(axis=0).argmin()
    along = along * left[:, best] / ridges[best]
    weights = vectors @ (along * np.sqrt(squares)) if is_tall else hidden.T @ (basis @ along)
    return weights, residuals[:, best] / free[:, best], ridges[best]


def solve(
    U: NDArray, y: NDArray, weights: NDArray, shape: Shape, rng: np.random.Generator
) -> tuple[list[Layer], NDArray, float]:
    """Layers of plain tanh units, each row's prediction when it is left out, and the ridge."""
    n, d = U.shape
    bends, bend = _not_zero(shape.bends, _LEAST_BEND / 10), shape.output_bend
    is_straight = abs(bend) < _LEAST_BEND
    width = int(np.clip(5 * n, 256, 1200))
    # These factors bring tanh nearest to the error function, whose units have that kernel.
    drawn, size = 0.85 * rng.normal(size=(width, d + 1)), np.sqrt(np.pi / 2 / width)
    mixing, bias = drawn[:, :-1] * np.exp(shape.log_gains), drawn[:, -1] * np.exp(shape.log_bias)
    layers = [*_bending_layers(bends), Layer(mixing / _FAINT, bias)]
    hidden = np.column_stack([size * through(layers, U), np.ones(n)])
    z, roots = y if is_straight else _unbent_targets(y, bend)[0], np.sqrt(weights / weights.mean())
    least = max(np.exp(shape.log_ridge) / 16, _LEAST_RIDGE)
    readout, missed, ridge = _ridge_fit(hidden * roots[:, None], z * roots, least)
    if is_straight:
        return [*layers, Layer(readout[None, :-1] * size, readout[-1:])], y - missed / roots, ridge
    foot, height = np.log(_FOOT / (1 - _FOOT)) / 2, 1 / (2 * _FOOT * bend)
    layers += [
        Layer(readout[None, :-1] * size * bend / 2, readout[-1:] * bend / 2 + foot),
        Layer(np.array([[height]]), np.array([height - 1 / bend])),
    ]
    return layers, height * (np.tanh(bend / 2 * (z - missed / roots) + foot) + 1) - 1 / bend, ridge
