"""How the search kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

# Fused multiply-adds only. Full fastmath would delete the tests for NaN.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}

#: For helpers of a vectorised loop, which a real call would stop from vectorising.
inlined: Any = numba.njit(**{"forceinline": True, "no_cpython_wrapper": True, **_OPTIONS})


def kernel(function: Callable) -> Any:
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        # Numba found no writable folder for its cache, so each process compiles.
        return numba.njit(**_OPTIONS)(function)


def _call_address(
    _: Any, address: Any, context: Any, source: Any, stride: Any, count: Any, out: Any
) -> Any:
    """Call the C function `int (context, source, stride, count, out)`; ctypes cannot be cached."""

    def generate(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(
            ir.IntType(32), [argument.type for argument in arguments[1:]]
        )
        return builder.call(
            builder.inttoptr(arguments[0], function_type.as_pointer()), arguments[1:]
        )

    word, size = types.uintp, types.intp
    return types.int32(word, word, word, size, size, word), generate


call_address: Any = intrinsic(_call_address)
