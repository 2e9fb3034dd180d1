# J'J from three tables of moments. With X and Hm the inputs and hidden outputs (each with its
# ones), D = dh/dz and F = dh/dtheta:
#
#                   squared error                   log loss
#   hidden table    pairs(D) x pairs(X)             pairs(Z) x pairs(X)
#   cross table     (D, X) x [Hm, F]                (Z, L) x (X, Hm)
#   output table    [Hm, F] x [Hm, F]               pairs(L) x pairs(Hm)
#
# Under squared error the output weights W are the same for every sample, so they are left out of
# the sums and multiplied in afterwards. Under log loss, L L' = diag(p) - p p' and Z = (L' W) D
# vary by sample, and their products are summed over the columns of L.


cdef void whiten(Objective objective, const Block* block, index c, real* out) noexcept nogil:
    """Row c of L'J over the layers' sums: H rows for the hidden units, then M for the outputs."""
    cdef Shape* s = &objective.shape
    cdef const Tile* tile = &block.tile
    cdef real* of_outputs = out + s.hidden * tile.stride
    cdef real* root = block.spare
    cdef const real* chances
    cdef real unit
    cdef index i, j, k
    if objective.log_loss:
        for k in range(tile.width):
            root[k] = <real>sqrt(tile.outputs[c * tile.stride + k])
    for i in range(s.outputs):
        chances, unit = tile.outputs + i * tile.stride, i == c
        if objective.log_loss:
            for k in range(tile.width):
                of_outputs[i * tile.stride + k] = root[k] * (unit - chances[k])
        else:
            fill(of_outputs + i * tile.stride, tile.width, unit)
    pass_back(s, objective.layers.weights, tile, of_outputs, out)
    for j in range(s.hidden):
        multiply_in_place(out + j * tile.stride, tile.slopes + j * tile.stride, tile.width)


