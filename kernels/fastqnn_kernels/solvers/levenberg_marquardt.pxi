# The Levenberg-Marquardt iteration, over any Step.

cdef struct Damping:
    double value
    double limit
    double factor  # 0 selects the gain-ratio rule
    double growth


cdef void relax(Damping* damping, double gain_ratio) noexcept nogil:
    cdef double excess = 2 * gain_ratio - 1
    if damping.factor:
        damping.value /= damping.factor
    else:
        damping.value *= max(1.0 / 3, 1 - excess * excess * excess)
    damping.value = max(damping.value, 1e-20)
    damping.growth = 2


cdef void tighten(Damping* damping) noexcept nogil:
    damping.value *= damping.factor if damping.factor else damping.growth
    damping.growth *= 2


@cython.final
cdef class LevenbergMarquardt(Trainer):
    cdef Step step
    cdef readonly JumpSearch jumps
    cdef Damping mu
    cdef double* move
    cdef double min_progress
    cdef bint stalled

    def __init__(self, Step step not None, JumpSearch jumps, parameters, stopping, rules,
                 double damping):
        Trainer.__init__(self, step.evaluator, parameters, stopping)
        self.step, self.jumps, self.min_progress = step, jumps, stopping.min_progress
        self.damping = damping
        self.mu = Damping(damping, rules.max_damping, rules.damping_factor or 0, 2)
        self.move = self.doubles(step.evaluator.n_free)

    cdef Stop step_weights(self) except FAILED nogil:
        cdef index n = self.evaluator.n_free
        cdef double predicted, achieved, error = self.current.score.error
        cdef double least_gain = self.min_progress * self.error_at_stake()
        self.step.prepare()
        while self.mu.value <= self.mu.limit:
            if self.step.solve(self.gradient, self.mu.value, self.move):
                predicted = (
                    self.mu.value * inner(self.move, self.move, n)
                    - inner(self.gradient, self.move, n)
                )
                self.try_move(self.move, 0, n)
                achieved = error - self.trial.score.error
                if achieved > 0:
                    self.keep_trial()
                    relax(&self.mu, achieved / predicted if predicted > 0 else 0)
                    self.stalled = max(achieved, predicted) < least_gain
                    return RUNNING
                if 0 <= predicted < least_gain:
                    return SLOW_PROGRESS
            tighten(&self.mu)
        return NO_DESCENT

    cdef Stop iterate(self) except FAILED nogil:
        cdef Stop stop = SLOW_PROGRESS if self.stalled else self.step_weights()
        if stop == RUNNING:
            self.damping = self.mu.value
            # A jump step could undo a target that the weights have just met.
            self.jumps_moved = (
                self.jumps is not None and self.current.score.miss > self.target_error
                and self.jumps.improve(self)
            )
        return stop
