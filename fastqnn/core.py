"""The training kernels, for benchmarks and for loops of your own.

Each takes a `Network` and raw rows, and computes in the network's precision. Columns follow
`Network.parameters`, so a committee counts as one wide member; `network.members` has them apart.
Outputs and residuals are in scaled units, before `output_scale`.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_array

from fastqnn_kernels import dispatch
from fastqnn_kernels.data.losses import VALUE_LOSSES, Log, OneHotSquared, Squared
from fastqnn_kernels.data.samples import Samples
from fastqnn_kernels.dispatch import kernels_for
from fastqnn_kernels.steps.choice import outputs_factor_out

from ._estimators import checks
from ._fit.problem import Problem
from ._model.network import Network
from ._support.threads import count_threads, single_threaded_blas

__all__ = [
    "bloch_rotate",
    "cholesky_step",
    "forward",
    "instruction_set",
    "interval_gradient",
    "jacobian",
    "normal_equations",
]

#: The largest Jacobian or J'J that these functions will return.
MAX_RESULT_BYTES = 4e9


def instruction_set() -> str:
    """The build in use: "avx512", "avx2" or "portable". FASTQNN_SIMD forces one at import."""
    return dispatch.level


def _check_result_size(name: str, network: Network, n_rows: int, n_columns: int) -> None:
    size = n_rows * n_columns * network.dtype.itemsize
    if size > MAX_RESULT_BYTES:
        raise ValueError(
            f"{name} would be {n_rows:,} x {n_columns:,}, or {size / 1e9:,.1f} GB; the limit is "
            f"{MAX_RESULT_BYTES / 1e9:g} GB. Use a smaller network or block of rows."
        )


def _finite(array: Any, name: str, dimensions: tuple[int, ...]) -> NDArray:
    if not (checks.is_plain(array, dimensions) and checks.is_finite(array)):
        array = check_array(
            array, dtype=list(checks.FLOATS), ensure_2d=1 not in dimensions, input_name=name
        )
    if array.ndim not in dimensions:
        raise ValueError(f"{name} must have {dimensions[0]} dimension(s), got shape {array.shape}.")
    return checks.readable(array)


def _inputs(network: Network, X: ArrayLike) -> NDArray:
    if not isinstance(network, Network):
        raise TypeError(
            f"Expected a Network, such as model.network_; got {type(network).__name__}."
        )
    rows = _finite(X, "X", (2,))
    if rows.shape[1] != network.n_inputs:
        raise ValueError(f"X has {rows.shape[1]} columns, but the network has {network.n_inputs}.")
    return rows


def _class_numbers(network: Network, classes: ArrayLike, n_rows: int) -> NDArray[np.intp]:
    numbers, n_outputs = np.asarray(classes), network.n_outputs
    if not (
        numbers.shape == (n_rows,)
        and numbers.dtype.kind in "iu"
        and 0 <= numbers.min() <= numbers.max() < n_outputs
    ):
        raise ValueError(f"Expected {n_rows} class numbers, each from 0 to {n_outputs - 1}.")
    return numbers.astype(np.intp)


def _count_columns(network: Network, with_jumps: bool) -> int:
    return network.architecture.n_parameters if with_jumps else network.architecture.n_weights


def _evaluator(
    network: Network,
    samples: Samples,
    kind: type[Squared],
    with_jumps: bool,
    n_jobs: int | None,
    threshold: float | None = None,
) -> tuple[Problem, Any]:
    problem = Problem.of(network, with_jumps, kind)
    if threshold is not None:
        scales = np.full(network.n_outputs, threshold)
        problem = problem.with_goal(loss=problem.goal.loss._replace(scales=scales))
    return problem, problem.evaluator(problem.pack(samples)[0], count_threads(n_jobs), cached=False)


def forward(network: Network, X: ArrayLike, n_jobs: int | None = None) -> NDArray:
    """The outputs (K, M) in the targets' own units: `network(X)`."""
    return network(X, n_jobs=n_jobs)


def jacobian(network: Network, X: ArrayLike, *, with_jumps: bool = False) -> NDArray:
    """The derivatives of the linear outputs, (K M, P). Row k M + i is output i of sample k.

    `with_jumps` adds a column for each jump. Training never builds this matrix.
    """
    rows = _inputs(network, X)
    n_outputs = network.n_outputs
    _check_result_size("J", network, len(rows) * n_outputs, _count_columns(network, with_jumps))
    samples = Samples(rows, np.zeros((len(rows), n_outputs)), np.ones(len(rows)))
    problem, evaluator = _evaluator(network, samples, Squared, with_jumps, 1)
    result = problem.kernels.explicit_jacobian(evaluator, network.parameters)
    return result.reshape(-1, result.shape[2])


