"""What the estimators need of a solver."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from fastqnn_kernels.data.samples import Rows
from fastqnn_kernels.settings import Stopping

from ..._support.threads import long_call
from ..._support.workers import Check
from ..problem import Problem

if TYPE_CHECKING:
    from fastqnn_kernels.network_api import Trainer


class Start(NamedTuple):
    problem: Problem
    rows: Rows
    parameters: NDArray
    stopping: Stopping
    rng: np.random.Generator
    n_threads: int = 1
    #: The parameters are already trained, not a random draw.
    is_warm: bool = False
    #: What `Run.memory` gave at the end of the run that this one continues.
    memory: Any = None
    #: One of many short runs on the automatic path, where speed counts for more than convergence.
    is_brief: bool = False
    #: The range of the starting weights, if the user gave one.
    weight_range: tuple[float, float] | None = None
    check: Check = None


class Run(Protocol):
    names: tuple[str, ...]

    @property
    def parameters(self) -> NDArray: ...

    def advance(self, n_iterations: int) -> tuple[NDArray, str | None]:
        """A row of `names` for each iteration made, and the reason if the run has ended."""

    def memory(self) -> Any:
        """The solver's adapted rates, for a later run to go on from."""


class CompiledRun:
    """A `Run` whose whole loop is a kernel."""

    def __init__(
        self,
        trainer: "Trainer",
        problem: Problem,
        omit: tuple[str, ...] = (),
        memory: Callable[[], Any] = lambda: None,
    ) -> None:
        self.trainer, self.memory = trainer, memory
        if not (problem.has_classes and problem.architecture.widths):
            omit = (*omit, "variance", "jumps_moved")
        all_names = problem.kernels.RECORD_NAMES
        self.names = tuple(name for name in all_names if name not in omit)
        self.columns = [all_names.index(name) for name in self.names]

    @property
    def parameters(self) -> NDArray:
        return self.trainer.parameters

    def advance(self, n_iterations: int) -> tuple[NDArray, str | None]:
        records, reason = long_call(self.trainer.advance, n_iterations)
        return records.take(self.columns, axis=1), reason


class Solver(BaseEstimator):
    #: `max_iter` where the estimator leaves it open.
    _default_max_iter: ClassVar[int]
    _recorded = ()

    def _start(self, start: Start) -> Run:
        raise NotImplementedError

    def _follow_up(self) -> "Solver | None":
        """A solver that goes on from where this one ends."""
        return None
