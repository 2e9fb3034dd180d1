# An approximate inverse of the damped J'J: one Kronecker product for each layer.
#
# With C = the sum over samples of the loss's curvature (I, or diag(p) - p p'), and means weighted
# by its trace, the output block is about C x mean(Hm Hm') and the hidden block about
# (W'C W * mean(D D')) x mean(X X'). The damping is split between the two factors in proportion to
# their sizes. Learned jumps get a diagonal.

cdef struct Factor:
    index order
    index stride
    # Too large to invert: only its diagonal is kept, in one row.
    bint diagonal
    double* moments  # lower triangle
    real* inverse


cdef double mean_diagonal(const Factor* factor) noexcept nogil:
    cdef double total = 0
    cdef index i
    for i in range(factor.order):
        total += factor.moments[i if factor.diagonal else i * (factor.order + 1)]
    return total / factor.order


cdef bint invert_factor(Factor* factor, double ridge) noexcept nogil:
    cdef index i, j, n = factor.order
    # Keeps the factor positive definite through float32 rounding.
    ridge += 1e-6 * n * mean_diagonal(factor)
    for i in range(n):
        if factor.diagonal:
            factor.inverse[i] = <real>(1 / (factor.moments[i] + ridge))
            continue
        for j in range(i, n):
            factor.inverse[i * factor.stride + j] = <real>factor.moments[j * n + i]
        factor.inverse[i * factor.stride + i] += ridge
    return factor.diagonal or invert(factor.inverse, n, factor.stride)


cdef bint invert_pair(Factor* left, Factor* right, double ridge) noexcept nogil:
    cdef double balance = sqrt((mean_diagonal(left) + 1e-6 * ridge) / (mean_diagonal(right) + 1e-9))
    return (
        invert_factor(left, sqrt(ridge) * balance) and invert_factor(right, sqrt(ridge) / balance)
    )


cdef void apply_pair(
    const Factor* left, const Factor* right, const double* values, double* out, real* scratch
) noexcept nogil:
    cdef index i, j, m = left.order, n = right.order, stride = right.stride
    cdef real* rows = scratch
    cdef real* other = scratch + m * stride
    for i in range(m):
        narrow(rows + i * stride, values + i * n, n)
        if right.diagonal:
            multiply(other + i * stride, rows + i * stride, right.inverse, stride)
    if not right.diagonal:
        combine(other, m, by_rows(rows, stride), right.inverse, n, n, stride, False)
    if not left.diagonal:
        combine(rows, m, by_rows(left.inverse, left.stride), other, m, n, stride, False)
    for i in range(m):
        for j in range(n):
            out[i * n + j] = (
                left.inverse[i] * other[i * stride + j] if left.diagonal else rows[i * stride + j]
            )


