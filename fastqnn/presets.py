"""The two papers' settings, as unfitted estimators with every setting pinned."""

from typing import Any

from ._estimators.classifier import QNNClassifier
from ._estimators.process import ProcessRegressor
from ._fit.solvers.base import Solver
from ._fit.solvers.descent import GradientDescent, PenaltyDescent
from ._fit.solvers.genetic import BinaryQGA, BlochGA
from ._fit.solvers.levenberg_marquardt import LevenbergMarquardt

__all__ = ["speaker_qnn", "walsh_pnn"]

_ONE_PLAIN_RUN: dict[str, Any] = {"alpha": 0.0, "n_members": 1, "dtype": "float64", "tol": 0.0}


def _paper_lm() -> LevenbergMarquardt:
    return LevenbergMarquardt(
        "cholesky", damping=1e-3, damping_factor=10.0, jump_direction="steepest", jump_rate=0.1
    )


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


def walsh_pnn(solver: str | Solver = "bqga", **overrides: Any) -> ProcessRegressor:
    """The process network of Li, Cheng and Zeng (2009): 20 Walsh terms and 15 logistic units.

    "bqga" has the paper's fixed step; `solver=BlochGA()` gives the default rule. "qga" and "gd"
    are that paper's rivals. Weights start, and are searched, in [-10, 10].
    """
    named = {
        "bqga": BlochGA(30, step="fixed"),
        "qga": BinaryQGA(30),
        "gd": GradientDescent(0.5, momentum=0.1),
        "lm": _paper_lm(),
    }
    model = ProcessRegressor(
        n_hidden=15,
        basis="walsh",
        n_basis=20,
        n_levels=1,
        slope=1.0,
        activation="logistic",
        output_bias=False,
        scaling=None,
        init=10.0,
        solver=_pinned(solver, named),
        max_iter=1000,
        target_error=0.05,
        error_measure="max",
        **_ONE_PLAIN_RUN,
    )
    return model.set_params(**overrides)
