"""The front end for curves.

Its narrow inputs are the coefficients in an orthonormal basis on [0, 1], the duration and the
covariates. Its wide ones are the means of cells of time, and the features of sliding filters.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.dispatch import kernels_for
from fastqnn_kernels.memory import readable
from fastqnn_kernels.signals.bases import BASES
from fastqnn_kernels.signals.gaps import bridge_gaps
from fastqnn_kernels.signals.resampling import cell_means, resampled
from fastqnn_kernels.signals.sliding import Sliding

from .._io.tables.table import Table
from .columns import Columns
from .model import FrontEnd, are_texts, check_parts
from .sampling import Batch, check_times, falls, gather

MAX_TERMS = 4096
_BLOCK_VALUES = 4_000_000


def covariate_table(covariates: Any, n_cases: int) -> Table:
    is_column = np.ndim(covariates) == 1 and not isinstance(covariates, dict)
    table = Table.of(np.asarray(covariates, object)[:, None] if is_column else covariates)
    if table.n_rows != n_cases:
        raise ValueError(f"covariates has {table.n_rows} rows, but there are {n_cases} curves.")
    return table


@dataclass(frozen=True, eq=False)
class Basis(FrontEnd):
    takes = "curves"
    basis: str
    n_terms: int
    n_channels: int
    typical_length: int
    was_timed: bool
    #: The span of times that becomes [0, 1]. None takes each case's own.
    domain: Any = None
    #: The training curves' one grid, if they had one.
    length: Any = None
    times: Any = None
    n_columns: int | None = None
    names: list[str] | None = None
    # Each of the rest is None if it is not used.
    has_duration: bool | None = None
    #: A `Columns`.
    covariates: Any = None
    #: The samples in a cell, once a curve has been brought to the typical length.
    cell_size: int | None = None
    sliding: Sliding | None = None
    #: The training curves' times fell. They are held in rising order.
    is_falling: bool | None = None

    def __post_init__(self) -> None:
        counts = [self.n_terms, self.n_channels, self.typical_length]
        counts += [
            count for count in (self.length, self.n_columns, self.cell_size) if count is not None
        ]
        check_parts(
            basis=self.basis in BASES and self.n_terms <= MAX_TERMS,
            counts=all(type(count) is int and count > 0 for count in counts),
            times=self.times is None or len(check_times(self.times, self.length)),
            covariates=self.covariates is None or type(self.covariates) is Columns,
            sliding=self.sliding is None
            or (self.cell_size and len(self.sliding.scales) == self.n_channels),
            names=are_texts(self.names, self.n_columns),
        )
        if self.domain is not None:
            vars(self)["domain"] = check_times(self.domain, 2, "domain")

    @property
    def n_coefficients(self) -> int:
        return self.n_channels * self.n_terms

    @property
    def n_narrow(self) -> int:
        return (
            self.n_coefficients
            + bool(self.has_duration)
            + (self.covariates.width if self.covariates else 0)
        )

    @property
    def n_cells(self) -> int:
        return self.n_channels * (self.typical_length // self.cell_size) if self.cell_size else 0

    @property
    def width(self) -> int:
        return self.n_narrow + self.n_cells + (self.sliding.width if self.sliding else 0)

    @property
    def input_names(self) -> list[str]:
        terms = np.ndindex(self.n_channels, self.n_terms)
        return [
            *(f"channel{c}_{self.basis}{term}" for c, term in terms),
            *["duration"] * bool(self.has_duration),
            *(self.covariates.input_names if self.covariates else ()),
            *(f"cell{n}" for n in range(self.n_cells)),
            *(f"sliding{n}" for n in range(self.sliding.width if self.sliding else 0)),
        ]

    @property
    def n_categories(self) -> NDArray[np.intp]:
        """Of the narrow inputs."""
        counts = np.zeros(self.n_narrow, np.intp)
        if self.covariates:
            counts[-self.covariates.width :] = self.covariates.n_categories
        return counts

    def pruned(self, has_cells: bool, has_sliding: bool) -> "Basis":
        cell_size, sliding = (
            self.cell_size if has_cells else None,
            self.sliding if has_sliding else None,
        )
        return replace(self, cell_size=cell_size, sliding=sliding)

    def batches(self, curves: Any, times: Any) -> list[Batch]:
        batches = gather(curves, times)
        if (n_channels := batches[0].values.shape[1]) != self.n_channels:
            raise ValueError(
                f"These curves have {n_channels} channels, but the training curves had "
                f"{self.n_channels}. Each case is (channels, time)."
            )
        lengths = {batch.values.shape[2] for batch in batches} - {self.length}
        if times is not None or not (self.was_timed or self.length):
            return batches
        if lengths and self.was_timed:
            raise ValueError("The training curves came with times, so these need times too.")
        if lengths:
            raise ValueError(
                f"Every training curve had {self.length} samples, but one here has {min(lengths)}. "
                f"If it covers the same span, say so with times=range({min(lengths)}). If it "
                "covers a part, fill the rest with NaN, or fit with times= and domain=."
            )
        step = -1 if self.is_falling else 1
        grid = self.times[None] if self.was_timed else None
        return [Batch(cases, values[:, :, ::step], grid) for cases, values, _ in batches]

    def _narrow(self, batches: list[Batch], covariates: Any, threads: Callable[[], int]) -> NDArray:
        if (covariates is None) != (self.covariates is None):
            raise ValueError(
                f"The model was fitted with{'out' * (covariates is not None)} covariates."
            )
        parts = [self.expand(batches, threads)]
        if self.n_narrow == self.n_coefficients:
            return parts[0]
        # Beside other columns each coefficient is standardised, which would magnify mere rounding.
        sizes = np.abs(parts[0]).reshape(-1, self.n_terms)
        parts[0] *= (sizes > 1e-12 * sizes.max(axis=1, keepdims=True)).reshape(parts[0].shape)
        if self.has_duration:
            parts.append(np.empty(len(parts[0])))
            for cases, _, times in batches:
                parts[-1][cases] = times[:, -1] - times[:, 0]  # type: ignore[index]
        if self.covariates:
            parts.append(
                self.covariates.encode(covariate_table(covariates, len(parts[0])), warnings.warn)
            )
        return np.column_stack(parts)

    def even(self, batch: Batch) -> NDArray:
        """Its curves at the typical length, without gaps."""
        cases, values, grids = batch.cases, batch.values, self._unit_grids(batch.times)
        if len(spoilt := np.flatnonzero(np.isnan(values.min(axis=2)))):
            curves, owners = (
                np.array(values, np.float64).reshape(-1, values.shape[2]),
                spoilt // self.n_channels,
            )
            own = grids[owners] if grids is not None and len(grids) > 1 else grids
            curves[spoilt] = bridge_gaps(
                curves[spoilt], own, cases[owners], spoilt % self.n_channels
            )
            values = curves.reshape(values.shape)
        # On the one training grid, a sample is a step, however uneven the times are.
        is_usual = (
            self.length and batch.times is not None and np.array_equal(batch.times, [self.times])
        )
        return resampled(values, None if is_usual else grids, self.typical_length)

    def _fill(
        self, out: NDArray, first: int, batches: list[Batch], threads: Callable[[], int]
    ) -> None:
        """The wide inputs of the cases from `first` on."""
        curves = np.empty((len(out), self.n_channels, self.typical_length))
        for batch in batches:
            if len((own := batch.within(first, first + len(out))).cases):
                curves[own.cases - first] = self.even(own)
        out[:, : self.n_cells] = cell_means(curves, self.cell_size or 1).clip(-1e30, 1e30)
        if self.sliding:
            features = out[:, self.n_cells :].astype(np.float32, copy=False)
            self.sliding.apply(curves, features, threads)
            out[:, self.n_cells :] = features

    def blocks(
        self,
        batches: list[Batch],
        covariates: Any,
        threads: Callable[[], int],
        is_whole: bool = False,
    ) -> Iterator[NDArray]:
        """The network's inputs, for some of the cases at a time or for all at once."""
        narrow = self._narrow(batches, covariates, threads)
        if self.width == self.n_narrow:
            yield narrow
            return
        is_single = (
            self.sliding
            and self.n_narrow == self.n_coefficients
            and 1e-20 < np.abs(narrow).max() < 1e20
        )
        dtype, size = (
            np.float32 if is_single else np.float64,
            1 + _BLOCK_VALUES // (self.width + self.n_channels * self.typical_length),
        )
        whole = np.empty((len(narrow) * is_whole, self.width), dtype)
        for first in range(0, len(narrow), size):
            own = narrow[first : first + size]
            out = (
                whole[first : first + size] if is_whole else np.empty((len(own), self.width), dtype)
            )
            out[:, : self.n_narrow] = own
            self._fill(out[:, self.n_narrow :], first, batches, threads)
            if not is_whole:
                yield out
        if is_whole:
            yield whole

    def encode(
        self, curves: Any, times: Any, threads: Callable[[], int], covariates: Any = None
    ) -> NDArray:
        return next(self.blocks(self.batches(curves, times), covariates, threads, True))

    def _to_unit_interval(self, times: NDArray) -> NDArray:
        """Of one grid, or of a row for each."""
        first, last = times[..., :1], times[..., -1:]
        if self.domain is None:
            return (times - first) / (last - first) if times.shape[-1] > 1 else 0 * times + 0.5
        start, end = self.domain
        if first.min() < start or last.max() > end:
            raise ValueError(
                f"times run from {first.min()} to {last.max()}, outside domain ({start}, {end})."
            )
        return (times - start) / (end - start)

    def _unit_grids(self, times: NDArray | None) -> NDArray | None:
        if times is None and self.domain is not None:
            raise ValueError("domain is a span of times, but the curves came without times.")
        if times is None:
            return None
        return np.ascontiguousarray(self._to_unit_interval(np.atleast_2d(times)))

    def exported(self) -> dict[str, Any]:
        if self.length is None:
            raise ValueError(
                "This model was fitted on curves of unequal lengths or times, so its basis "
                "expansion cannot be exported. Fit it on one fixed grid, or export model.network_."
            )
        grid, kernels = self._unit_grids(self.times), kernels_for(np.float64)
        basis = kernels.cell_integrals(self.basis, self.n_terms, self.length, grid)
        return {"basis": basis, "curves": self, "takes_any_gap": bool(self.covariates)}

    def gradients_over_curves(self, gradients: NDArray, curves: Any, times: Any) -> NDArray:
        """From slopes over the inputs (K, M, width) to (K, M, channels, time)."""
        batch, *others = self.batches(curves, times)
        grid, (n_cases, n_channels, length) = self._unit_grids(batch.times), batch.values.shape
        if others or (grid is not None and len(grid) > 1) or np.isnan(batch.values.min()):
            raise ValueError("Gradients need curves on one grid, without gaps.")
        cells = kernels_for(np.float64).cell_integrals(self.basis, self.n_terms, length, grid)
        shape = n_cases, gradients.shape[1], n_channels, -1
        found = gradients[:, :, : self.n_coefficients].reshape(shape) @ cells.T
        if self.cell_size:
            of_cells, of_sliding = np.split(
                gradients[:, :, self.n_narrow :], [self.n_cells], axis=2
            )
            of_even = self.spread_cells(of_cells.reshape(shape))
            for n, curve in enumerate(self.even(batch) if self.sliding else ()):
                of_even[n] += self.sliding.pull(curve, of_sliding[n])  # type: ignore[union-attr]
            found += of_even @ self.even(batch._replace(values=np.eye(length)[:, None]))[:, 0].T
        return found[..., :: -1 if (self.is_falling if times is None else falls(times)) else 1]

    def spread_cells(self, weights: NDArray) -> NDArray:
        """From a weight for each cell to one for each sample at the typical length."""
        size = self.cell_size or 1
        ends = [(0, 0)] * (weights.ndim - 1) + [(0, self.typical_length % size)]
        return np.pad(weights.repeat(size, axis=-1) / size, ends)

    def expand(self, batches: list[Batch], threads: Callable[[], int]) -> NDArray[np.float64]:
        n_channels = self.n_channels
        expand, parts = partial(kernels_for(np.float64).expand, self.basis, self.n_terms), []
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

    def _places(self, times: Any) -> NDArray:
        """Where the training grid, or these times, lie in [0, 1]."""
        is_falling = self.is_falling if times is None else falls(times)
        times = self.times if times is None else check_times(times, None)
        if times is None:
            t = (np.arange(self.typical_length) + 0.5) / self.typical_length
        elif self.domain is None and self.times is not None and len(self.times) > 1:
            t = np.clip((times - self.times[0]) / np.ptp(self.times), 0, 1)
        elif self.domain is None and times[0] >= 0 and times[-1] <= 1:
            t = times
        else:
            t = self._to_unit_interval(times)
        return t[:: -1 if is_falling else 1]

    def synthesise(self, coefficients: NDArray, times: Any) -> NDArray:
        """(n, channels * n_terms) to (n, channels, time)."""
        curves = (
            coefficients.reshape(-1, self.n_terms)
            @ BASES[self.basis](self._places(times), self.n_terms).T
        )
        return curves.reshape(len(coefficients), self.n_channels, -1)

    def at_times(self, even: NDArray, times: Any) -> NDArray:
        """From values at the typical length, as `even` gives them, to the nearest of them."""
        own = np.sort(self._places(None))
        return even[
            ..., np.interp(self._places(times), own, np.arange(len(own))).round().astype(np.intp)
        ]
