"""The population searches for any bounded function, on SciPy's conventions."""

import sys
import time
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from .._estimators.checks import make_rng
from .._fit.solvers.genetic import GeneticSolver
from .._support.chunks import next_chunk
from . import arguments
from .scoring import CompiledGenerations, Constraints, Generations, scorer

_NO_LIMIT = 2**62


class _Run:
    def __init__(self, generations: Any, constraints: Constraints, seconds: float) -> None:
        self.generations, self.constraints, self.seconds = generations, constraints, seconds
        self.board, self.started = generations.search.board, time.perf_counter()
        self.history: list[Any] = [[]]

    def so_far(self) -> OptimizeResult:
        board = self.board
        return OptimizeResult(
            x=board.best_point.copy(),
            fun=board.best["value"],
            nfev=board.evaluations - self.generations.n_infeasible,
            nit=board.generations,
        )

    def result(self, success: bool, message: str) -> OptimizeResult:
        result = self.so_far()
        if self.constraints.listed:
            parts = [
                np.maximum(-s, 0).sum(axis=(0, 1)) for s in self.constraints.slacks(result.x[None])
            ]
            largest = float(np.concatenate(parts).max())
            result.update(constr=parts, constr_violation=largest, maxcv=largest)
        if result.fun == np.inf and result.nit:
            success, message = False, "fun was NaN or infinite at every point tried."
            if self.board.best["violation"]:
                message = "No point that was tried met the constraints."
        result.update(success=success, message=message, history=np.concatenate(self.history))
        return result

    def go(self, wants_stop: Callable | None, bar: Any) -> OptimizeResult:
        board, deadline, chunk = self.board, self.started + self.seconds, 1
        now = self.started
        while not board.is_over and (now < deadline or not board.generations):
            self.history.append(self.generations.advance(chunk, deadline))
            before, now = now, time.perf_counter()
            if bar is not None:
                bar.set_postfix(best=board.best["value"], refresh=False)
                bar.update(board.evaluations - bar.n)
            if wants_stop is None:
                chunk = next_chunk(len(self.history[-1]), now - before, deadline - now)
                continue
            share = max(board.evaluations / board.budget, (now - self.started) / self.seconds)
            if wants_stop(self.so_far(), share) and not self.has_reached:
                return self.result(False, "The callback ended the search.")
        if self.has_reached:
            return self.result(True, "The target was reached.")
        limit = "limit on evaluations" if board.is_over else "time limit"
        return self.result(board.target == -np.inf, f"The {limit} was reached.")

    @property
    def has_reached(self) -> bool:
        return self.history[-1][-1] <= self.board.target


def _progress_bar(budget: int) -> Any:
    from tqdm.auto import tqdm

    return tqdm(desc="Searching", unit="point", total=budget if budget < _NO_LIMIT else None)


def minimize(
    fun: Callable,
    bounds: Any,
    *,
    args: tuple = (),
    method: str | GeneticSolver = "bqga",
    max_evaluations: int | None = None,
    max_time: float | None = None,
    target: float | None = None,
    x0: ArrayLike | None = None,
    integrality: ArrayLike | None = None,
    constraints: Any = (),
    workers: int | Callable = 1,
    vectorized: bool = False,
    callback: Callable | None = None,
    verbose: bool = False,
    rng: Any = None,
) -> OptimizeResult:
    """Minimise `fun(x, *args)` within bounds, without derivatives.

    Parameters
    ----------
    fun : callable
        NaN counts as worse than any number. A function compiled by Numba runs without returning to
        Python, and without the GIL.
    bounds : sequence of (low, high), or scipy.optimize.Bounds
        Finite. Equal bounds fix a variable.
    method : "bqga", "qga", BlochGA or BinaryQGA
    max_evaluations : int, optional
        Never exceeded; candidates that break a constraint count too. The default is 2000 for
        each variable and at least 10,000, or no limit if there is a `max_time`.
    max_time : float, optional
        Seconds, not counting compilation. A compiled or vectorised generation is always finished.
    target : float, optional
        Stop at this value or lower.
    x0 : array, optional
        The first point to be tried. The default rule starts in its neighbourhood.
    integrality : array of bool, optional
        The variables that take only whole numbers.
    constraints : NonlinearConstraint, LinearConstraint, Bounds, or a list of them
        `fun` is called only where they hold.
    workers : int or map-like callable
        Processes that score a generation; -1 is one for each core. The result is the same.
    vectorized : bool
        `fun` takes an array (variables, candidates) and returns a value for each candidate.
    callback : callable, optional
        `callback(intermediate_result)`, `callback(xk)` or `callback(xk, convergence)`, after each
        generation. `convergence` is the share of the limits used. It may return True, or raise
        StopIteration, to end the search.
    verbose : bool
        Show a progress bar.
    rng : int or Generator, optional

    Returns
    -------
    OptimizeResult
        `x`, `fun`, `nfev`, `nit`, `message`, and `history`: the best value after each generation.
        `success` is False if no value was below infinity, no point met the constraints, a target
        was missed, or the callback ended the search. After Ctrl-C, the KeyboardInterrupt has the
        result so far as its `result`.
    """
    if not callable(fun) or not (callback is None or callable(callback)):
        raise TypeError("fun and callback must be callable.")
    if target is not None and not (isinstance(target, Real) and not np.isnan(float(target))):
        raise ValueError(f"target must be a number, got {target!r}.")
    low, high = arguments.check_bounds(bounds, x0)
    start = None if x0 is None else arguments.check_start(x0, low, high)
    is_whole, low, high = arguments.check_integrality(integrality, low, high)
    if start is not None:
        start = np.where(is_whole, np.rint(start.clip(low, high)), start)
    seconds = arguments.check_limit("max_time", max_time, np.inf)
    usual = max(10_000, 2000 * len(low)) if seconds == np.inf else _NO_LIMIT
    search = arguments.check_method(method)._search(low, high, start, make_rng(rng), is_whole)
    search.board.budget = arguments.check_limit(
        "max_evaluations", max_evaluations, usual, whole=True
    )
    search.board.target = -np.inf if target is None else float(target)
    args = tuple(args) if isinstance(args, tuple | list) else (args,)
    limits, loop = Constraints(constraints, vectorized and workers == 1), None
    search.is_constrained = bool(limits.listed)
    # Without Numba loaded, the function cannot be one of its own.
    if "numba" in sys.modules:
        from fastqnn_kernels import numba_objective

        fun = numba_objective.as_python(fun)
        if workers == 1 and not (vectorized or limits.listed):
            loop = numba_objective.compiled_loop(fun, args, search.kernels.NEXT_POINT)
    with scorer(fun, args, vectorized, workers) as score:
        generations = (
            CompiledGenerations(search, loop) if loop else Generations(search, score, limits)
        )
        run, bar = (
            _Run(generations, limits, seconds),
            _progress_bar(search.board.budget) if verbose else None,
        )
        try:
            return run.go(callback and arguments.as_stop_test(callback), bar)
        except KeyboardInterrupt as interrupt:
            vars(interrupt)["result"] = best = run.result(False, "The search was interrupted.")
            interrupt.add_note(
                f"This exception's `result` has the best so far: {best.fun} at {best.x}."
            )
            raise
        finally:
            if bar is not None:
                bar.close()