def normal_equations(
    network: Network,
    X: ArrayLike,
    targets: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    loss: str | None = None,
    threshold: float | None = None,
    with_jumps: bool = False,
    n_jobs: int | None = None,
) -> tuple[NDArray, NDArray[np.float64]]:
    """J'C J (P, P) and J'e (P,), without forming J.

    e and C are half the loss's slope and curvature over the linear outputs: under squared error,
    the outputs less the targets, and I. docs/method.md has the others.

    Parameters
    ----------
    targets : array (K, M), or (K,) for one output
        Class numbers (K,) under `loss="log"`.
    loss : "squared", "log", "huber" or "poisson"
        By default "poisson" for a network with exponential outputs, and otherwise "squared".
    threshold : float
        Huber's, in scaled units. The default is 2.
    """
    rows, n_columns = _inputs(network, X), _count_columns(network, with_jumps)
    _check_result_size("J'J", network, n_columns, n_columns)
    suitable = {
        name: kind
        for name, kind in {**VALUE_LOSSES, "log": Log}.items()
        if kind.output_activation == network.output_activation
    }
    if (kind := suitable.get(loss or next(iter(suitable)))) is None:
        raise ValueError(f"For this network, loss must be one of {[*suitable]}; got {loss!r}.")
    if threshold is not None and not (loss == "huber" and 0 < threshold < np.inf):
        raise ValueError(f"threshold is a positive number for loss='huber'; got {threshold!r}.")
    if kind.kernel.has_classes:
        values = _class_numbers(network, targets, len(rows))
    else:
        values = _finite(targets, "targets", (2, 1))
        values = values.reshape(len(values), -1)
        if values.shape != (wanted := (len(rows), network.n_outputs)):
            raise ValueError(f"targets must have shape {wanted}, got {values.shape}.")
        kind.check(values)
    samples = Samples(rows, values, checks.check_weights(sample_weight, rows))
    problem, evaluator = _evaluator(network, samples, kind, with_jumps, n_jobs, threshold)
    kernels = problem.kernels
    gram = (kernels.FactoredGram if outputs_factor_out(problem) else kernels.LayerGram)(evaluator)
    gradient = gram.update(network.parameters)
    return gram.to_array(), gradient


def cholesky_step(
    gram: ArrayLike, gradient: ArrayLike, damping: float, n_jobs: int | None = None
) -> NDArray:
    """Solve (gram + damping I) step = -gradient, in the matrix's precision.

    Only the upper triangle is read. Raises `numpy.linalg.LinAlgError` if the damped matrix is not
    positive definite; a larger damping then cures it.
    """
    matrix, vector = _finite(gram, "gram", (2,)), _finite(gradient, "gradient", (1,))
    if matrix.shape != (len(vector), len(vector)):
        raise ValueError(f"gram has shape {matrix.shape}, but gradient has length {len(vector)}.")
    if not 0 <= damping < np.inf:
        raise ValueError(f"damping must be finite and not negative, got {damping}.")
    step = np.negative(vector, dtype=matrix.dtype)
    with single_threaded_blas():
        solved = kernels_for(matrix.dtype).solve_damped(
            np.ascontiguousarray(matrix), damping, step, count_threads(n_jobs)
        )
    if not (solved and checks.is_finite(step)):
        raise np.linalg.LinAlgError("The damped matrix is not positive definite.")
    return step


def interval_gradient(
    network: Network,
    X: ArrayLike,
    classes: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> tuple[float, NDArray[np.float64]]:
    """G, the within-class variance of the hidden outputs, and its gradient over the jumps (H, R).

    H counts the units of every hidden layer, first layer first. `classes` (K,) holds numbers from
    0 to M - 1.
    """
    rows = _inputs(network, X)
    samples = Samples(
        rows, _class_numbers(network, classes, len(rows)), checks.check_weights(sample_weight, rows)
    )
    evaluator = _evaluator(network, samples, OneHotSquared, False, n_jobs)[1]
    variance, gradient = evaluator.variance_and_gradient(network.parameters)
    return variance, network.architecture.jumps(gradient).T.copy()


def bloch_rotate(
    phi: ArrayLike,
    theta: ArrayLike,
    best_phi: ArrayLike,
    best_theta: ArrayLike,
    step: float = 0.01 * np.pi,
    *,
    rng: Any = None,
) -> tuple[NDArray, NDArray]:
    """The paper's rotation gate: turn each angle by `step` towards the best chromosome's.

    `phi` and `theta` are (chromosomes, variables) or (variables,), and the best's are (variables,).
    Every theta lies in [0, pi]. `rng` breaks ties. Returns new angles, with phi in [0, 2 pi).
    """
    phis, thetas = _finite(phi, "phi", (2, 1)), _finite(theta, "theta", (2, 1))
    best = _finite(best_phi, "best_phi", (1,)), _finite(best_theta, "best_theta", (1,))
    if phis.shape != thetas.shape or {phis.shape[-1:]} != {angles.shape for angles in best}:
        shapes = [angles.shape for angles in (phis, thetas, *best)]
        raise ValueError(f"The angles' shapes do not match: {shapes}.")
    if any(angles.min() < 0 or angles.max() > np.pi for angles in (thetas, best[1])):
        raise ValueError("theta and best_theta must lie in [0, pi].")
    if not 0 <= step <= np.pi / 2:
        raise ValueError(f"step must lie in [0, pi / 2], got {step}.")
    dtype = np.result_type(phis, thetas)
    new_phi, new_theta = (np.array(angles, dtype, order="C", ndmin=2) for angles in (phis, thetas))
    seed = int(checks.make_rng(rng).integers(2**63))
    kernels_for(dtype).rotate(new_phi, new_theta, np.array(best, dtype), step, seed)
    return new_phi.reshape(phis.shape), new_theta.reshape(phis.shape)
