"""Classification, with rejection of doubtful samples and pooling over groups."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.multiclass import check_classification_targets

from fastqnn_kernels.settings import Readout

from .. import _checks as checks
from .._problem.samples import Samples
from .._rejection import check_threshold, margins, pool
from .._solvers.base import Solver
from .base import NetworkEstimator
from .fitted import FittedClassifier


class QNNClassifier(ClassifierMixin, FittedClassifier, NetworkEstimator):
    """A quantum neural network for classification, with one output for each class.

    It takes the settings of `QNNRegressor`, has its attributes and `classes_`, and adds:

    Parameters
    ----------
    loss : "log" or "squared"
        Log loss on softmax outputs, or squared error on one-hot targets.
    class_weight : dict, "balanced" or None
        Multiplies the sample weights. "balanced" gives every class the same total.
    """

    _has_classes = True
    _parameter_constraints: ClassVar[dict] = {
        **NetworkEstimator._parameter_constraints,
        "loss": [StrOptions({"log", "squared"})],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }
    loss: str
    class_weight: dict | str | None

    def __init__(
        self,
        n_hidden: int | str = "auto",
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

    def _samples(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Samples:
        checks.refuse_missing_labels(y)
        X, y = self._training_arrays(X, y, reset)
        if y.dtype.kind not in "iubU":
            check_classification_targets(y)
        labels, targets = np.unique(y, return_inverse=True)
        if reset:
            if len(labels) < 2:
                raise ValueError(
                    f"A classifier needs at least 2 classes; got 1 class, {labels[0]}."
                )
            self.classes_ = labels
        else:
            targets = self._class_numbers(labels)[targets]
        self._fitted_loss = self.loss
        weights = checks.check_weights(sample_weight, X)
        if self.class_weight is not None:
            weights = checks.check_weights(
                weights * self._class_weights(targets, weights)[targets], X
            )
        return Samples(X, targets, weights)

    def _class_numbers(self, labels: NDArray) -> NDArray[np.intp]:
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in numbers]:
            raise ValueError(f"The classes {unknown} are not among the model's {list(numbers)}.")
        return np.array([numbers[label] for label in labels.tolist()])

    def _class_weights(self, targets: NDArray, weights: NDArray) -> NDArray:
        labels = self.classes_.tolist()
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

    def _fit_samples(
        self, samples: Samples, groups: Any, validation: Samples | None, continuing: bool
    ) -> None:
        counts = np.bincount(samples.targets, minlength=len(self.classes_))
        if continuing and not counts.all():
            missing = self.classes_[counts == 0].tolist()
            raise ValueError(f"warm_start needs the same classes, but y has none of {missing}.")
        super()._fit_samples(samples, groups, validation, continuing)

    def _loss(self) -> str:
        return self.loss

    def _assess(self, X: Any) -> tuple[NDArray, NDArray, NDArray]:
        """The outputs, the probabilities and the margins, from one pass."""
        outputs = self._run(X, Readout.OUTPUTS)
        if self._fitted_loss == "log":
            chances = softmax(outputs, axis=1)
            return outputs, chances, margins(chances)
        return outputs, QNNClassifier.predict_proba(self, X), margins(outputs)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        return np.log(QNNClassifier.predict_proba(self, X))

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The linear outputs (K, M); for two classes, the second less the first (K,)."""
        outputs = self._run(X, Readout.OUTPUTS)
        return outputs[:, 1] - outputs[:, 0] if outputs.shape[1] == 2 else outputs

    def margin(self, X: Any) -> NDArray[np.float64]:
        """The largest output less the second largest; of the probabilities, under log loss."""
        is_log = vars(self).get("_fitted_loss") == "log"
        return margins(self._run(X, Readout.SOFTMAX if is_log else Readout.OUTPUTS))

    def predict_or_reject(self, X: Any, threshold: float) -> tuple[NDArray, NDArray[np.bool_]]:
        """Every row's class, and whether its margin reaches `threshold`."""
        threshold = check_threshold(threshold)
        return QNNClassifier.predict(self, X), QNNClassifier.margin(self, X) >= threshold

    def predict_groups(
        self, X: Any, groups: ArrayLike, threshold: float = 0.0
    ) -> tuple[NDArray, NDArray]:
        """The sorted distinct groups, and a class for each.

        A group's class has the largest sum of outputs (log-probabilities, under log loss) over the
        rows whose margin reaches `threshold`, or over all its rows if none does.
        """
        outputs = self._run(X, Readout.OUTPUTS)
        names, group_of = np.unique(checks.check_groups(groups, len(outputs)), return_inverse=True)
        kept = np.ones(len(outputs), bool)
        if check_threshold(threshold) > 0:
            kept = QNNClassifier.margin(self, X) >= threshold
        # Log-probabilities differ from the outputs by one number a row, which changes no winner.
        return names, self.classes_[pool(outputs, group_of, kept).argmax(axis=1)]
