"""Process neural networks: the same network, on the basis coefficients of curves."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_X_y

from fastqnn_kernels.data.samples import Samples, Scaling

from .._fit.solvers.base import Solver
from .._model.curves import Basis
from .._model.model import Model, fill_new_gaps
from .._support.threads import count_threads
from . import checks
from .base import NetworkEstimator
from .classifier import QNNClassifier
from .expansion import CURVE_RULES, BasisExpansion, check_curves, fit_basis
from .regressor import QNNRegressor

_FAINTEST_COEFFICIENT = 1e-3


class _ProcessNetwork(NetworkEstimator):
    _front_ends = (Basis,)
    basis: str
    n_basis: int | str
    domain: Any

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        times: Any = None,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        times_val: Any = None,
        covariates: Any = None,
        covariates_val: Any = None,
    ) -> Self:
        """Train on curves, in any form that `BasisExpansion` takes. See also `QNNRegressor.fit`.

        `covariates` is a table with a row for each curve. Every other method then needs it too.
        """
        if X_val is None and not times_val is covariates_val is None:
            raise ValueError("times_val or covariates_val was given without X_val.")
        held_out = None
        if checks.has_validation(X_val, y_val):
            held_out = partial(self._read_curves, X_val, y_val, times_val, covariates_val)
        read = partial(self._read_curves, X, y, times, covariates, may_slide=True)
        return self._fit(read, sample_weight, groups, held_out)

    def _read_curves(
        self, X: Any, y: Any, times: Any, covariates: Any, basis: Any, may_slide: bool = False
    ) -> tuple[Any, NDArray, NDArray]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        threads = partial(count_threads, self.n_jobs)
        if basis is None:
            is_free, alpha = self.n_basis == "auto", self._fixed_alpha(False, self.target_error)
            slides = may_slide and is_free and self.basis == "legendre" and self._is_open(alpha)
            rng = checks.make_rng(self.random_state) if slides else None
            basis, inputs = fit_basis(self, X, times, threads, covariates, is_free, rng)
        elif self.basis == basis.basis and self.n_basis in ("auto", basis.n_terms):
            inputs = basis.encode(check_curves(self, X), times, threads, covariates)
        else:
            raise ValueError(
                f"warm_start needs the same basis and n_basis, {basis.basis, basis.n_terms}; got "
                f"{self.basis, self.n_basis}."
            )
        checks.refuse_masked(y)
        if not (numeric := not self._has_classes):
            checks.refuse_missing_labels(y)
        y = check_X_y(inputs[:, :1], y, multi_output=numeric, y_numeric=numeric, estimator=self)[1]
        return basis, inputs, y

    def _inputs(self, X: Any, times: Any = None, covariates: Any = None) -> NDArray:
        threads = partial(count_threads, self.n_jobs)
        return self._model.front_end.encode(check_curves(self, X), times, threads, covariates)

    def _on_curves(self, call: Callable, X: Any, times: Any, covariates: Any) -> Any:
        """`call` is a method of `Model`. Many curves' wide inputs are never all held at once."""
        model, threads = self._model, partial(count_threads, self.n_jobs)
        blocks = model.front_end.blocks(
            model.front_end.batches(check_curves(self, X), times), covariates, threads
        )
        first, *others = (call(model, inputs, self.n_jobs) for inputs in blocks)
        if isinstance(first, tuple):
            return tuple(map(np.concatenate, zip(first, *others, strict=True)))
        return np.concatenate([first, *others]) if others else first

    def network_inputs(self, X: Any, times: Any = None, covariates: Any = None) -> NDArray:
        """The rows that `network_` takes."""
        return fill_new_gaps(
            self._model.front_end, self.network_, self._inputs(X, times, covariates)
        )

    def input_gradients(
        self, X: Any, times: Any = None, covariates: Any = None
    ) -> NDArray[np.float64]:
        """As for tables, with a case's (channels, time), or its time alone, in place of d."""
        model, curves = self._model, check_curves(self, X)
        found = model.gradients(self._inputs(X, times, covariates=covariates), self.n_jobs)
        found = model.front_end.gradients_over_curves(
            found.reshape(len(found), -1, found.shape[-1]), curves, times
        )
        found = found[:, 0] if model.link.is_flat else found
        return found if curves is X else found[..., 0, :]

    def _input_scaling(self, front_end: Basis, samples: Samples) -> Scaling:
        terms, others = np.split(samples.X, [front_end.n_coefficients], axis=1)
        scaling = Scaling.measure(terms, samples.weights, self.scaling, front_end.n_channels)
        # A coefficient that barely varies holds only rounding and the grid's error of integration.
        largest = (scaling.scale * scaling.varies).reshape(front_end.n_channels, -1).max(axis=1)
        floor = _FAINTEST_COEFFICIENT * largest.repeat(front_end.n_terms)
        scaling = scaling._replace(scale=np.maximum(scaling.scale, floor))
        if not others.size:
            return scaling
        rest = Scaling.measure(others, samples.weights, self.scaling and "standard")
        return Scaling._make(map(np.concatenate, zip(scaling, rest, strict=True)))

    @property
    def expansion_(self) -> BasisExpansion:
        basis = self._model.front_end
        expansion = BasisExpansion(basis.basis, basis.n_terms, domain=self.domain)
        expansion._model = basis
        return expansion

    def weight_functions(self, times: ArrayLike | None = None) -> NDArray[np.float64]:
        """The learned w_ij(t), (first units, channels, time), on the training grid or at `times`.

        A unit's sum is a constant plus the integrals over [0, 1] of these times the raw curves,
        plus what any sliding filters, duration and covariates add.
        """
        network, front_end = self.network_, self._model.front_end
        first = network.layers[0]
        if network.encoder:
            # Features are not quite linear in the inputs, so take their slopes at the middle.
            steps = network.encoder.features(np.outer([-1e-3, 1e-3], np.ones(network.n_inputs)))
            weights = np.zeros((len(first.weights), network.n_inputs))
            np.add.at(
                weights.T,
                network.encoder.columns,
                (first.weights * np.diff(steps, axis=0) / 2e-3).T,
            )
        weights = (weights if network.encoder else first.weights) / network.input_scale
        functions = front_end.synthesise(weights[:, : front_end.n_coefficients], times)
        if front_end.cell_size:
            cells = weights[:, front_end.n_narrow :][:, : front_end.n_cells].reshape(
                *functions.shape[:2], -1
            )
            functions += front_end.at_times(
                front_end.spread_cells(cells) * front_end.typical_length, times
            )
        return functions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class ProcessRegressor(_ProcessNetwork, QNNRegressor):
    """A process neural network for regression on curves.

    `basis`, `n_basis` and `domain` are as in `BasisExpansion`, and the other settings as in
    `QNNRegressor`. `scaling="common"` divides each channel's coefficients by one factor. After
    `fit`, `expansion_` turns curves into the inputs of `network_`.
    """

    _rules: ClassVar[dict] = QNNRegressor._rules | CURVE_RULES

    def __init__(
        self,
        n_hidden: int | tuple[int, ...] | str = "auto",
        *,
        basis: str = "legendre",
        n_basis: int | str = "auto",
        domain: Any = None,
        n_levels: int = 3,
        slope: float = 2.0,
        jump_span: float = 0.5,
        activation: str = "tanh",
        output_bias: bool = True,
        scaling: str | None = "standard",
        init: Any = None,
        solver: str | Solver = "lm",
        alpha: float | str = "auto",
        n_members: int | str = "auto",
        max_iter: int | None = None,
        tol: float = 1e-7,
        target_error: float | None = None,
        error_measure: str = "sum",
        n_iter_no_change: int = 10,
        dtype: Any = "auto",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        callback: Callable | None = None,
        verbose: int = 0,
        loss: str = "squared",
    ) -> None:
        self._store(locals())

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        times: Any = None,
        covariates: Any = None,
    ) -> Self:
        return self._partial_fit(partial(self._read_curves, X, y, times, covariates), sample_weight)

    def predict(  # type: ignore[override]
        self, X: Any, times: Any = None, return_std: bool = False, covariates: Any = None
    ) -> Any:
        return self._on_curves(
            Model.with_std if return_std else Model.predict, X, times, covariates
        )

    def predict_interval(
        self, X: Any, level: float = 0.9, times: Any = None, covariates: Any = None
    ) -> tuple[NDArray, NDArray]:
        return self._model.interval(*self.predict(X, times, True, covariates), level)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: Any = None,
        times: Any = None,
        covariates: Any = None,
    ) -> float:
        return r2_score(
            y, self.predict(X, times, covariates=covariates), sample_weight=sample_weight
        )


