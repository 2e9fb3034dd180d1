# The step by preconditioned conjugate gradients on Jacobian products, with no matrix at all.

cdef enum:
    # The factors change slowly, and cost about two products to make.
    STEPS_PER_PRECONDITIONER = 3


@cython.final
cdef class ConjugateStep(Step):
    cdef Preconditioner preconditioner
    cdef double tolerance
    cdef index max_products, age
    cdef double* vectors

    def __init__(self, Evaluator evaluator, double tolerance, index max_products):
        Step.__init__(self, evaluator)
        self.preconditioner = Preconditioner(evaluator)
        self.tolerance, self.max_products = tolerance, max_products
        self.vectors = self.doubles(3 * evaluator.n_free)

    cdef int prepare(self) except -1 nogil:
        if self.age % STEPS_PER_PRECONDITIONER == 0:
            self.preconditioner.update()
        self.age += 1
        return 0

    cdef bint solve(self, const double* gradient, double damping, double* step_out) except -1 nogil:
        cdef index _, k, n = self.evaluator.n_free
        cdef double* residual = self.vectors
        cdef double* direction = residual + n
        cdef double* image = direction + n
        cdef double size, first_size, last_size, curvature
        if not self.preconditioner.damp(self.evaluator.alpha + damping):
            return False
        clear(step_out, n)
        for k in range(n):
            residual[k] = -gradient[k]
        self.preconditioner.apply(residual, direction)
        size = first_size = inner(residual, direction, n)
        for _ in range(self.max_products):
            self.evaluator.multiply_curvature(direction, image)
            add_scaled(image, direction, damping, n)
            curvature = inner(direction, image, n)
            if not curvature > 0:
                break
            add_scaled(step_out, direction, size / curvature, n)
            add_scaled(residual, image, -size / curvature, n)
            self.preconditioner.apply(residual, image)
            last_size, size = size, inner(residual, image, n)
            if not size > self.tolerance * self.tolerance * first_size:
                break
            for k in range(n):
                direction[k] = image[k] + size / last_size * direction[k]
        return True
