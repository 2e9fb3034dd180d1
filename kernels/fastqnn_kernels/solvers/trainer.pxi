# What the iterative solvers share: the current point, the stopping rules and the record.

cdef enum Stop:
    FAILED = -1  # with an exception
    RUNNING, GRADIENT, TARGET, NO_DESCENT, SLOW_PROGRESS, DIVERGED

STOP_REASONS = (None, "gradient", "target_error", "no_descent", "slow_progress", "diverged")
RECORD_NAMES = ("error", "variance", "gradient_norm", "damping", "jumps_moved")

cdef struct Point:
    double* parameters
    double* class_means  # NULL without classes
    Score score


cdef class Trainer(Workspace):
    cdef Evaluator evaluator
    cdef Point current, trial
    cdef double* gradient
    cdef double* spreads
    cdef double tol, target_error, gradient_norm
    cdef readonly double damping
    cdef bint jumps_moved, started

    def __init__(self, Evaluator evaluator not None, const double[::1] parameters, stopping):
        evaluator.check_length(parameters)
        self.evaluator = evaluator
        self.tol, self.target_error = stopping.tol, stopping.target_error
        self.create_point(&self.current)
        self.create_point(&self.trial)
        self.gradient = self.doubles(evaluator.n_parameters + evaluator.shape.outputs)
        self.spreads = self.gradient + evaluator.n_parameters
        memcpy(self.current.parameters, &parameters[0], evaluator.n_parameters * sizeof(double))

    cdef int create_point(self, Point* point) except -1:
        cdef Shape s = self.evaluator.shape
        point.parameters = self.doubles(s.parameters + s.outputs * s.units)
        if self.evaluator.loss.has_classes and s.depth > 0:
            point.class_means = point.parameters + s.parameters
        return 0

    @property
    def parameters(self):
        cdef cnp.npy_intp length = self.evaluator.n_parameters
        cdef cnp.ndarray copy = cnp.PyArray_EMPTY(1, &length, cnp.NPY_DOUBLE, 0)
        memcpy(cnp.PyArray_DATA(copy), self.current.parameters, length * sizeof(double))
        return copy

    cdef inline int evaluate(self, Point* point) except -1 nogil:
        return self.evaluator.evaluate(point.parameters, point.class_means, &point.score)

    cdef int try_move(self, const double* move, index first, index count) except -1 nogil:
        """Score, as the trial, the current point with `move` added to some of its parameters."""
        memcpy(self.trial.parameters, self.current.parameters,
               self.evaluator.n_parameters * sizeof(double))
        add_scaled(self.trial.parameters + first, move, 1, count)
        return self.evaluate(&self.trial)

    cdef inline void keep_trial(self) noexcept nogil:
        self.current, self.trial = self.trial, self.current

    cdef Stop iterate(self) except FAILED nogil:
        """One iteration from the linearised current point. Only RUNNING counts as one made."""
        return NO_DESCENT

    cdef bint adapt_loss(self) except -1 nogil:
        """Let a loss follow the size of the residuals. Returns whether it changed."""
        cdef bint changed = False
        while self.evaluator.loss.adapts:
            self.evaluator.sum_spreads(self.current.parameters, self.spreads)
            if not self.evaluator.loss.adapt(self.spreads, self.evaluator.total_weight,
                                             self.evaluator.alpha):
                break
            changed = True
        return changed

    cdef double error_at_stake(self) noexcept nogil:
        """E without what a robust loss charges for gross errors, which no step will remove."""
        if not self.evaluator.loss.adapts:
            return self.current.score.error
        cdef double total = self.evaluator.alpha * penalised_size(
            &self.evaluator.shape, self.current.parameters
        )
        cdef index i
        for i in range(self.evaluator.shape.outputs):
            total += self.spreads[i]
        return total

    cdef Stop check_and_iterate(self) except FAILED nogil:
        if self.adapt_loss() or not self.started:
            self.evaluate(&self.current)
            self.started = True
        if not isfinite(self.current.score.error):
            return DIVERGED
        if self.current.score.miss <= self.target_error:
            return TARGET
        self.evaluator.linearise(self.current.parameters, self.gradient)
        self.gradient_norm = (
            sqrt(inner(self.gradient, self.gradient, self.evaluator.n_free))
            / self.evaluator.total_weight
        )
        if self.gradient_norm <= self.tol:
            return GRADIENT
        return self.iterate()

    def advance(self, index n_iterations):
        """Run up to `n_iterations`. Returns a row of RECORD_NAMES for each, and why it stopped."""
        records = np.empty((n_iterations, len(RECORD_NAMES)))
        cdef double* record = <double*>cnp.PyArray_DATA(records)
        cdef index done = 0
        cdef Stop stop = RUNNING
        with self.evaluator, nogil:
            while done < n_iterations and stop == RUNNING:
                stop = self.check_and_iterate()
                if stop == RUNNING:
                    record[0], record[1] = self.current.score.error, self.current.score.variance
                    record[2], record[3] = self.gradient_norm, self.damping
                    record[4] = self.jumps_moved
                    record += 5
                    done += 1
                    if self.current.score.miss <= self.target_error:
                        stop = TARGET
        return records[:done], STOP_REASONS[<int>stop]
