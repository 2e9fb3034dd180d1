"""The errors that new rows would have, for a network that no rows were held out from."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.calibration import MOST_ROWS, Errors, calibrate, left_out_residuals
from fastqnn_kernels.data.samples import Samples
from fastqnn_kernels.model.spread import Spread

from .._model.network import Network
from .._support.threads import single_threaded_blas
from .problem import Problem

# Limits on the Jacobian: its values, and its shorter side.
_MOST_VALUES, _MOST_ORDER = 4_000_000, 1000
# With this many residuals for each parameter, no row has a say in its own prediction.
_AMPLE = 25
_MOST_MEMBERS = 3
# A small run takes less time than its error bars, so they wait until they are first wanted.
_WAITING_VALUES = 100_000


def _spaced(rows: NDArray, most: int) -> NDArray:
    return rows[:: -(-len(rows) // max(1, most))]


def errors_on(network: Network, samples: Samples) -> Errors:
    rows = _spaced(samples.counted_rows(), MOST_ROWS)
    means = network(samples.X[rows].astype(np.float64), n_jobs=1)
    return Errors(rows, means, samples.targets[rows] - means)


def held_out_errors(network: Network, samples: Samples, rows: NDArray, outputs: NDArray) -> Errors:
    means = outputs * network.output_scale + network.output_offset
    means = np.exp(means) if network.output_activation == "exp" else means
    return Errors(rows, means, samples.targets[rows] - means)


def _left_out(member: Network, samples: Samples, alpha: float) -> NDArray:
    member = member._changed(dtype=np.float64)
    means, problem = member(samples.X, n_jobs=1), Problem.of(member, member.n_levels > 1)
    shape, parameters = member.architecture, member.parameters
    evaluator = problem.evaluator(problem.pack(samples)[0], 1, cached=False)
    jacobian = problem.kernels.explicit_jacobian(evaluator, parameters)
    rates = means / np.exp(member.output_offset) if member.output_activation == "exp" else 1.0
    roots = np.sqrt(samples.weights[:, None] * rates) * np.ones(shape.n_outputs)
    units = member.output_scale * (means if member.output_activation == "exp" else 1) / roots
    jacobian *= roots[:, :, None]
    parameters[shape.n_weights :] = 0
    residuals = ((samples.targets - means) / units).ravel()
    found = left_out_residuals(
        jacobian.reshape(len(residuals), -1), residuals, parameters[: jacobian.shape[2]], alpha
    )
    return found.reshape(means.shape) * units


def leave_one_out(network: Network, samples: Samples, alpha: float) -> Errors:
    found, members = errors_on(network, samples), network.members[:_MOST_MEMBERS]
    n_rows, M = np.count_nonzero(samples.weights), network.n_outputs
    size = members[0].architecture.n_parameters
    # What least squares would give. Effective parameters are never more than these.
    most = 1 / (1 - size / (n_rows * M)) if size < n_rows * M else np.inf
    if n_rows * M > _AMPLE * size:
        return found._replace(errors=found.errors * most)
    most_residuals = min(_MOST_VALUES // size, _MOST_ORDER if size > _MOST_ORDER else MOST_ROWS)
    places = _spaced(np.arange(len(found.rows)), max(8, most_residuals // M))
    some, share = Samples(*(a[found.rows[places]] for a in samples)), len(places) / n_rows
    errors = np.mean([_left_out(member, some, alpha * share) for member in members], axis=0)
    if share == 1:
        return found._replace(errors=errors)
    growth = np.abs(errors).mean(axis=0) / (np.abs(found.errors[places]).mean(axis=0) + 1e-300)
    growth = 1 + np.maximum(growth - 1, 0) * (share if size < n_rows * M else 1)
    return found._replace(errors=found.errors * np.minimum(growth, most))


def _spread(network: Network, samples: Samples, alpha: float | None, is_number: NDArray) -> Spread:
    with single_threaded_blas():
        found = errors_on(network, samples)
        if alpha is not None:
            errors = leave_one_out(network, samples, alpha).errors
            kept = np.minimum(np.abs(found.errors).mean() / (np.abs(errors).mean() + 1e-300), 1)
            # The rows also chose where the network is made linear. That matters neither where
            # they have no say in their own predictions, nor where they have all of it.
            found = found._replace(errors=errors * (1 + 1.3 * kept * (1 - kept)))
        return calibrate(samples, found, is_number, network.n_inputs)


def spread_of_run(
    network: Network, samples: Samples, alpha: float | None, is_number: NDArray
) -> Spread | Callable[[], Spread]:
    """`alpha` is None for rows that were held out."""
    if samples.X.size > _WAITING_VALUES:
        return _spread(network, samples, alpha, is_number)
    return partial(_spread, network, Samples(*map(np.array, samples)), alpha, is_number)
