# What the iterative solvers share: the current point, the stopping rules and the record.

cdef enum Stop:
    RUNNING, GRADIENT, TARGET, NO_DESCENT, SLOW_PROGRESS, DIVERGED

STOP_REASONS = (None, "gradient", "target_error", "no_descent", "slow_progress", "diverged")
RECORD_NAMES = ("error", "variance", "gradient_norm", "damping", "jumps_moved")

cdef struct Point:
    double* parameters
    double* class_means  # NULL without classes
    Score score


cdef class Trainer(Workspace):
    cdef Objective objective
    cdef Point current, trial
    cdef double* gradient
    cdef double tol, target_error, gradient_norm
    cdef readonly double damping
    cdef bint jumps_moved, started

    def __init__(self, Objective objective not None, const double[::1] parameters, stopping):
        objective.check_length(parameters)
        self.objective = objective
        self.tol, self.target_error = stopping.tol, stopping.target_error
        self.create_point(&self.current)
        self.create_point(&self.trial)
        self.gradient = self.doubles(objective.n_parameters)
        memcpy(self.current.parameters, &parameters[0], objective.n_parameters * sizeof(double))

    cdef int create_point(self, Point* point) except -1:
        cdef Shape s = self.objective.shape
        point.parameters = self.doubles(s.parameters + s.outputs * s.hidden)
        point.class_means = point.parameters + s.parameters if self.objective.has_classes else NULL
        return 0

    @property
    def parameters(self):
        cdef cnp.npy_intp length = self.objective.n_parameters
        cdef cnp.ndarray copy = cnp.PyArray_EMPTY(1, &length, cnp.NPY_DOUBLE, 0)
        memcpy(cnp.PyArray_DATA(copy), self.current.parameters, length * sizeof(double))
        return copy

    cdef void try_move(self, const double* move, index first, index count) noexcept nogil:
        """Score, as the trial, the current point with `move` added to some of its parameters."""
        memcpy(self.trial.parameters, self.current.parameters,
               self.objective.n_parameters * sizeof(double))
        add_scaled(self.trial.parameters + first, move, 1, count)
        self.trial.score = self.objective.evaluate(self.trial.parameters, self.trial.class_means)

    cdef inline void keep_trial(self) noexcept nogil:
        self.current, self.trial = self.trial, self.current

    cdef Stop iterate(self) noexcept nogil:
        """One iteration from the linearised current point. Only RUNNING counts as one made."""
        return NO_DESCENT

    cdef Stop check_and_iterate(self) noexcept nogil:
        if not self.started:
            self.started = True
            self.current.score = self.objective.evaluate(
                self.current.parameters, self.current.class_means
            )
        if not isfinite(self.current.score.error):
            return DIVERGED
        if self.current.score.miss <= self.target_error:
            return TARGET
        self.objective.linearise(self.current.parameters, self.gradient)
        self.gradient_norm = (
            sqrt(inner(self.gradient, self.gradient, self.objective.n_free))
            / self.objective.total_weight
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
        with nogil:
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
            dismiss_team(&self.objective.team)
        return records[:done], STOP_REASONS[<int>stop]