@cython.final
cdef class Gram(MomentTables):
    """J'J. "Inner" parameters are the hidden weights and learned jumps, counted from 0."""

    cdef Shape shape
    cdef double* cross
    cdef double* output
    cdef index n_plain, n_inner, inner_stride
    # Squared error: the output weights of each inner parameter's unit, (M, inner), and
    # W'W spread the same way, (H, inner).
    cdef real* spread_weights
    cdef real* couplings
    cdef index* input_pairs

    def __init__(self, Objective objective not None):
        cdef Shape s = objective.shape
        cdef index a, b, n_x = s.inputs + 1
        cdef index hidden = pair_count(s.hidden) * pair_count(n_x), cross, output, extra = 0
        self.shape = s
        self.n_plain = s.hidden + 1 + objective.learned_levels * s.hidden
        self.n_inner = objective.n_free - s.hidden_at
        self.inner_stride = row_stride(self.n_inner)
        if objective.log_loss:
            cross = s.hidden * s.outputs * n_x * (s.hidden + 1)
            output = pair_count(s.outputs) * pair_count(s.hidden + 1)
            extra = s.outputs * (s.hidden + s.outputs)
        else:
            cross, output = s.hidden * n_x * self.n_plain, self.n_plain * self.n_plain
            self.spread_weights = self.reals(s.outputs * self.inner_stride)
            self.couplings = self.reals(s.hidden * self.inner_stride)
        self.reserve(objective, hidden + cross + output, extra)
        self.cross = self.tables + hidden
        self.output = self.cross + cross
        self.input_pairs = <index*>self.allocate(n_x * n_x * sizeof(index))
        for a in range(n_x):
            for b in range(n_x):
                self.input_pairs[a * n_x + b] = pair_index(a, b)

    cdef void add_block(self, Block* block, const Share* share) noexcept nogil:
        cdef Tile* tile = &block.tile
        cdef index c, H = self.shape.hidden, M = self.shape.outputs, n_x = self.shape.inputs + 1
        cdef index step = (H + M) * tile.stride
        cdef const real* w = block.weights
        cdef Products inputs = all_pairs(tile.inputs, n_x)
        cdef Products plain = plain_rows(tile.hidden, self.n_plain, block)
        if not self.objective.log_loss:
            add_moments(self.tables, all_pairs(tile.slopes, H), inputs, False, w, tile, share)
            add_moments(self.cross, crossed(tile.slopes, H, tile.inputs, n_x), plain, False, w,
                        tile, share)
            add_moments(self.output, plain, plain, True, w, tile, share)
            return
        cdef real* Z = self.extra_rows(share)
        cdef real* L = Z + H * tile.stride
        for c in range(M):
            whiten(self.objective, block, c, Z + c * step)
        add_moments(self.tables, summed(all_pairs(Z, H), M, step), inputs, False, w, tile, share)
        add_moments(self.cross, summed(crossed(Z, H, L, M), M, step),
                    crossed(tile.inputs, n_x, tile.hidden, H + 1), False, w, tile, share)
        add_moments(self.output, summed(all_pairs(L, M), M, step), all_pairs(tile.hidden, H + 1),
                    False, w, tile, share)

    cdef inline index unit_of(self, index r) noexcept nogil:
        cdef index n_weights = self.shape.jumps_at - self.shape.hidden_at
        if r < n_weights:
            return r // (self.shape.inputs + 1)
        return (r - n_weights) % self.shape.hidden

    cdef void assemble(self) noexcept nogil:
        cdef index i, r, unit, H = self.shape.hidden, M = self.shape.outputs
        cdef const real* W = self.objective.layers.weights
        self.gather()
        if self.objective.log_loss:
            return
        for r in range(self.n_inner):
            unit = self.unit_of(r)
            for i in range(M):
                self.spread_weights[i * self.inner_stride + r] = W[i * (H + 1) + unit]
        combine(self.couplings, H, transposed(W, H + 1), self.spread_weights, M, self.n_inner,
                self.inner_stride, False)

    cdef inline const double* with_plain(self, index r) noexcept nogil:
        """Squared error: inner parameter r's moments with Hm, then with the jumps before it."""
        cdef index n_weights = self.shape.jumps_at - self.shape.hidden_at
        if r < n_weights:
            return self.cross + r * self.n_plain
        return self.output + (self.shape.hidden + 1 + r - n_weights) * self.n_plain

    cdef inline double among_plain(self, index m, index n) noexcept nogil:
        return self.output[max(m, n) * self.n_plain + min(m, n)]

    cdef void inner_moments(self, index r, real* row) noexcept nogil:
        """Row r of the inner block from the diagonal on, without W'W under squared error."""
        cdef index H = self.shape.hidden, n_x = self.shape.inputs + 1, n_weights = H * n_x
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

    cdef void output_row(self, index i, index unit, real* row) noexcept nogil:
        cdef index H = self.shape.hidden, M = self.shape.outputs, n_x = self.shape.inputs + 1
        cdef index m, n, r
        cdef real* of_inner = row + self.shape.hidden_at
        for m in range(i, M):
            for n in range(H + 1):
                if self.objective.log_loss:
                    row[m * (H + 1) + n] = <real>self.output[
                        pair_index(i, m) * pair_count(H + 1) + pair_index(unit, n)
                    ]
                else:
                    row[m * (H + 1) + n] = <real>self.among_plain(unit, n) if m == i else 0
        for r in range(self.n_inner):
            if self.objective.log_loss:
                of_inner[r] = <real>self.cross[((r // n_x * M + i) * n_x + r % n_x) * (H + 1) + unit]
            else:
                of_inner[r] = (
                    <real>self.with_plain(r)[unit] * self.spread_weights[i * self.inner_stride + r]
                )

    cdef void expand(self, real* matrix, index stride) noexcept nogil:
        """Write the upper triangle of the whole J'J."""
        cdef index r, at = self.shape.hidden_at, n_h = self.shape.hidden + 1
        cdef real* row
        for r in range(at):
            self.output_row(r // n_h, r % n_h, matrix + r * stride)
        for r in range(self.n_inner):
            row = matrix + (at + r) * stride + at
            self.inner_moments(r, row)
            if not self.objective.log_loss:
                multiply_in_place(
                    row + r, self.couplings + self.unit_of(r) * self.inner_stride + r,
                    self.n_inner - r,
                )

    def update(self, const double[::1] parameters):
        """Assemble the tables at `parameters`, and return the gradient there."""
        self.objective.check_length(parameters)
        result = np.empty(self.objective.n_free)
        cdef double[::1] gradient = result
        with nogil:
            self.objective.linearise(&parameters[0], &gradient[0])
            self.assemble()
            dismiss_team(&self.objective.team)
        return result

    def to_array(self):
        cdef index n = self.objective.n_free
        result = np.empty((n, n), REAL)
        cdef real[:, ::1] matrix = result
        with nogil:
            self.expand(&matrix[0, 0], n)
            mirror(&matrix[0, 0], n, n)
        return result


def explicit_jacobian(Objective objective not None, const double[::1] parameters):
    """The derivatives of the linear outputs, (rows, outputs, free parameters), in tile order."""
    objective.check_length(parameters)
    cdef Shape s = objective.shape
    result = np.zeros((objective.n_rows, s.outputs, objective.n_free), REAL)
    cdef real[:, :, ::1] out = result
    cdef index t, k, i, j, a, r, at, done = 0, stride = objective.stride
    cdef real[::1] inputs = np.empty(s.inputs + 1, REAL)
    cdef real weight
    cdef real* row
    cdef Block block
    cdef Tile* tile = &block.tile
    with nogil:
        objective.load(&parameters[0])
        for t in range(objective.spans.shape[0]):
            objective.locate(&block, t, 0, False)
            objective.compute_features(&block)
            for k in range(tile.count):
                for a in range(s.inputs + 1):
                    inputs[a] = tile.inputs[a * stride + k]
                for i in range(s.outputs):
                    row = &out[done + k, i, 0]
                    for j in range(s.hidden + 1):
                        row[i * (s.hidden + 1) + j] = tile.hidden[j * stride + k]
                    for j in range(s.hidden):
                        weight = objective.layers.weights[i * (s.hidden + 1) + j]
                        add_scaled(row + s.hidden_at + j * (s.inputs + 1), &inputs[0],
                                   weight * tile.slopes[j * stride + k], s.inputs + 1)
                        for r in range(objective.learned_levels):
                            at = r * s.hidden + j
                            row[s.jumps_at + at] = weight * tile.jump_slopes[at * stride + k]
            done += tile.count
    return result
