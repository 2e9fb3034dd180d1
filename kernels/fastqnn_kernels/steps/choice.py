"""The ways to solve for a Levenberg-Marquardt step, and the choice among them."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from ..model.architecture import Architecture
from ..settings import Curvature, Goal

if TYPE_CHECKING:
    from ..network_api import Evaluator, Kernels, Step

LINEAR_SOLVERS = ("cholesky", "dual", "cg")
_AUTO_MEMORY = 200e6


class Problem(Protocol):
    @property
    def architecture(self) -> Architecture: ...
    @property
    def goal(self) -> Goal: ...
    @property
    def dtype(self) -> np.dtype: ...
    @property
    def kernels(self) -> "Kernels": ...


class Cost(NamedTuple):
    multiply_adds: float
    memory: float
    #: Of the matrix that LAPACK factors.
    order: int


def _pairs(n: int) -> int:
    return n * (n + 1) // 2


def _factorisation(order: int) -> float:
    # The second term stands for the slow start of a blocked factorisation, and for filling it.
    return order**3 / 6 + 60 * order**2


def outputs_factor_out(problem: Problem) -> bool:
    """Whether the matrix can be summed without the output weights, which are then eliminated."""
    curvature, shape = problem.goal.loss.curvature, problem.architecture
    is_one_number = curvature == Curvature.CONSTANT or (
        curvature == Curvature.DIAGONAL and shape.n_outputs == 1
    )
    return is_one_number and len(shape.widths) == 1


def exact_costs(problem: Problem, n_rows: int) -> dict[str, Cost]:
    shape, size = problem.architecture, problem.dtype.itemsize
    d, H, M, depth = shape.n_inputs, shape.n_hidden, shape.n_outputs, len(shape.widths)
    n_jumps = problem.goal.learned_levels * H
    order = n_free = shape.n_weights + n_jumps
    # Of a layer's block with itself, a quarter of the entries differ.
    repeated = [_pairs(n * (a + 1)) - _pairs(n) * _pairs(a + 1) for a, n, *_ in shape.places]
    if outputs_factor_out(problem):
        order -= M * (H + 1)
        moments = _pairs(order + H + 1) - repeated[0]
        per_row = moments + 4 * _pairs(H)
    else:
        moments = _pairs(order) - sum(repeated)
        per_row = moments + 4 * M * _pairs(H + M + n_jumps * (M > 1))
    residuals = n_rows * M
    return {
        "cholesky": Cost(
            n_rows * per_row + _factorisation(order), 8 * moments + size * order**2, order
        ),
        "dual": Cost(
            _pairs(residuals) * (H + M + n_jumps) + _factorisation(residuals) + 40 * n_free,
            size
            * (
                2 * residuals**2
                + (depth + 1) * n_rows**2
                + residuals * (H + M + n_jumps)
                + n_rows * d
            ),
            residuals,
        ),
    }


def _products_worth_an_exact_step(problem: Problem, is_brief: bool) -> int:
    # Regression is fitted to many digits, where exact steps converge in far fewer iterations.
    return 12 if problem.goal.loss.has_classes else 60 if is_brief else 200


def choose_linear_solver(
    wanted: str,
    problem: Problem,
    n_rows: int,
    max_memory: float,
    is_brief: bool,
    is_at_hand: bool = True,
) -> str:
    if wanted == "cg":
        return wanted
    costs, max_order = exact_costs(problem, n_rows), problem.kernels.MAX_ORDER
    if not is_at_hand:
        if wanted == "dual":
            raise ValueError("linear_solver='dual' needs the rows in memory. Use 'auto'.")
        del costs["dual"]
    if wanted == "auto":
        product = (2 * n_rows + 200) * problem.architecture.n_parameters + 1e5
        times = {
            name: cost.multiply_adds
            for name, cost in costs.items()
            if cost.memory <= min(max_memory, _AUTO_MEMORY)
        }
        times["cg"] = _products_worth_an_exact_step(problem, is_brief) * product
        return min(times, key=times.__getitem__)
    _, memory, order = costs[wanted]
    if memory > max_memory or order > max_order:
        raise ValueError(
            f"linear_solver={wanted!r} would need {memory / 1e9:,.1f} GB of memory for a matrix of "
            f"order {order:,}; the limits are max_memory ({max_memory / 1e9:,.1f} GB) and order "
            f"{max_order:,}. Use linear_solver='cg' or 'auto', or fewer hidden units."
        )
    return wanted


def create_step(method: str, problem: Problem, evaluator: "Evaluator") -> "Step":
    kernels = problem.kernels
    if method == "cg":
        # Loose solves win for classes: the loss is far from quadratic over a whole step.
        tolerance, max_products = (0.4, 8) if problem.goal.loss.has_classes else (0.25, 25)
        return kernels.ConjugateStep(evaluator, tolerance, max_products)
    if method == "dual":
        return kernels.DualStep(evaluator)
    return (kernels.SchurStep if outputs_factor_out(problem) else kernels.WholeStep)(evaluator)
