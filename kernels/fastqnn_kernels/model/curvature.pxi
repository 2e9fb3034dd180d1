# What the steps need of a sample's curvature C over its outputs, for each kind: I, diag(c), or
# diag(p) - p p'. Its root L has L L' = C.


cdef void apply_curvature(
    Curvature kind, const Block* block, index n_outputs, real* rows, real* spare
) noexcept nogil:
    """Replace a row for each output by C times them, and by the sample weights."""
    cdef index i, k, width = block.tile.width, stride = block.tile.stride
    cdef const real* curvatures
    cdef real* row
    if kind == SOFTMAX:
        fill(spare, width, 0)
        for i in range(n_outputs):
            multiply_add(spare, rows + i * stride, block.curvatures + i * stride, width)
    for i in range(n_outputs):
        row, curvatures = rows + i * stride, block.curvatures + i * stride
        if kind == SOFTMAX:
            for k in range(width):
                row[k] = curvatures[k] * (row[k] - spare[k])
        elif kind == DIAGONAL:
            multiply_in_place(row, curvatures, width)
        multiply_in_place(row, block.weights, width)


cdef void weigh_traces(
    Curvature kind, const Block* block, index n_outputs, unaliased out
) noexcept nogil:
    """The sample weights, times a number in proportion to the trace of C."""
    cdef const real* curvatures
    cdef index i, k
    fill(out, block.tile.width, <real>(1 if kind == CONSTANT else 1e-6))
    for i in range(n_outputs):
        curvatures = block.curvatures + i * block.tile.stride
        if kind == SOFTMAX:
            for k in range(block.tile.width):
                out[k] += curvatures[k] * (<real>1 - curvatures[k])
        elif kind == DIAGONAL:
            add_scaled(out, curvatures, 1, block.tile.width)
    multiply_in_place(out, block.weights, block.tile.width)


cdef void root_column(
    Curvature kind, const Block* block, index n_outputs, index c, real* out
) noexcept nogil:
    cdef index i, k, width = block.tile.width, stride = block.tile.stride
    cdef const real* curvatures = block.curvatures
    cdef real* root = out + c * stride
    if kind == CONSTANT:
        fill(root, width, 1)
    else:
        for k in range(width):
            root[k] = <real>sqrt(curvatures[c * stride + k])
    for i in range(n_outputs):
        if i != c and kind == SOFTMAX:
            for k in range(width):
                out[i * stride + k] = root[k] * (<real>0 - curvatures[i * stride + k])
        elif i != c:
            fill(out + i * stride, width, 0)
    if kind == SOFTMAX:
        for k in range(width):
            root[k] *= <real>1 - curvatures[c * stride + k]


cdef inline index sensitivity_rows(const Shape* shape, index levels) noexcept nogil:
    return shape.outputs + (1 + levels) * shape.units


cdef void find_sensitivities(
    const Stack* stack, Curvature kind, const Block* block, index c, index levels,
    const real* factors, real* out,
) noexcept nogil:
    """Row c of L'J, times `factors` unless they are NULL, over the sums and the learned jumps.

    `out` gets a row for each hidden unit, for each output, and for each jump of `levels` levels. A
    weight's entry of L'J is its unit's row here times its input.
    """
    cdef const Shape* shape = &stack.shape
    cdef const Tile* tile = &block.tile
    cdef index j, r, k, at, stride = tile.stride
    cdef real* of_jumps = out + (shape.units + shape.outputs) * stride
    cdef const real* of_hidden
    cdef const real* slopes
    cdef real* row
    root_column(kind, block, shape.outputs, c, out + shape.units * stride)
    # The first level's rows hold those of the hidden outputs until they are written, last.
    pull(stack, tile, out, 0, NULL, of_jumps if levels else NULL)
    for j in range(shape.units if levels else 0):
        of_hidden = of_jumps + j * stride
        for r in range(levels - 1, -1, -1):
            at = (r * shape.units + j) * stride
            row, slopes = of_jumps + at, tile.jump_slopes + at
            if factors == NULL:
                for k in range(tile.width):
                    row[k] = slopes[k] * of_hidden[k]
            else:
                for k in range(tile.width):
                    row[k] = factors[k] * slopes[k] * of_hidden[k]
    for j in range(shape.units + shape.outputs if factors != NULL else 0):
        multiply_in_place(out + j * stride, factors, tile.width)
