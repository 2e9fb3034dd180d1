"""Levenberg-Marquardt on the weights, with the jump step of Zhang, Chen and Hao (2013)."""

from numbers import Integral
from typing import ClassVar

from fastqnn_kernels.data.samples import Rows
from fastqnn_kernels.steps.choice import LINEAR_SOLVERS, choose_linear_solver, create_step

from ..._support.rules import AUTO, BELOW_ONE, FLAG, NONE, NOT_NEGATIVE, POSITIVE, number, one_of
from .base import CompiledRun, Run, Solver, Start

# On the automatic path, a classifier's jump step comes about once for each penalty.
_BRIEF_JUMP_INTERVAL = 8


class LevenbergMarquardt(Solver):
    """Damped Gauss-Newton steps that never raise the training error.

    A regressor learns its jumps inside these steps. A classifier follows each with a descent step
    on the within-class variance G, which it keeps only if the error and G both fall.

    Parameters
    ----------
    linear_solver : "auto", "cholesky", "dual" or "cg"
        "cholesky" factors J'J and "dual" factors JJ'; both are exact. "cg" uses preconditioned
        conjugate gradients and no matrix. "auto" chooses by predicted time and memory.
    damping : float or "auto"
        The first mu. "auto" is in proportion to the number of rows.
    damping_factor : float or None
        A kept step divides mu by this and a refused one multiplies it. None adapts mu by the gain
        ratio, which wastes fewer factorisations.
    max_damping : float
        Training ends when mu passes this.
    learn_jumps : bool
        False freezes the jumps.
    jump_direction : "agreed" or "steepest"
        "steepest" follows the gradient of G, as the paper does. "agreed" moves only the jumps
        along which the error falls too, so that far fewer steps are refused.
    jump_rate : float or "auto"
        The first rate beta of the jump step. "auto" is in inverse proportion to the rows.
    jump_momentum, jump_tolerance, jump_rate_decrease, jump_rate_increase : float
        gamma, xi, rho and eta of the variable-rate rule.
    jump_retries : int
        Smaller jump steps to try after a refused one. 0 is the rule as the paper prints it.
    max_memory : float
        Bytes that an exact solver may take. A larger problem is refused before allocating.
    """

    _default_max_iter = 200
    _rules: ClassVar[dict] = {
        "linear_solver": [AUTO, one_of(*LINEAR_SOLVERS)],
        "damping": [POSITIVE, AUTO],
        "damping_factor": [number(1.01, 1e10, "[]"), NONE],
        "max_damping": [POSITIVE],
        "learn_jumps": [FLAG],
        "jump_direction": [one_of("agreed", "steepest")],
        "jump_rate": [POSITIVE, AUTO],
        "jump_momentum": [BELOW_ONE],
        "jump_tolerance": [NOT_NEGATIVE],
        "jump_rate_decrease": [number(0, 1, "(]")],
        "jump_rate_increase": [number(1, 100, "[]")],
        "jump_retries": [number(0, 100, "[]", Integral)],
        "max_memory": [POSITIVE],
    }

    def __init__(
        self,
        linear_solver: str = "auto",
        *,
        damping: float | str = "auto",
        damping_factor: float | None = None,
        max_damping: float = 1e10,
        learn_jumps: bool = True,
        jump_direction: str = "agreed",
        jump_rate: float | str = "auto",
        jump_momentum: float = 0.8,
        jump_tolerance: float = 0.04,
        jump_rate_decrease: float = 0.7,
        jump_rate_increase: float = 1.05,
        jump_retries: int = 5,
        max_memory: float = 4e9,
    ) -> None:
        self.linear_solver = linear_solver
        self.damping = damping
        self.damping_factor = damping_factor
        self.max_damping = max_damping
        self.learn_jumps = learn_jumps
        self.jump_direction = jump_direction
        self.jump_rate = jump_rate
        self.jump_momentum = jump_momentum
        self.jump_tolerance = jump_tolerance
        self.jump_rate_decrease = jump_rate_decrease
        self.jump_rate_increase = jump_rate_increase
        self.jump_retries = jump_retries
        self.max_memory = max_memory

    def _start(self, start: Start) -> Run:
        problem = start.problem
        n_levels, has_classes = problem.architecture.n_levels, problem.has_classes
        # The jump of a one-level unit is only a second bias.
        moves_jumps = self.learn_jumps and n_levels > 1 and problem.architecture.n_hidden > 0
        if moves_jumps and not has_classes:
            problem = problem.with_goal(learned_levels=n_levels - 1)
        method = choose_linear_solver(
            self.linear_solver,
            problem,
            start.rows.n_samples,
            self.max_memory,
            start.is_brief,
            isinstance(start.rows, Rows),
        )
        evaluator = problem.evaluator(start.rows, start.n_threads, start.check)
        damping, jump_rate = start.memory or self._first_rates(start, evaluator.total_weight)
        kernels = problem.kernels
        jumps = (
            kernels.JumpSearch(
                evaluator, self, jump_rate, _BRIEF_JUMP_INTERVAL if start.is_brief else 1
            )
            if moves_jumps and has_classes
            else None
        )
        step = create_step(method, problem, evaluator)
        trainer = kernels.LevenbergMarquardt(
            step, jumps, start.parameters, start.stopping, self, damping
        )
        return CompiledRun(
            trainer, problem, memory=lambda: (trainer.damping, jumps.rate if jumps else jump_rate)
        )

    def _first_rates(self, start: Start, total_weight: float) -> tuple[float, float]:
        # From random weights, long first steps saturate a regressor's units for good.
        per_row = 1e-3 if start.is_warm or start.problem.has_classes else 0.3
        damping = per_row * total_weight if self.damping == "auto" else float(self.damping)
        jump_rate = 1 / total_weight if self.jump_rate == "auto" else float(self.jump_rate)
        return min(damping, self.max_damping), jump_rate
