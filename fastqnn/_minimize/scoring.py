"""From candidates to their values, and to how far they break the constraints."""

import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

from fastqnn_kernels.memory import aligned_zeros

#: From points (candidates, variables) to their values, in order.
Scorer = Callable[[NDArray], Iterable[float]]
_LARGEST = 1e300
_KINDS = (Bounds, LinearConstraint, NonlinearConstraint)
# In a worker process: the objective, which travels once.
_held: list[Callable] = []


def _as_values(result: Any, count: int) -> NDArray:
    values = np.asarray(result)
    if values.size != count or values.dtype.kind not in "fiub":
        raise ValueError(
            f"fun must return one real number for each point. For {count} point(s) it gave "
            f"{values.dtype} of shape {values.shape}."
        )
    return values.ravel()


def _value_at(fun: Callable, args: tuple, point: NDArray) -> Any:
    value = fun(point, *args)
    return value if isinstance(value, float | Real) else _as_values(value, 1)[0]


def _hold(function: Callable) -> None:
    # Ctrl-C reaches the whole process group, and is the parent's to answer.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _held.append(function)


def _call_held(point: NDArray) -> float:
    return _held[0](point)


@contextmanager
def scorer(fun: Callable, args: tuple, vectorized: bool, workers: Any) -> Iterator[Scorer]:
    value_at = partial(_value_at, fun, args)
    if not callable(workers) and not (
        isinstance(workers, Integral) and (int(workers) > 0 or workers == -1)
    ):
        raise ValueError(f"workers must be a positive number, -1 or a map, got {workers!r}.")
    if workers == 1 and vectorized:
        yield lambda points: _as_values(fun(points.T.copy(), *args), len(points))
    elif workers == 1 or callable(workers):
        yield partial(map if workers == 1 else workers, value_at)
    else:
        count = (os.cpu_count() or 1) if workers == -1 else int(workers)
        pool = ProcessPoolExecutor(count, initializer=_hold, initargs=(value_at,))
        try:
            yield lambda points: pool.map(
                _call_held, points, chunksize=1 + len(points) // (8 * count)
            )
        finally:
            pool.shutdown(cancel_futures=True)


class Constraints:
    def __init__(self, given: Any, vectorized: bool) -> None:
        self.listed = list(given) if isinstance(given, list | tuple) else [given]
        self.vectorized = vectorized
        if not all(isinstance(one, _KINDS) for one in self.listed):
            raise TypeError(
                "Each constraint must be a NonlinearConstraint, LinearConstraint or Bounds."
            )

    def _measure(self, constraint: Any, points: NDArray) -> NDArray:
        if isinstance(constraint, Bounds):
            return points
        if isinstance(constraint, LinearConstraint):
            return np.asarray(constraint.A @ points.T).T
        if self.vectorized:
            return np.reshape(constraint.fun(points.T.copy()), (-1, len(points))).T
        return np.reshape([constraint.fun(point) for point in points.copy()], (len(points), -1))

    def slacks(self, points: NDArray) -> list[NDArray]:
        """For each constraint, (2, candidates, its parts): the room to its lower and upper limit.

        NaN breaks it without limit.
        """
        found = []
        for constraint in self.listed:
            measured = np.clip(
                self._measure(constraint, points).astype(np.float64), -_LARGEST, _LARGEST
            )
            slack = np.array([measured - constraint.lb, constraint.ub - measured])
            found.append(np.where(np.isnan(slack), -np.inf, slack))
        return found

    def limits(self, points: NDArray) -> NDArray:
        """For each candidate: how far it breaks the constraints in all, and their barrier."""
        slack = np.concatenate(self.slacks(points), axis=2)
        barrier = -np.log(slack.clip(1e-300), where=slack < np.inf, out=np.zeros_like(slack))
        return np.stack([np.maximum(-slack, 0).sum(axis=(0, 2)), barrier.sum(axis=(0, 2))], axis=1)


class Generations:
    """Scores one generation a call, from Python. `fun` sees only feasible candidates."""

    def __init__(self, search: Any, score: Scorer, constraints: Constraints) -> None:
        self.search, self.score, self.constraints, self.n_infeasible = search, score, constraints, 0

    def advance(self, _: int, deadline: float) -> list[float]:
        rule, values = self.search.rule, []
        points, limits = rule.ask(), None
        if self.constraints.listed:
            limits = self.constraints.limits(points)
            points = points[limits[:, 0] == 0]
        try:
            for value in self.score(points) if len(points) else ():
                values.append(value)
                if deadline < np.inf and time.perf_counter() >= deadline:
                    break
        finally:
            # Also after Ctrl-C, since evaluations may be dear.
            self._tell(rule, values, limits)
        best = self.search.board.best
        return [np.inf if best["violation"] else best["value"]]

    def _tell(self, rule: Any, values: list[float], limits: NDArray | None) -> None:
        told = np.array(values, np.float64)
        if limits is not None:
            feasible = np.append(np.flatnonzero(limits[:, 0] == 0), len(limits))
            told = np.full(feasible[len(values)], np.inf)
            told[feasible[: len(values)]] = values
            self.n_infeasible += len(told) - len(values)
        if len(told):
            rule.tell(told, limits)


class CompiledGenerations:
    n_infeasible = 0

    def __init__(self, search: Any, loop: Callable) -> None:
        self.search, self.loop, self.point = (
            search,
            loop,
            aligned_zeros((search.board.n_variables,), np.float64),
        )

    def advance(self, n_generations: int, _: float) -> NDArray:
        board, bests = self.search.board, np.empty(n_generations)
        first, done = board.generations, 0
        while done < n_generations and not board.is_over:
            self.loop(self.search.rule.serve(self.point, bests[done:]), self.point)
            done = board.generations - first
        return bests[:done]
