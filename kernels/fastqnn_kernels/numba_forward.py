"""The compiled forward pass, for Numba code. embed.pxd describes the handle."""

import numpy as np
from numpy.typing import NDArray

from .search.compiler import call_address, kernel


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
