"""The settings that all estimators share: their limits, and what "auto" comes to."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import (
    Interval,
    Options,
    StrOptions,
)

from fastqnn_kernels.settings import Architecture

from .._checks import check_settings
from .._network import ACTIVATIONS, Network
from .._problem.samples import Samples
from .._solvers.base import NOT_NEGATIVE, POSITIVE, Solver
from .._solvers.descent import GradientDescent, PenaltyDescent
from .._solvers.genetic import BinaryQGA, BlochGA
from .._solvers.levenberg_marquardt import LevenbergMarquardt

SOLVERS: dict[str, type[Solver]] = {
    "lm": LevenbergMarquardt,
    "gd": GradientDescent,
    "penalty": PenaltyDescent,
    "bqga": BlochGA,
    "qga": BinaryQGA,
}
MAX_PARAMETERS = 20_000_000
MAX_UNIT_LEVELS = 100_000

_AUTO = StrOptions({"auto"})
_COUNT = Interval(Integral, 1, None, closed="left")
CONSTRAINTS: dict[str, list] = {
    "n_hidden": [_COUNT, _AUTO],
    "n_levels": [_COUNT],
    "slope": [Interval(Real, 1e-6, 1e6, closed="both")],
    "jump_span": [Interval(Real, 0, 1e6, closed="both")],
    "activation": [StrOptions(set(ACTIVATIONS))],
    "output_bias": ["boolean"],
    "scaling": [StrOptions({"standard", "common"}), None],
    "init": [POSITIVE, tuple, list, Network, None],
    "solver": [StrOptions(set(SOLVERS)), Solver],
    "alpha": [NOT_NEGATIVE, _AUTO],
    "n_members": [Interval(Integral, 1, 1000, closed="both"), _AUTO],
    "max_iter": [_COUNT, None],
    "tol": [NOT_NEGATIVE],
    "target_error": [NOT_NEGATIVE, None],
    "error_measure": [StrOptions({"sum", "mean", "max"})],
    "n_iter_no_change": [_COUNT],
    "dtype": [
        StrOptions({"auto", "float32", "float64"}),
        Options(type, {np.float32, np.float64}),
        Options(np.dtype, {np.dtype(np.float32), np.dtype(np.float64)}),
    ],
    "warm_start": ["boolean"],
    "n_jobs": [Integral, None],
    "random_state": ["random_state", np.random.Generator],
    "callback": [callable, None],
    "verbose": ["verbose"],
}


def resolve_solver(solver: str | Solver) -> Solver:
    if isinstance(solver, str):
        return SOLVERS[solver]()
    check_settings(solver)
    return solver


def resolve_init(init: Any) -> Any:
    """A `Network`, None or a (low, high) range."""
    if init is None or isinstance(init, Network):
        return init
    limits = (-init, init) if isinstance(init, Real) else tuple(init)
    numeric = len(limits) == 2 and all(isinstance(limit, Real) for limit in limits)
    if not (numeric and -1e30 < limits[0] < limits[1] < 1e30):
        raise ValueError(f"init must be a range (low, high) with low < high, got {init!r}.")
    return limits


def automatic_width(samples: Samples, n_outputs: int) -> int:
    return 96 if samples.has_classes else min(96, 32 + 4 * (n_outputs // 3))


def automatic_members(samples: Samples) -> int:
    # Averaging matters less as the data grow, and each member costs more.
    if samples.X.size > 10_000_000:
        return 2
    if samples.X.size > 500_000:
        return 4
    return 6 if samples.has_classes else 8


def check_size(architecture: Architecture, n_members: int) -> None:
    n_parameters = architecture.n_parameters * n_members
    n_steps = architecture.n_hidden * architecture.n_levels
    if n_parameters > MAX_PARAMETERS or n_steps > MAX_UNIT_LEVELS:
        raise ValueError(
            f"The network would have {n_parameters:,} parameters, and {n_steps:,} levels over the "
            f"units of a member. The limits are {MAX_PARAMETERS:,} and {MAX_UNIT_LEVELS:,}. "
            "Use fewer hidden units, levels or members."
        )


def check_same_shape(wanted: Architecture, network: Network, source: str) -> None:
    for name, asked, found in zip(wanted._fields[:6], wanted, network.architecture, strict=False):
        if asked != found:
            raise ValueError(f"{source} has {name}={found}, but this fit needs {name}={asked}.")
