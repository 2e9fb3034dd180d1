# The exact step by Cholesky on the whole matrix, for any depth and curvature.

@cython.final
cdef class WholeStep(Step):
    cdef LayerGram gram
    cdef real* matrix
    cdef index stride

    def __init__(self, Evaluator evaluator):
        Step.__init__(self, evaluator)
        check_order(evaluator.n_free)
        self.gram = LayerGram(evaluator)
        self.stride = row_stride(evaluator.n_free)
        self.matrix = self.reals((evaluator.n_free + 1) * self.stride)

    cdef int prepare(self) except -1 nogil:
        return self.gram.assemble()

    cdef bint solve(self, const double* gradient, double damping, double* step_out) except -1 nogil:
        cdef index r, n = self.evaluator.n_free
        cdef real* solution = self.matrix + n * self.stride
        self.gram.expand(self.matrix, self.stride)
        for r in range(n):
            self.matrix[r * self.stride + r] += damping + (
                self.evaluator.alpha if is_penalised(&self.shape, r) else 0
            )
        if not factorise_shared(&self.evaluator.threads, self.matrix, n, self.stride):
            return False
        narrow(solution, gradient, n)
        solve_factored(self.matrix, n, self.stride, solution, 1)
        for r in range(n):
            step_out[r] = -solution[r]
        return True
