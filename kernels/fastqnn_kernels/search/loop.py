"""The generation loop, for objectives that never return to Python."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types
from numba.extending import overload
from numpy.typing import NDArray

from . import binary, bloch
from .compiler import call_address, kernel
from .ledger import copy

Search = bloch.BlochSearch | binary.BinarySearch
_METHODS: dict[type, Any] = {bloch.BlochSearch: bloch, binary.BinarySearch: binary}
#: What a compiled objective must accept and return.
POINT_SIGNATURE = types.float64(types.float64[::1])


class PopulationScorer(NamedTuple):
    """A C function `int (context, candidates, count, values_out)`; not 0 ends the search."""

    address: int
    context: int


def ask(search: Search) -> None:
    """Fill the ledger's candidates."""
    _METHODS[type(search)].ask(search)


def tell(search: Search, n_scored: int) -> None:
    """Learn from the ledger's first `n_scored` values."""
    _METHODS[type(search)].tell(search, n_scored)


def _score(objective, candidates, values, count):  # type: ignore[no-untyped-def]
    raise TypeError("Only compiled code calls this.")


@overload(ask, strict=False)
def _compiled_ask(search: Any) -> Callable:
    method = _METHODS[search.instance_class].ask
    return lambda search: method(search)


@overload(tell, strict=False)
def _compiled_tell(search: Any, n_scored: Any) -> Callable:
    method = _METHODS[search.instance_class].tell
    return lambda search, n_scored: method(search, n_scored)


@overload(_score, strict=False)
def _compiled_score(objective: Any, candidates: Any, values: Any, count: Any) -> Callable:
    def all_at_once(objective: Any, candidates: Any, values: Any, count: Any) -> bool:
        address, context = objective
        return (
            call_address(address, context, candidates.ctypes.data, count, values.ctypes.data) != 0
        )

    def one_by_one(objective: Any, candidates: Any, values: Any, count: Any) -> bool:
        # The objective gets a copy, which it may change.
        point = np.empty(candidates.shape[1])
        for n in range(count):
            copy(point, candidates[n])
            values[n] = objective(point)
        return False

    return one_by_one if isinstance(objective, types.FunctionType) else all_at_once


def _evolve(
    search: Search, objective: Any, max_evaluations: int, target: float, bests_out: NDArray
) -> tuple[int, bool]:
    ledger = search.ledger
    for generation in range(len(bests_out)):
        count = min(len(ledger.values), max_evaluations - ledger.evaluations[0])
        if count <= 0:
            return generation, False
        ask(search)
        reached = _score(objective, ledger.candidates, ledger.values, count)
        tell(search, count)
        bests_out[generation] = ledger.best_value[0]
        if reached or ledger.best_value[0] <= target:
            return generation + 1, True
    return len(bests_out), False


#: Runs a generation for each entry of `bests_out`, within the budget. Returns how many it ran, and
#: whether the target was reached. The objective is a `PopulationScorer`.
evolve = kernel(_evolve)


@cache
def _evolve_for_points(search_type: Any) -> Callable:
    # Declared by signature, so that one cached loop serves every function.
    objective = types.FunctionType(POINT_SIGNATURE)
    signature = (search_type, objective, types.int64, types.float64, types.float64[::1])
    dispatcher = kernel(_evolve)
    dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


def evolve_points(search: Search) -> Callable:
    """`evolve`, for an objective that Numba compiled with POINT_SIGNATURE."""
    return _evolve_for_points(typeof(search))
