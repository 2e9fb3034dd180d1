"""Arrays as the kernels want them."""

import math

import numpy as np
from numpy.typing import DTypeLike, NDArray

LINE_BYTES = 64
FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def readable(array: NDArray) -> NDArray:
    """Aligned native floats, as the kernels read them."""
    return array if array.dtype in FLOATS and array.flags.aligned else array.astype(np.float64)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """They start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % LINE_BYTES
    return buffer[start : start + size].view(dtype).reshape(shape)
