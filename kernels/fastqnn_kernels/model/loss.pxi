# What a loss must provide, with squared error as the base. A loss is scaled like a squared error,
# so its "slope" and "curvature" are half its first and second derivatives over the linear outputs.

cdef enum Curvature:
    CONSTANT, DIAGONAL, SOFTMAX

cdef enum:
    LOSS_ROWS = 3

# A tile, with what its outputs are compared to.
cdef struct Block:
    Tile tile
    const real* ones
    const real* weights
    const real* targets
    index first_class
    index n_classes
    # A row for each output: the second derivatives if DIAGONAL, the probabilities if SOFTMAX.
    real* curvatures


cdef class Loss:
    """Squared error. The methods that take `spare` may use LOSS_ROWS rows of it."""

    cdef Curvature curvature
    # One that `adapts` has `add_spreads` and `adapt`.
    cdef bint has_classes, adapts
    cdef index outputs
    cdef double[::1] scales

    def __init__(self, record, index outputs):
        self.curvature, self.has_classes = <Curvature><int>record.curvature, record.has_classes
        self.outputs = outputs
        if record.scales is not None:
            self.scales = np.array(record.scales, np.float64).reshape(outputs)

    cdef void prepare(self, Block* block, real* spare) noexcept nogil:
        """From the linear outputs, fill `block.curvatures`."""

    cdef void add_values(self, Block* block, real* spare, double* sums) noexcept nogil:
        """From the linear outputs, add each output's weighted loss to its sum."""
        cdef real* weighted = spare + block.tile.stride
        cdef index i
        for i in range(self.outputs):
            self.residuals(block, i, spare)
            multiply(weighted, spare, block.weights, block.tile.width)
            add_dot(sums + i, spare, weighted, block.tile.width)

    cdef void residuals(self, const Block* block, index i, unaliased out) noexcept nogil:
        """Output i's predictions less its targets, after `prepare` or `add_values`."""
        cdef const real* row = block.tile.outputs + i * block.tile.stride
        cdef const real* targets = block.targets
        cdef real label = <real>i
        cdef index k
        if self.has_classes:
            for k in range(block.tile.width):
                out[k] = row[k] - (<real>1 if targets[k] == label else <real>0)
        else:
            targets += i * block.tile.stride
            for k in range(block.tile.width):
                out[k] = row[k] - targets[k]

    cdef void slopes(self, const Block* block, index i, real* out) noexcept nogil:
        """After `prepare`."""
        self.residuals(block, i, out)

    cdef void weigh_slopes(self, const Block* block, real* out) noexcept nogil:
        cdef index i
        for i in range(self.outputs):
            self.slopes(block, i, out + i * block.tile.stride)
            multiply_in_place(out + i * block.tile.stride, block.weights, block.tile.width)

    cdef void add_spreads(self, const Block* block, real* spare, double* sums) noexcept nogil:
        """For a loss that follows the size of its residuals: a sum for each output."""

    cdef bint adapt(self, const double* spreads, double weight, double alpha) noexcept nogil:
        """Change the loss to suit those sums, never raising it. Returns whether it changed."""
        return False
