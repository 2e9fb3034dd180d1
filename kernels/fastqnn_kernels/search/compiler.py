"""How the search kernels are compiled, and their random stream."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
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


def _call_address(_: Any, address: Any, context: Any, source: Any, count: Any, out: Any) -> Any:
    """Call the C function `int (context, source, count, out)`. Unlike ctypes, it can be cached."""

    def generate(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(
            ir.IntType(32), [argument.type for argument in arguments[1:]]
        )
        return builder.call(
            builder.inttoptr(arguments[0], function_type.as_pointer()), arguments[1:]
        )

    return types.int32(types.uintp, types.uintp, types.uintp, types.intp, types.uintp), generate


call_address: Any = intrinsic(_call_address)


@inlined
def next_key(stream: np.ndarray) -> np.uint64:
    """SplitMix64 on the counter in `stream[0]`."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    key = stream[0]
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@inlined
def next_uniform(stream: np.ndarray) -> float:
    return float(next_key(stream) >> np.uint64(11)) * 2.0**-53


@inlined
def random_bits(key: np.uint64, position: int) -> np.uint32:
    """32 bits that depend on nothing drawn before, so that a loop over positions vectorises."""
    bits = np.uint32(np.uint32(key) + np.uint32(position) * np.uint32(0x9E3779B9))
    bits = np.uint32((bits ^ (bits >> np.uint32(16))) * np.uint32(0x21F0AAAD))
    bits = np.uint32(bits ^ np.uint32(key >> np.uint64(32)))
    bits = np.uint32((bits ^ (bits >> np.uint32(15))) * np.uint32(0x735A2D97))
    return np.uint32(bits ^ (bits >> np.uint32(15)))
