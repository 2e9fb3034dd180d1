# The exact step when there are fewer residuals than parameters.
#
# Split the whitened Jacobian into B (the output biases, which have no penalty) and A (the rest),
# and let lambda = alpha + mu and N = A A' + lambda I. With g and h the two parts of the gradient,
#
#     (lambda B' inv(N) B + mu I) bias step = B' inv(N) A g - h
#     u = inv(N) (lambda B bias step - A g),        step = -(g + A' u) / lambda.
#
# A row of A is an outer product for each layer, so A A' is a sum of elementwise products of
# K x K matrices and A is never formed. Residual (c, k) has the number c K + k.

@cython.final
cdef class DualStep(Step):
    cdef index K, stride, order, order_stride, n_sums, n_jumps
    cdef real* inputs  # d + 1 rows; these and the rest have one lane for each of the K samples
    cdef real* hidden  # H rows
    cdef real* Z  # for each c, n_sums rows: `whiten`, then the same for the learned jumps
    cdef real* changes  # n_sums rows
    cdef real* input_kernel
    cdef real* hidden_kernel
    cdef real* strips
    cdef real* whitened
    cdef real* products  # A A'
    cdef real* matrix
    cdef real* sides  # B and A g as rows, then inv(N) times each
    cdef real* small
    cdef real* ones

    def __init__(self, Objective objective):
        Step.__init__(self, objective)
        cdef Shape s = self.shape
        self.K, self.order = objective.n_rows, objective.n_rows * s.outputs
        check_order(self.order)
        self.stride, self.order_stride = row_stride(self.K), row_stride(self.order)
        self.n_jumps = objective.n_free - s.jumps_at
        self.n_sums = s.hidden + s.outputs + self.n_jumps
        self.inputs = self.reals((s.inputs + 1) * self.stride)
        self.ones = self.inputs + s.inputs * self.stride
        self.hidden = self.reals(s.hidden * self.stride)
        self.Z = self.reals(s.outputs * self.n_sums * self.stride)
        self.changes = self.reals(self.n_sums * self.stride)
        self.input_kernel = self.reals(self.K * self.stride)
        self.hidden_kernel = self.reals(self.K * self.stride)
        self.strips = self.reals(objective.team.n_threads * 2 * BAND_ROWS * self.stride)
        self.whitened = self.reals((s.hidden + s.outputs) * objective.stride)
        self.products = self.reals(self.order * self.order_stride)
        self.matrix = self.reals(self.order * self.order_stride)
        self.sides = self.reals(2 * (s.outputs + 1) * self.order_stride)
        self.small = self.reals((s.outputs + 1) * s.outputs)
        self.collect(True)
        self.multiply_columns(self.input_kernel, self.inputs, 0, self.K, self.inputs, s.inputs + 1)

    cdef inline void multiply_columns(
        self, real* out, const real* left, index first, index count, const real* right, index depth
    ) noexcept nogil:
        combine(out, count, transposed(left + first, self.stride), right, depth, self.K,
                self.stride, False)

    cdef void collect(self, bint inputs_only) noexcept nogil:
        """Close up the tiles' rows, so that samples sit side by side."""
        cdef Shape* s = &self.shape
        cdef Block block
        cdef Tile* tile = &block.tile
        cdef index t, n, c, k, done = 0
        cdef real* root = NULL
        cdef real* out
        for t in range(self.objective.spans.shape[0]):
            self.objective.locate(&block, t, 0, True)
            if inputs_only:
                for n in range(s.inputs + 1):
                    memcpy(self.inputs + n * self.stride + done, tile.inputs + n * tile.stride,
                           tile.count * sizeof(real))
            else:
                self.objective.recall_features(&block)
                root = block.spare + tile.stride
                for k in range(tile.count):
                    root[k] = <real>sqrt(block.weights[k])
                for n in range(s.hidden):
                    memcpy(self.hidden + n * self.stride + done, tile.hidden + n * tile.stride,
                           tile.count * sizeof(real))
                for c in range(s.outputs):
                    whiten(self.objective, &block, c, self.whitened)
                    out = self.Z + c * self.n_sums * self.stride + done
                    for n in range(s.hidden + s.outputs):
                        multiply(out, self.whitened + n * tile.stride, root, tile.count)
                        out += self.stride
                    for n in range(self.n_jumps):
                        for k in range(tile.count):
                            out[k] = root[k] * tile.jump_slopes[n * tile.stride + k] * (
                                self.objective.layers.weights[c * (s.hidden + 1) + n % s.hidden]
                            )
                        out += self.stride
            done += tile.count

    cdef void fill_products(self, index task, index worker) noexcept nogil:
        """One band of samples for one c, against every residual from c on."""
        cdef Shape* s = &self.shape
        cdef index c = task % s.outputs, first = task // s.outputs * BAND_ROWS
        cdef index count = min(BAND_ROWS, self.K - first), stride = self.stride
        cdef index other, i, at, outputs = s.hidden * stride, jumps = outputs + s.outputs * stride
        cdef real* total = self.strips + worker * 2 * BAND_ROWS * stride
        cdef real* part = total + BAND_ROWS * stride
        cdef const real* left = self.Z + c * self.n_sums * stride
        cdef const real* right
        for other in range(c, s.outputs):
            right = self.Z + other * self.n_sums * stride
            at = first * stride
            self.multiply_columns(total, left + jumps, first, count, right + jumps, self.n_jumps)
            self.multiply_columns(part, left, first, count, right, s.hidden)
            multiply_add(total, part, self.input_kernel + at, count * stride)
            self.multiply_columns(part, left + outputs, first, count, right + outputs, s.outputs)
            multiply_add(total, part, self.hidden_kernel + at, count * stride)
            for i in range(count):
                memcpy(self.products + (c * self.K + first + i) * self.order_stride
                       + other * self.K, total + i * stride, self.K * sizeof(real))

    cdef void prepare(self) noexcept nogil:
        self.collect(False)
        self.multiply_columns(self.hidden_kernel, self.hidden, 0, self.K, self.hidden,
                              self.shape.hidden)
        run_tasks(&self.objective.team, dual_task, <void*>self,
                  self.shape.outputs * ((self.K + BAND_ROWS - 1) // BAND_ROWS),
                  0.5 * self.order * self.order * self.n_sums)

    cdef void push_forward(self, const double* direction, real* out) noexcept nogil:
        """out = A direction."""
        cdef Shape* s = &self.shape
        cdef real* p = self.objective.direction
        cdef index c, n, stride = self.stride
        narrow(p, direction, self.objective.n_free)
        combine(self.changes, s.hidden, by_rows(p + s.hidden_at, s.inputs + 1), self.inputs,
                s.inputs + 1, self.K, stride, False)
        combine(self.changes + s.hidden * stride, s.outputs, by_rows(p, s.hidden + 1), self.hidden,
                s.hidden, self.K, stride, False)
        for n in range(self.n_jumps):
            fill(self.changes + (s.hidden + s.outputs + n) * stride, self.K, p[s.jumps_at + n])
        fill(out, self.order, 0)
        for c in range(s.outputs):
            for n in range(self.n_sums):
                multiply_add(out + c * self.K, self.Z + (c * self.n_sums + n) * stride,
                             self.changes + n * stride, self.K)

    cdef void pull_back(self, const real* u, double* out) noexcept nogil:
        """out += A' u."""
        cdef Shape* s = &self.shape
        cdef index c, n, stride = self.stride
        fill(self.changes, self.n_sums * stride, 0)
        for c in range(s.outputs):
            for n in range(self.n_sums):
                multiply_add(self.changes + n * stride, self.Z + (c * self.n_sums + n) * stride,
                             u + c * self.K, self.K)
        add_dots(out + s.hidden_at, s.inputs + 1, self.changes, s.hidden, self.inputs,
                 s.inputs + 1, self.K, stride)
        add_dots(out, s.hidden + 1, self.changes + s.hidden * stride, s.outputs, self.hidden,
                 s.hidden, self.K, stride)
        add_dots(out + s.jumps_at, 1, self.changes + (s.hidden + s.outputs) * stride,
                 self.n_jumps, self.ones, 1, self.K, stride)

    cdef bint solve(
        self, const double* parameters, const double* gradient, double damping, double* step_out
    ) noexcept nogil:
        cdef index i, c, r, M = self.shape.outputs, H = self.shape.hidden
        cdef index stride = self.order_stride, n_free = self.objective.n_free
        cdef double product, ridge = self.objective.alpha + damping
        cdef real* solved = self.sides + (M + 1) * stride
        cdef real* u = solved + M * stride
        cdef real* bias_step = self.small + M * M
        memcpy(self.matrix, self.products, self.order * stride * sizeof(real))
        for r in range(self.order):
            self.matrix[r * stride + r] += ridge
        if not factorise_shared(&self.objective.team, self.matrix, self.order, stride):
            return False
        for i in range(M if self.objective.output_bias else 0):
            for c in range(M):
                memcpy(self.sides + i * stride + c * self.K,
                       self.Z + (c * self.n_sums + H + i) * self.stride, self.K * sizeof(real))
        self.push_forward(gradient, self.sides + M * stride)
        memcpy(solved, self.sides, (M + 1) * stride * sizeof(real))
        solve_factored(self.matrix, self.order, stride, solved, M + 1)

        for i in range(M):
            for c in range(M + 1):
                product = 0
                add_dot(&product, self.sides + i * stride, solved + c * stride, self.order)
                if c < M:
                    self.small[i * M + c] = <real>(ridge * product + damping * (i == c))
                else:
                    bias_step[i] = <real>(product - gradient[i * (H + 1) + H])
        if not factorise(self.small, M, M):
            return False
        solve_factored(self.small, M, M, bias_step, 1)

        # From here on `u` holds its own negative.
        for i in range(M):
            add_scaled(u, solved + i * stride, -ridge * bias_step[i], self.order)
        clear(step_out, n_free)
        self.pull_back(u, step_out)
        for r in range(n_free):
            step_out[r] = (step_out[r] - gradient[r]) / ridge
        for i in range(M):
            step_out[i * (H + 1) + H] = bias_step[i]
        return True


cdef void dual_task(void* step, index task, index worker) noexcept nogil:
    (<DualStep>step).fill_products(task, worker)
