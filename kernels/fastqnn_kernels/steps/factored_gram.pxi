# The Gauss-Newton matrix of one hidden layer, when a sample's curvature is one number.
#
# The output weights W are then the same for every sample, so they are left out of the sums and
# multiplied in afterwards. With X and Hm the inputs and hidden outputs (each with its ones),
# D = dh/dz and F = dh/dtheta, that leaves three tables, whatever the number of outputs:
#
#   hidden table    pairs(D) x pairs(X)
#   cross table     (D, X) x [Hm, F]
#   output table    [Hm, F] x [Hm, F]

@cython.final
cdef class FactoredGram(Gram):
    """The inner parameters are the hidden weights and learned jumps, counted from 0."""

    cdef index H, M, n_x, n_outer, n_plain, n_inner, inner_stride
    cdef double* cross
    cdef double* output
    # The output weights of each inner parameter's unit, (M, inner), and W'W spread the same way,
    # (H, inner).
    cdef real* spread_weights
    cdef real* couplings
    cdef index* input_pairs

    def __init__(self, Evaluator evaluator not None):
        cdef Shape s = evaluator.shape
        cdef Curvature curvature = evaluator.loss.curvature
        if s.depth != 1 or curvature == SOFTMAX or (curvature == DIAGONAL and s.outputs > 1):
            raise ValueError("The output weights do not factor out of this network and loss.")
        cdef index a, b, n_x = s.inputs + 1
        self.H, self.M, self.n_x, self.n_outer = s.units, s.outputs, n_x, s.layers[0].start
        self.n_plain = self.H + 1 + evaluator.learned_levels * self.H
        self.n_inner = evaluator.n_free - self.n_outer
        self.inner_stride = row_stride(self.n_inner)
        self.spread_weights = self.reals(self.M * self.inner_stride)
        self.couplings = self.reals(self.H * self.inner_stride)
        cdef index hidden = pair_count(self.H) * pair_count(n_x), cross = self.H * n_x * self.n_plain
        self.reserve(evaluator, hidden + cross + self.n_plain * self.n_plain, 1)
        self.cross = self.tables + hidden
        self.output = self.cross + cross
        self.input_pairs = <index*>self.allocate(n_x * n_x * sizeof(index))
        for a in range(n_x):
            for b in range(n_x):
                self.input_pairs[a * n_x + b] = pair_index(a, b)

    cdef void add_block(self, const Block* block, const Share* share) noexcept nogil:
        cdef const Tile* tile = &block.tile
        cdef Portion portion = self.portion(share)
        cdef const real* w = block.weights
        cdef Products plain = plain_rows(tile.hidden, self.n_plain, block)
        if self.evaluator.loss.curvature == DIAGONAL:
            multiply(self.own_rows(share), w, block.curvatures, tile.width)
            w = self.own_rows(share)
        add_moments(self.tables, all_pairs(tile.slopes, self.H), all_pairs(tile.inputs, self.n_x),
                    False, w, tile, &portion)
        add_moments(self.cross, crossed(tile.slopes, self.H, tile.inputs, self.n_x), plain, False,
                    w, tile, &portion)
        add_moments(self.output, plain, plain, True, w, tile, &portion)

    cdef inline index unit_of(self, index r) noexcept nogil:
        cdef index n_weights = self.H * self.n_x
        return r // self.n_x if r < n_weights else (r - n_weights) % self.H

    cdef int assemble(self) except -1 nogil:
        cdef index i, r, unit, H = self.H
        cdef const real* W = self.evaluator.point.weights
        self.gather()
        for r in range(self.n_inner):
            unit = self.unit_of(r)
            for i in range(self.M):
                self.spread_weights[i * self.inner_stride + r] = W[i * (H + 1) + unit]
        combine(self.couplings, H, transposed(W, H + 1), self.spread_weights, self.M, self.n_inner,
                self.inner_stride, False)
        return 0

    cdef inline const double* with_plain(self, index r) noexcept nogil:
        """Inner parameter r's moments with Hm, then with the jumps before it."""
        cdef index n_weights = self.H * self.n_x
        if r < n_weights:
            return self.cross + r * self.n_plain
        return self.output + (self.H + 1 + r - n_weights) * self.n_plain

    cdef inline double among_plain(self, index m, index n) noexcept nogil:
        return self.output[max(m, n) * self.n_plain + min(m, n)]

    cdef void inner_moments(self, index r, real* row) noexcept nogil:
        """Row r of the inner block from the diagonal on, without W'W."""
        cdef index H = self.H, n_x = self.n_x, n_weights = H * n_x
        cdef index b, other, unit = r // n_x
        cdef const index* pairs = self.input_pairs + r % n_x * n_x
        cdef const double* of_units
        if r >= n_weights:
            for b in range(r, self.n_inner):
                row[b] = <real>self.with_plain(b)[H + 1 + r - n_weights]
            return
        for other in range(unit, H):
            of_units = self.tables + pair_index(other, unit) * pair_count(n_x)
            for b in range(n_x):
                row[other * n_x + b] = <real>of_units[pairs[b]]
        if self.n_inner > n_weights:
            narrow(row + n_weights, self.with_plain(r) + H + 1, self.n_inner - n_weights)

    cdef inline void couple(self, index r, real* row) noexcept nogil:
        """Multiply row r of the inner block by W'W, from the diagonal on."""
        multiply_in_place(row + r, self.couplings + self.unit_of(r) * self.inner_stride + r,
                          self.n_inner - r)

    cdef void output_row(self, index i, index unit, real* row) noexcept nogil:
        cdef index n, r, n_h = self.H + 1
        fill(row + i * n_h, self.n_outer - i * n_h, 0)
        for n in range(n_h):
            row[i * n_h + n] = <real>self.among_plain(unit, n)
        for r in range(self.n_inner):
            row[self.n_outer + r] = (
                <real>self.with_plain(r)[unit] * self.spread_weights[i * self.inner_stride + r]
            )

    cdef void expand(self, real* matrix, index stride) noexcept nogil:
        cdef index r
        cdef real* row
        for r in range(self.n_outer):
            self.output_row(r // (self.H + 1), r % (self.H + 1), matrix + r * stride)
        for r in range(self.n_inner):
            row = matrix + (self.n_outer + r) * stride + self.n_outer
            self.inner_moments(r, row)
            self.couple(r, row)
