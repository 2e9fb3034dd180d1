# The exact step for a `FactoredGram`.

@cython.final
cdef class SchurStep(Step):
    """Cholesky with the output weights eliminated.

    Every output has the same block Q = Hm'Hm + damping = L L'. With C the moments of Hm with the
    inner parameters, S theirs with each other and U = inv(L) C, what remains to be factored is
    W'W * (S - U'U) + damping, elementwise.
    """

    cdef FactoredGram gram
    cdef index n, stride
    cdef real* matrix
    cdef real* small
    cdef real* U
    cdef real* negated_U
    cdef real* per_output  # (H + 1, M)
    cdef real* mixed  # (M, inner)
    cdef double* back
    cdef double diagonal

    def __init__(self, Evaluator evaluator):
        Step.__init__(self, evaluator)
        cdef index n_h = self.shape.units + 1, M = self.shape.outputs
        check_order(evaluator.n_free - self.shape.layers[0].start)
        self.gram = FactoredGram(evaluator)
        self.n, self.stride = self.gram.n_inner, self.gram.inner_stride
        self.matrix = self.reals((self.n + 1 + 2 * n_h + M) * self.stride)
        self.U = self.matrix + (self.n + 1) * self.stride
        self.negated_U = self.U + n_h * self.stride
        self.mixed = self.negated_U + n_h * self.stride
        self.small = self.reals(n_h * (n_h + M))
        self.per_output = self.small + n_h * n_h
        self.back = self.doubles(n_h * M)

    cdef int prepare(self) except -1 nogil:
        return self.gram.assemble()

    cdef bint eliminate_outputs(self, double damping) noexcept nogil:
        cdef index m, r, n_h = self.shape.units + 1
        cdef const double* moments
        for m in range(n_h):
            for r in range(m, n_h):
                self.small[m * n_h + r] = <real>self.gram.among_plain(m, r)
            self.small[m * n_h + m] += self.diagonal if m < n_h - 1 else damping
        if not factorise(self.small, n_h, n_h):
            return False
        for r in range(self.n):
            moments = self.gram.with_plain(r)
            for m in range(n_h):
                self.U[m * self.stride + r] = <real>moments[m]
        solve_triangle(self.small, n_h, n_h, self.U, self.n, self.stride, False)
        for r in range(n_h * self.stride):
            self.negated_U[r] = -self.U[r]
        return True

    cdef void fill_rows(self, index first) noexcept nogil:
        cdef index r, count = min(4 * BLOCK_ROWS, self.n - first), left = first // LINE * LINE
        cdef real* row
        for r in range(first, first + count):
            row = self.matrix + r * self.stride
            fill(row + left, r - left, 0)
            fill(row + self.n, self.stride - self.n, 0)
            self.gram.inner_moments(r, row)
        combine(self.matrix + first * self.stride + left, count,
                transposed(self.negated_U + first, self.stride), self.U + left,
                self.shape.units + 1, self.n - left, self.stride, True)
        for r in range(first, first + count):
            row = self.matrix + r * self.stride
            self.gram.couple(r, row)
            row[r] += self.diagonal

    cdef bint solve(self, const double* gradient, double damping, double* step_out) except -1 nogil:
        cdef index i, m, r, n_h = self.shape.units + 1, M = self.shape.outputs
        cdef index at = self.gram.n_outer, rows = 4 * BLOCK_ROWS
        cdef real* solution = self.matrix + self.n * self.stride
        cdef const real* W = self.gram.spread_weights
        self.diagonal = self.evaluator.alpha + damping
        if not self.eliminate_outputs(damping):
            return False
        run_tasks(&self.evaluator.threads, schur_task, <void*>self, (self.n + rows - 1) // rows,
                  0.5 * self.n * self.n * (n_h + 32))
        if not factorise_shared(&self.evaluator.threads, self.matrix, self.n, self.stride):
            return False

        for i in range(M):
            for m in range(n_h):
                self.per_output[m * M + i] = <real>gradient[i * n_h + m]
        solve_triangle(self.small, n_h, n_h, self.per_output, M, M, False)
        combine(self.mixed, M, transposed(self.per_output, M), self.U, n_h, self.n, self.stride,
                False)
        for r in range(self.n):
            solution[r] = <real>-gradient[at + r]
        for i in range(M):
            multiply_add(solution, W + i * self.stride, self.mixed + i * self.stride, self.n)
        solve_factored(self.matrix, self.n, self.stride, solution, 1)
        for r in range(self.n):
            step_out[at + r] = solution[r]

        for i in range(M):
            multiply(self.mixed + i * self.stride, W + i * self.stride, solution, self.stride)
        clear(self.back, n_h * M)
        add_dots(self.back, M, self.U, n_h, self.mixed, M, self.n, self.stride)
        for r in range(n_h * M):
            self.per_output[r] += <real>self.back[r]
        solve_triangle(self.small, n_h, n_h, self.per_output, M, M, True)
        for i in range(M):
            for m in range(n_h):
                step_out[i * n_h + m] = -self.per_output[m * M + i]
        return True


cdef void schur_task(void* step, index task, index worker) noexcept nogil:
    (<SchurStep>step).fill_rows(task * 4 * BLOCK_ROWS)
