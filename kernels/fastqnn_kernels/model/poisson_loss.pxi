# The Poisson deviance, with means mu = exp(s o) of the linear outputs o. `scales` holds s.
#
# A target t is stored as log(t) / s, like an output. With r = log(mu / t), the loss is
# 2 (mu - t - t r) / s^2, which tends to the squared error as s falls. Near r = 0 it is taken from
# its series: the difference would lose every digit on large counts.


cdef inline real exponential_excess(real r) noexcept nogil:
    """exp(r) - 1 - r, for |r| up to 1/2."""
    cdef real series = 1
    cdef int power
    for power in range(9 if sizeof(real) == 4 else 16, 2, -1):
        series = <real>1 + series * r * <real>(1.0 / power)
    return <real>0.5 * r * r * series


@cython.final
cdef class PoissonLoss(Loss):
    cdef void prepare(self, Block* block, real* spare) noexcept nogil:
        cdef const real* outputs
        cdef real* row
        cdef real s
        cdef index i, k
        for i in range(self.outputs):
            outputs, s = block.tile.outputs + i * block.tile.stride, <real>self.scales[i]
            row = block.curvatures + i * block.tile.stride
            # The floor keeps products clear of slow subnormal numbers.
            for k in range(block.tile.width):
                row[k] = at_least(exponential(s * outputs[k], EXPONENT_LIMIT), <real>1e-9)

    cdef inline void compare(
        self, const Block* block, index i, bint deviance, unaliased out
    ) noexcept nogil:
        """mu - t, less t r for the `deviance`, and over s."""
        cdef const real* outputs = block.tile.outputs + i * block.tile.stride
        cdef const real* logs = block.targets + i * block.tile.stride
        cdef real r, t, near, far, s = <real>self.scales[i], dropped = deviance
        cdef index k
        for k in range(block.tile.width):
            r, t = s * (outputs[k] - logs[k]), exponential(s * logs[k], EXPONENT_LIMIT)
            near = t * (exponential_excess(clamp(r, <real>0.5)) + (<real>1 - dropped) * r)
            far = exponential(s * outputs[k], EXPONENT_LIMIT) - t - dropped * t * r
            out[k] = (near if magnitude(r) < <real>0.5 else far) / s

    cdef void add_values(self, Block* block, real* spare, double* sums) noexcept nogil:
        cdef double total
        cdef index i
        for i in range(self.outputs):
            total = 0
            self.compare(block, i, True, spare)
            add_dot(&total, spare, block.weights, block.tile.width)
            sums[i] += 2 * total / self.scales[i]

    cdef void residuals(self, const Block* block, index i, unaliased out) noexcept nogil:
        self.compare(block, i, False, out)
