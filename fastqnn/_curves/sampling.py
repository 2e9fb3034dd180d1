"""Curves in any accepted form, as batches that share one grid of times."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import check_array


class Batch(NamedTuple):
    #: Where these cases stand in the input.
    cases: NDArray[np.intp]
    #: (cases, channels, time), with NaN for a gap.
    values: NDArray
    #: None for equal cells.
    times: NDArray | None


def is_table(X: Any) -> bool:
    """Whether `X` is to be read as (cases, time). Anything malformed counts, and fails as one."""
    if issparse(X) or hasattr(X, "columns"):
        return True
    if isinstance(X, np.ndarray) and not (X.dtype == object and X.ndim == 1):
        return X.ndim != 3
    if not isinstance(X, Sequence | np.ndarray):
        return np.asarray(X).ndim != 3
    shapes = {_shape(case, number) for number, case in enumerate(X)}
    same_lengths = len(shapes) <= 1 and all(len(shape) < 2 for shape in shapes)
    return same_lengths and not (isinstance(X, np.ndarray) and shapes != {()})


def _shape(case: Any, number: int) -> tuple[int, ...]:
    try:
        return np.shape(case)
    except ValueError:
        raise ValueError(
            f"The channels of case {number} differ in length. Pad the shorter ones with NaN."
        ) from None


def check_times(times: Any, length: int | None, whose: str = "times") -> NDArray[np.float64]:
    """Dates and durations become seconds."""
    array = np.asarray(times)
    if array.dtype.kind in "mM":
        elapsed = array - np.datetime64(0, "s") if array.dtype.kind == "M" else array
        array = elapsed / np.timedelta64(1, "s")
    array = array.astype(np.float64)
    if array.ndim != 1 or not len(array) or length not in (None, len(array)):
        raise ValueError(
            f"{whose} must have one entry a sample ({length}), got shape {array.shape}."
        )
    if not (np.isfinite(array).all() and (array[1:] > array[:-1]).all()):
        raise ValueError(f"{whose} must be finite and strictly increasing.")
    return array


def masks_as_gaps(values: Any) -> Any:
    return (
        np.ma.filled(values.astype(np.float64), np.nan) if np.ma.isMaskedArray(values) else values
    )


def _floats(values: Any) -> NDArray:
    values = masks_as_gaps(values)
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return values
    return check_array(
        values, dtype=np.float64, ensure_2d=False, allow_nd=True, ensure_all_finite=False
    )


def _check_case(case: Any, number: int, n_channels: int | None) -> NDArray:
    shape = _shape(case, number)
    if len(shape) not in (1, 2) or 0 in shape:
        raise ValueError(
            f"Case {number} must be (channels, time) and not empty; its shape is {shape}."
        )
    values = _floats(case).reshape(-1, shape[-1])
    if n_channels not in (None, len(values)):
        raise ValueError(f"Case {number} has {len(values)} channels, but case 0 has {n_channels}.")
    return values


def gather(X: Any, times: Any) -> list[Batch]:
    """`X` is (cases, channels, time) or a sequence of cases; `times` is one grid, or one a case."""
    own_grids = times is not None and np.iterable(times) and np.iterable(next(iter(times), 0))
    if hasattr(X, "__array__") and np.asarray(X).ndim == 3 and not own_grids:
        values = _floats(X)
        if 0 in values.shape:
            raise ValueError(f"The curves are empty: their shape is {values.shape}.")
        grid = None if times is None else check_times(times, values.shape[2])
        return [Batch(np.arange(len(values)), values, grid)]
    if not len(X):
        raise ValueError("There are no curves.")
    if own_grids and len(times) != len(X):
        raise ValueError(f"times has {len(times)} grids for {len(X)} cases.")
    grids = list(times) if own_grids else [times] * len(X)
    by_grid: dict[Any, tuple[list[int], list[NDArray], NDArray | None]] = {}
    n_channels = None
    for number, case in enumerate(X):
        values = _check_case(case, number, n_channels)
        n_channels, length = values.shape
        grid = (
            None if times is None else check_times(grids[number], length, f"Case {number}'s times")
        )
        key = length if grid is None else grid.tobytes()
        numbers, curves, _ = by_grid.setdefault(key, ([], [], grid))
        numbers.append(number)
        curves.append(values)
    return [Batch(np.array(n), np.array(curves), grid) for n, curves, grid in by_grid.values()]


def bridge_gaps(curve: NDArray, times: NDArray | None, case: int, channel: int) -> NDArray:
    """Straight lines across the gaps; the first and last values carry on to the ends."""
    if np.isinf(curve).any():
        raise ValueError(f"Channel {channel} of case {case} contains infinity.")
    known = ~np.isnan(curve)
    if not known.any():
        raise ValueError(f"Channel {channel} of case {case} is all gaps (NaN).")
    grid = np.arange(len(curve)) if times is None else times
    return np.interp(grid, grid[known], curve[known])
