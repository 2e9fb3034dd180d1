# The three passes of a tile through one member: `forward` to the outputs, `push` from a change in
# the parameters to the change in the outputs, and `pull` from the outputs back to the parameters.

# A member at one point, in the working precision.
cdef struct Stack:
    Shape shape
    real* weights
    Staircases stairs


cdef int create_stack(Stack* stack, Shape shape, architecture, Workspace workspace) except -1:
    stack.shape, stack.weights = shape, workspace.reals(shape.weights)
    return create_staircases(&stack.stairs, &shape, architecture, workspace)


cdef void load_stack(Stack* stack, const double* parameters, const double* start) noexcept nogil:
    """`parameters` holds each jump's distance from `start`."""
    narrow(stack.weights, parameters, stack.shape.weights)
    load_jumps(&stack.stairs, start, parameters + stack.shape.weights)


cdef inline void weigh(
    const Shape* shape, index l, const real* weights, const Tile* tile, real* out, bint accumulate
) noexcept nogil:
    """Layer l's sums, with the whole vector `weights`."""
    cdef const Layer* layer = shape.layers + l
    combine(out, layer.units, by_rows(weights + layer.start, layer.inputs + 1),
            inputs_of(shape, l, tile), layer.inputs + 1, tile.width, tile.stride, accumulate)


cdef inline void pass_back(
    const Stack* stack, index l, const Tile* tile, const real* of_sums, real* out
) noexcept nogil:
    """From a row for each of layer l's units to a row for each of its inputs."""
    cdef const Layer* layer = stack.shape.layers + l
    combine(out, layer.inputs, transposed(stack.weights + layer.start, layer.inputs + 1), of_sums,
            layer.units, tile.width, tile.stride, False)


cdef inline void add_weight_slopes(
    const Shape* shape, index l, const Tile* tile, const real* of_sums, double* gradient
) noexcept nogil:
    cdef const Layer* layer = shape.layers + l
    add_dots(gradient + layer.start, layer.inputs + 1, of_sums, layer.units,
             inputs_of(shape, l, tile), layer.inputs + 1, tile.width, tile.stride)


cdef void activate_layer(
    Wanted* wanted, const Stack* stack, index l, const Tile* tile
) noexcept nogil:
    cdef const Layer* layer = stack.shape.layers + l
    cdef real* hidden = inputs_of(&stack.shape, l + 1, tile)
    cdef index j, at, run = 1
    # A few samples make short rows. If nothing lies between them, equal units go as one row.
    if stack.stairs.equal_units and tile.width == tile.stride:
        run = layer.units
    for j in range(layer.units // run):
        at = (layer.first_unit + j) * tile.stride
        activate(wanted, &stack.stairs, layer.first_unit + j, run * tile.width, tile.sums + at,
                 hidden + j * tile.stride, tile.slopes + at, tile.jump_slopes + at,
                 stack.shape.units * tile.stride)


cdef void forward_to_last_sums(
    Wanted* wanted, const Stack* stack, const Tile* tile, bint has_first_sums
) noexcept nogil:
    cdef const Shape* shape = &stack.shape
    cdef index l
    if not has_first_sums:
        weigh(shape, 0, stack.weights, tile, tile.sums, False)
    for l in range(1, shape.depth):
        activate_layer(wanted, stack, l - 1, tile)
        weigh(shape, l, stack.weights, tile, tile.sums + shape.layers[l].first_unit * tile.stride,
              False)


cdef inline void forward(
    Wanted* wanted, const Stack* stack, const Tile* tile, bint has_first_sums, bint accumulate
) noexcept nogil:
    if stack.shape.depth > 0:
        forward_to_last_sums(wanted, stack, tile, has_first_sums)
        activate_layer(wanted, stack, stack.shape.depth - 1, tile)
    weigh(&stack.shape, stack.shape.depth, stack.weights, tile, tile.outputs, accumulate)


cdef void push(
    const Stack* stack, const Tile* tile, const real* direction, index levels, real* changes
) noexcept nogil:
    """The change in each hidden output, and then in each output: J times `direction`.

    `direction` has the jumps of the first `levels` levels.
    """
    cdef const Shape* shape = &stack.shape
    cdef const Layer* layer
    cdef index l, j, r, at, stride = tile.stride
    cdef real* rows
    for l in range(shape.depth + 1):
        layer = shape.layers + l
        rows = changes + layer.first_unit * stride
        weigh(shape, l, direction, tile, rows, False)
        if l > 0:
            combine(rows, layer.units, by_rows(stack.weights + layer.start, layer.inputs + 1),
                    rows - layer.inputs * stride, layer.inputs, tile.width, stride, True)
        for j in range(layer.first_unit, min(layer.first_unit + layer.units, shape.units)):
            multiply_in_place(changes + j * stride, tile.slopes + j * stride, tile.width)
            for r in range(levels):
                at = r * shape.units + j
                add_scaled(changes + j * stride, tile.jump_slopes + at * stride,
                           direction[shape.weights + at], tile.width)


cdef void pull(
    const Stack* stack, const Tile* tile, real* changes, index levels, double* gradient,
    real* of_hidden,
) noexcept nogil:
    """From the outputs' rows of `changes`, fill those of the hidden units' sums.

    Unless they are NULL, `gradient` gains J' times the outputs' rows, over the weights and `levels`
    levels, and `of_hidden` gets the rows of the hidden units' outputs.
    """
    cdef const Shape* shape = &stack.shape
    cdef const Layer* layer
    cdef index l, j, r, at, stride = tile.stride
    cdef real* rows
    for l in range(shape.depth, -1, -1):
        layer = shape.layers + l
        rows = changes + layer.first_unit * stride
        if gradient != NULL:
            add_weight_slopes(shape, l, tile, rows, gradient)
        if l == 0:
            return
        pass_back(stack, l, tile, rows, rows - layer.inputs * stride)
        for j in range(layer.first_unit - layer.inputs, layer.first_unit):
            for r in range(levels if gradient != NULL else 0):
                at = r * shape.units + j
                add_dot(gradient + shape.weights + at, changes + j * stride,
                        tile.jump_slopes + at * stride, tile.width)
            if of_hidden != NULL:
                copy(of_hidden + j * stride, changes + j * stride, tile.width)
            multiply_in_place(changes + j * stride, tile.slopes + j * stride, tile.width)
