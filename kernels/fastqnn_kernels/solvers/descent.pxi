# The paper's two rivals. Gradients are averaged over the samples, and no step is refused
# until E has grown a millionfold.
#
#                      weights descend          jumps descend
#   gradient descent   E                        G (E, where there are no classes)
#   penalty method     E + (E0 / 2 G0) G        G + (G0 / 2 E0) E

@cython.final
cdef class Descent(Trainer):
    cdef double rate, jump_rate, momentum, runaway
    cdef bint penalised, moves_jumps
    cdef double* move
    cdef double* slope

    def __init__(self, Evaluator evaluator, parameters, stopping, double rate, double jump_rate,
                 double momentum, bint penalised):
        Trainer.__init__(self, evaluator, parameters, stopping)
        self.rate, self.jump_rate = rate / evaluator.total_weight, jump_rate / evaluator.total_weight
        self.momentum, self.penalised = momentum, penalised
        self.moves_jumps = evaluator.loss.has_classes and jump_rate > 0
        self.move = self.doubles(evaluator.n_parameters)
        self.slope = self.doubles(evaluator.n_parameters)

    cdef bint descend(
        self, index first, index end, double of_error, double of_variance
    ) except -1 nogil:
        cdef index k, n_weights = self.evaluator.shape.weights
        for k in range(first, end):
            self.move[k] = self.momentum * self.move[k] - (
                (self.rate if k < n_weights else self.jump_rate)
                * (2 * of_error * self.gradient[k] + of_variance * self.slope[k])
            )
        self.try_move(self.move + first, first, end - first)
        if not self.trial.score.error < self.runaway:
            return False
        self.keep_trial()
        return True

    cdef int find_variance_slope(self, Extent extent) except -1 nogil:
        return self.evaluator.variance_gradient(self.current.parameters, self.current.class_means,
                                                extent, self.slope)

    cdef Stop iterate(self) except FAILED nogil:
        cdef index at = self.evaluator.shape.weights
        cdef double error = self.current.score.error, variance = self.current.score.variance
        cdef bint mixed = self.penalised and error > 0 and variance > 0
        if self.runaway == 0:
            self.runaway = 1e6 * (error + self.evaluator.total_weight)
        if mixed:
            self.find_variance_slope(JUMPS_AND_WEIGHTS)
        if not self.descend(0, at if self.evaluator.loss.has_classes else self.evaluator.n_free,
                            1, error / (2 * variance) if mixed else 0):
            return DIVERGED
        self.jumps_moved = self.moves_jumps
        if not self.moves_jumps:
            return RUNNING
        self.find_variance_slope(JUMPS)
        if mixed:
            self.evaluator.linearise(self.current.parameters, self.gradient)
        if not self.descend(at, self.evaluator.n_parameters,
                            variance / (2 * error) if mixed else 0, 1):
            return DIVERGED
        return RUNNING
