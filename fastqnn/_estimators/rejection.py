"""The trade of accuracy against the share of samples kept."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_consistent_length, column_or_1d


class RejectionCurve(NamedTuple):
    """For each threshold, the share of samples that reach it and the accuracy on those."""

    thresholds: NDArray[np.float64]
    kept: NDArray[np.float64]
    accuracy: NDArray[np.float64]

    def threshold_for(self, accuracy: float) -> float:
        """The lowest threshold that gave this accuracy."""
        enough = self.accuracy >= accuracy
        if not enough.any():
            raise ValueError(
                f"No threshold reaches an accuracy of {accuracy}; the best is "
                f"{np.nanmax(self.accuracy):.4f}."
            )
        return float(self.thresholds[enough].min())


def rejection_curve(
    classifier: Any, X: Any, y: ArrayLike, thresholds: ArrayLike | None = None, **options: Any
) -> RejectionCurve:
    """Accuracy against the share kept, on rows that the classifier was not trained on.

    `thresholds` defaults to 0 and every other distinct margin. The accuracy is NaN where nothing
    is kept. `options`, such as `times`, go to the classifier.
    """
    truth = column_or_1d(y)
    predicted, margin = classifier.predict(X, **options), classifier.margin(X, **options)
    check_consistent_length(predicted, truth)
    unique_labels(truth, classifier.classes_)
    order = np.argsort(margin)
    if thresholds is None:
        thresholds = np.concatenate([[0.0], np.unique(margin)[1:]])
    limits = column_or_1d(np.atleast_1d(thresholds), dtype=np.float64)
    n_kept = len(margin) - np.searchsorted(margin[order], limits)
    right_among_top = np.concatenate([[np.nan], np.cumsum((predicted == truth)[order[::-1]])])
    accuracy = right_among_top[n_kept] / np.maximum(n_kept, 1)
    return RejectionCurve(limits, n_kept / len(margin), accuracy)
