"""Regression with one or several outputs."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import RegressorMixin

from fastqnn_kernels.data.losses import VALUE_LOSSES
from fastqnn_kernels.data.samples import Samples

from .._fit.solvers.base import Solver
from .._model.model import Link, Model
from .._support.rules import one_of
from . import checks
from .base import NetworkEstimator


class QNNRegressor(RegressorMixin, NetworkEstimator):
    """A quantum neural network for regression: hidden layers of staircase units.

    Parameters
    ----------
    n_hidden : int, tuple of int or "auto"
        The units in each hidden layer of a member. A number is one layer.
    n_levels : int
        Steps in each unit's staircase. 1 gives an ordinary network.
    slope : float
        Steepness of each step.
    jump_span : float
        The jumps start evenly spread over [-jump_span, jump_span].
    activation : "tanh" or "logistic"
    output_bias : bool
    scaling : "standard", "common" or None
        Inputs are centred, then divided each by its own deviation or all by one factor. Regression
        targets are standardised. None leaves both as they are.
    init : None, float, (low, high) or Network
        The starting weights: uniform within 1 / sqrt(fan-in) of zero, within a range, or those of
        a network, whose scaling is then kept too.
    solver : "lm", "gd", "penalty", "bqga", "qga" or a solver object
    alpha : float or "auto"
        The penalty alpha |p|^2 on the scaled weights. "auto" chooses it on held-out rows; it is 0
        for solvers other than LM, and when there is a `target_error`.
    n_members : int or "auto"
        Networks to train and average. "auto" is several while the penalty is being chosen, and
        otherwise 1.
    max_iter : int or None
        The most iterations that a member makes. None leaves it to the solver.
    tol : float
        Stop when the norm of the gradient, averaged over the rows, is at most this.
    target_error : float or None
        Stop when the training error, in the targets' own units, is at most this.
    error_measure : "sum", "mean" or "max"
        What `target_error` limits: the sum or mean of the loss, or the largest error.
    n_iter_no_change : int
        With `X_val` at a fixed penalty, stop after this many iterations without a better loss.
    dtype : "float32", "float64" or "auto"
        "auto" is float32 while the penalty is being chosen, and otherwise float64.
    warm_start : bool
        Train one member, and let each later `fit` go on from it with the same scaling.
    n_jobs : int or None
        Cores to use. None is all that this process may, or its share inside a worker.
        Results never depend on it.
    random_state : int, Generator, RandomState or None
    callback : callable or None
        Called with a `Progress` after each iteration, or after each penalty of the automatic path.
        Returning True ends the fit.
    verbose : int
        Show a progress bar on standard error.
    loss : "squared", "huber" or "poisson"
        "huber" bears gross errors in the targets; its threshold follows the noise. "poisson" is
        for counts and other targets that are not negative, and predicts positive means.

    Attributes
    ----------
    network_ : Network
    history_ : dict of arrays (n_iter_,)
        "error" is the objective E in scaled units, averaged over the members.
    n_iter_ : int
    stop_reason_ : str
    alpha_ : float
    n_members_ : int
    """

    _has_classes, _losses = False, VALUE_LOSSES
    _rules: ClassVar[dict] = {**NetworkEstimator._rules, "loss": [one_of(*VALUE_LOSSES)]}
    n_outputs_ = property(lambda self: self.network_.n_outputs)

    def __init__(
        self,
        n_hidden: int | tuple[int, ...] | str = "auto",
        *,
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

    def _samples(
        self, X: NDArray, y: NDArray, sample_weight: Any, link: Any, trains: bool
    ) -> tuple[Link, Samples]:
        if issparse(y):
            raise ValueError("Sparse targets are not supported. Use y.toarray().")
        targets = checks.readable(y).reshape(len(y), -1)
        if not checks.is_finite(targets):
            raise ValueError("Input y contains NaN or infinity.")
        self._losses[self.loss].check(targets)
        samples = Samples(X, targets, checks.check_weights(sample_weight, X))
        return link or Link(is_flat=np.ndim(y) == 1), samples

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from more rows without forgetting the earlier ones, from nothing or after `fit`."""
        return self._partial_fit(partial(self._read, X, y), sample_weight)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predicted values: (K,) if the targets were 1-D, and otherwise (K, M).

        With `return_std`, also the deviation of a new observation from each.
        """
        return self._answer(Model.with_std if return_std else Model.predict, X)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[NDArray, NDArray]:
        """The low and high ends between which a new observation falls with probability `level`."""
        return self._model.interval(*self.predict(X, return_std=True), level)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags
