"""How far a new observation may lie from the prediction. docs/method.md has the reasons."""

from dataclasses import dataclass
from math import erf
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from .encoder import Encoder

#: The places of `Spread.quantiles` on a normal distribution, and their probabilities.
SCORES = np.linspace(-4, 4, 65)
PROBABILITIES = np.array([(1 + erf(score / 2**0.5)) / 2 for score in SCORES])
#: In ranges: the distance at which the spread's growth turns from quadratic to linear, and its cap.
BEND, FARTHEST = 0.25, 1000.0


@dataclass(frozen=True, eq=False)
class Spread:
    """With x the d inputs and y the M predictions::

    v = (concatenate([x, y]) - lows) / ranges
    p = where(is_bounded & ~isnan(x), v[:d] - 0.5, 0)
    e = min(FARTHEST, max(0, abs(p).max() - 0.5, norm(p - centres, axis=1).min() - radius))
    std = units * (exp(bincount(outputs, encoder.features(v))) + 2 * e**2 / (e + BEND))
    """

    lows: NDArray[np.float64]
    ranges: NDArray[np.float64]
    encoder: Encoder
    #: For each feature, the output that it belongs to.
    outputs: NDArray[np.intp]
    is_bounded: NDArray[np.bool_]
    #: (any number, d). Without any, only the ranges count.
    centres: NDArray[np.float64]
    radius: float
    units: NDArray[np.float64]
    #: (M, 65), of the errors in units of `std`.
    quantiles: NDArray[np.float64]

    def __post_init__(self) -> None:
        d, M = len(self.is_bounded), len(self.units)
        shapes = {
            "lows": (d + M,), "ranges": (d + M,), "centres": (len(self.centres), d), "units": (M,),
            "quantiles": (M, len(SCORES)),
        }  # fmt: skip
        arrays = {name: getattr(self, name) for name in shapes}
        if not (
            all(a.shape == shapes[name] and a.dtype == np.float64 for name, a in arrays.items())
            and all(np.isfinite(values).all() for values in (self.radius, *arrays.values()))
            and (self.is_bounded.dtype, self.is_bounded.ndim, self.outputs.dtype.kind)
            == (bool, 1, "i")
            and (self.outputs.shape, len(self.encoder.has_gaps)) == ((len(self.encoder),), d + M)
            and 0 <= self.outputs.min() <= self.outputs.max() < M
            and self.ranges.min() > 0
        ):
            raise ValueError("The spread's arrays do not fit together, or are not finite.")

    def factors(self, level: float) -> NDArray[np.float64]:
        """(2, M): the ends of the central interval, in units of `std` from the prediction."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
        ends = [(1 - level) / 2, (1 + level) / 2]
        return np.transpose([np.interp(ends, PROBABILITIES, own) for own in self.quantiles])
