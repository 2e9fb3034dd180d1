"""`minimize`'s arguments, with the meanings that SciPy's `differential_evolution` gives them."""

import inspect
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import Bounds, OptimizeResult

from .._fit.solvers.genetic import BinaryQGA, BlochGA, GeneticSolver
from .._support.rules import check_settings


def check_bounds(bounds: Any, x0: ArrayLike | None) -> tuple[NDArray, NDArray]:
    if isinstance(bounds, Bounds):
        bounds = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub))
        bounds = (
            bounds.repeat(np.size(x0), axis=0) if len(bounds) == 1 and x0 is not None else bounds
        )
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


def check_start(x0: ArrayLike, low: NDArray, high: NDArray) -> NDArray:
    start = np.atleast_1d(np.asarray(x0, np.float64))
    if start.shape != low.shape:
        raise ValueError(f"x0 has shape {start.shape}, but there are {len(low)} variables.")
    if not (inside := (low <= start) & (start <= high)).all():
        raise ValueError(f"x0 is outside the bounds of variable {inside.argmin()}.")
    return start


def check_method(method: Any) -> GeneticSolver:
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


def check_limit(name: str, value: Any, default: float, whole: bool = False) -> Any:
    if value is None:
        return default
    if not (isinstance(value, Real) and float(value) > 0):
        raise ValueError(f"{name} must be a positive number, got {value!r}.")
    if whole and not (isinstance(value, Integral) or float(value).is_integer()):
        raise ValueError(f"{name} must be a whole number, got {value!r}.")
    return min(int(float(value)), 2**62) if whole else value


def check_integrality(integrality: Any, low: NDArray, high: NDArray) -> tuple[NDArray, ...]:
    """Which variables are whole, and bounds that give each whole number an equal share."""
    flags = np.asarray(False if integrality is None else integrality)
    if flags.dtype.kind not in "biuf" or flags.shape not in ((), (1,), low.shape):
        raise ValueError(f"integrality must be a flag for each of the {len(low)} variables.")
    is_whole, first, last = np.broadcast_to(flags != 0, low.shape), np.ceil(low), np.floor(high)
    if (is_empty := is_whole & (first > last)).any():
        raise ValueError(
            f"There is no whole number within the bounds of variable {is_empty.argmax()}."
        )
    margin = 0.5 * (first < last)
    wider = np.nextafter(first - margin, first), np.nextafter(last + margin, last)
    return is_whole, np.where(is_whole, wider[0], low), np.where(is_whole, wider[1], high)


def as_stop_test(callback: Callable) -> Callable[[OptimizeResult, float], bool]:
    """SciPy tells the three forms of callback apart by their parameters."""
    try:
        signature = inspect.signature(callback)
    except ValueError:
        signature = inspect.signature(lambda xk: None)
    takes_result, count = list(signature.parameters) == ["intermediate_result"], 2
    try:
        signature.bind(None, None)
    except TypeError:
        count = 1

    def wants_stop(result: OptimizeResult, share_done: float) -> bool:
        try:
            if takes_result:
                return bool(callback(intermediate_result=result))
            return bool(callback(*(result.x, share_done)[:count]))
        except StopIteration:
            return True

    return wants_stop
