# Huber's loss: r^2 up to a threshold delta, and 2 delta |r| - delta^2 beyond. `scales` holds delta.
#
# The curvature is min(1, delta / |r|), that of the parabola which touches the loss from above.
# The true one is zero beyond the threshold, where it would leave a step unbounded.

# The threshold in deviations of the noise, and the mean of min(z, that)^2 for a standard normal z.
cdef double HUBER_WIDTH = 2.0, HUBER_CLIPPED_VARIANCE = 0.9205369256363231


@cython.final
cdef class HuberLoss(Loss):
    def __cinit__(self):
        self.adapts = True

    cdef void prepare(self, Block* block, real* spare) noexcept nogil:
        cdef real threshold
        cdef real* row
        cdef index i, k
        for i in range(self.outputs):
            row, threshold = block.curvatures + i * block.tile.stride, <real>self.scales[i]
            self.residuals(block, i, row)
            for k in range(block.tile.width):
                row[k] = threshold / at_least(magnitude(row[k]), threshold)

    cdef void add_values(self, Block* block, real* spare, double* sums) noexcept nogil:
        # In float64 throughout, so that one gross error does not hide the other rows.
        cdef double size, clipped, total
        cdef index i, k, at
        for i in range(self.outputs):
            total, at = 0, i * block.tile.stride
            for k in range(block.tile.count):
                size = fabs(<double>block.tile.outputs[at + k] - block.targets[at + k])
                clipped = min(size, self.scales[i])
                total += block.weights[k] * clipped * (2 * size - clipped)
            sums[i] += total

    cdef void slopes(self, const Block* block, index i, real* out) noexcept nogil:
        cdef real threshold = <real>self.scales[i]
        cdef index k
        self.residuals(block, i, out)
        for k in range(block.tile.width):
            out[k] = clamp(out[k], threshold)

    cdef void add_spreads(self, const Block* block, real* spare, double* sums) noexcept nogil:
        cdef real* weighted = spare + block.tile.stride
        cdef index i
        for i in range(self.outputs):
            self.slopes(block, i, spare)
            multiply(weighted, spare, block.weights, block.tile.width)
            add_dot(sums + i, spare, weighted, block.tile.width)

    cdef bint adapt(self, const double* spreads, double weight, double alpha) noexcept nogil:
        """One step to the deviation that would give these clipped squares (Huber's proposal 2)."""
        # No row pulls harder than the threshold, so below this the penalty would always win.
        cdef double wanted, least = max(sqrt(alpha / weight), 1e-4)
        cdef bint changed = False
        cdef index i
        for i in range(self.outputs):
            wanted = max(HUBER_WIDTH * sqrt(spreads[i] / weight / HUBER_CLIPPED_VARIANCE), least)
            if wanted < 0.9 * self.scales[i]:
                self.scales[i], changed = wanted, True
        return changed


@cython.final
cdef class CappedLoss(Loss):
    """min(|r|, scale), which scores robust fits whose thresholds differ. It has only values."""

    cdef void add_values(self, Block* block, real* spare, double* sums) noexcept nogil:
        cdef real cap
        cdef index i, k
        for i in range(self.outputs):
            cap = <real>self.scales[i]
            self.residuals(block, i, spare)
            for k in range(block.tile.width):
                spare[k] = at_most(magnitude(spare[k]), cap)
            add_dot(sums + i, spare, block.weights, block.tile.width)
