"""The model that `fastqnn fit` makes of a table."""

from typing import Any

from sklearn.base import BaseEstimator

from .._files.saveable import Saveable
from .columns import Column
from .fitted import FittedTable


class TableModel(FittedTable, Saveable, BaseEstimator):
    """An estimator with the fill values and categories that turn a table into its inputs.

    Its methods take a DataFrame, an Arrow table or a dict of columns, matched by name, or an array
    with the columns of `feature_names_in_` in order.

    Attributes
    ----------
    columns_ : list of dict
    targets_ : list of str
    estimator_ : QNNClassifier or QNNRegressor
    network_ : Network
        Takes the result of `transform`.
    """

    _parameter_constraints: Any = {}  # noqa: RUF012

    @classmethod
    def _of(cls, columns: list[Column], targets: list[str], estimator: Any) -> "TableModel":
        model = cls()
        model.columns_, model.targets_, model.estimator_ = columns, targets, estimator
        return model

    def fit(self, X: Any, y: Any) -> "TableModel":
        """Train again on new rows, with the same columns, categories and fill values."""
        self.estimator_.fit(self.transform(X), y)
        return self

    def score(self, X: Any, y: Any) -> float:
        return self.estimator_.score(self.transform(X), y)
