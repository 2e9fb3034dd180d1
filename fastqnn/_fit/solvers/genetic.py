"""The population searches, as solvers for a network and as methods for `minimize`."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..._support.rules import FLAG, NONE, number, one_of
from .base import Run, Solver, Start
from .levenberg_marquardt import LevenbergMarquardt
from .search import GrowingGenerations, Search, even_generations

MAX_QUBITS = 50_000_000
_PAPER_STEP, _PAPER_POPULATION = 0.01 * np.pi, 30
# A network's angles are float32, and would round a smaller turn away.
_SMALLEST_STEP = 1e-6
_POPULATION = number(2, 10_000, "[]", Integral)


class GeneticSolver(Solver):
    _default_max_iter = 1000
    _qubits_per_variable: ClassVar[int]
    _rules: ClassVar[dict] = {"population": [_POPULATION], "polish": [FLAG]}
    population: Any
    polish: bool

    @property
    def _is_adaptive(self) -> bool:
        return False

    def _step_rules(self, search: Search, is_for_network: bool) -> Iterator:
        raise NotImplementedError

    def _search(
        self, low: NDArray, high: NDArray, x0: NDArray | None, rng: np.random.Generator,
        is_whole: NDArray | None = None,
    ) -> Search:  # fmt: skip
        """In float32 for a network, and in float64 for a function."""
        n_qubits = int(self.population or _PAPER_POPULATION) * len(low) * self._qubits_per_variable
        if n_qubits > MAX_QUBITS:
            raise ValueError(
                f"The search would hold {n_qubits:,} qubits; the limit is {MAX_QUBITS:,}. Use a "
                "smaller population or fewer variables."
            )
        is_for_network = low.dtype == np.float32
        skips_fixed = self._is_adaptive and not is_for_network and (low < high).any()
        free = np.flatnonzero(low < high) if skips_fixed else np.arange(len(low))
        search = Search(
            low, high, free, np.flatnonzero([] if is_whole is None else is_whole), x0, rng
        )
        return search.follow(self._step_rules(search, is_for_network))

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
        records, address, context = self.population.begin(n_iterations)
        done, reached = 0, False
        try:
            while done < n_iterations and not reached:
                count, reached = self.search.rule.evolve(address, context, n_iterations - done)
                done += count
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
    population : int or None
        Chromosomes. Each gives three candidates a generation. None is 30, except that the
        adaptive rule in `minimize` starts with as few as suit the number of variables.
    step : "adaptive", "fixed" or float
        A number is the paper's rule with that angle, and "fixed" is its 0.01 pi. "adaptive" learns
        the size of the steps and how they go together, and does not stall as a fixed step does.
    mutation : float
        The chance that a qubit is mutated in a generation.
    polish : bool
        Go on from the best candidate with Levenberg-Marquardt. Networks only.
    """

    _qubits_per_variable = 1
    _rules: ClassVar[dict] = {
        **GeneticSolver._rules,
        "population": [NONE, _POPULATION],
        "step": [one_of("adaptive", "fixed"), number(_SMALLEST_STEP, np.pi / 2, "[]")],
        "mutation": [number(0, 1, "[]")],
    }

    def __init__(
        self,
        population: int | None = None,
        *,
        step: float | str = "adaptive",
        mutation: float = 0.0,
        polish: bool = False,
    ) -> None:
        self.population = population
        self.step = step
        self.mutation = mutation
        self.polish = polish

    @property
    def _is_adaptive(self) -> bool:
        return self.step == "adaptive"

    def _step_rules(self, search: Search, is_for_network: bool) -> Iterator:
        population = self.population or _PAPER_POPULATION
        if not self._is_adaptive:
            step = _PAPER_STEP if self.step == "fixed" else float(self.step)
            return iter([search.kernels.FixedStep(search.board, population, step, self.mutation)])
        if is_for_network:
            return even_generations(search, population, self.mutation)
        return iter(GrowingGenerations(search, self.population, self.mutation))


class BinaryQGA(GeneticSolver):
    """The binary quantum genetic algorithm of Han and Kim (2000), with 15 qubits a variable.

    `population` and `polish` are as in `BlochGA`. Each chromosome gives one candidate.
    """

    _qubits_per_variable = 15

    def __init__(self, population: int = 30, *, polish: bool = False) -> None:
        self.population = population
        self.polish = polish

    def _step_rules(self, search: Search, is_for_network: bool) -> Iterator:
        return iter([search.kernels.BinaryRule(search.board, self.population)])
