"""The population searches for any bounded function, on SciPy's conventions."""

import inspect
import time
from collections.abc import Callable
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import Bounds, OptimizeResult

from ._estimators.checks import make_rng
from ._fit.solvers.genetic import BinaryQGA, BlochGA, GeneticSolver
from ._support.chunks import next_chunk
from ._support.rules import check_settings

# Runs some generations. Returns the best value after each, and whether the target was reached.
Stepper = Callable[[int], tuple[NDArray, bool]]


def _check_bounds(bounds: Any) -> tuple[NDArray, NDArray]:
    if isinstance(bounds, Bounds):
        bounds = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub))
    try:
        pairs = np.array(bounds, np.float64)
    except (TypeError, ValueError):
        pairs = np.empty(0)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise ValueError("bounds must be a (low, high) pair for each variable, or a Bounds.")
    for wrong, problem in (
        (~np.isfinite(pairs).all(axis=1), "not finite"),
        (pairs[:, 0] > pairs[:, 1], "reversed"),
    ):
        if wrong.any():
            k = wrong.argmax()
            raise ValueError(
                f"The bounds of variable {k} are {problem}: {tuple(pairs[k].tolist())}."
            )
    return pairs[:, 0].copy(), pairs[:, 1].copy()


def _check_start(x0: ArrayLike, low: NDArray, high: NDArray) -> NDArray:
    start = np.atleast_1d(np.asarray(x0, np.float64))
    if start.shape != low.shape:
        raise ValueError(f"x0 has shape {start.shape}, but there are {len(low)} variables.")
    if not (inside := (low <= start) & (start <= high)).all():
        raise ValueError(f"x0 is outside the bounds of variable {inside.argmin()}.")
    return start


def _check_method(method: Any) -> GeneticSolver:
    if isinstance(method, str) and method.lower() in ("bqga", "qga"):
        return BlochGA() if method.lower() == "bqga" else BinaryQGA()
    if not isinstance(method, GeneticSolver):
        raise ValueError(f"method must be 'bqga', 'qga', a BlochGA or a BinaryQGA; got {method!r}.")
    check_settings(method)
    if method.polish:
        raise ValueError(
            "polish needs a network. Pass the result to scipy.optimize.minimize instead."
        )
    return method


def _check_limit(name: str, value: Any, default: float, whole: bool = False) -> Any:
    if value is None:
        return default
    if not (isinstance(value, Real) and float(value) > 0):
        raise ValueError(f"{name} must be a positive number, got {value!r}.")
    if whole and not (isinstance(value, Integral) or float(value).is_integer()):
        raise ValueError(f"{name} must be a whole number, got {value!r}.")
    return min(int(float(value)), 2**62) if whole else value


@lru_cache(maxsize=32)
def _compiled_objective(fun: Any) -> Any:
    from fastqnn_kernels.search.objective import adapt

    return adapt(fun, ())


def _compiled_stepper(search: Any, fun: Any, args: tuple, budget: int, target: float) -> Stepper:
    from fastqnn_kernels.search import loop, objective

    evolve = loop.evolve_points(search)
    function = objective.adapt(fun, args) if args else _compiled_objective(fun)

    def advance(n_generations: int) -> tuple[NDArray, bool]:
        bests = np.empty(n_generations)
        done, reached = evolve(search, function, budget, target, bests)
        return bests[:done], reached

    return advance


def _as_values(result: Any, count: int) -> NDArray:
    values = np.asarray(result)
    if values.size != count or values.dtype.kind not in "fiub":
        raise ValueError(
            f"fun must return one real number for each point. For {count} point(s) it gave "
            f"{values.dtype} of shape {values.shape}."
        )
    return values.ravel()


def _score(fun: Callable, args: tuple, points: NDArray, vectorized: bool, deadline: float) -> Any:
    """Values for `points` (candidates, variables); fewer, if time runs out among them."""
    if vectorized:
        return _as_values(fun(points.T.copy(), *args), len(points))
    values = []
    for point in points.copy():
        value = fun(point, *args)
        values.append(value if isinstance(value, float | Real) else _as_values(value, 1)[0])
        if deadline < np.inf and time.perf_counter() >= deadline:
            break
    return values


