"""Runs a search on a user's Numba function without returning to Python."""

import ctypes
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba.core.ccallback import CFunc
from numba.core.errors import NumbaError
from numba.extending import is_jitted

_NEXT_POINT = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t, ctypes.c_double)


@lru_cache(maxsize=32)
def _loop_for(function: Any, address: int) -> Any:
    next_point = _NEXT_POINT(address)

    @numba.njit(nogil=True)
    def loop(context: int, point: Any, args: tuple) -> None:
        while next_point(context, function(point, *args)):
            pass

    return loop


def as_python(function: Any) -> Any:
    """An exception inside a cfunc is swallowed and returns 0.0, which would pass for a value."""
    return numba.njit(function.__wrapped__) if isinstance(function, CFunc) else function


def compiled_loop(function: Any, args: tuple, address: int) -> Callable | None:
    """A call that scores a point and gives the value to `address`, until that returns 0.

    None if only Python can call the function with these arguments.
    """
    if not is_jitted(function) or function.targetoptions.get("forceobj"):
        return None
    loop = _loop_for(function, address)
    try:
        loop.compile(tuple(map(numba.typeof, (0, np.empty(1), args))))
    except (NumbaError, ValueError):
        return None
    return lambda context, point: loop(context, point, args)
