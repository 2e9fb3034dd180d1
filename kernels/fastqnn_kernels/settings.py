"""The records that the network kernels read their settings from."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Curvature(IntEnum):
    """The form of a loss's second derivative over one sample's outputs. It decides the step."""

    CONSTANT = 0
    DIAGONAL = 1
    SOFTMAX = 2


class Loss(NamedTuple):
    #: The compiled class.
    kernel: str
    curvature: Curvature
    #: The targets are class numbers, so there is a G.
    has_classes: bool = False
    #: A number for each output, for the losses that need one.
    scales: NDArray[np.float64] | None = None


class Goal(NamedTuple):
    """What an evaluator measures."""

    loss: Loss
    alpha: float
    #: (R, hidden units). The parameter vector holds each jump's distance from these.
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
    EXPONENTIAL = 4
