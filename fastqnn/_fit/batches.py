"""A member's turn by steps on batches of rows."""

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.samples import Rows

from .._support.workers import Check
from .problem import Problem
from .run import History

# The batches that the error is estimated from.
_SCORED_BATCHES = 8
_RATE, _MOMENTUM = 0.75, 0.9


def input_penalties(weights: NDArray, groups: NDArray) -> NDArray:
    """Inputs that a first layer makes little use of, alone and as a group, pay more."""
    squares = np.einsum("ja,ja->a", weights, weights)[:-1]
    of_groups = np.bincount(groups, squares) / np.maximum(np.bincount(groups), 1)
    use = (squares * of_groups[groups]) ** 0.25
    variances = (use / max(use.mean(), 1e-300) + 0.1) ** 2.4
    return variances.mean() / variances


def run_batches(
    problem: Problem, rows: Rows, parameters: NDArray, is_warm: bool, n_steps: int,
    rng: np.random.Generator, check: Check,
) -> tuple[NDArray, History]:  # fmt: skip
    shape, unpenalised = problem.architecture, problem.with_goal(alpha=0.0)
    if is_warm:
        penalties = input_penalties(shape.weights(parameters)[0], problem.input_groups)
    else:
        # Units must start curved, or a deep member begins as one more linear model.
        penalties, parameters = np.ones(shape.n_inputs), 2 * parameters
    evaluator = unpenalised.evaluator(rows, 1, check, cached=False)
    n_passes = -(-n_steps // evaluator.n_tiles)
    order = np.concatenate([rng.permutation(evaluator.n_tiles) for _ in range(n_passes)])[:n_steps]
    steps = problem.kernels.BatchSteps(evaluator, problem.goal.alpha, penalties, _RATE, _MOMENTUM)
    parameters = steps.run(parameters, order, (n_steps + 1) // 2)
    scored = rows._replace(spans=rows.spans[order[:_SCORED_BATCHES]])
    meter = unpenalised.evaluator(scored, 1, cached=False)
    error = meter.score(parameters)[0] * evaluator.total_weight / meter.total_weight
    return parameters, {"error": np.array([error])}
