"""Features: functions of one scaled input each, which the first layer takes in their place."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..dispatch import kernels_for


@dataclass(frozen=True, eq=False)
class Encoder:
    """With u the scaled input `columns[f]`, feature f is `fills[f]` if u is NaN, and otherwise::

        bases[f] + sum(slope * (clip(u, low, high) - clip(0, low, high)) for its ramps)

    plus, if u is a place among its entries, that entry. Ramps and entries lie feature by feature.
    """

    columns: NDArray[np.intp]
    fills: NDArray[np.float64]
    bases: NDArray[np.float64]
    n_ramps: NDArray[np.intp]
    #: (all ramps, 3): low, high and slope.
    ramps: NDArray[np.float64]
    n_entries: NDArray[np.intp]
    entries: NDArray[np.float64]
    #: For each input, whether it may be NaN.
    has_gaps: NDArray[np.bool_]

    def __post_init__(self) -> None:
        kinds = np.intp, float, float, np.intp, float, np.intp, float, bool
        for field, kind in zip(fields(self), kinds, strict=True):
            array = np.array(getattr(self, field.name), kind).reshape(
                -1, *[3][: field.name == "ramps"]
            )
            array.flags.writeable = False
            vars(self)[field.name] = array
        counts = self.n_ramps, self.n_entries
        if not (
            len(self) == len(self.fills) == len(self.bases) == len(counts[0]) == len(counts[1]) > 0
            and 0 <= self.columns.min() <= self.columns.max() < len(self.has_gaps)
            and all(0 <= count.min() <= count.max() < 2**31 for count in counts)
            and (counts[0].sum(), counts[1].sum()) == (len(self.ramps), len(self.entries))
            and all(
                np.abs(a).max(initial=0) < 1e30
                for a in (self.fills, self.bases, self.ramps, self.entries)
            )
        ):
            raise ValueError("The encoder's arrays do not fit together, or are not finite.")

    def __len__(self) -> int:
        return len(self.columns)

    def features(self, scaled: NDArray) -> NDArray[np.float64]:
        """From scaled inputs (K, d) to (K, features)."""
        columns = np.ascontiguousarray(scaled.T, np.float64)
        return kernels_for(np.float64).encode_rows(self, columns).T

    def take(self, chosen: NDArray) -> "Encoder":
        """These features alone, in this order."""
        return Encoder(
            self.columns[chosen], self.fills[chosen], self.bases[chosen], self.n_ramps[chosen],
            self.ramps[_runs(self.n_ramps, chosen)], self.n_entries[chosen],
            self.entries[_runs(self.n_entries, chosen)], self.has_gaps,
        )  # fmt: skip

    @staticmethod
    def join(parts: Sequence["Encoder"]) -> "Encoder":
        names = [field.name for field in fields(Encoder)][:-1]
        joined = [np.concatenate([getattr(part, name) for part in parts]) for name in names]
        return Encoder(*joined, parts[0].has_gaps)  # type: ignore[call-arg]


def _runs(counts: NDArray, chosen: NDArray) -> NDArray:
    """The places of the chosen runs, among runs of these lengths."""
    shifts = counts.cumsum()[chosen] - counts[chosen].cumsum()
    return np.arange(counts[chosen].sum()) + shifts.repeat(counts[chosen])


class Feature(NamedTuple):
    column: int
    base: float = 0.0
    ramps: NDArray = np.empty((0, 3))
    entries: NDArray = np.empty(0)
    fill: float = 0.0


def as_encoder(features: list[Feature], has_gaps: NDArray) -> Encoder:
    columns, bases, ramps, entries, fills = zip(*features, strict=True)
    return Encoder(
        np.array(columns), np.array(fills), np.array(bases), np.array([*map(len, ramps)]),
        np.concatenate(ramps), np.array([*map(len, entries)]), np.concatenate(entries), has_gaps,
    )  # fmt: skip
