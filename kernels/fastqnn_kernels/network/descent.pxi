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

    def __init__(self, Objective objective, parameters, stopping, double rate, double jump_rate,
                 double momentum, bint penalised):
        Trainer.__init__(self, objective, parameters, stopping)
        self.rate, self.jump_rate = rate / objective.total_weight, jump_rate / objective.total_weight
        self.momentum, self.penalised = momentum, penalised
        self.moves_jumps = objective.has_classes and jump_rate > 0
        self.move = self.doubles(objective.n_parameters)
        self.slope = self.doubles(objective.n_parameters)

    cdef bint descend(self, index first, index end, double of_error, double of_variance) noexcept nogil:
        cdef index k, jumps_at = self.objective.shape.jumps_at
        for k in range(first, end):
            self.move[k] = self.momentum * self.move[k] - (
                (self.rate if k < jumps_at else self.jump_rate)
                * (2 * of_error * self.gradient[k] + of_variance * self.slope[k])
            )
        self.try_move(self.move + first, first, end - first)
        if not self.trial.score.error < self.runaway:
            return False
        self.keep_trial()
        return True

    cdef Stop iterate(self) noexcept nogil:
        cdef index at = self.objective.shape.jumps_at
        cdef double error = self.current.score.error, variance = self.current.score.variance
        cdef bint mixed = self.penalised and error > 0 and variance > 0
        if self.runaway == 0:
            self.runaway = 1e6 * (error + self.objective.total_weight)
        if mixed:
            variance_gradient(self.objective, self.current.parameters, self.current.class_means,
                              JUMPS_AND_WEIGHTS, self.slope)
        if not self.descend(0, at if self.objective.has_classes else self.objective.n_free,
                            1, error / (2 * variance) if mixed else 0):
            return DIVERGED
        self.jumps_moved = self.moves_jumps
        if not self.moves_jumps:
            return RUNNING
        variance_gradient(self.objective, self.current.parameters, self.current.class_means,
                          JUMPS, self.slope)
        if mixed:
            self.objective.linearise(self.current.parameters, self.gradient)
        if not self.descend(at, self.objective.n_parameters,
                            variance / (2 * error) if mixed else 0, 1):
            return DIVERGED
        return RUNNING
