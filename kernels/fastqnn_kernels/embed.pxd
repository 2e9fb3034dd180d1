# The compiled forward pass, for your own Cython code. `handle` points at the seven words of
# `network.handle`: the network, its float64 and float32 entry points, its inputs, its outputs, and
# the two entry points for gradients.

from cython cimport floating

ctypedef int (*Entry)(void* network, const void* x, Py_ssize_t n_rows, void* out) noexcept nogil


cdef inline Py_ssize_t n_inputs(const size_t* handle) noexcept nogil:
    return <Py_ssize_t>handle[3]


cdef inline Py_ssize_t n_outputs(const size_t* handle) noexcept nogil:
    return <Py_ssize_t>handle[4]


cdef inline int forward(
    const size_t* handle, const floating* x, Py_ssize_t n_rows, floating* out
) noexcept nogil:
    """Packed rows in, packed rows out. Returns 0; 1 if an input is not finite; 2 without memory."""
    return (<Entry>handle[1 if floating is double else 2])(<void*>handle[0], x, n_rows, out)


cdef inline int input_gradients(
    const size_t* handle, const floating* x, Py_ssize_t n_rows, floating* out
) noexcept nogil:
    """As `forward`, with (outputs, inputs) slopes for each row."""
    return (<Entry>handle[5 if floating is double else 6])(<void*>handle[0], x, n_rows, out)
