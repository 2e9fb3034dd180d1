"""The records that the network kernels read their settings from."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Architecture(NamedTuple):
    n_inputs: int
    n_hidden: int
    n_levels: int
    n_outputs: int
    slope: float
    activation: str
    output_bias: bool = True

    @property
    def n_output_weights(self) -> int:
        return self.n_outputs * (self.n_hidden + 1)

    @property
    def n_weights(self) -> int:
        return self.n_output_weights + self.n_hidden * (self.n_inputs + 1)

    @property
    def n_parameters(self) -> int:
        return self.n_weights + self.n_levels * self.n_hidden

    def split(self, parameters: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Views of the output weights (M, H + 1), hidden weights (H, d + 1) and jumps (R, H)."""
        return (
            parameters[: self.n_output_weights].reshape(self.n_outputs, -1),
            parameters[self.n_output_weights : self.n_weights].reshape(self.n_hidden, -1),
            parameters[self.n_weights :].reshape(self.n_levels, -1),
        )


class Goal(NamedTuple):
    """What an `Objective` measures."""

    loss: str
    has_classes: bool
    alpha: float
    #: (R, H). The parameter vector holds each jump's distance from these.
    start_jumps: NDArray[np.float64]
    #: The size of one scaled unit of each output, for `measure`.
    output_units: NDArray[np.float64]
    #: "sum", "mean" or "max": the error that `Stopping.target_error` refers to.
    measure: str = "sum"
    #: The jumps of this many levels, counted from the first, are differentiated with the weights.
    learned_levels: int = 0


class Stopping(NamedTuple):
    tol: float
    target_error: float = -np.inf
    #: Stop when a step gains less than this share of E.
    min_progress: float = 0.0


class Readout(IntEnum):
    """What a `Predictor` makes of the linear outputs."""

    OUTPUTS = 0
    SOFTMAX = 1
    SHARES = 2
    BEST = 3
