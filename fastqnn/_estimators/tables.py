"""Tables as callers hold them: arrays, lists, and pandas, polars or Arrow frames."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_X_y, validate_data

from .._fit.chunks import LocalChunks
from .._fit.columns import choose_kinds, learn_columns
from .._io.tables.table import Table
from .._model.columns import Columns, Numbers
from . import checks
from .large import fit_chunks

_FEW_ROWS = 16


def _needs_columns(X: Any) -> bool:
    """Whether it may hold more than numbers. What is no table at all is left to scikit-learn."""
    if hasattr(X, "iloc"):
        return X.ndim == 2 and X.size > 0 and any(dtype.kind in "OSUmM" for dtype in X.dtypes)
    if hasattr(X, "__arrow_c_stream__") or isinstance(X, Mapping):
        return not hasattr(X, "nnz")
    if not isinstance(X, np.ndarray | list | tuple):
        return False
    cells = X if isinstance(X, np.ndarray) else np.array(X, object)
    if cells.ndim != 2 or cells.dtype.kind not in "OSUTmM" or not cells.size:
        return False
    try:
        return cells.dtype.kind in "mM" or cells.astype(np.float64) is None
    except (TypeError, ValueError):
        return True


def _match_columns(owner: Any, X: Any, table: Table) -> None:
    """As scikit-learn checks them."""
    fitted = [*vars(owner).get("feature_names_in_", ())]
    if hasattr(X, "iloc") or not table.has_names:
        validate_data(owner, X, reset=False, skip_check_array=True)
    elif fitted and fitted != list(table.columns):
        raise ValueError(
            f"The columns must be {fitted}, in the same order as in fit; got {[*table.columns]}."
        )


def _encoded(owner: Any, X: Any, front_end: Columns) -> NDArray:
    if hasattr(X, "iloc") and 0 < len(X) <= _FEW_ROWS and X.columns.tolist() == front_end.names:
        inputs = front_end.encode_plainly(X.to_numpy(object).tolist())
        if inputs is not None:
            return inputs
    table = Table.of(X)
    if not front_end.by_name:
        _match_columns(owner, X, table)
    return front_end.encode(table, warnings.warn)


def read_inputs(owner: Any, X: Any, front_end: Any) -> NDArray:
    """The network's inputs, at prediction. The kernel checks their values as it reads them."""
    if type(front_end) is Columns:
        return _encoded(owner, X, front_end)
    rows = X
    if front_end.names is not None:
        # pandas' own methods take a tenth of the time of `list` and `np.asarray`.
        if hasattr(X, "iloc") and X.ndim == 2:
            rows = X.to_numpy() if X.columns.tolist() == front_end.names else None
        else:
            rows = np.asarray(X) if list(getattr(X, "columns", ())) == front_end.names else None
    if (
        type(rows) is np.ndarray
        and rows.ndim == 2
        and rows.shape[1] == front_end.n_columns
        and len(rows)
        and rows.dtype.kind in "fiub"
    ):
        return rows
    if _needs_columns(X):
        _match_columns(owner, X, table := Table.of(X))
        return front_end.encode(table, warnings.warn)
    checks.refuse_masked(X)
    return validate_data(owner, X, reset=False, dtype=list(checks.FLOATS), ensure_all_finite=False)


def read_for_fit(
    owner: Any, X: Any, y: Any, front_end: Any, numeric: bool
) -> tuple[Any, NDArray, NDArray]:
    """The front end, which is fitted here if it is None, the network's inputs, and the targets."""
    if not numeric:
        checks.refuse_missing_labels(y)
    if type(front_end) is not Columns and not _needs_columns(X):
        X, y = checks.check_table(owner, X, y, front_end is None, numeric)
        return front_end or Numbers(**checks.column_names(owner)), X, y
    if front_end is None:
        table, last = Table.of(X), vars(owner).get("_model")
        names = list(table.columns)
        # A model from the command line goes on ignoring other columns, such as its target.
        by_name = (
            bool(last)
            and getattr(last.front_end, "by_name", False)
            and all(map(table.find, last.front_end.names))
        )
        if by_name:
            names = [*map(table.require, last.front_end.names)]
        columns = learn_columns(table, choose_kinds(table, names, warnings.warn))
        front_end = Columns(columns, table.has_names, by_name)
        inputs = front_end.encode(table, warnings.warn)
        if all(len(column) == 1 for column in columns) and not by_name:
            front_end = Numbers(len(names), front_end.names)
        vars(owner).pop("feature_names_in_", None)
        owner._restore_columns(front_end)
    else:
        inputs = read_inputs(owner, X, front_end)
    checks.refuse_masked(y)
    options = {"multi_output": numeric, "y_numeric": numeric, "ensure_all_finite": "allow-nan"}
    return front_end, *check_X_y(inputs, y, estimator=owner, **options)


def fit_columns(
    owner: Any, front_end: Columns, loaders: list, targets: list[str], is_large: bool = False
) -> Any:
    """Fit on columns that the command line has chosen and encoded."""
    if is_large:
        fit_chunks(owner, LocalChunks(loaders, 1, front_end))
    else:
        chunk = loaders[0]()
        owner._fit(lambda _: (front_end, chunk.X, chunk.y), None, chunk.groups, None)
    owner._restore_columns(front_end)
    owner._model = replace(owner._model, link=replace(owner._model.link, targets=targets))
    return owner
