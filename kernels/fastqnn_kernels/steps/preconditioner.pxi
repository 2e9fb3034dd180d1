# An approximate inverse of the damped J'J: one Kronecker product for each layer.
#
# A layer's block is about B x mean(A A'), with A its inputs. For the output layer, B is the sum
# over samples of the loss's curvature. For each layer below, B = W' B W * mean(D D') elementwise,
# from the B and W of the layer above and D = dh/dz. Means are weighted by the curvature's trace,
# but for that of the network's inputs, which is taken once. The damping is split between the two
# factors in proportion to their sizes. Learned jumps get a diagonal.

cdef struct Factor:
    index order
    index stride
    # Too large to invert: only its diagonal is kept, in one row.
    bint diagonal
    double* moments  # lower triangle
    real* inverse
    # NULL, or each row's share of the damping. Such a factor is inverted once, at `held_ridge`.
    const double* shares
    double held_ridge


cdef inline index count_moments(const Factor* factor) noexcept nogil:
    return factor.order * (1 if factor.diagonal else factor.order)


cdef double mean_diagonal(const Factor* factor) noexcept nogil:
    cdef double total = 0
    cdef index i
    for i in range(factor.order):
        total += factor.moments[i if factor.diagonal else i * (factor.order + 1)]
    return total / factor.order


cdef bint invert_factor(Factor* factor, double ridge) noexcept nogil:
    cdef index i, j, n = factor.order
    # Keeps the factor positive definite through float32 rounding.
    cdef double own, floor = 1e-6 * n * mean_diagonal(factor)
    for i in range(n):
        own = (ridge if factor.shares == NULL else ridge * factor.shares[i]) + floor
        if factor.diagonal:
            factor.inverse[i] = <real>(1 / (factor.moments[i] + own))
            continue
        for j in range(i, n):
            factor.inverse[i * factor.stride + j] = <real>factor.moments[j * n + i]
        factor.inverse[i * factor.stride + i] += own
    return factor.diagonal or invert(factor.inverse, n, factor.stride)


cdef bint invert_pair(Factor* left, Factor* right, double ridge) noexcept nogil:
    cdef double balance = sqrt((mean_diagonal(left) + 1e-6 * ridge) / (mean_diagonal(right) + 1e-9))
    if right.held_ridge > 0:
        return invert_factor(left, ridge / right.held_ridge)
    if not invert_factor(right, sqrt(ridge) / balance):
        return False
    if right.shares != NULL:
        right.held_ridge = sqrt(ridge) / balance
    return invert_factor(left, sqrt(ridge) * balance)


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


cdef void divide_factor(Factor* factor, double total) noexcept nogil:
    cdef index i
    for i in range(count_moments(factor)):
        factor.moments[i] /= total


cdef void multiply_factor(
    const Factor* factor, const real* weights, index n_inputs, double* out
) noexcept nogil:
    """out = the factor times a layer's weights, without their biases."""
    cdef index i, m, j, n = n_inputs
    cdef double entry
    clear(out, factor.order * n)
    for i in range(factor.order):
        for m in range(i if factor.diagonal else 0, i + 1):
            entry = factor.moments[i if factor.diagonal else i * factor.order + m]
            for j in range(n):
                out[i * n + j] += entry * weights[m * (n + 1) + j]
            for j in range(n if m < i else 0):
                out[m * n + j] += entry * weights[i * (n + 1) + j]


cdef void add_squares(
    double* sums, const real* rows, index count, const real* weights, const Block* block,
    const Portion* portion,
) noexcept nogil:
    add_moments(sums, Products(rows, rows, count, SQUARES, 1, 0), plain_rows(weights, 1, block),
                False, NULL, &block.tile, portion)


cdef void add_factor(
    Factor* factor, const real* rows, const real* weights, const Block* block,
    const Portion* portion,
) noexcept nogil:
    cdef Products plain = plain_rows(rows, factor.order, block)
    if factor.diagonal:
        add_squares(factor.moments, rows, factor.order, weights, block, portion)
    else:
        add_moments(factor.moments, plain, plain, True, weights, &block.tile, portion)


@cython.final
cdef class Preconditioner(MomentTables):
    cdef Shape shape
    # B and mean(A A'), for each layer.
    cdef Factor* of_sums
    cdef Factor* of_inputs
    cdef double* jumps
    # The sum of the traces, then of each output's row of `curvatures`.
    cdef double* trace
    cdef double* mixed
    cdef real* scratch
    cdef index n_jumps
    cdef bint has_inputs
    cdef double ridge

    def __init__(self, Evaluator evaluator not None):
        cdef Shape s = evaluator.shape
        cdef index l, widest = 0, most_weights = 0
        self.shape, self.evaluator = s, evaluator
        self.n_jumps = evaluator.n_free - s.weights
        self.of_sums = <Factor*>self.allocate(2 * (s.depth + 1) * sizeof(Factor))
        self.of_inputs = self.of_sums + s.depth + 1
        for l in range(s.depth + 1):
            self.create(self.of_sums + l, s.layers[l].units)
            self.create(self.of_inputs + l, s.layers[l].inputs + 1)
            widest = max(widest, s.layers[l].units * self.of_inputs[l].stride)
            if l > 0:
                most_weights = max(most_weights, count_weights(s.layers + l))
        self.of_inputs[0].moments = self.doubles(count_moments(self.of_inputs))
        self.reserve(evaluator, self.place_factors(NULL) + self.n_jumps + s.outputs + 1, 1)
        self.jumps = self.tables + self.place_factors(self.tables)
        self.trace = self.jumps + self.n_jumps
        self.mixed = self.doubles(most_weights + s.units)
        self.scratch = self.reals(2 * widest)

    cdef int create(self, Factor* factor, index order) except -1:
        """A factor may cost as much as a few passes to invert."""
        factor.order, factor.stride = order, row_stride(order)
        factor.diagonal = order > 2000 or <double>order ** 3 > 16 * self.evaluator.pass_work() + 1e6
        factor.inverse = self.reals(factor.stride * (1 if factor.diagonal else order))
        return 0

    cdef index place_factors(self, double* tables) noexcept:
        """Count the moments that change with the point, and give them places in any `tables`."""
        cdef index n, size = 0
        for n in range(2 * (self.shape.depth + 1)):
            if self.of_sums + n != self.of_inputs:
                if tables != NULL:
                    self.of_sums[n].moments = tables + size
                size += count_moments(self.of_sums + n)
        return size

    cdef void add_block(self, const Block* block, const Share* share) noexcept nogil:
        cdef const Shape* s = &self.shape
        cdef const Tile* tile = &block.tile
        cdef Portion portion = self.portion(share)
        cdef Curvature curvature = self.evaluator.loss.curvature
        cdef real* traces = self.own_rows(share)
        cdef index l
        if not self.has_inputs:
            add_factor(self.of_inputs, tile.inputs, block.weights, block, &portion)
        if curvature == SOFTMAX:
            add_factor(self.of_sums + s.depth, block.curvatures, block.weights, block, &portion)
        if curvature != CONSTANT:
            add_moments(self.trace + 1, plain_rows(block.curvatures, s.outputs, block),
                        plain_rows(block.weights, 1, block), False, NULL, tile, &portion)
        weigh_traces(curvature, block, s.outputs, traces)
        if share.number == 0:
            add_dot(self.trace, traces, block.ones, tile.width)
        for l in range(s.depth):
            add_factor(self.of_inputs + l + 1, inputs_of(s, l + 1, tile), traces, block, &portion)
            add_factor(self.of_sums + l, tile.slopes + s.layers[l].first_unit * tile.stride,
                       traces, block, &portion)
        add_squares(self.jumps, tile.jump_slopes, self.n_jumps, traces, block, &portion)

    cdef list sums(self):
        cdef index n = 0 if self.has_inputs else count_moments(self.of_inputs)
        return [view_of(self.tables, self.size), view_of(self.of_inputs.moments, n)]

    cdef void finish_curvature(self) noexcept nogil:
        """Turn the output layer's sums of p p', or its zeros, into B."""
        cdef Factor* factor = self.of_sums + self.shape.depth
        cdef bint is_constant = self.evaluator.loss.curvature == CONSTANT
        cdef double* entry
        cdef index i
        divide_factor(factor, -1)
        for i in range(factor.order):
            entry = factor.moments + (i if factor.diagonal else i * (factor.order + 1))
            entry[0] += self.trace[0] if is_constant else self.trace[1 + i]
            entry[0] = max(entry[0], 0) + 1e-6 * self.trace[1 + i]

    cdef void finish_below(self, index l) noexcept nogil:
        """Turn the sums of D D' of the layer below l into its B."""
        cdef const Layer* layer = self.shape.layers + l
        cdef const real* W = self.evaluator.point.weights + layer.start
        cdef Factor* below = self.of_sums + l - 1
        cdef index i, j, m, r, H = layer.inputs
        cdef double* row = self.mixed + layer.units * H
        multiply_factor(self.of_sums + l, W, H, self.mixed)
        for j in range(H):
            clear(row, j + 1)
            for i in range(layer.units):
                add_scaled(row, self.mixed + i * H, W[i * (H + 1) + j] / self.trace[0], j + 1)
            if below.diagonal:
                below.moments[j] *= row[j]
            for m in range(0 if below.diagonal else j + 1):
                below.moments[j * H + m] *= row[m]
            for r in range(self.evaluator.learned_levels):
                self.jumps[r * self.shape.units + layer.first_unit - H + j] *= row[j]

    cdef int update(self) except -1 nogil:
        cdef index l
        if not self.has_inputs:
            clear(self.of_inputs.moments, count_moments(self.of_inputs))
        self.gather()
        if not self.has_inputs:
            divide_factor(self.of_inputs, self.evaluator.chosen_weight)
            self.has_inputs = True
        self.finish_curvature()
        for l in range(self.shape.depth, 0, -1):
            divide_factor(self.of_inputs + l, self.trace[0])
            self.finish_below(l)
        self.ridge = 0
        return 0

    cdef void hold_inputs(self, const double* shares) noexcept nogil:
        """Damp each input by its own share, and keep their first inverse: it can be a large one."""
        self.of_inputs.shares = shares

    cdef void divide(self, double total) noexcept nogil:
        """Divide the whole matrix, after `update`."""
        cdef index n
        for n in range(self.shape.depth + 1):
            divide_factor(self.of_sums + n, total)
        for n in range(self.n_jumps):
            self.jumps[n] /= total

    cdef bint damp(self, double ridge) noexcept nogil:
        """Invert for this damping, unless the last inverse was made for one close to it."""
        cdef index l
        if self.ridge / 4 < ridge < self.ridge * 4:
            return True
        self.ridge = 0
        for l in range(self.shape.depth + 1):
            if not invert_pair(self.of_sums + l, self.of_inputs + l, ridge):
                return False
        self.ridge = ridge
        return ridge > 0

    cdef void apply(self, const double* values, double* out) noexcept nogil:
        cdef index l, n, at
        for l in range(self.shape.depth + 1):
            at = self.shape.layers[l].start
            apply_pair(self.of_sums + l, self.of_inputs + l, values + at, out + at, self.scratch)
        at = self.shape.weights
        for n in range(self.n_jumps):
            out[at + n] = values[at + n] / (self.jumps[n] + self.ridge)

    def apply_at(self, parameters, double ridge, const double[::1] values):
        """The approximate inverse at `parameters`, times `values`."""
        result = self.evaluator.gradient(parameters)
        cdef double[::1] out = result
        if values.shape[0] != out.shape[0]:
            raise ValueError(f"Expected {out.shape[0]} values, got {values.shape[0]}.")
        bind_lapack()
        with self.evaluator, nogil:
            self.update()
        if not self.damp(ridge):
            return None
        self.apply(&values[0], &out[0])
        return result