class ProcessClassifier(_ProcessNetwork, QNNClassifier):
    """A process neural network for classes of curves: `ProcessRegressor` meets `QNNClassifier`."""

    _rules: ClassVar[dict] = QNNClassifier._rules | CURVE_RULES
    _usual_scaling = "common"

    def __init__(
        self,
        n_hidden: int | tuple[int, ...] | str = "auto",
        *,
        basis: str = "legendre",
        n_basis: int | str = "auto",
        domain: Any = None,
        n_levels: int = 3,
        slope: float = 2.0,
        jump_span: float = 0.5,
        activation: str = "tanh",
        output_bias: bool = True,
        scaling: str | None = "common",
        init: Any = None,
        solver: str | Solver = "lm",
        alpha: float | str = "auto",
        n_members: int | str = "auto",
        max_iter: int | None = None,
        tol: float = 1e-7,
        target_error: float | None = None,
        error_measure: str = "sum",
        n_iter_no_change: int = 10,
        dtype: Any = "auto",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        callback: Callable | None = None,
        verbose: int = 0,
        loss: str = "log",
        class_weight: dict | str | None = None,
    ) -> None:
        self._store(locals())

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        times: Any = None,
        covariates: Any = None,
    ) -> Self:
        read = partial(self._read_curves, X, y, times, covariates)
        return self._partial_fit(read, sample_weight, self._declared(classes))

    def predict(self, X: Any, times: Any = None, covariates: Any = None) -> NDArray:
        return self._on_curves(Model.predict, X, times, covariates)

    def predict_proba(
        self, X: Any, times: Any = None, covariates: Any = None
    ) -> NDArray[np.float64]:
        return self._on_curves(Model.probabilities, X, times, covariates)

    def predict_log_proba(
        self, X: Any, times: Any = None, covariates: Any = None
    ) -> NDArray[np.float64]:
        return np.log(self.predict_proba(X, times, covariates=covariates))

    def decision_function(
        self, X: Any, times: Any = None, covariates: Any = None
    ) -> NDArray[np.float64]:
        return self._on_curves(Model.decisions, X, times, covariates)

    def margin(self, X: Any, times: Any = None, covariates: Any = None) -> NDArray[np.float64]:
        return self._on_curves(Model.margins, X, times, covariates)

    def predict_or_reject(
        self, X: Any, threshold: float, times: Any = None, covariates: Any = None
    ) -> tuple[NDArray, NDArray[np.bool_]]:
        return self._model.predict_or_reject(
            self._inputs(X, times, covariates=covariates), threshold, self.n_jobs
        )

    def predict_groups(
        self,
        X: Any,
        groups: ArrayLike,
        threshold: float = 0.0,
        times: Any = None,
        covariates: Any = None,
    ) -> tuple[NDArray, NDArray]:
        model, inputs = self._model, self._inputs(X, times, covariates=covariates)
        groups = checks.check_groups(groups, len(inputs))
        return model.predict_groups(inputs, groups, threshold, self.n_jobs)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: Any = None,
        times: Any = None,
        covariates: Any = None,
    ) -> float:
        return accuracy_score(
            y, self.predict(X, times, covariates=covariates), sample_weight=sample_weight
        )
