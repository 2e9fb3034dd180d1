"""The ways to solve for a Levenberg-Marquardt step, and the choice among them."""

from typing import TYPE_CHECKING, NamedTuple

from .._problem.problem import Problem

if TYPE_CHECKING:
    from fastqnn_kernels.network_api import Objective, Step

LINEAR_SOLVERS = ("cholesky", "dual", "cg")
_AUTO_MEMORY = 200e6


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


def exact_costs(problem: Problem, n_rows: int) -> dict[str, Cost]:
    d, H, _, M = map(int, problem.architecture[:4])
    n_jumps, size = problem.goal.learned_levels * H, problem.dtype.itemsize
    n_inner, n_free = H * (d + 1) + n_jumps, H * (d + 1) + n_jumps + M * (H + 1)
    moments = _pairs(H) * _pairs(d + 1)
    if problem.goal.loss == "log":
        order = n_free
        moments += H * M * (d + 1) * (H + 1) + _pairs(M) * _pairs(H + 1)
        per_row = moments + 4 * M * _pairs(H + M)
    else:
        order = n_inner
        moments += H * (d + 1) * (H + 1 + n_jumps) + _pairs(H + 1 + n_jumps)
        per_row = moments + 4 * _pairs(H)
    residuals = n_rows * M
    return {
        "cholesky": Cost(
            n_rows * per_row + _factorisation(order), 8 * moments + size * order**2, order
        ),
        "dual": Cost(
            _pairs(residuals) * (H + M + n_jumps) + _factorisation(residuals) + 40 * n_free,
            size * (2 * residuals**2 + 2 * n_rows**2 + residuals * (H + M + n_jumps) + n_rows * d),
            residuals,
        ),
    }


def _products_worth_an_exact_step(problem: Problem, is_brief: bool) -> int:
    # Regression is fitted to many digits, where exact steps converge in far fewer iterations.
    return 12 if problem.goal.has_classes else 60 if is_brief else 200


def choose_linear_solver(
    wanted: str, problem: Problem, n_rows: int, max_memory: float, is_brief: bool
) -> str:
    if wanted == "cg":
        return wanted
    costs, max_order = exact_costs(problem, n_rows), problem.kernels.MAX_ORDER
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


def create_step(method: str, problem: Problem, objective: "Objective") -> "Step":
    kernels = problem.kernels
    if method == "cg":
        # Loose solves win for classes: the loss is far from quadratic over a whole step.
        tolerance, max_products = (0.4, 8) if problem.goal.has_classes else (0.25, 25)
        return kernels.ConjugateStep(objective, tolerance, max_products)
    if method == "dual":
        return kernels.DualStep(objective)
    return (kernels.WholeStep if problem.goal.loss == "log" else kernels.SchurStep)(objective)
