# The classifier's jump step: descent on G with momentum and a variable rate, kept only when E and
# G both fall. docs/method.md gives the rules.

@cython.final
cdef class JumpSearch(Workspace):
    cdef readonly double rate
    cdef double momentum, tolerance, shrink, growth
    cdef index retries, interval, calls
    cdef Extent extent
    cdef bint has_momentum
    cdef double* slope
    cdef double* move

    def __init__(self, Evaluator evaluator not None, rules, double rate, index interval):
        self.extent = AGREED_JUMPS if rules.jump_direction == "agreed" else JUMPS
        self.interval = max(interval, 1)
        self.rate, self.momentum, self.retries = rate, rules.jump_momentum, rules.jump_retries
        self.tolerance = rules.jump_tolerance
        self.shrink, self.growth = rules.jump_rate_decrease, rules.jump_rate_increase
        self.has_momentum = True
        self.slope = self.doubles(evaluator.n_parameters)
        self.move = self.doubles(evaluator.n_parameters - evaluator.shape.weights)

    cdef bint propose(self, Trainer trainer, double momentum, double rate) except -1 nogil:
        cdef index k, at = trainer.evaluator.shape.weights
        cdef index count = trainer.evaluator.n_parameters - at
        for k in range(count):
            self.move[k] = momentum * self.move[k] - (1 - momentum) * rate * self.slope[at + k]
        trainer.try_move(self.move, at, count)
        return (
            trainer.trial.score.error < trainer.current.score.error
            and trainer.trial.score.variance < trainer.current.score.variance
        )

    cdef void adapt(self, double before, double after) noexcept nogil:
        self.has_momentum = after <= before * (1 + self.tolerance)
        if not self.has_momentum:
            self.rate *= self.shrink
        elif after < before:
            self.rate *= self.growth

    cdef bint improve(self, Trainer trainer) except -1 nogil:
        cdef double first_rate = self.rate, rate = self.rate
        cdef index retry = 0
        self.calls += 1
        if (self.calls - 1) % self.interval:
            return False
        trainer.evaluator.variance_gradient(trainer.current.parameters, trainer.current.class_means,
                                            self.extent, self.slope)
        cdef bint kept = self.propose(trainer, self.momentum if self.has_momentum else 0, rate)
        self.adapt(trainer.current.score.variance, trainer.trial.score.variance)
        while not kept and retry < self.retries:
            retry += 1
            rate *= 0.3
            kept = self.propose(trainer, 0, rate)
            self.rate = 2 * rate if kept else first_rate
        if kept:
            trainer.keep_trial()
        else:
            clear(self.move, trainer.evaluator.n_parameters - trainer.evaluator.shape.weights)
        return kept
