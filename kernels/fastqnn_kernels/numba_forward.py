"""The compiled forward pass, for Numba code. embed.pxd describes the handle."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray


def kernel(function: Callable) -> Any:
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:
        # Numba found no writable folder for its cache, so each process compiles.
        return numba.njit(nogil=True, error_model="numpy")(function)


def _call_address(_: Any, address: Any, words: Any) -> Any:
    """Call a C function of pointers and sizes that returns an int. ctypes could not be cached."""

    def generate(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = cgutils.unpack_tuple(builder, arguments[1])
        function_type = ir.FunctionType(ir.IntType(32), [word.type for word in given])
        return builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), given)

    return types.int32(types.uintp, words), generate


call_address: Any = intrinsic(_call_address)


@kernel
def _call(handle: NDArray[np.uintp], entry: int, x: NDArray, out: NDArray, per_row: int) -> None:
    bits = np.finfo(x.dtype).bits
    if len(handle) != 7 or x.shape[-1] != np.intp(handle[3]):
        raise ValueError("x does not have the network's number of inputs.")
    n_rows = x.size // x.shape[-1]
    if out.size != n_rows * per_row * np.intp(handle[4]):
        raise ValueError("out does not have a row of outputs for each row of x.")
    if not (x.flags.c_contiguous and out.flags.c_contiguous) or np.finfo(out.dtype).bits != bits:
        raise ValueError("x and out must be C-contiguous and of one type.")
    if n_rows:
        # Makes Numba refuse a read-only array.
        out.flat[0] = out.flat[0]
    address = handle[entry + (bits == 32)]
    status = call_address(address, (handle[0], x.ctypes.data, n_rows, out.ctypes.data))
    if status == 1:
        raise ValueError("x contains NaN or infinity.")
    if status:
        raise MemoryError("There is not enough memory for the network's working space.")


@kernel
def forward(handle: NDArray[np.uintp], x: NDArray, out: NDArray) -> None:
    """Write the outputs for one row `x` (d,) or many (K, d) to `out`, as `network(x, out)` does.

    `handle` is `network.handle`. Both arrays are C-contiguous, and both float32 or both float64.
    """
    if len(handle) == 7 and out.shape[-1] != np.intp(handle[4]):
        raise ValueError("out does not have a row of outputs for each row of x.")
    _call(handle, 1, x, out, 1)


@kernel
def input_gradients(handle: NDArray[np.uintp], x: NDArray, out: NDArray) -> None:
    """As `forward`, with the outputs' slopes over the raw inputs: (M, d) for each row."""
    if out.shape[-1] != x.shape[-1]:
        raise ValueError("out does not have a slope for each input.")
    _call(handle, 5, x, out, x.shape[-1])
