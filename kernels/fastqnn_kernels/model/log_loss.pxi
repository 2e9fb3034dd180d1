# -2 log(probability of the true class), on softmax outputs.

@cython.final
cdef class LogLoss(Loss):
    cdef void prepare(self, Block* block, real* spare) noexcept nogil:
        """The probabilities replace the outputs. `spare` keeps what `softmax` leaves."""
        cdef Tile* tile = &block.tile
        cdef real tiny = <real>(1e-12 if sizeof(real) == 4 else 1e-40)
        cdef real* row
        cdef index i, k
        softmax(tile.outputs, self.outputs, tile.width, tile.stride, spare, spare + tile.stride)
        # Drops the smallest: their products would be slow subnormal numbers.
        for i in range(self.outputs):
            row = tile.outputs + i * tile.stride
            for k in range(tile.width):
                row[k] = row[k] if row[k] > tiny else <real>0

    cdef void add_values(self, Block* block, real* spare, double* sums) noexcept nogil:
        cdef Tile* tile = &block.tile
        cdef real* top = spare
        cdef real* total = top + tile.stride
        cdef real* losses = total + tile.stride
        cdef real* row
        cdef real label, value, before
        cdef index i, k
        for i in range(block.first_class, block.first_class + block.n_classes):
            row, label = tile.outputs + i * tile.stride, <real>i
            for k in range(tile.width):
                value, before = row[k], losses[k]
                losses[k] = value if block.targets[k] == label else before
        fill(losses + tile.count, tile.width - tile.count, 0)
        self.prepare(block, spare)
        for k in range(tile.width):
            losses[k] = <real>2 * (top[k] - losses[k] + logarithm(total[k]))
        add_dot(sums, losses, block.weights, tile.width)
