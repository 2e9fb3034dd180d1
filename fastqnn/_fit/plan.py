"""A fit with every "auto" settled but the penalty, and what comes of it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.features import Survey
from fastqnn_kernels.data.samples import Samples
from fastqnn_kernels.settings import Stopping

from .._model.network import Network
from .problem import Problem
from .run import History
from .solvers.base import Solver


class Plan(NamedTuple):
    problem: Problem
    solver: Solver
    stopping: Stopping
    samples: Samples
    groups: NDArray | None
    validation: Samples | None
    #: A `Network`, a (low, high) range or None.
    init: Any
    n_members: int
    max_iter: int | None
    patience: int
    n_threads: int
    n_jobs: int | None
    #: None if the inputs are used as they stand.
    survey: Survey | None
    #: The data decide on the features and the kinds of member.
    is_open: bool
    #: `FarRows`, which `samples` then only stand for.
    far_rows: Any = None

    def first_parameters(self, rng: np.random.Generator) -> NDArray:
        if isinstance(self.init, Network):
            return self.problem.parameters_of(self.init)
        return self.problem.draw_parameters(self.init, rng)

    def for_worker(self, alpha: float) -> "Plan":
        """At one penalty, and without the raw rows, which would be sent with every task."""
        empty: Any = None
        return self._replace(
            problem=self.problem.with_goal(alpha=alpha),
            samples=empty,
            groups=None,
            validation=None,
            survey=None,
        )


class Trained(NamedTuple):
    network: Network
    history: History
    stop_reason: str
    alpha: float
    #: If rows were held out: their numbers, and linear outputs as the network would give them for
    #: new rows, in scaled units.
    scored: Any = None
    #: The rows that those numbers refer to.
    samples: Any = None
