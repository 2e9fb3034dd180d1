# Damped Gauss-Newton steps on batches of rows, with the Kronecker preconditioner as the matrix.
#
# A batch is a tile. No step is refused: momentum and a small rate average the batches' noise, and
# the result is the mean of the later points. A full step would fit its own batch many times over.
# That number, the stiffness, is measured as it goes, and the rate is set against it: at a rate of
# 1.5 the noise begins to feed on itself.

# For each unit of weight.
cdef double BATCH_DAMPING = 3e-4

cdef enum:
    STEPS_PER_FACTORS = 24
    STEPS_PER_STIFFNESS = 8
    # The rows that the factors come from. Those of the inputs are made once, from four times more.
    FACTOR_ROWS = 1024


@cython.final
cdef class BatchSteps(Workspace):
    cdef Evaluator evaluator
    cdef Preconditioner preconditioner
    cdef double alpha, per_weight, stiffness, usual_gain, rate, momentum
    cdef double* decays
    cdef double* pulls
    cdef double* gradient
    cdef double* step
    cdef double* move

    def __init__(self, Evaluator evaluator not None, double alpha, const double[::1] penalties,
                 double rate, double momentum):
        """`evaluator` has no penalty. Each input's weights pay `alpha` times its own factor."""
        cdef Shape* s = &evaluator.shape
        cdef index j, a, n = evaluator.n_free
        if penalties.shape[0] != s.inputs:
            raise ValueError(f"Expected {s.inputs} penalties, got {penalties.shape[0]}.")
        bind_lapack()
        self.evaluator, self.preconditioner = evaluator, Preconditioner(evaluator)
        self.rate, self.momentum = rate, momentum
        self.alpha = alpha / evaluator.total_weight
        self.per_weight = evaluator.n_tiles / evaluator.total_weight
        self.decays = self.doubles(5 * n + s.inputs + 1)
        self.gradient = self.decays + n
        self.step, self.move = self.gradient + n, self.gradient + 2 * n
        cdef double* shares = self.move + 2 * n
        self.pulls = self.move + n
        for j in range(n):
            self.decays[j] = self.alpha * is_penalised(s, j)
        for a in range(s.inputs):
            for j in range(s.layers[0].units):
                self.decays[s.layers[0].start + j * (s.inputs + 1) + a] *= penalties[a]
            shares[a] = (self.alpha * penalties[a] + BATCH_DAMPING) / (self.alpha + BATCH_DAMPING)
        shares[s.inputs] = 1
        self.preconditioner.hold_inputs(shares)

    def centre_on(self, const double[::1] parameters):
        """Let the penalty pull towards these, and not towards zero."""
        cdef index k
        self.evaluator.check_length(parameters)
        for k in range(self.evaluator.n_free):
            self.pulls[k] = self.decays[k] * parameters[k]

    cdef bint refresh(self, const index* tiles, index count) except -1 nogil:
        """New factors at the point last linearised, for one unit of weight."""
        self.evaluator.choose_tiles(tiles, count)
        self.preconditioner.update()
        self.preconditioner.divide(self.evaluator.chosen_weight)
        return self.preconditioner.damp(self.alpha + BATCH_DAMPING)

    cdef void add_decay(self, const double* values) noexcept nogil:
        """Turn the batch's sums in `gradient` into means, and add the penalty's share."""
        cdef double per_weight = self.per_weight
        cdef index k
        for k in range(self.evaluator.n_free):
            self.gradient[k] = per_weight * self.gradient[k] + self.decays[k] * values[k]

    cdef int take_step(self, double* p, bint measures) except -1 nogil:
        cdef index k, n = self.evaluator.n_free
        self.add_decay(p)
        add_scaled(self.gradient, self.pulls, -1, n)
        self.preconditioner.apply(self.gradient, self.step)
        cdef double found, gain = inner(self.gradient, self.step, n)
        if not 0 < gain < INFINITY:
            return 0
        if measures or self.stiffness == 0:
            self.evaluator.multiply_curvature(self.step, self.gradient)
            self.add_decay(self.step)
            found = max(inner(self.gradient, self.step, n) / gain, 1)
            self.stiffness = 0.7 * self.stiffness + 0.3 * found if self.stiffness else found
        # A batch with a rare row can ask for a step far beyond where the matrix holds.
        cdef double allowed = min(gain, 4 * self.usual_gain) if self.usual_gain else gain
        self.usual_gain = 0.9 * self.usual_gain + 0.1 * allowed if self.usual_gain else gain
        cdef double momentum = self.momentum
        cdef double rate = self.rate * (1 - momentum) / self.stiffness * sqrt(allowed / gain)
        for k in range(n):
            self.move[k] = momentum * self.move[k] - rate * self.step[k]
            p[k] += self.move[k]
        return 0

    def run(self, const double[::1] parameters, const index[::1] order, index n_averaged):
        """A step on each tile of `order`. Returns the mean of the last `n_averaged` points."""
        self.evaluator.check_length(parameters)
        cdef index n, count, n_steps = order.shape[0], n_tiles = self.evaluator.n_tiles
        cdef index n_free = self.evaluator.n_free
        n_averaged = max(1, min(n_averaged, n_steps))
        cdef index factor_tiles = max(1, FACTOR_ROWS * n_tiles // self.evaluator.n_rows)
        if not 0 <= np.min(order) <= np.max(order) < n_tiles:
            raise ValueError("The order must name the evaluator's tiles.")
        result = np.array(parameters)
        cdef double[::1] mean = result, point = np.array(parameters)
        cdef bint is_ready = False
        clear(&mean[0], n_free)
        try:
            with self.evaluator, nogil:
                for n in range(n_steps):
                    self.evaluator.choose_tiles(&order[n], 1)
                    self.evaluator.linearise(&point[0], self.gradient)
                    if n % STEPS_PER_FACTORS == 0 or not is_ready:
                        count = min(factor_tiles * (1 if n else 4), n_tiles, n_steps)
                        is_ready = self.refresh(&order[min(n, n_steps - count)], count)
                        self.evaluator.choose_tiles(&order[n], 1)
                    if is_ready:
                        self.take_step(&point[0], n % STEPS_PER_STIFFNESS == 0)
                    if n >= n_steps - n_averaged:
                        add_scaled(&mean[0], &point[0], 1.0 / n_averaged, n_free)
        finally:
            self.evaluator.choose_tiles(NULL, 0)
        return result
