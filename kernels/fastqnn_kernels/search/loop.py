"""The generation loop, for objectives that never return to Python."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import typeof, types
from numba.extending import overload
from numpy.typing import NDArray

from . import binary, bloch
from .compiler import call_address, kernel

Search = bloch.BlochSearch | binary.BinarySearch
_METHODS: dict[type, Any] = {bloch.BlochSearch: bloch, binary.BinarySearch: binary}
#: What a compiled objective must accept and return.
POINT_SIGNATURE = types.float64(types.float64[::1])


class PopulationScorer(NamedTuple):
    """A C function `int (context, candidates, stride, count, values_out)`; 1 ends the search."""

    address: int
    context: int


def ask(search: Search) -> None:
    """Fill the scoreboard's candidates."""
    _METHODS[type(search)].ask(search)


def tell(search: Search, n_scored: int) -> None:
    """Learn from the scoreboard's first `n_scored` values."""
    _METHODS[type(search)].tell(search, n_scored)


def _score(objective, candidates, size, values, count):  # type: ignore[no-untyped-def]
    raise TypeError("Only compiled code calls this.")


@overload(ask, strict=False)
def _compiled_ask(search: Any) -> Callable:
    method = _METHODS[search.instance_class].ask
    return lambda search: method(search)


@overload(tell, strict=False)
def _compiled_tell(search: Any, n_scored: Any) -> Callable:
    method = _METHODS[search.instance_class].tell
    return lambda search, n_scored: method(search, n_scored)


# Counting the references to each row, atomically, would take longer than a cheap objective.
_UNCOUNTED: Any = {"_nrt": False}


@overload(_score, strict=False, jit_options=_UNCOUNTED)
def _compiled_score(
    objective: Any, candidates: Any, size: Any, values: Any, count: Any
) -> Callable:
    def all_at_once(objective: Any, candidates: Any, size: Any, values: Any, count: Any) -> bool:
        address, context = objective
        words = (context, candidates.ctypes.data, candidates.shape[1], count, values.ctypes.data)
        return call_address(address, words) != 0

    def one_by_one(objective: Any, candidates: Any, size: Any, values: Any, count: Any) -> bool:
        for n in range(count):
            values[n] = objective(candidates[n, :size])
        return False

    return one_by_one if isinstance(objective, types.FunctionType) else all_at_once


def _evolve(
    search: Search, objective: Any, max_evaluations: int, target: float, bests_out: NDArray
) -> tuple[int, bool]:
    scoreboard = search.scoreboard
    for generation in range(len(bests_out)):
        count = min(len(scoreboard.values), max_evaluations - scoreboard.evaluations[0])
        if count <= 0:
            return generation, False
        ask(search)
        reached = _score(
            objective, scoreboard.candidates, scoreboard.n_variables, scoreboard.values, count
        )
        tell(search, count)
        bests_out[generation] = scoreboard.best_value[0]
        if reached or scoreboard.best_value[0] <= target:
            return generation + 1, True
    return len(bests_out), False


#: Runs a generation for each entry of `bests_out`, within the budget. Returns how many it ran, and
#: whether the target was reached. The objective is a `PopulationScorer`.
evolve = kernel(_evolve)


_POINT_LOOPS: dict[type, Callable] = {}


def evolve_points(search: Search) -> Callable:
    """`evolve`, for a float64 search and an objective that Numba compiled with POINT_SIGNATURE."""
    if type(search) not in _POINT_LOOPS:
        # Declared by signature, so that one cached loop serves every function.
        objective, loop = types.FunctionType(POINT_SIGNATURE), kernel(_evolve)
        loop.compile((typeof(search), objective, types.int64, types.float64, types.float64[::1]))
        loop.disable_compile()
        _POINT_LOOPS[type(search)] = loop
    return _POINT_LOOPS[type(search)]
