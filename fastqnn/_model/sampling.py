"""Curves in any accepted form, as batches of one length."""

from datetime import UTC, date, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Batch(NamedTuple):
    #: Where these cases stand in the input.
    cases: NDArray[np.intp]
    #: (cases, channels, time), with NaN for a gap.
    values: NDArray
    #: One row for all the cases, or a row for each. None for equal cells.
    times: NDArray | None

    def within(self, first: int, end: int) -> "Batch":
        some = slice(*self.cases.searchsorted([first, end]))
        times = self.times if self.times is None or len(self.times) == 1 else self.times[some]
        return Batch(self.cases[some], self.values[some], times)


def shape_of(case: Any, number: int) -> tuple[int, ...]:
    try:
        return np.shape(case)
    except ValueError:
        raise ValueError(
            f"The channels of case {number} differ in length. Pad the shorter ones with NaN."
        ) from None


def _as_numpy_time(time: Any) -> Any:
    if isinstance(time, timedelta):
        return np.timedelta64(time, "us")
    if getattr(time, "tzinfo", None) is not None:
        time = time.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(time, "us")


def _as_seconds(times: Any) -> NDArray[np.float64]:
    array = np.asarray(times)
    if array.dtype == object and array.size and isinstance(array.flat[0], date | timedelta):
        array = np.array([_as_numpy_time(time) for time in array.flat]).reshape(array.shape)
    if array.dtype.kind in "mM":
        elapsed = array - np.datetime64(0, "s") if array.dtype.kind == "M" else array
        array = elapsed / np.timedelta64(1, "s")
    return array.astype(np.float64, copy=False)


def _rise(grids: NDArray) -> Any:
    """For each grid, whether it is strictly increasing over a finite span."""
    with np.errstate(all="ignore"):
        spans = grids[..., -1] - grids[..., 0]
    return (grids[..., 1:] > grids[..., :-1]).all(axis=-1) & np.isfinite(spans)


def falls(times: Any) -> bool:
    """Whether it is one grid that runs backwards, as wavenumbers do."""
    if np.iterable(times) and not np.iterable(next(iter(times), 0)):
        grid = _as_seconds(times)
        return len(grid) > 1 and bool(grid[-1] < grid[0])
    return np.iterable(times) and falls(next(iter(times)))


def check_times(times: Any, length: int | None, whose: str = "times") -> NDArray[np.float64]:
    """In rising order. Dates and durations become seconds."""
    array = np.atleast_1d(_as_seconds(times))[:: -1 if falls(times) else 1].copy()
    if array.ndim != 1 or not len(array) or length not in (None, len(array)):
        raise ValueError(
            f"{whose} must have one entry a sample ({length}), got shape {array.shape}."
        )
    if not _rise(array):
        raise ValueError(f"{whose} must be finite and strictly increasing, or decreasing.")
    return array


def masks_as_gaps(values: Any) -> Any:
    return (
        np.ma.filled(values.astype(np.float64), np.nan) if np.ma.isMaskedArray(values) else values
    )


def _floats(values: Any) -> NDArray:
    values = masks_as_gaps(values)
    if np.iscomplexobj(values):
        raise ValueError("The curves are complex; a network needs real numbers.")
    array = np.asarray(values)
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def _check_case(case: Any, number: int, n_channels: int | None) -> NDArray:
    shape = shape_of(case, number)
    if len(shape) not in (1, 2) or 0 in shape:
        raise ValueError(
            f"Case {number} must be (channels, time) and not empty; its shape is {shape}."
        )
    values = _floats(case).reshape(-1, shape[-1])
    if n_channels not in (None, len(values)):
        raise ValueError(f"Case {number} has {len(values)} channels, but case 0 has {n_channels}.")
    return values


def _own_grids(times: Any, cases: Any, length: int, step: int) -> NDArray:
    """The grids of these cases, which have one length; only one row if they are all the same."""
    if type(times) is np.ndarray and times.shape[1:] == (length,):
        grids = _as_seconds(times if len(cases) == len(times) else times[cases])
    else:
        rows = [_as_seconds(times[number]) for number in cases]
        # Any row of the wrong shape fails the test below.
        grids = np.array([r if r.shape == (length,) else np.full(length, np.nan) for r in rows])
    if not (fine := _rise(grids := grids[:, ::step])).all():
        number = cases[fine.argmin()]
        check_times(times[number], length, f"Case {number}'s times")
        raise ValueError(f"Case {number}'s times run the other way from case 0's.")
    is_shared = (grids[-1] == grids[0]).all() and (grids == grids[0]).all()
    return grids[:1].copy() if is_shared else grids


def _by_length(X: Any) -> list[tuple[NDArray, NDArray]]:
    if hasattr(X, "__array__") and np.asarray(X).ndim == 3:
        values = _floats(X)
        if 0 in values.shape:
            raise ValueError(f"The curves are empty: their shape is {values.shape}.")
        return [(np.arange(len(values)), values)]
    if not len(X):
        raise ValueError("There are no curves.")
    groups: dict[int, dict[int, NDArray]] = {}
    n_channels = None
    for number, case in enumerate(X):
        values = _check_case(case, number, n_channels)
        n_channels, length = values.shape
        groups.setdefault(length, {})[number] = values
    return [(np.array(list(group)), np.array(list(group.values()))) for group in groups.values()]


def _restored(some: NDArray, length: int) -> NDArray:
    """Cross-validation cuts a grid that is as long as the cases are many."""
    step = np.diff(some).min() if len(some) > 1 else np.nan
    places = (some - some[0]) / step
    if not (np.abs(places - places.round()).max() < 1e-6 and places[-1] < length - 0.5):
        raise ValueError(
            f"times must have one entry a sample ({length}), got {len(some)}. If cross-validation "
            "has cut an uneven grid, give it as one row: times=[grid]."
        )
    return some[0] + step * np.arange(length)


def gather(X: Any, times: Any) -> list[Batch]:
    """`X` is (cases, channels, time) or a sequence of cases; `times` is one grid, or one a case."""
    own_grids = times is not None and np.iterable(times) and np.iterable(next(iter(times), 0))
    if own_grids and len(times) == 1:
        own_grids, times = False, next(iter(times))
    if own_grids and len(times) != len(X):
        raise ValueError(f"times has {len(times)} grids for {len(X)} cases.")
    if own_grids and type(times) is not np.ndarray:
        times = list(times)
    batches, step = [], -1 if falls(times) else 1
    grids: NDArray | None
    for cases, values in _by_length(X):
        length = values.shape[2]
        if own_grids:
            grids = _own_grids(times, cases, length, step)
        elif (
            times is not None
            and np.ndim(times) == 1
            and max(8, length / 2) <= len(times) == len(X) < length
        ):
            grids = _restored(check_times(times, None), length)[None]
        else:
            grids = None if times is None else check_times(times, length)[None]
        batches.append(Batch(cases, values[:, :, ::step], grids))
    return batches
