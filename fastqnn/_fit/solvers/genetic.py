"""The population searches, as solvers for a network and as methods for `minimize`."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..._support.rules import FLAG, number, one_of
from .base import Run, Solver, Start
from .levenberg_marquardt import LevenbergMarquardt

MAX_QUBITS = 50_000_000
_PAPER_STEP = 0.01 * np.pi


class GeneticSolver(Solver):
    _default_max_iter = 1000
    _chains: ClassVar[int]
    _qubits_per_variable: ClassVar[int]
    _rules: ClassVar[dict] = {
        "population": [number(2, 10_000, "[]", Integral)],
        "polish": [FLAG],
    }
    population: int
    polish: bool

    def _create_search(self, scoreboard: Any) -> Any:
        raise NotImplementedError

    def _search(
        self, low: NDArray, high: NDArray, x0: NDArray | None, rng: np.random.Generator
    ) -> Any:
        n_qubits = int(self.population) * len(low) * self._qubits_per_variable
        if n_qubits > MAX_QUBITS:
            raise ValueError(
                f"The search would hold {n_qubits:,} qubits; the limit is {MAX_QUBITS:,}. Use a "
                "smaller population or fewer variables."
            )
        from fastqnn_kernels.search.scoreboard import Scoreboard

        n_candidates = self._chains * int(self.population)
        return self._create_search(
            Scoreboard.create(low, high, n_candidates, x0, int(rng.integers(2**63)))
        )

    def _start(self, start: Start) -> Run:
        return _SearchRun(self, start)

    def _follow_up(self) -> Solver | None:
        return LevenbergMarquardt() if self.polish else None


def _box(start: Start) -> tuple[NDArray, NDArray]:
    """The bounds on each parameter. Those that the network does not use are fixed."""
    problem, architecture = start.problem, start.problem.architecture
    used = problem.silence_unused(np.ones(architecture.n_parameters))
    if start.is_warm:
        low, high = start.parameters - used, start.parameters + used
    else:
        low, high = np.outer(start.weight_range or (-1.0, 1.0), used)
        low[architecture.n_weights :], high[architecture.n_weights :] = -1, 1
    n_variables = architecture.n_parameters if architecture.n_levels > 1 else architecture.n_weights
    # float32 resolves a weight far more finely than a population search can.
    return low[:n_variables].astype(np.float32), high[:n_variables].astype(np.float32)


class _SearchRun:
    def __init__(self, solver: GeneticSolver, start: Start) -> None:
        problem, (low, high) = start.problem, _box(start)
        x0 = start.parameters[: len(low)] if start.is_warm else None
        self.search = solver._search(low, high, x0, start.rng)
        evaluators = [
            problem.evaluator(start.rows, 1, cached=False) for _ in range(start.n_threads)
        ]
        self.population = problem.kernels.Population(
            evaluators, start.parameters, start.stopping, len(low)
        )
        recorded = {
            "error": True,
            "variance": problem.has_classes,
            "max_error": problem.goal.measure == "max",
        }
        self.names = tuple(name for name, wanted in recorded.items() if wanted)
        self.columns = list(recorded.values())

    @property
    def parameters(self) -> NDArray:
        return self.population.parameters

    def advance(self, n_iterations: int) -> tuple[NDArray, str | None]:
        from fastqnn_kernels.search.loop import PopulationScorer, evolve

        records, address, context = self.population.begin(n_iterations)
        try:
            scorer = PopulationScorer(address, context)
            done, reached = evolve(self.search, scorer, 2**62, -np.inf, np.empty(n_iterations))
        finally:
            self.population.end()
        return records[:done, self.columns], "target_error" if reached else None

    def memory(self) -> None:
        return None


class BlochGA(GeneticSolver):
    """The Bloch quantum genetic algorithm of Li, Cheng and Zeng (2009).

    As a solver it searches the estimator's `init` range, [-1, 1] by default, and minimises E, or
    the largest error under `error_measure="max"`.

    Parameters
    ----------
    population : int
        Chromosomes. Each gives three candidates a generation.
    step : "adaptive", "fixed" or float
        A number is the paper's rule with that angle, and "fixed" is its 0.01 pi. "adaptive" learns
        the size and direction of the steps, and does not stall as a fixed step does.
    mutation : float
        The chance that a qubit is mutated in a generation.
    polish : bool
        Go on from the best candidate with Levenberg-Marquardt. Networks only.
    """

    _chains, _qubits_per_variable = 3, 1
    _rules: ClassVar[dict] = {
        **GeneticSolver._rules,
        "step": [one_of("adaptive", "fixed"), number(0, np.pi / 2, "(]")],
        "mutation": [number(0, 1, "[]")],
    }

    def __init__(
        self,
        population: int = 30,
        *,
        step: float | str = "adaptive",
        mutation: float = 0.0,
        polish: bool = False,
    ) -> None:
        self.population = population
        self.step = step
        self.mutation = mutation
        self.polish = polish

    def _create_search(self, scoreboard: Any) -> Any:
        from fastqnn_kernels.search.bloch import BlochSearch

        named = {"adaptive": 0.0, "fixed": _PAPER_STEP}
        step = named[self.step] if isinstance(self.step, str) else self.step
        return BlochSearch.create(scoreboard, step, self.mutation)


class BinaryQGA(GeneticSolver):
    """The binary quantum genetic algorithm of Han and Kim (2000), with 15 qubits a variable.

    `population` and `polish` are as in `BlochGA`. Each chromosome gives one candidate.
    """

    _chains, _qubits_per_variable = 1, 15

    def __init__(self, population: int = 30, *, polish: bool = False) -> None:
        self.population = population
        self.polish = polish

    def _create_search(self, scoreboard: Any) -> Any:
        from fastqnn_kernels.search.binary import BinarySearch

        return BinarySearch.create(scoreboard)
