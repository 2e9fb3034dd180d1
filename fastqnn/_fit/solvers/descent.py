"""The two first-order methods that the Levenberg-Marquardt paper compares with."""

from typing import ClassVar

from ..._support.rules import BELOW_ONE, NOT_NEGATIVE, POSITIVE
from .base import CompiledRun, Run, Solver, Start


class _Descent(Solver):
    _default_max_iter = 500
    _penalised: ClassVar[bool]
    _rules: ClassVar[dict] = {
        "rate": [POSITIVE],
        "momentum": [BELOW_ONE],
        "jump_rate": [NOT_NEGATIVE],
    }

    def __init__(self, rate: float = 0.1, *, momentum: float = 0.0, jump_rate: float = 0.1) -> None:
        self.rate = rate
        self.momentum = momentum
        self.jump_rate = jump_rate

    def _start(self, start: Start) -> Run:
        problem = start.problem
        n_levels, has_classes = problem.architecture.n_levels, problem.has_classes
        if self._penalised and not has_classes:
            raise ValueError("The penalty method needs classes. Use solver='gd' for regression.")
        jump_rate = self.jump_rate if n_levels > 1 else 0.0
        if jump_rate and (self._penalised or not has_classes):
            problem = problem.with_goal(learned_levels=n_levels if has_classes else n_levels - 1)
        trainer = problem.kernels.Descent(
            problem.evaluator(start.rows, start.n_threads, start.check, cached=False),
            start.parameters,
            start.stopping,
            self.rate,
            jump_rate,
            self.momentum,
            self._penalised,
        )
        return CompiledRun(trainer, problem, omit=("damping", "jumps_moved"))


class GradientDescent(_Descent):
    """Backpropagation: the weights descend E, then a classifier's jumps descend G.

    No step is refused, so E can rise. A regressor's jumps descend E with the weights.

    Parameters
    ----------
    rate : float
        Multiplies the gradient of E averaged over the samples.
    momentum : float
        The share of the previous step that is added to each step.
    jump_rate : float
        The rate for the jumps. 0 freezes them.
    """

    _penalised = False


class PenaltyDescent(_Descent):
    """The penalty method of Sun, Zhang and Sun (2011), for classifiers.

    The weights descend E + (E0 / 2 G0) G and the jumps descend G + (G0 / 2 E0) E, where E0 and G0
    are the values before the iteration. The parameters are those of `GradientDescent`.
    """

    _penalised = True
