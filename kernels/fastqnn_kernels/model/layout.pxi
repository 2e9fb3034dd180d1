# Where a member's layers lie: in the parameter vector, which architecture.py lays out, and among
# the rows of a tile.

cdef struct Layer:
    index inputs
    index units
    # Where its weights start in the parameter vector.
    index start
    # Its first row wherever there is a row for each unit. The outputs follow the hidden units.
    index first_unit
    # Where its inputs start in `Tile.hidden`. The first layer reads `Tile.inputs` instead.
    index input_row

cdef struct Shape:
    index inputs
    index outputs
    index levels
    # Hidden layers, and the units in all of them. With none, it is a linear model.
    index depth
    index units
    # The jumps follow the weights.
    index weights
    index parameters
    bint output_bias
    # The hidden layers, then the output layer.
    const Layer* layers

cdef struct Tile:
    index count
    index width
    index stride
    const real* inputs  # d rows and a row of ones
    real* sums  # z, a row for each hidden unit
    real* hidden  # for each hidden layer, h and then a row that multiplies the next biases
    real* jump_slopes  # dh/dtheta, (R, units) rows, directly after `hidden`
    real* slopes  # dh/dz
    real* outputs


cdef Shape read_shape(architecture, Workspace workspace) except *:
    cdef tuple places = architecture.places
    cdef Layer* layers = <Layer*>workspace.allocate(len(places) * sizeof(Layer))
    cdef Shape shape
    cdef index l, first_unit = 0
    shape.levels, shape.depth = architecture.n_levels, len(places) - 1
    for l in range(shape.depth + 1):
        layers[l].inputs, layers[l].units, layers[l].start, _ = places[l]
        if min(layers[l].inputs, layers[l].units, shape.levels) < 1:
            raise ValueError(f"Every size of a network must be at least 1, got {architecture}.")
        layers[l].first_unit = first_unit
        layers[l].input_row = first_unit - layers[l].inputs + l - 1
        first_unit += layers[l].units
    shape.layers, shape.output_bias = layers, architecture.output_bias
    shape.inputs, shape.outputs = layers[0].inputs, layers[shape.depth].units
    shape.units = layers[shape.depth].first_unit
    shape.weights = layers[0].start + count_weights(layers)
    shape.parameters = shape.weights + shape.levels * shape.units
    return shape


cdef inline index count_weights(const Layer* layer) noexcept nogil:
    return layer.units * (layer.inputs + 1)


cdef inline index output_bias_at(const Shape* shape, index output) noexcept nogil:
    cdef const Layer* last = shape.layers + shape.depth
    return last.start + output * (last.inputs + 1) + last.inputs


cdef inline index hidden_rows(const Shape* shape) noexcept nogil:
    return shape.units + shape.depth


cdef inline real* inputs_of(const Shape* shape, index l, const Tile* tile) noexcept nogil:
    """Layer l's inputs, and the row for its biases."""
    return <real*>tile.inputs if l == 0 else tile.hidden + shape.layers[l].input_row * tile.stride


cdef void fill_bias_rows(const Shape* shape, real* hidden, index stride) noexcept nogil:
    cdef index l
    for l in range(1, shape.depth + 1):
        fill(hidden + (shape.layers[l].input_row + shape.layers[l].inputs) * stride, stride,
             l < shape.depth or shape.output_bias)
