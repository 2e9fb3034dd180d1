"""The candidate for clean data: a wide member for each output that has little noise."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.wide import Shape, choose_shape, solve, through
from fastqnn_kernels.model.architecture import Architecture, Layer, Member, as_vector

from .plan import Plan
from .run import History

MOST_FEATURES, MOST_OUTPUTS = 30, 16
# The evidence costs the cube of its rows. The first few show whether more are worth it.
_FIRST_ROWS, _EVIDENCE_ROWS, _MOST_ROWS = 120, 300, 8000
# The share of the variance that so few rows leave of a smooth function.
_SMOOTH = 0.01


class Precise(NamedTuple):
    """Stands beside the walks in a contest."""

    trained: list[Member]
    #: For the scored rows, in scaled units.
    outputs: NDArray
    losses: list[float]
    alpha: float
    stop_reason: str = "path_end"
    #: Its large weights cancel, which float32 could not follow.
    dtype: np.dtype = np.dtype(np.float64)

    @property
    def history(self) -> History:
        record = {"error": self.losses, "alpha": [self.alpha], "validation_loss": self.losses}
        return {name: np.array(values) for name, values in record.items()}

    def members(self, may_train: bool) -> list[Member]:
        return [member.times(len(self.trained)) for member in self.trained]


def _spanning(values: NDArray) -> tuple[NDArray, NDArray]:
    """The offsets and scales that bring the columns to [-1, 1]."""
    low, high = values.min(axis=0), values.max(axis=0)
    return (low + high) / 2, np.where(high > low, (high - low) / 2, 1)


def _member(layers: list[Layer], inputs: tuple, output: NDArray, like: Architecture) -> Member:
    """For the features as they stand. `output` has a factor and a shift for each output."""
    (offset, scale), (first, *others, last) = inputs, layers
    first = Layer(first.weights / scale, first.bias - first.weights @ (offset / scale))
    hidden = [
        Layer(weights / like.slope, bias / like.slope, np.zeros((len(bias), like.n_levels)))
        for weights, bias, _ in (first, *others)
    ]
    last = Layer(output[0, :, None] * last.weights, output[0] * last.bias + output[1])
    shape = like._replace(widths=tuple(len(layer.bias) for layer in hidden))
    return Member(shape, as_vector([*hidden, last]))


def fit_precisely(
    plan: Plan, training: NDArray, scored: NDArray, best: NDArray, rng: np.random.Generator
) -> Precise | None:
    """`best` has each output's least held-out loss so far; NaN if it is not to be tried."""
    problem, (X, targets, weights) = plan.problem, plan.samples
    assert problem.encoders is not None
    encoder = problem.encoders[0]

    def features(rows: NDArray) -> NDArray:
        return encoder.features((X[rows] - problem.inputs.offset) / problem.inputs.scale)

    targets = (targets - problem.outputs.offset) / problem.outputs.scale
    rows = rng.permutation(training)[:_MOST_ROWS]
    # Rows with the same inputs are left out together.
    U, firsts, setting = np.unique(features(rows), True, True, axis=0)
    order, sizes = firsts.argsort(), np.bincount(setting, weights[rows])
    inputs, outputs = _spanning(U), np.zeros((len(scored), targets.shape[1]))
    U, place_of = (U - inputs[0]) / inputs[1], np.full(len(X), -1)
    place_of[rows], members, ridges = setting, [], []
    n_chosen = 2 * U.shape[1] + 3
    for m in np.flatnonzero(best == best) if len(U) > n_chosen else ():
        y = np.bincount(setting, weights[rows] * targets[rows, m]) / sizes
        middle, reach = _spanning(y)
        y, some = (y - middle) / reach, order[:_FIRST_ROWS]
        misfit, missed, shape = choose_shape(U[some], y[some], Shape.first(U.shape[1]))
        if len(U) > _FIRST_ROWS and missed * reach**2 > max(_SMOOTH, best[m] * 600 / len(U)):
            continue
        if missed * reach**2 < _SMOOTH:
            second = choose_shape(U[some], y[some], shape.loosened())
            shape = second[2] if second[0] < misfit else shape
        if len(U) > _FIRST_ROWS:
            shape = choose_shape(U[order[:_EVIDENCE_ROWS]], y[order[:_EVIDENCE_ROWS]], shape)[2]
        layers, left_out, ridge = solve(U, y, sizes, shape, rng)
        # The shape was chosen on these rows too, which flatters them.
        left_out = y + (left_out - y) * len(U) / (len(U) - n_chosen)
        is_new = place_of[scored] < 0
        found, h = left_out[place_of[scored]], np.empty((0, U.shape[1]))
        if is_new.any():
            h = (features(scored[is_new]) - inputs[0]) / inputs[1]
        found[is_new] = through(layers[:-1], h) @ layers[-1].weights[0] + layers[-1].bias
        outputs[:, m] = found * reach + middle
        output = np.outer([reach, middle], np.arange(len(best)) == m)
        members.append(_member(layers, inputs, output, problem.architecture))
        ridges.append(ridge)
    loss = float(((outputs - targets[scored]) ** 2).sum(axis=1).mean())
    return Precise(members, outputs, [loss], min(ridges)) if members else None
