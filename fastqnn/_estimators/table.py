"""The model that `fastqnn fit` makes of a table."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._io.tables.table import Notify
from .._model.columns import Column, Columns, Numbers
from .._model.model import Model, check_parts
from .._model.network import Network
from .saving import Saveable


class TableModel(Saveable):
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

    _recorded = ("estimator_",)

    @classmethod
    def _of(cls, columns: list[Column], targets: list[str], estimator: Any) -> "TableModel":
        model = cls()
        model.columns_, model.targets_, model.estimator_ = columns, targets, estimator
        return model

    @property
    def _model(self) -> Model:
        inner = self.estimator_._model
        return Model(
            Columns(self.columns_), inner.network, replace(inner.link, targets=self.targets_)
        )

    def _restore(self, model: Model) -> None:
        check_parts(targets=model.link.targets)
        self.columns_, self.targets_ = model.front_end.columns, model.link.targets or []
        inputs, link = Numbers(model.network.n_inputs), replace(model.link, targets=None)
        self.estimator_._restore(Model(inputs, model.network, link))

    @property
    def network_(self) -> Network:
        return self.estimator_.network_

    @property
    def classes_(self) -> NDArray:
        return self.estimator_.classes_

    @property
    def feature_names_in_(self) -> NDArray:  # type: ignore[override]
        return np.array([column["name"] for column in self.columns_], object)

    def transform(self, X: Any, notify: Notify = warnings.warn) -> NDArray[np.float64]:
        """The estimator's inputs. `notify` is told of unknown categories and filled cells."""
        columns = Columns(self.columns_)
        return columns.encode(columns.as_table(X), notify)

    def fit(self, X: Any, y: Any) -> "TableModel":
        """Train again on new rows, with the same columns, categories and fill values."""
        self.estimator_.fit(self.transform(X), y)
        return self

    def predict(self, X: Any) -> NDArray:
        return self.estimator_.predict(self.transform(X))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return self.estimator_.predict_proba(self.transform(X))

    def score(self, X: Any, y: Any) -> float:
        return self.estimator_.score(self.transform(X), y)
