"""Classification, with rejection of doubtful samples and pooling over groups."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from fastqnn_kernels.data.losses import CLASS_LOSSES
from fastqnn_kernels.data.samples import Samples

from .._fit.solvers.base import Solver
from .._model.model import Link, Model
from .._support.rules import NONE, instance_of, one_of
from . import checks
from .base import NetworkEstimator


class QNNClassifier(ClassifierMixin, NetworkEstimator):
    """A quantum neural network for classification, with one output for each class.

    It takes the settings of `QNNRegressor`, has its attributes and `classes_`, and adds:

    Parameters
    ----------
    loss : "log" or "squared"
        Log loss on softmax outputs, or squared error on one-hot targets.
    class_weight : dict, "balanced" or None
        Multiplies the sample weights. "balanced" gives every class the same total.
    """

    _has_classes, _losses = True, CLASS_LOSSES
    _rules: ClassVar[dict] = {
        **NetworkEstimator._rules,
        "loss": [one_of(*CLASS_LOSSES)],
        "class_weight": [NONE, one_of("balanced"), instance_of(dict)],
    }
    classes_ = property(lambda self: self._model.link.classes)
    class_weight: dict | str | None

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
        loss: str = "log",
        class_weight: dict | str | None = None,
    ) -> None:
        self._store(locals())

    def _samples(
        self, X: NDArray, y: NDArray, sample_weight: Any, link: Any, trains: bool
    ) -> tuple[Link, Samples]:
        if y.dtype.kind not in "iubU":
            check_classification_targets(y)
        classes, targets = np.unique(y, return_inverse=True)
        if link is not None:
            classes, targets = link.classes, _places(classes, link.classes, trains)[targets]
        if len(classes) < 2:
            raise ValueError(f"A classifier needs at least 2 classes; got 1 class, {classes[0]}.")
        weights = checks.check_weights(sample_weight, X)
        if self.class_weight is not None:
            factors = self._class_weights(classes.tolist(), targets, weights)
            weights = checks.check_weights(weights * factors[targets], X)
        return Link(self._losses[self.loss].link, classes), Samples(X, targets, weights)

    def _class_weights(self, labels: list, targets: NDArray, weights: NDArray) -> NDArray:
        if not isinstance(self.class_weight, dict):
            totals = np.bincount(targets, weights, len(labels))
            return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        # A fold may lack a class, so a stray key is a mistake only if some class has no entry.
        stray = [label for label in self.class_weight if label not in labels]
        if stray and any(label not in self.class_weight for label in labels):
            raise ValueError(f"class_weight names {stray}, but the classes are {labels}.")
        factors = np.array([self.class_weight.get(label, 1.0) for label in labels], np.float64)
        if not checks.is_finite(factors) or factors.min() < 0:
            raise ValueError("class_weight must be finite and not negative.")
        return factors

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows without forgetting the earlier ones, from nothing or after `fit`.

        The first call of all needs `classes`: every label that will come.
        """
        return self._partial_fit(partial(self._read, X, y), sample_weight, self._declared(classes))

    def _declared(self, classes: Any) -> Link | None:
        if self.class_weight == "balanced":
            raise ValueError("A batch cannot show what is 'balanced'. Give class_weight as a dict.")
        if classes is None and "_model" not in vars(self):
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if (
            classes is not None
            and "_model" in vars(self)
            and not np.array_equal(np.unique(classes), self.classes_)
        ):
            raise ValueError(
                f"classes={classes!r} is not the same as the model's {self.classes_!r}."
            )
        return None if classes is None else Link(self._losses[self.loss].link, np.unique(classes))

    def predict(self, X: Any) -> NDArray:
        """The class with the largest output, for each row."""
        return self._answer(Model.predict, X)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Class probabilities (K, M). Under squared error, the positive outputs' shares."""
        return self._answer(Model.probabilities, X)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The linear outputs (K, M); for two classes, the second less the first (K,)."""
        return self._answer(Model.decisions, X)

    def margin(self, X: Any) -> NDArray[np.float64]:
        """The largest output less the second largest; of the probabilities, under log loss."""
        return self._answer(Model.margins, X)

    def predict_or_reject(self, X: Any, threshold: float) -> tuple[NDArray, NDArray[np.bool_]]:
        """Every row's class, and whether its margin reaches `threshold`."""
        return self._model.predict_or_reject(self._inputs(X), threshold, self.n_jobs)

    def predict_groups(
        self, X: Any, groups: ArrayLike, threshold: float = 0.0
    ) -> tuple[NDArray, NDArray]:
        """The sorted distinct groups, and a class for each.

        A group's class has the largest sum of outputs (log-probabilities, under log loss) over the
        rows whose margin reaches `threshold`, or over all its rows if none does.
        """
        model, inputs = self._model, self._inputs(X)
        groups = checks.check_groups(groups, len(inputs))
        return model.predict_groups(inputs, groups, threshold, self.n_jobs)


def _places(labels: NDArray, classes: NDArray, needs_all: bool) -> NDArray[np.intp]:
    numbers = {label: number for number, label in enumerate(classes.tolist())}
    if unknown := [label for label in labels.tolist() if label not in numbers]:
        raise ValueError(f"The classes {unknown} are not among the model's {list(numbers)}.")
    places = np.array([numbers[label] for label in labels.tolist()])
    if needs_all and (missing := np.delete(classes, places).tolist()):
        raise ValueError(f"warm_start needs the same classes, but y has none of {missing}.")
    return places
