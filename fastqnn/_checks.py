"""Input checks. Arrays that are plainly in order skip scikit-learn's, which outlast a small fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import _check_sample_weight, column_or_1d, validate_data

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


_SIMPLE = (str, int, float, bool, type(None))


def _check_one(owner: Any, name: str, value: Any) -> None:
    validate_parameter_constraints(owner._parameter_constraints, {name: value}, owner.__name__)


_check_simple = lru_cache(maxsize=1024, typed=True)(_check_one)


def check_settings(model: Any) -> None:
    """scikit-learn's check of the constructor's arguments, remembered value by value."""
    owner = model.__class__
    for name in model._parameter_constraints:
        value = getattr(model, name)
        if type(value) in _SIMPLE:
            _check_simple(owner, name, value)
        elif name == "n_hidden" and isinstance(value, tuple | list):
            raise ValueError(
                f"The network has one hidden layer, so n_hidden is one number; got {value!r}."
            )
        else:
            _check_one(owner, name, value)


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
    return array.dtype.kind != "f" or bool(np.isfinite(array.min()) and np.isfinite(array.max()))


def readable(array: NDArray) -> NDArray:
    """Aligned native floats, as the kernels read them."""
    return array if array.dtype in FLOATS and array.flags.aligned else array.astype(np.float64)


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
            model, X, y, reset=reset, dtype=list(FLOATS), multi_output=numeric, y_numeric=numeric
        )
    return readable(X), y


def check_weights(sample_weight: Any, X: NDArray) -> NDArray[np.float64]:
    if sample_weight is None:
        return np.ones(len(X))
    weights = _check_sample_weight(sample_weight, X, dtype=np.float64)
    if not is_finite(weights) or weights.min() < 0:
        raise ValueError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise ValueError("sample_weight must have a weight that is not zero.")
    return readable(weights)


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
