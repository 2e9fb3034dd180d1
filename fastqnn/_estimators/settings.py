"""The settings that all estimators share: their limits, and what "auto" comes to."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from fastqnn_kernels.data.samples import Samples
from fastqnn_kernels.model.architecture import Architecture

from .._fit.solvers.base import Solver
from .._fit.solvers.descent import GradientDescent, PenaltyDescent
from .._fit.solvers.genetic import BinaryQGA, BlochGA
from .._fit.solvers.levenberg_marquardt import LevenbergMarquardt
from .._model.network import ACTIVATIONS, Network
from .._support import rules
from .._support.rules import AUTO, COUNT, FLAG, NONE, NOT_NEGATIVE, Rule, number, one_of

SOLVERS: dict[str, type[Solver]] = {
    "lm": LevenbergMarquardt,
    "gd": GradientDescent,
    "penalty": PenaltyDescent,
    "bqga": BlochGA,
    "qga": BinaryQGA,
}
MAX_PARAMETERS = 20_000_000
MAX_UNIT_LEVELS = 100_000

_FLOATS = (np.float32, np.float64)
_PRECISION = Rule(
    "one of those types", lambda value: isinstance(value, type | np.dtype) and value in _FLOATS
)
_WIDTHS = Rule(
    "a tuple with one such integer for each hidden layer",
    lambda value: isinstance(value, tuple | list) and value and all(map(COUNT.holds, value)),
)
RULES: dict[str, list[Rule]] = {
    "n_hidden": [AUTO, COUNT, _WIDTHS],
    "n_levels": [COUNT],
    "slope": [number(1e-6, 1e6, "[]")],
    "jump_span": [number(0, 1e6, "[]")],
    "activation": [one_of(*ACTIVATIONS)],
    "output_bias": [FLAG],
    "scaling": [one_of("standard", "common"), NONE],
    "init": [NONE, rules.POSITIVE, rules.instance_of(tuple, list, Network)],
    "solver": [one_of(*SOLVERS), rules.instance_of(Solver)],
    "alpha": [AUTO, NOT_NEGATIVE],
    "n_members": [AUTO, number(1, 1000, "[]", Integral)],
    "max_iter": [NONE, COUNT],
    "tol": [NOT_NEGATIVE],
    "target_error": [NONE, NOT_NEGATIVE],
    "error_measure": [one_of("sum", "mean", "max")],
    "n_iter_no_change": [COUNT],
    "dtype": [one_of("auto", "float32", "float64"), _PRECISION],
    "warm_start": [FLAG],
    "callback": [NONE, Rule("a callable", callable)],
    **rules.RUNNING,
}


def resolve_solver(solver: str | Solver) -> Solver:
    if isinstance(solver, str):
        return SOLVERS[solver]()
    rules.check_settings(solver)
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


def automatic_members(samples: Samples, is_open: bool) -> int:
    if is_open:
        # Batch members differ little, so more of them serve mainly to score more of the rows.
        return 8 if len(samples.X) <= (6000 if samples.has_classes else 3000) else 4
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


def _as_settings(shape: Architecture) -> tuple:
    return shape.n_inputs, shape.widths if shape.widths[1:] else shape.widths[0], *shape[2:]


def check_same_shape(wanted: Architecture, network: Network, source: str) -> None:
    names = ("n_inputs", "n_hidden", "n_levels", "n_outputs", "slope", "activation")
    for name, asked, found in zip(
        names, _as_settings(wanted), _as_settings(network.architecture), strict=False
    ):
        if asked != found:
            raise ValueError(f"{source} has {name}={found}, but this fit needs {name}={asked}.")
