# Names, vector loops and buffers that every kernel uses.
#
# Samples are held in tiles: one row per feature, one vector lane per sample. Every row starts on
# a 64-byte line and is padded to a whole number of vectors.

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, exp, fabs, isfinite, log2, rint, sqrt
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

import numpy as np

cnp.import_array()

ctypedef Py_ssize_t index

cdef enum:
    LINE_BYTES = 64
    LINE = LINE_BYTES * LANES // VECTOR_BYTES
    SINGLE = LANES * 4 // VECTOR_BYTES  # 1 in a float32 build, else 0
    DOUBLE = 1 - SINGLE

cdef object REAL = np.dtype(np.float32 if sizeof(real) == 4 else np.float64)

# Cython has no integer templates, so a constant is passed as a type of that size.
ctypedef struct One:
    char size[1]
ctypedef struct Two:
    char size[2]
ctypedef struct Three:
    char size[3]
ctypedef struct Four:
    char size[4]
ctypedef struct Six:
    char size[6]
ctypedef struct Eight:
    char size[8]


cdef inline index round_up(index count, index multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


cdef inline index row_stride(index count) noexcept nogil:
    """An odd number of lines, so that the rows of a tile spread over all cache sets."""
    return ((count + LINE - 1) // LINE | 1) * LINE


cdef inline void* align(void* address) noexcept nogil:
    return <void*>((<size_t>address + LINE_BYTES - 1) // LINE_BYTES * LINE_BYTES)


cdef inline void fetch_ahead(const char* start, index n_bytes) noexcept nogil:
    """Only a hint, so the addresses need not be valid."""
    cdef index line
    for line in range(n_bytes // LINE_BYTES):
        prefetch(start + line * LINE_BYTES)


cdef inline void fill(real* out, index count, real value) noexcept nogil:
    cdef index k
    for k in range(count):
        out[k] = value


cdef inline void narrow(real* out, const double* values, index count) noexcept nogil:
    cdef index k
    for k in range(count):
        out[k] = <real>values[k]


cdef inline void copy(real* out, const real* values, index count) noexcept nogil:
    memcpy(out, values, count * sizeof(real))


cdef inline void clear(double* out, index count) noexcept nogil:
    memset(out, 0, count * sizeof(double))


cdef inline void multiply(real* out, const real* a, const real* b, index count) noexcept nogil:
    cdef index k
    for k in range(count):
        out[k] = a[k] * b[k]


cdef inline void multiply_add(real* out, const real* a, const real* b, index count) noexcept nogil:
    cdef index k
    for k in range(count):
        out[k] += a[k] * b[k]


cdef inline void multiply_in_place(real* out, const real* factors, index count) noexcept nogil:
    cdef index k
    for k in range(count):
        out[k] *= factors[k]


cdef inline void add_scaled(
    cython.floating* out, const cython.floating* values, double factor, index count
) noexcept nogil:
    cdef index k
    cdef cython.floating narrowed = <cython.floating>factor
    for k in range(count):
        out[k] += narrowed * values[k]


cdef double inner(const double* a, const double* b, index count) noexcept nogil:
    # Eight running sums: one alone would wait for each addition in turn.
    cdef double sums[8]
    cdef double total = 0
    cdef index block, lane
    clear(sums, 8)
    for block in range(count // 8):
        for lane in range(8):
            sums[lane] += a[8 * block + lane] * b[8 * block + lane]
    for lane in range(count // 8 * 8, count):
        total += a[lane] * b[lane]
    for lane in range(8):
        total += sums[lane]
    return total


cdef cnp.ndarray view_of(double* values, cnp.npy_intp length):
    return cnp.PyArray_SimpleNewFromData(1, &length, cnp.NPY_DOUBLE, values)


cdef class Workspace:
    """Owner of zeroed, aligned buffers that live as long as it does."""

    cdef list buffers

    def __cinit__(self):
        self.buffers = []

    cdef void* allocate(self, index size) except NULL:
        cdef cnp.npy_intp length = size + LINE_BYTES
        cdef cnp.ndarray buffer = cnp.PyArray_ZEROS(1, &length, cnp.NPY_UINT8, 0)
        self.buffers.append(buffer)
        return align(cnp.PyArray_DATA(buffer))

    cdef real* reals(self, index count) except NULL:
        return <real*>self.allocate(count * sizeof(real))

    cdef double* doubles(self, index count) except NULL:
        return <double*>self.allocate(count * sizeof(double))
