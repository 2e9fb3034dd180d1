"""Process neural networks: the same network, on the basis coefficients of curves."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted, check_X_y

from .. import _checks as checks
from .._curves.expansion import CURVE_CONSTRAINTS, BasisExpansion
from .._problem.samples import Samples, Scaling
from .._solvers.base import Solver
from .base import NetworkEstimator
from .classifier import QNNClassifier
from .regressor import QNNRegressor

_FAINTEST_COEFFICIENT = 1e-3


class _Sampled(NamedTuple):
    """Carries `times` through the methods that know only `X`."""

    curves: Any
    times: Any


class _ProcessNetwork(NetworkEstimator):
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
    ) -> Self:
        """Train on curves, in any form that `BasisExpansion` takes. See also `QNNRegressor.fit`."""
        if X_val is None and times_val is not None:
            raise ValueError("times_val was given without X_val.")
        held_out: Any = None if X_val is None else _Sampled(X_val, times_val)
        sampled: Any = _Sampled(X, times)
        return super().fit(sampled, y, sample_weight, groups=groups, X_val=held_out, y_val=y_val)

    def _training_arrays(self, X: Any, y: Any, reset: bool) -> tuple[NDArray, NDArray]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        settings = (self.basis, self.n_basis)
        if reset:
            self.expansion_ = BasisExpansion(*settings, domain=self.domain)
            coefficients = self.expansion_._fit_transform(X.curves, X.times, owner=self)
        elif settings != (fitted := (self.expansion_.basis, self.expansion_.n_basis)):
            raise ValueError(
                f"warm_start needs the same basis and n_basis, {fitted}; got {settings}."
            )
        else:
            coefficients = self._network_inputs(X)
        checks.refuse_masked(y)
        numeric = not self._has_classes
        return check_X_y(coefficients, y, multi_output=numeric, y_numeric=numeric, estimator=self)

    def _network_inputs(self, X: Any) -> NDArray:
        curves, times = X if isinstance(X, _Sampled) else (X, None)
        return self.expansion_._transform(curves, times, owner=self)

    def _count_inputs(self) -> int:
        return self.expansion_.n_channels_ * self.expansion_.n_basis_

    def _input_scaling(self, samples: Samples) -> Scaling:
        n_channels = self.expansion_.n_channels_
        scaling = Scaling.measure(samples.X, samples.weights, self.scaling, n_channels)
        # A coefficient that barely varies holds only rounding and the grid's error of integration.
        largest = (scaling.scale * scaling.varies).reshape(n_channels, -1).max(axis=1)
        floor = _FAINTEST_COEFFICIENT * largest.repeat(self.expansion_.n_basis_)
        return scaling._replace(scale=np.maximum(scaling.scale, floor))

    def weight_functions(self, times: ArrayLike | None = None) -> NDArray[np.float64]:
        """The learned w_ij(t), (hidden units, channels, time), on the training grid or at `times`.

        A unit's sum is a constant plus the integrals over [0, 1] of these times the raw curves.
        """
        check_is_fitted(self)
        network = self.network_
        return self.expansion_._synthesise(network.hidden_weights / network.input_scale, times)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags


class ProcessRegressor(_ProcessNetwork, QNNRegressor):
    """A process neural network for regression on curves that are aligned in time.

    `basis`, `n_basis` and `domain` are as in `BasisExpansion`, and the other settings as in
    `QNNRegressor`. `scaling="common"` divides each channel's coefficients by one factor. After
    `fit`, `expansion_` turns curves into the inputs of `network_`.
    """

    _parameter_constraints: ClassVar[dict] = {
        **QNNRegressor._parameter_constraints,
        **CURVE_CONSTRAINTS,
    }

    def __init__(
        self,
        n_hidden: int | str = "auto",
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
    ) -> None:
        self._store(locals())

    def predict(self, X: Any, times: Any = None) -> NDArray[np.float64]:
        return super().predict(_Sampled(X, times))

    def score(self, X: Any, y: ArrayLike, sample_weight: Any = None, times: Any = None) -> float:
        return r2_score(y, self.predict(X, times), sample_weight=sample_weight)


class ProcessClassifier(_ProcessNetwork, QNNClassifier):
    """A process neural network for classes of curves: `ProcessRegressor` meets `QNNClassifier`."""

    _parameter_constraints: ClassVar[dict] = {
        **QNNClassifier._parameter_constraints,
        **CURVE_CONSTRAINTS,
    }

    def __init__(
        self,
        n_hidden: int | str = "auto",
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

    def predict(self, X: Any, times: Any = None) -> NDArray:
        return super().predict(_Sampled(X, times))

    def predict_proba(self, X: Any, times: Any = None) -> NDArray[np.float64]:
        return super().predict_proba(_Sampled(X, times))

    def predict_log_proba(self, X: Any, times: Any = None) -> NDArray[np.float64]:
        return super().predict_log_proba(_Sampled(X, times))

    def decision_function(self, X: Any, times: Any = None) -> NDArray[np.float64]:
        return super().decision_function(_Sampled(X, times))

    def margin(self, X: Any, times: Any = None) -> NDArray[np.float64]:
        return super().margin(_Sampled(X, times))

    def predict_or_reject(
        self, X: Any, threshold: float, times: Any = None
    ) -> tuple[NDArray, NDArray[np.bool_]]:
        return super().predict_or_reject(_Sampled(X, times), threshold)

    def predict_groups(
        self, X: Any, groups: ArrayLike, threshold: float = 0.0, times: Any = None
    ) -> tuple[NDArray, NDArray]:
        return super().predict_groups(_Sampled(X, times), groups, threshold)

    def score(self, X: Any, y: ArrayLike, sample_weight: Any = None, times: Any = None) -> float:
        return accuracy_score(y, self.predict(X, times), sample_weight=sample_weight)
