"""How the search kernels are compiled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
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


_SOURCES = crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def kernel(function: Callable) -> Any:
    # The name decides the cache's file. Files outlive an upgrade, and Numba fails on one that names
    # types which are gone. It also overlooks a change in a helper from another file.
    function.__qualname__ += f"_{_SOURCES:x}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        # Numba found no writable folder for its cache, so each process compiles.
        return numba.njit(**_OPTIONS)(function)


def _call_address(_: Any, address: Any, words: Any) -> Any:
    """Call a C function of pointers and sizes that returns an int. ctypes could not be cached."""

    def generate(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = cgutils.unpack_tuple(builder, arguments[1])
        function_type = ir.FunctionType(ir.IntType(32), [word.type for word in given])
        return builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), given)

    return types.int32(types.uintp, words), generate


call_address: Any = intrinsic(_call_address)
