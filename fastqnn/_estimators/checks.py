"""Input checks. Arrays that are plainly in order skip scikit-learn's, which outlast a small fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from fastqnn_kernels.memory import FLOATS, readable


def is_plain(array: Any, dimensions: tuple[int, ...], kinds: str = "f") -> bool:
    """Whether it is a native NumPy array with entries, of one of the dtype `kinds`."""
    return (
        type(array) is np.ndarray
        and array.ndim in dimensions
        and array.size > 0
        and array.dtype.kind in kinds
        and (array.dtype.kind != "f" or array.dtype in FLOATS)
    )


def is_finite(array: NDArray) -> bool:
    if array.dtype.kind != "f":
        return True
    if array.size < 10_000:
        return bool(np.isfinite(array).all())
    return bool(np.isfinite(array.min()) and np.isfinite(array.max()))


def refuse_masked(*arrays: Any) -> None:
    if any(map(np.ma.is_masked, arrays)):
        raise ValueError("The input has masked values. Fill them in, or drop their rows.")


def refuse_missing_labels(y: Any) -> None:
    """Checked before conversion, which would turn a NaN among words into the word "nan"."""
    if isinstance(y, list | tuple) or getattr(y, "dtype", None) == np.dtype(object):
        for row, label in enumerate(y):
            if label is None or (isinstance(label, float) and label != label):
                raise ValueError(
                    f"Input y contains NaN or None: the label of row {row} is missing."
                )


def check_table(model: Any, X: Any, y: Any, reset: bool, numeric: bool) -> tuple[NDArray, NDArray]:
    """The inputs and targets of a fit. `numeric` targets may have several columns."""
    if (
        reset
        and is_plain(X, (2,))
        and is_plain(y, (1, 2) if numeric else (1,), "fiu" if numeric else "fiubU")
        and len(X) == len(y)
        and is_finite(X)
        and is_finite(y)
    ):
        model.n_features_in_ = X.shape[1]
        vars(model).pop("feature_names_in_", None)
    else:
        refuse_masked(X, y)
        X, y = validate_data(
            model,
            X,
            y,
            reset=reset,
            dtype=list(FLOATS),
            multi_output=numeric,
            y_numeric=numeric,
            ensure_all_finite="allow-nan",
        )
    return readable(X), y


def column_names(model: Any) -> dict[str, Any]:
    """What `validate_data` has recorded, as a front end's fields."""
    names = vars(model).get("feature_names_in_")
    return {
        "n_columns": vars(model).get("n_features_in_"),
        "names": None if names is None else [*map(str, names)],
    }


def has_validation(X_val: Any, y_val: Any) -> bool:
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val must be given together.")
    return X_val is not None


def check_weights(sample_weight: Any, X: NDArray) -> NDArray[np.float64]:
    if sample_weight is None:
        return np.ones(len(X))
    weights = np.full(len(X), sample_weight) if np.isscalar(sample_weight) else sample_weight
    if not (is_plain(weights, (1,)) and weights.dtype == np.float64):
        weights = check_array(
            weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
        )
    if weights.shape != (len(X),):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {len(X)} rows.")
    if not is_finite(weights) or weights.min() < 0:
        raise ValueError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise ValueError("sample_weight must have a weight that is not zero.")
    return readable(np.ascontiguousarray(weights))


def check_groups(groups: Any, n_rows: int, name: str = "groups") -> NDArray:
    groups = column_or_1d(groups)
    if len(groups) != n_rows:
        raise ValueError(f"{name} has {len(groups)} entries for {n_rows} rows.")
    try:
        complete = (groups == groups).all() and np.unique(groups) is not None
    except TypeError:
        complete = False
    if not complete:
        raise ValueError(f"{name} has missing values, or mixes text with numbers.")
    return groups


def make_rng(random_state: Any) -> np.random.Generator:
    """None draws fresh entropy, and leaves NumPy's global state alone."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4)
    return np.random.default_rng(random_state)


@contextmanager
def all_or_nothing(model: Any) -> Iterator[None]:
    """If the block fails, put the model back as it was."""
    before = dict(vars(model))
    try:
        yield
    except BaseException:
        vars(model).clear()
        vars(model).update(before)
        raise
