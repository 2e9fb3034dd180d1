"""Fits a user's Numba function to the signature that the cached loop calls."""

from contextlib import suppress
from typing import Any

import numba
from numba.core.ccallback import CFunc
from numba.extending import is_jitted

from .loop import POINT_SIGNATURE


def is_compiled(function: Any) -> bool:
    return is_jitted(function) or isinstance(function, CFunc)


def adapt(function: Any, args: tuple) -> Any:
    if isinstance(function, CFunc):
        # An exception inside a cfunc is swallowed and returns 0.0, which would pass for a value.
        function = numba.njit(function.__wrapped__)
    if not args and function.__code__.co_argcount == 1:
        # A wrapper would count the point's references, which a cheap objective feels. It is
        # left for functions with fixed signatures, other arguments or other result types.
        with suppress(RuntimeError, TypeError):
            function.compile(POINT_SIGNATURE.args)
        if POINT_SIGNATURE in function.nopython_signatures:
            return function
    return numba.njit(POINT_SIGNATURE)(lambda x: function(x, *args))
