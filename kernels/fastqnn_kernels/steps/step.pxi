# A step solves (J'C J + alpha P + mu I) step = -gradient, through the evaluator alone.

cdef class Step(Workspace):
    """One way to find the damped step at the point last linearised."""

    cdef Evaluator evaluator
    cdef Shape shape

    def __init__(self, Evaluator evaluator not None):
        bind_lapack()
        self.evaluator, self.shape = evaluator, evaluator.shape

    cdef int prepare(self) except -1 nogil:
        """Do the work that does not depend on the damping."""
        return 0

    cdef bint solve(self, const double* gradient, double damping, double* step_out) except -1 nogil:
        """False if the damped matrix is not positive definite."""
        return False

    def step_at(self, parameters, double damping):
        """The step from `parameters`, or None if the matrix is not positive definite."""
        cdef double[::1] gradient = self.evaluator.gradient(parameters)
        result = np.empty(self.evaluator.n_free)
        cdef double[::1] step = result
        cdef bint solved = False
        with self.evaluator, nogil:
            self.prepare()
            solved = self.solve(&gradient[0], damping, &step[0])
        return result if solved else None
