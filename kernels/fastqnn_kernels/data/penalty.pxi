# The penalty |p|^2, over all the parameters but the output biases.


cdef double penalised_size(const Shape* shape, const double* p) noexcept nogil:
    cdef const Layer* last = shape.layers + shape.depth
    cdef index i, n = last.inputs, rest = count_weights(last)
    cdef double total = inner(p + rest, p + rest, shape.parameters - rest)
    for i in range(shape.outputs):
        total += inner(p + i * (n + 1), p + i * (n + 1), n)
    return total


cdef void add_penalty_slope(
    const Shape* shape, double alpha, double* out, const double* p, index count
) noexcept nogil:
    cdef const Layer* last = shape.layers + shape.depth
    cdef index i, n = last.inputs, rest = count_weights(last)
    for i in range(shape.outputs):
        add_scaled(out + i * (n + 1), p + i * (n + 1), alpha, n)
    add_scaled(out + rest, p + rest, alpha, count - rest)


cdef inline bint is_penalised(const Shape* shape, index parameter) noexcept nogil:
    cdef const Layer* last = shape.layers + shape.depth
    return parameter >= count_weights(last) or parameter % (last.inputs + 1) < last.inputs
