"""What a model keeps so that `partial_fit` can go on. docs/method.md has the method."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .network import Network


@dataclass(frozen=True, eq=False)
class Memory:
    #: Made-up inputs that lie where the rows so far did. The network supplies their targets.
    inputs: NDArray[np.floating]
    #: Of the rows so far.
    n_rows: int
    weight: float
    # The rest is None until the first `partial_fit`.
    #: What `fit` made, which stays as it is; None if there was no `fit`.
    frozen: Any = None
    #: The member that learns, its share of the outputs, and the point that it is a mean of.
    added: Any = None
    share: Any = None
    moving: Any = None
    #: The mean square error of recent rows: before they were learned, and after.
    usual_loss: Any = None
    learned_loss: Any = None
    #: For values: an error for each of `inputs`, over the root of the usual loss at its time.
    errors: Any = None
    #: The number of rows when the features were last chosen, and when the error bars were.
    surveyed_at: Any = None
    calibrated_at: Any = None

    def __post_init__(self) -> None:
        has_begun = self.added is not None
        if not (
            self.inputs.ndim == 2
            and len(self.inputs) > 0
            and min(self.n_rows, self.weight) >= 0
            and all(
                type(part) is Network and part.n_inputs == self.inputs.shape[1]
                for part in (self.frozen, self.added)
                if part is not None
            )
            and (not has_begun or self.moving.shape == self.added.values.shape)
            and (self.errors is None or len(self.errors) == len(self.inputs))
        ):
            raise ValueError("The memory's parts do not fit together.")
