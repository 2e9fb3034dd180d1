"""The fit and the forward call that every estimator shares."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from fastqnn_kernels.settings import Architecture, Goal, Stopping

from .. import _checks as checks
from .._files.saveable import Saveable
from .._network import Network
from .._problem.problem import Problem, middle_last
from .._problem.samples import Samples, Scaling
from .._solvers.base import Solver
from .._solvers.genetic import GeneticSolver
from .._solvers.levenberg_marquardt import LevenbergMarquardt
from .._threads import count_threads, single_threaded_blas
from .._training.plan import Fitted, Plan
from .._training.train import train
from .._training.watch import Watch
from . import settings
from .fitted import FittedNetwork

_DEFAULT_TOL = 1e-7


class NetworkEstimator(FittedNetwork, Saveable, BaseEstimator):
    """The settings are described in `QNNRegressor`."""

    _parameter_constraints: ClassVar[dict] = settings.CONSTRAINTS
    _has_classes: ClassVar[bool]

    n_hidden: Any
    n_levels: int
    slope: float
    jump_span: float
    activation: str
    output_bias: bool
    scaling: str | None
    init: Any
    solver: str | Solver
    alpha: Any
    n_members: Any
    max_iter: int | None
    tol: float
    target_error: float | None
    error_measure: str
    n_iter_no_change: int
    dtype: Any
    warm_start: bool
    random_state: Any
    callback: Any
    verbose: int

    def _store(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: arguments[name] for name in self._parameter_constraints})

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Train on raw inputs `X` (K, d). A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        sample_weight : array (K,), optional
            A weight of 2 counts as the row twice, and 0 as no row.
        groups : array (K,), optional
            Rows that belong together, such as the frames of one recording. `alpha="auto"` never
            trains a member on some rows of a group and scores it on the others.
        X_val, y_val : arrays, optional
            Held-out rows. They choose the automatic penalty or, at a fixed one, end training early.
            Either way the best weights are restored.
        """
        checks.check_settings(self)
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        continuing = self.warm_start and hasattr(self, "network_")
        if continuing and self.n_members_ > 1:
            raise ValueError(
                f"warm_start continues one member, but the last fit had {self.n_members_}. Set "
                "warm_start before the first fit."
            )
        with checks.all_or_nothing(self), single_threaded_blas():
            samples = self._samples(X, y, sample_weight, reset=not continuing)
            validation = None if X_val is None else self._samples(X_val, y_val, None, reset=False)
            if groups is not None:
                groups = checks.check_groups(groups, len(samples.X))
            self._fit_samples(samples, groups, validation, continuing)
        return self

    def _fit_samples(
        self, samples: Samples, groups: Any, validation: Samples | None, continuing: bool
    ) -> None:
        solver = settings.resolve_solver(self.solver)
        if isinstance(solver, GeneticSolver) and not solver.polish and self.tol > _DEFAULT_TOL:
            raise ValueError(
                "tol limits the gradient, which a search does not have. Use target_error."
            )
        init = self.network_ if continuing else settings.resolve_init(self.init)
        alpha = self._fixed_alpha(solver, continuing)
        n_members = self._count_members(samples, alpha, isinstance(init, Network))
        # Weights count as repeats, but not to the point of dwarfing the damping or overflowing.
        unit = samples.weights.mean()
        if alpha is not None and 1e-3 <= unit <= 1e3:
            unit = 1.0
        samples = samples._replace(weights=samples.weights / unit)
        problem = self._problem(samples, init, continuing, self._precision(alpha, continuing))
        settings.check_size(problem.architecture, n_members)
        target = -np.inf if self.target_error is None else self.target_error
        stopping = Stopping(self.tol, target / unit if self.error_measure == "sum" else target)
        plan = Plan(
            problem, solver, stopping, samples, groups, validation, init, n_members,
            self.max_iter, self.n_iter_no_change, count_threads(self.n_jobs), self.n_jobs,
        )  # fmt: skip
        with Watch(self.callback, self.verbose) as watch:
            rng = checks.make_rng(self.random_state)
            fitted = train(plan, None if alpha is None else alpha / unit, rng, watch)
        self._adopt(problem, fitted, unit)

    def _adopt(self, problem: Problem, fitted: Fitted, weight_unit: float) -> None:
        self.network_ = problem.network_of(fitted.members)
        self.history_ = {
            name: values * weight_unit if name in ("error", "variance", "alpha") else values
            for name, values in fitted.history.items()
        }
        self.n_iter_ = len(self.history_["error"])
        self.stop_reason_ = fitted.stop_reason
        self.alpha_ = float(fitted.alpha * weight_unit)
        self.n_members_ = len(fitted.members)
        self._start_jumps = problem.goal.start_jumps

    def _fixed_alpha(self, solver: Solver, continuing: bool) -> float | None:
        """None where the path is to choose it."""
        if self.alpha != "auto":
            return float(self.alpha)
        if not isinstance(solver, LevenbergMarquardt) or self.target_error is not None:
            return 0.0
        return self.alpha_ if continuing else None

    def _count_members(self, samples: Samples, alpha: float | None, from_network: bool) -> int:
        alone = self.warm_start or from_network
        if self.n_members == "auto":
            return settings.automatic_members(samples) if alpha is None and not alone else 1
        if alone and self.n_members > 1:
            raise ValueError(
                f"warm_start and a starting network continue one member; got n_members="
                f"{self.n_members}."
            )
        return int(self.n_members)

    def _precision(self, alpha: float | None, continuing: bool) -> np.dtype:
        if not (isinstance(self.dtype, str) and self.dtype == "auto"):
            return np.dtype(self.dtype)
        if continuing:
            return self.network_.dtype
        return np.dtype(np.float32 if alpha is None else np.float64)

    def _problem(self, samples: Samples, init: Any, continuing: bool, dtype: np.dtype) -> Problem:
        n_outputs, n_hidden = self._count_outputs(), self.n_hidden
        if n_hidden == "auto":
            from_network = isinstance(init, Network)
            n_hidden = (
                len(init.jumps) if from_network else settings.automatic_width(samples, n_outputs)
            )
        architecture = Architecture(
            samples.X.shape[1], int(n_hidden), int(self.n_levels), n_outputs, float(self.slope),
            self.activation, bool(self.output_bias),
        )  # fmt: skip
        settings.check_size(architecture, 1)
        if isinstance(init, Network):
            source = "The network that warm_start continues" if continuing else "The init network"
            settings.check_same_shape(architecture, init, source)
            inputs = Scaling.given(init.input_offset, init.input_scale)
            outputs = Scaling.given(init.output_offset, init.output_scale)
            jumps = (
                self._start_jumps if continuing else middle_last(init.jumps.T.astype(np.float64))
            )
        else:
            inputs, outputs = self._scalings(samples, n_outputs)
            levels = (2 * np.arange(self.n_levels) - (self.n_levels - 1)) / max(
                1, self.n_levels - 1
            )
            jumps = middle_last(np.repeat(self.jump_span * levels[:, None], n_hidden, axis=1))
        goal = Goal(
            self._loss(), self._has_classes, 0.0, np.ascontiguousarray(jumps), outputs.scale,
            self.error_measure,
        )  # fmt: skip
        return Problem(architecture, goal, inputs, outputs, dtype)

    def _scalings(self, samples: Samples, n_outputs: int) -> tuple[Scaling, Scaling]:
        inputs = self._input_scaling(samples)
        if self._has_classes or self.scaling is None:
            return inputs, Scaling.identity(n_outputs)
        return inputs, Scaling.measure(samples.targets, samples.weights, "standard")

    def _input_scaling(self, samples: Samples) -> Scaling:
        return Scaling.measure(samples.X, samples.weights, self.scaling)

    def _training_arrays(self, X: Any, y: Any, reset: bool) -> tuple[NDArray, NDArray]:
        return checks.check_table(self, X, y, reset, numeric=not self._has_classes)

    def _samples(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Samples:
        raise NotImplementedError

    def _loss(self) -> str:
        return "squared"

    def _network_inputs(self, X: Any) -> NDArray:
        names = vars(self).get("feature_names_in_")
        if names is None:
            rows = X
        else:
            rows = np.asarray(X) if list(getattr(X, "columns", ())) == names.tolist() else None
        if (
            type(rows) is np.ndarray
            and rows.ndim == 2
            and rows.shape[1] == self.n_features_in_
            and len(rows)
            and rows.dtype.kind in "fiub"
        ):
            return rows
        checks.refuse_masked(X)
        # The kernel checks that values are finite as it reads them.
        return validate_data(
            self, X, reset=False, dtype=list(checks.FLOATS), ensure_all_finite=False
        )

    def _require_fit(self) -> None:
        check_is_fitted(self)

    def __sklearn_is_fitted__(self) -> bool:
        return "network_" in vars(self)