def _python_stepper(search: Any, score: Callable, budget: int, target: float) -> Stepper:
    from fastqnn_kernels.search.loop import ask, tell

    board = search.scoreboard

    def advance(_: int) -> tuple[NDArray, bool]:
        ask(search)
        values = score(board.candidates[: budget - board.evaluations[0], : board.n_variables])
        board.values[: len(values)] = values
        tell(search, len(values))
        return board.best_value.copy(), board.best_value[0] <= target

    return advance


def _so_far(scoreboard: Any) -> OptimizeResult:
    return OptimizeResult(
        x=scoreboard.best_point[: scoreboard.n_variables].copy(),
        fun=float(scoreboard.best_value[0]),
        nfev=int(scoreboard.evaluations[0]),
        nit=int(scoreboard.generations[0]),
    )


def _wants_stop(callback: Callable, result: OptimizeResult) -> bool:
    try:
        return bool(callback(result))
    except StopIteration:
        return True


def _as_result_callback(callback: Callable) -> Callable:
    try:
        by_name = list(inspect.signature(callback).parameters) == ["intermediate_result"]
    except ValueError:
        by_name = False
    return (lambda result: callback(intermediate_result=result)) if by_name else callback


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
    vectorized: bool = False,
    callback: Callable | None = None,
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
        Never exceeded. The default is 2000 for each variable and at least 10,000, or no limit if
        there is a `max_time`.
    max_time : float, optional
        Seconds, not counting compilation. A compiled or vectorised generation is always finished.
    target : float, optional
        Stop at this value or lower.
    x0 : array, optional
        The first point to be tried.
    vectorized : bool
        `fun` takes an array (variables, candidates) and returns a value for each candidate.
    callback : callable, optional
        Gets the `OptimizeResult` so far after each generation. It may return True, or raise
        StopIteration, to end the search.
    rng : int or Generator, optional

    Returns
    -------
    OptimizeResult
        `x`, `fun`, `nfev`, `nit`, `message`, and `history`: the best value after each generation.
        `success` is False if no value was below infinity, a target was missed, or the callback
        ended the search.
    """
    if not callable(fun) or not (callback is None or callable(callback)):
        raise TypeError("fun and callback must be callable.")
    if target is not None and not (isinstance(target, Real) and not np.isnan(float(target))):
        raise ValueError(f"target must be a number, got {target!r}.")
    low, high = _check_bounds(bounds)
    seconds = _check_limit("max_time", max_time, np.inf)
    default_budget = max(10_000, 2000 * len(low)) if seconds == np.inf else 2**62
    budget = _check_limit("max_evaluations", max_evaluations, default_budget, whole=True)
    start = None if x0 is None else _check_start(x0, low, high)
    search = _check_method(method)._search(low, high, start, make_rng(rng))
    args = args if isinstance(args, tuple) else (args,)
    goal = -np.inf if target is None else float(target)
    callback = None if callback is None else _as_result_callback(callback)

    from fastqnn_kernels.search.objective import is_compiled

    if is_compiled(fun) and not vectorized:
        advance = _compiled_stepper(search, fun, args, budget, goal)
    else:
        advance = _python_stepper(
            search, lambda points: _score(fun, args, points, vectorized, deadline), budget, goal
        )
    deadline = time.perf_counter() + seconds
    board, history, chunk, ending = search.scoreboard, [], 1, None
    while ending is None:
        started = time.perf_counter()
        bests, reached = advance(chunk)
        history.append(bests)
        now = time.perf_counter()
        chunk = 1 if callback else next_chunk(len(bests), now - started, deadline - now)
        if callback is not None and _wants_stop(callback, _so_far(board)) and not reached:
            ending = False, "The callback ended the search."
        elif reached:
            ending = True, "The target was reached."
        elif board.evaluations[0] >= budget:
            ending = target is None, "The limit on evaluations was reached."
        elif now >= deadline:
            ending = target is None, "The time limit was reached."
    result = _so_far(board)
    if result.fun == np.inf:
        ending = False, "fun was NaN or infinite at every point tried."
    result.update(success=ending[0], message=ending[1], history=np.concatenate(history))
    return result
