"""The two papers' settings, as unfitted estimators with every setting pinned."""

from typing import Any

from ._estimators.classifier import QNNClassifier
from ._solvers.base import Solver
from ._solvers.descent import GradientDescent, PenaltyDescent
from ._solvers.levenberg_marquardt import LevenbergMarquardt

__all__ = ["speaker_qnn"]

_ONE_PLAIN_RUN: dict[str, Any] = {"alpha": 0.0, "n_members": 1, "dtype": "float64", "tol": 0.0}


def _paper_lm() -> LevenbergMarquardt:
    return LevenbergMarquardt("cholesky", damping=1e-3, damping_factor=10.0, jump_rate=0.1)


def _pinned(solver: str | Solver, named: dict[str, Solver]) -> str | Solver:
    return named.get(solver, solver) if isinstance(solver, str) else solver


def speaker_qnn(solver: str | Solver = "lm", **overrides: Any) -> QNNClassifier:
    """The 40-unit, 3-level classifier of Zhang, Chen and Hao (2013).

    `solver` may also be one of that paper's rivals, "gd" or "penalty". `overrides` are passed to
    `set_params`, so `solver__learn_jumps=False` works.
    """
    named = {"lm": _paper_lm(), "gd": GradientDescent(0.2), "penalty": PenaltyDescent(0.2)}
    model = QNNClassifier(
        n_hidden=40,
        n_levels=3,
        slope=2.5,
        jump_span=2.5,
        activation="tanh",
        scaling="standard",
        loss="squared",
        solver=_pinned(solver, named),
        max_iter=500,
        **_ONE_PLAIN_RUN,
    )
    return model.set_params(**overrides)
