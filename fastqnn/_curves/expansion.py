"""The transformer from curves to coefficients."""

from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import (
    _check_feature_names_in,
    check_array,
    check_is_fitted,
    validate_data,
)

from fastqnn_kernels.dispatch import kernels_for

from .._checks import all_or_nothing, check_settings, is_finite, is_plain, readable
from .._files.saveable import Saveable, check_loaded
from .._threads import count_threads, count_threads_like_blas
from .bases import BASES
from .sampling import Batch, bridge_gaps, check_times, gather, is_table, masks_as_gaps

MAX_TERMS = 4096

CURVE_CONSTRAINTS: dict[str, list] = {
    "basis": [StrOptions(set(BASES))],
    "n_basis": [Interval(Integral, 1, MAX_TERMS, closed="both"), StrOptions({"auto"})],
    "domain": [tuple, list, None],
}


def automatic_terms(length: float, n_channels: int) -> int:
    return int(min(length, np.clip(400 // n_channels, 4, 20)))


class BasisExpansion(Saveable, TransformerMixin, BaseEstimator):
    """Expands curves in orthonormal functions on [0, 1], by integration.

    Curves are an array (cases, channels, time) or (cases, time), or a list of (channels, time)
    arrays of any lengths. NaN marks a gap, which is bridged by a straight line. Each sample stands
    for the cell of time nearest to it: equal cells, unless `times` gives one grid or one a case.

    The result is (cases, channels * n_basis), channel by channel.

    Parameters
    ----------
    basis : "legendre", "walsh", "fourier" or "cosine"
        Walsh functions are in sequency order. Fourier's order is 1, sin, cos, sin, ...
    n_basis : int or "auto"
        Terms for each channel. "auto" chooses by the curves' length and channels.
    domain : (start, end) or None
        The span of `times` that becomes [0, 1]. None takes each case's first and last time.

    Attributes
    ----------
    n_basis_, n_channels_ : int
    length_ : int or None
        The samples in each training curve, if they all had one grid.
    times_ : array or None
        That grid, if `times` gave it.
    """

    _parameter_constraints: ClassVar[dict] = CURVE_CONSTRAINTS
    length_: Any
    times_: NDArray | None

    def __init__(
        self, basis: str = "legendre", n_basis: int | str = "auto", *, domain: Any = None
    ) -> None:
        self.basis = basis
        self.n_basis = n_basis
        self.domain = domain

    def fit(self, X: Any, y: Any = None, times: Any = None) -> Self:
        self._fit_transform(X, times)
        return self

    def fit_transform(self, X: Any, y: Any = None, times: Any = None) -> NDArray[np.float64]:
        return self._fit_transform(X, times)

    def transform(self, X: Any, times: Any = None) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self._transform(X, times)

    def _fit_transform(self, X: Any, times: Any, owner: Any = None) -> NDArray[np.float64]:
        """`owner` is the estimator that keeps the width and column names of 2-D input."""
        check_settings(self)
        with all_or_nothing(self):
            batches = self._batches(X, times, self if owner is None else owner, reset=True)
            lengths = [batch.values.shape[2] for batch in batches]
            self.n_channels_ = batches[0].values.shape[1]
            grids = batches[0].times
            shared = len(batches) == 1 and (grids is None or len(grids) == 1)
            self.length_ = lengths[0] if shared else None
            self.times_ = grids[0] if shared and grids is not None else None
            typical = np.median(np.repeat(lengths, [len(batch.cases) for batch in batches]))
            automatic = automatic_terms(typical, self.n_channels_)
            self.n_basis_ = automatic if self.n_basis == "auto" else int(self.n_basis)
            self._typical_length, self._was_timed = int(typical), times is not None
            return self._expand(batches, owner)

    def _transform(self, X: Any, times: Any, owner: Any = None) -> NDArray[np.float64]:
        batches = self._batches(X, times, self if owner is None else owner, reset=False)
        if (n_channels := batches[0].values.shape[1]) != self.n_channels_:
            raise ValueError(
                f"These curves have {n_channels} channels, but the training curves had "
                f"{self.n_channels_}. Each case is (channels, time)."
            )
        if times is None and self._was_timed:
            if any(batch.values.shape[2] != self.length_ for batch in batches):
                raise ValueError("The training curves came with times, so these need times too.")
            grid: Any = self.times_
            batches = [batch._replace(times=grid[None]) for batch in batches]
        return self._expand(batches, owner)

    def _batches(self, X: Any, times: Any, owner: Any, reset: bool) -> list[Batch]:
        flat = is_table(X)
        if reset:
            self._was_flat = flat
            for name in ("n_features_in_", "feature_names_in_"):
                vars(owner).pop(name, None)
        if flat:
            familiar = is_plain(X, (2,)) and X.shape[1] == vars(owner).get("n_features_in_")
            if not familiar or "feature_names_in_" in vars(owner):
                X = masks_as_gaps(X)
                X = validate_data(
                    owner, X, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite=False
                )
            X = X[:, None, :]
        return gather(X, times)

    def _to_unit_interval(self, times: NDArray) -> NDArray:
        """Of one grid, or of a row for each."""
        first, last = times[..., :1], times[..., -1:]
        if self.domain is None:
            return (times - first) / (last - first) if times.shape[-1] > 1 else 0 * times + 0.5
        start, end = check_times(self.domain, 2, "domain")
        if first.min() < start or last.max() > end:
            raise ValueError(
                f"times run from {first.min()} to {last.max()}, outside domain {self.domain}."
            )
        return (times - start) / (end - start)

    def _unit_grids(self, times: NDArray | None) -> NDArray | None:
        if times is None and self.domain is not None:
            raise ValueError("domain is a span of times, but the curves came without times.")
        if times is None:
            return None
        return np.ascontiguousarray(self._to_unit_interval(np.atleast_2d(times)))

    def _grid_matrix(self) -> NDArray:
        """(time, n_basis_): the expansion on the training grid, as a matrix."""
        grid = self._unit_grids(self.times_)
        return kernels_for(np.float64).cell_integrals(self.basis, self.n_basis_, self.length_, grid)

    def _expand(self, batches: list[Batch], owner: Any) -> NDArray[np.float64]:
        n_channels = self.n_channels_
        threads = count_threads_like_blas if owner is None else partial(count_threads, owner.n_jobs)
        expand, parts = partial(kernels_for(np.float64).expand, self.basis, self.n_basis_), []
        for cases, values, times in batches:
            curves, grids = readable(values).reshape(-1, values.shape[2]), self._unit_grids(times)
            coefficients = expand(curves, grids, threads)
            # A gap spoils its curve's mean, so clean curves need no pass of their own.
            if len(spoilt := np.flatnonzero(~np.isfinite(coefficients[:, 0]))):
                if grids is not None and len(grids) > 1:
                    grids = grids[spoilt // n_channels]
                bridged = bridge_gaps(
                    curves[spoilt], grids, cases[spoilt // n_channels], spoilt % n_channels
                )
                coefficients[spoilt] = expand(bridged, grids, threads)
            parts.append(coefficients.reshape(len(cases), -1))
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts)[np.concatenate([batch.cases for batch in batches]).argsort()]

    def _synthesise(self, coefficients: NDArray, times: Any) -> NDArray:
        """(n, channels * n_basis_) to (n, channels, time)."""
        times = self.times_ if times is None else check_times(times, None)
        if times is None:
            t = (np.arange(self._typical_length) + 0.5) / self._typical_length
        elif self.domain is None and self.times_ is not None and len(self.times_) > 1:
            t = np.clip((times - self.times_[0]) / np.ptp(self.times_), 0, 1)
        elif self.domain is None and times[0] >= 0 and times[-1] <= 1:
            t = times
        else:
            t = self._to_unit_interval(times)
        curves = coefficients.reshape(-1, self.n_basis_) @ BASES[self.basis](t, self.n_basis_).T
        return curves.reshape(len(coefficients), self.n_channels_, len(t))

    def inverse_transform(self, X: ArrayLike, times: Any = None) -> NDArray[np.float64]:
        """The curves that coefficients stand for, on the training grid or at `times`.

        The result is (cases, time) if the training curves were, and else (cases, channels, time).
        """
        check_is_fitted(self)
        is_sound = is_plain(X, (2,)) and is_finite(np.asarray(X))
        coefficients = np.asarray(X) if is_sound else check_array(X, dtype=np.float64)
        if coefficients.shape[1] != self.n_channels_ * self.n_basis_:
            raise ValueError(
                f"Expected {self.n_channels_ * self.n_basis_} coefficients a case, got "
                f"{coefficients.shape[1]}."
            )
        curves = self._synthesise(coefficients, times)
        return curves[:, 0] if self._was_flat else curves

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        check_is_fitted(self)
        _check_feature_names_in(self, input_features, generate_names=False)
        terms = np.ndindex(self.n_channels_, self.n_basis_)
        return np.array([f"channel{c}_{self.basis}{term}" for c, term in terms], object)

    def _check_loaded(self) -> None:
        counts = (
            self.n_basis_,
            self.n_channels_,
            self._typical_length,
            1 if self.length_ is None else self.length_,
        )
        check_loaded(
            counts=all(type(count) is int and count > 0 for count in counts)
            and self.n_basis_ <= MAX_TERMS,
            times=self.times_ is None or len(check_times(self.times_, self.length_)),
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags
