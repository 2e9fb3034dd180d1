# The exact step when there are fewer residuals than parameters.
#
# Split L'J into B (the output biases, which have no penalty) and A (the rest), and let
# lambda = alpha + mu and N = A A' + lambda I. With g and h the two parts of the gradient,
#
#     (lambda B' inv(N) B + mu I) bias step = B' inv(N) A g - h
#     u = inv(N) (lambda B bias step - A g),        step = -(g + A' u) / lambda.
#
# A row of A is an outer product for each layer, so A A' is a sum of elementwise products of
# K x K matrices and A is never formed. Residual (c, k) has the number c K + k.

@cython.final
cdef class DualRows(Reader):
    """The two factors of A, with the tiles closed up: each row has a lane for every sample."""

    cdef Evaluator evaluator
    # The layers' inputs, as one wide tile.
    cdef Tile tile
    # For each c, what `find_sensitivities` gives, with the roots of the sample weights.
    cdef real* sensitivities
    cdef real* of_block
    cdef index n_sums, done
    cdef bint has_inputs

    def __init__(self, Evaluator evaluator not None):
        cdef Shape* s = &evaluator.shape
        self.evaluator = evaluator
        self.tile.count = self.tile.width = evaluator.n_rows
        self.tile.stride = row_stride(evaluator.n_rows)
        self.n_sums = sensitivity_rows(s, evaluator.learned_levels)
        self.tile.inputs = self.reals((s.inputs + 1) * self.tile.stride)
        self.tile.hidden = self.reals(hidden_rows(s) * self.tile.stride)
        self.sensitivities = self.reals(s.outputs * self.n_sums * self.tile.stride)
        self.of_block = self.reals((self.n_sums + 1) * evaluator.stride)

    cdef void append(self, real* out, const real* rows, index n, const Tile* tile) noexcept nogil:
        cdef index i
        for i in range(n):
            copy(out + i * self.tile.stride + self.done, rows + i * tile.stride, tile.count)

    cdef void add_block(self, const Block* block, const Share* share) noexcept nogil:
        cdef const Shape* s = &self.evaluator.shape
        cdef const Tile* tile = &block.tile
        cdef real* roots = self.of_block + self.n_sums * tile.stride
        cdef index c, k
        if not self.has_inputs:
            self.append(<real*>self.tile.inputs, tile.inputs, s.inputs + 1, tile)
        # Without the last row, which belongs to B.
        self.append(self.tile.hidden, tile.hidden, hidden_rows(s) - 1, tile)
        for k in range(tile.width):
            roots[k] = <real>sqrt(block.weights[k])
        for c in range(s.outputs):
            find_sensitivities(&self.evaluator.point, self.evaluator.loss.curvature, block, c,
                               self.evaluator.learned_levels, roots, self.of_block)
            self.append(self.row(c, 0), self.of_block, self.n_sums, tile)
        self.done += tile.count

    cdef inline real* row(self, index c, index n) noexcept nogil:
        return self.sensitivities + (c * self.n_sums + n) * self.tile.stride


@cython.final
cdef class DualStep(Step):
    cdef DualRows rows
    cdef index K, stride, order, order_stride, n_jumps
    cdef real* direction
    cdef real* changes  # a row for each sum
    cdef real* kernels  # for each layer, the products of its inputs, (K, K)
    cdef real* strips
    cdef real* products  # A A'
    cdef real* matrix
    cdef real* sides  # B and A g as rows, then inv(N) times each
    cdef real* small

    def __init__(self, Evaluator evaluator):
        Step.__init__(self, evaluator)
        cdef Shape s = self.shape
        self.K, self.order = evaluator.n_rows, evaluator.n_rows * s.outputs
        check_order(self.order)
        if s.depth == 0:
            raise ValueError("The dual step needs a hidden layer.")
        self.rows = DualRows(evaluator)
        self.stride, self.order_stride = self.rows.tile.stride, row_stride(self.order)
        self.n_jumps = evaluator.n_free - s.weights
        self.direction = self.reals(evaluator.n_free)
        self.changes = self.reals(self.rows.n_sums * self.stride)
        self.kernels = self.reals((s.depth + 1) * self.K * self.stride)
        self.strips = self.reals(evaluator.threads.count * 2 * BAND_ROWS * self.stride)
        self.products = self.reals(self.order * self.order_stride)
        self.matrix = self.reals(self.order * self.order_stride)
        self.sides = self.reals(2 * (s.outputs + 1) * self.order_stride)
        self.small = self.reals((s.outputs + 1) * s.outputs)

    cdef inline void multiply_columns(
        self, real* out, const real* left, index first, index count, const real* right, index depth
    ) noexcept nogil:
        combine(out, count, transposed(left + first, self.stride), right, depth, self.K,
                self.stride, False)

    cdef void fill_products(self, index task, index worker) noexcept nogil:
        """One band of samples for one c, against every residual from c on."""
        cdef Shape* s = &self.shape
        cdef index c = task % s.outputs, first = task // s.outputs * BAND_ROWS
        cdef index count = min(BAND_ROWS, self.K - first), stride = self.stride
        cdef index other, i, l, n
        cdef real* total = self.strips + worker * 2 * BAND_ROWS * stride
        cdef real* part = total + BAND_ROWS * stride
        for other in range(c, s.outputs):
            n = s.units + s.outputs
            self.multiply_columns(total, self.rows.row(c, n), first, count, self.rows.row(other, n),
                                  self.n_jumps)
            for l in range(s.depth + 1):
                n = s.layers[l].first_unit
                self.multiply_columns(part, self.rows.row(c, n), first, count,
                                      self.rows.row(other, n), s.layers[l].units)
                multiply_add(total, part, self.kernels + (l * self.K + first) * stride,
                             count * stride)
            for i in range(count):
                copy(self.products + (c * self.K + first + i) * self.order_stride + other * self.K,
                     total + i * stride, self.K)

    cdef int prepare(self) except -1 nogil:
        cdef const real* inputs
        cdef index l
        self.rows.done = 0
        self.evaluator.show_blocks(self.rows, 0)
        for l in range(self.rows.has_inputs, self.shape.depth + 1):
            inputs = inputs_of(&self.shape, l, &self.rows.tile)
            self.multiply_columns(self.kernels + l * self.K * self.stride, inputs, 0, self.K,
                                  inputs, self.shape.layers[l].inputs + 1)
        self.rows.has_inputs = True
        return run_tasks(&self.evaluator.threads, dual_task, <void*>self,
                         self.shape.outputs * ((self.K + BAND_ROWS - 1) // BAND_ROWS),
                         0.5 * self.order * self.order * self.rows.n_sums)

    cdef void multiply(self, const double* direction, real* out) noexcept nogil:
        """out = A direction."""
        cdef Shape* s = &self.shape
        cdef index c, l, n, stride = self.stride
        narrow(self.direction, direction, self.evaluator.n_free)
        for l in range(s.depth + 1):
            weigh(s, l, self.direction, &self.rows.tile,
                  self.changes + s.layers[l].first_unit * stride, False)
        for n in range(self.n_jumps):
            fill(self.changes + (s.units + s.outputs + n) * stride, self.K,
                 self.direction[s.weights + n])
        fill(out, self.order, 0)
        for c in range(s.outputs):
            for n in range(self.rows.n_sums):
                multiply_add(out + c * self.K, self.rows.row(c, n), self.changes + n * stride,
                             self.K)

    cdef void multiply_transposed(self, const real* u, double* out) noexcept nogil:
        """out += A' u."""
        cdef Shape* s = &self.shape
        cdef index c, l, n, stride = self.stride
        fill(self.changes, self.rows.n_sums * stride, 0)
        for c in range(s.outputs):
            for n in range(self.rows.n_sums):
                multiply_add(self.changes + n * stride, self.rows.row(c, n), u + c * self.K, self.K)
        for l in range(s.depth + 1):
            add_weight_slopes(s, l, &self.rows.tile, self.changes + s.layers[l].first_unit * stride,
                              out)
        add_dots(out + s.weights, 1, self.changes + (s.units + s.outputs) * stride, self.n_jumps,
                 self.rows.tile.inputs + s.inputs * stride, 1, self.K, stride)

    cdef bint solve(self, const double* gradient, double damping, double* step_out) except -1 nogil:
        cdef index i, c, r, M = self.shape.outputs
        cdef index stride = self.order_stride, n_free = self.evaluator.n_free
        cdef double product, ridge = self.evaluator.alpha + damping
        cdef real* solved = self.sides + (M + 1) * stride
        cdef real* u = solved + M * stride
        cdef real* bias_step = self.small + M * M
        copy(self.matrix, self.products, self.order * stride)
        for r in range(self.order):
            self.matrix[r * stride + r] += ridge
        if not factorise_shared(&self.evaluator.threads, self.matrix, self.order, stride):
            return False
        for i in range(M if self.shape.output_bias else 0):
            for c in range(M):
                copy(self.sides + i * stride + c * self.K, self.rows.row(c, self.shape.units + i),
                     self.K)
        self.multiply(gradient, self.sides + M * stride)
        copy(solved, self.sides, (M + 1) * stride)
        solve_factored(self.matrix, self.order, stride, solved, M + 1)

        for i in range(M):
            for c in range(M + 1):
                product = 0
                add_dot(&product, self.sides + i * stride, solved + c * stride, self.order)
                if c < M:
                    self.small[i * M + c] = <real>(ridge * product + damping * (i == c))
                else:
                    bias_step[i] = <real>(product - gradient[output_bias_at(&self.shape, i)])
        if not factorise(self.small, M, M):
            return False
        solve_factored(self.small, M, M, bias_step, 1)

        # From here on `u` holds its own negative.
        for i in range(M):
            add_scaled(u, solved + i * stride, -ridge * bias_step[i], self.order)
        clear(step_out, n_free)
        self.multiply_transposed(u, step_out)
        for r in range(n_free):
            step_out[r] = (step_out[r] - gradient[r]) / ridge
        for i in range(M):
            step_out[output_bias_at(&self.shape, i)] = bias_step[i]
        return True


cdef void dual_task(void* step, index task, index worker) noexcept nogil:
    (<DualStep>step).fill_products(task, worker)
