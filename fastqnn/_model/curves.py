"""The front end for curves: their coefficients in an orthonormal basis on [0, 1]."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.dispatch import kernels_for
from fastqnn_kernels.memory import readable
from fastqnn_kernels.signals.bases import BASES
from fastqnn_kernels.signals.gaps import bridge_gaps

from .model import FrontEnd, are_texts, check_parts
from .sampling import Batch, check_times, gather

MAX_TERMS = 4096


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

    def __post_init__(self) -> None:
        counts = [self.n_terms, self.n_channels, self.typical_length]
        counts += [count for count in (self.length, self.n_columns) if count is not None]
        check_parts(
            basis=self.basis in BASES and self.n_terms <= MAX_TERMS,
            counts=all(type(count) is int and count > 0 for count in counts),
            times=self.times is None or len(check_times(self.times, self.length)),
            names=are_texts(self.names, self.n_columns),
        )
        if self.domain is not None:
            vars(self)["domain"] = check_times(self.domain, 2, "domain")

    @property
    def width(self) -> int:
        return self.n_channels * self.n_terms

    def encode(self, curves: Any, times: Any, threads: Callable[[], int]) -> NDArray[np.float64]:
        batches = gather(curves, times)
        if (n_channels := batches[0].values.shape[1]) != self.n_channels:
            raise ValueError(
                f"These curves have {n_channels} channels, but the training curves had "
                f"{self.n_channels}. Each case is (channels, time)."
            )
        if times is None and self.was_timed:
            if any(batch.values.shape[2] != self.length for batch in batches):
                raise ValueError("The training curves came with times, so these need times too.")
            batches = [batch._replace(times=self.times[None]) for batch in batches]
        return self.expand(batches, threads)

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
        return {"basis": kernels.cell_integrals(self.basis, self.n_terms, self.length, grid)}

    def gradients_over_curves(self, gradients: NDArray, curves: Any, times: Any) -> NDArray:
        """From slopes over the coefficients to slopes over the samples, (..., channels, time)."""
        batch, *others = gather(curves, times)
        grid = self._unit_grids(self.times if times is None else batch.times)
        if others or (grid is not None and len(grid) > 1) or np.isnan(batch.values.min()):
            raise ValueError("Gradients need curves on one grid, without gaps.")
        cells = kernels_for(np.float64).cell_integrals(
            self.basis, self.n_terms, batch.values.shape[2], grid
        )
        return gradients.reshape(*gradients.shape[:-1], self.n_channels, -1) @ cells.T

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

    def synthesise(self, coefficients: NDArray, times: Any) -> NDArray:
        """(n, channels * n_terms) to (n, channels, time)."""
        times = self.times if times is None else check_times(times, None)
        if times is None:
            t = (np.arange(self.typical_length) + 0.5) / self.typical_length
        elif self.domain is None and self.times is not None and len(self.times) > 1:
            t = np.clip((times - self.times[0]) / np.ptp(self.times), 0, 1)
        elif self.domain is None and times[0] >= 0 and times[-1] <= 1:
            t = times
        else:
            t = self._to_unit_interval(times)
        curves = coefficients.reshape(-1, self.n_terms) @ BASES[self.basis](t, self.n_terms).T
        return curves.reshape(len(coefficients), self.n_channels, len(t))