@cython.final
cdef class Preconditioner(MomentTables):
    cdef Shape shape
    cdef Factor curvature, hidden, slopes, inputs
    cdef double* jumps
    cdef double* trace
    cdef double* mixed
    cdef real* scratch
    cdef index n_jumps
    cdef bint has_inputs
    cdef double ridge

    def __init__(self, Objective objective not None):
        cdef Shape s = objective.shape
        self.shape, self.objective = s, objective
        self.n_jumps = objective.n_free - s.jumps_at
        cdef index curvature = self.create(&self.curvature, s.outputs)
        cdef index hidden = self.create(&self.hidden, s.hidden + 1)
        cdef index slopes = self.create(&self.slopes, s.hidden)
        self.inputs.moments = self.doubles(self.create(&self.inputs, s.inputs + 1))
        self.reserve(objective, curvature + hidden + slopes + self.n_jumps + s.outputs + 1, 1)
        self.curvature.moments = self.tables
        self.hidden.moments = self.curvature.moments + curvature
        self.slopes.moments = self.hidden.moments + hidden
        self.jumps = self.slopes.moments + slopes
        self.trace = self.jumps + self.n_jumps
        self.mixed = self.doubles(s.outputs * s.hidden)
        self.scratch = self.reals(
            2 * max(s.outputs * self.hidden.stride, s.hidden * self.inputs.stride)
        )

    cdef index create(self, Factor* factor, index order) except -1:
        """Returns the number of moments. A factor may cost as much as a few passes to invert."""
        factor.order, factor.stride = order, row_stride(order)
        factor.diagonal = order > 2000 or <double>order ** 3 > 16 * self.objective.pass_work() + 1e6
        factor.inverse = self.reals(factor.stride * (1 if factor.diagonal else order))
        return order if factor.diagonal else order * order

    cdef void add_squares(
        self, double* sums, const real* rows, index count, const real* weights, Block* block,
        const Share* share,
    ) noexcept nogil:
        add_moments(sums, Products(rows, rows, count, SQUARES, 1, 0),
                    plain_rows(weights, 1, block), False, NULL, &block.tile, share)

    cdef void add_factor(
        self, Factor* factor, const real* rows, const real* weights, Block* block,
        const Share* share,
    ) noexcept nogil:
        cdef Products plain = plain_rows(rows, factor.order, block)
        if factor.diagonal:
            self.add_squares(factor.moments, rows, factor.order, weights, block, share)
        else:
            add_moments(factor.moments, plain, plain, True, weights, &block.tile, share)

    cdef void add_block(self, Block* block, const Share* share) noexcept nogil:
        cdef Tile* tile = &block.tile
        cdef const real* weights = block.weights
        cdef real* traces = self.extra_rows(share)
        cdef const real* chances
        cdef index i, k
        if not self.has_inputs:
            self.add_factor(&self.inputs, tile.inputs, weights, block, share)
        if self.objective.log_loss:
            self.add_factor(&self.curvature, tile.outputs, weights, block, share)
            add_moments(self.trace + 1, plain_rows(tile.outputs, self.shape.outputs, block),
                        plain_rows(weights, 1, block), False, NULL, tile, share)
            fill(traces, tile.width, <real>1e-6)
            for i in range(self.shape.outputs):
                chances = tile.outputs + i * tile.stride
                for k in range(tile.width):
                    traces[k] += chances[k] * (<real>1 - chances[k])
            multiply_in_place(traces, weights, tile.width)
            weights = traces
        if share.number == 0:
            add_dot(self.trace, weights, block.ones, tile.width)
        self.add_factor(&self.hidden, tile.hidden, weights, block, share)
        self.add_factor(&self.slopes, tile.slopes, weights, block, share)
        self.add_squares(self.jumps, tile.jump_slopes, self.n_jumps, weights, block, share)

    cdef void finish_curvature(self) noexcept nogil:
        """Turn the sums of p p' into C, and leave C W in `mixed`."""
        cdef index i, m, j, H = self.shape.hidden, M = self.shape.outputs
        cdef bint diagonal = self.curvature.diagonal
        cdef double* C = self.curvature.moments
        cdef const real* W = self.objective.layers.weights
        cdef double entry
        clear(self.mixed, M * H)
        for i in range(M):
            for m in range(i if diagonal else 0, i + 1):
                entry = -C[i if diagonal else i * M + m]
                if m == i:
                    entry += self.trace[1 + i] if self.objective.log_loss else self.trace[0]
                    entry = max(entry, 0) + 1e-6 * self.trace[1 + i]
                C[i if diagonal else i * M + m] = entry
                for j in range(H):
                    self.mixed[i * H + j] += entry * W[m * (H + 1) + j]
                for j in range(H if m < i else 0):
                    self.mixed[m * H + j] += entry * W[i * (H + 1) + j]

    cdef void divide(self, Factor* factor, double total) noexcept nogil:
        cdef index i
        for i in range(factor.order * (1 if factor.diagonal else factor.order)):
            factor.moments[i] /= total

    cdef void update(self) noexcept nogil:
        cdef index i, j, m, r, H = self.shape.hidden
        cdef const real* W = self.objective.layers.weights
        cdef double* row = self.objective.totals
        self.gather()
        if not self.has_inputs:
            self.divide(&self.inputs, self.objective.total_weight)
            self.has_inputs = True
        self.divide(&self.hidden, self.trace[0])
        self.finish_curvature()
        for j in range(H):
            clear(row, j + 1)
            for i in range(self.shape.outputs):
                add_scaled(row, self.mixed + i * H, W[i * (H + 1) + j] / self.trace[0], j + 1)
            if self.slopes.diagonal:
                self.slopes.moments[j] *= row[j]
            for m in range(0 if self.slopes.diagonal else j + 1):
                self.slopes.moments[j * H + m] *= row[m]
            for r in range(self.n_jumps // H):
                self.jumps[r * H + j] *= row[j]
        self.ridge = 0

    cdef bint damp(self, double ridge) noexcept nogil:
        """Invert for this damping, unless the last inverse was made for one close to it."""
        if self.ridge / 4 < ridge < self.ridge * 4:
            return True
        self.ridge = 0
        if (invert_pair(&self.curvature, &self.hidden, ridge)
                and invert_pair(&self.slopes, &self.inputs, ridge)):
            self.ridge = ridge
        return self.ridge > 0

    cdef void apply(self, const double* values, double* out) noexcept nogil:
        cdef index n, at = self.shape.hidden_at
        apply_pair(&self.curvature, &self.hidden, values, out, self.scratch)
        apply_pair(&self.slopes, &self.inputs, values + at, out + at, self.scratch)
        at = self.shape.jumps_at
        for n in range(self.n_jumps):
            out[at + n] = values[at + n] / (self.jumps[n] + self.ridge)
