"""The part of a `TableModel` that predicts. It needs no scikit-learn."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._estimators.fitted import FittedNetwork
from .._extras import require
from .._files.saveable import check_loaded
from .._network import Network
from .columns import Column, encode, width_of
from .table import Notify, Table


class FittedTable:
    columns_: list[Column]
    targets_: list[str]
    estimator_: Any

    @property
    def network_(self) -> Network:
        return self.estimator_.network_

    @property
    def classes_(self) -> NDArray:
        return self.estimator_.classes_

    @property
    def feature_names_in_(self) -> NDArray:
        return np.array([column["name"] for column in self.columns_], object)

    def _as_table(self, X: Any) -> Table:
        pa = require("pyarrow", "files")
        if hasattr(X, "__arrow_c_stream__") or isinstance(X, Mapping):
            return Table.from_arrow(pa.table(X))
        rows = X if isinstance(X, np.ndarray) else np.array(X, object)
        if rows.ndim != 2 or rows.shape[1] != len(self.columns_):
            raise ValueError(
                f"Expected the columns {self.feature_names_in_.tolist()}, got shape {rows.shape}."
            )
        arrays = [pa.array(cells, from_pandas=True) for cells in rows.T]
        return Table.from_arrow(pa.table(arrays, self.feature_names_in_.tolist()))

    def transform(self, X: Any, notify: Notify = warnings.warn) -> NDArray[np.float64]:
        """The estimator's inputs. `notify` is told of unknown categories and filled cells."""
        return encode(X if isinstance(X, Table) else self._as_table(X), self.columns_, notify)

    def predict(self, X: Any) -> NDArray:
        return self.estimator_.predict(self.transform(X))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return self.estimator_.predict_proba(self.transform(X))

    def _check_loaded(self) -> None:
        def is_sound(column: Column) -> bool:
            if "categories" in column:
                return isinstance(column["categories"], list) and set(
                    map(type, column["categories"])
                ) == {str}
            return isinstance(column["fill"], float) and bool(np.isfinite(column["fill"]))

        names = [column["name"] for column in self.columns_] + self.targets_
        check_loaded(
            estimator=isinstance(self.estimator_, FittedNetwork)
            and not hasattr(self.estimator_, "expansion_"),
            names=set(map(type, names)) == {str},
            columns=all(map(is_sound, self.columns_))
            and width_of(self.columns_) == self.network_.architecture.n_inputs,
            targets=len(self.targets_) == getattr(self.estimator_, "n_outputs_", 1),
        )
