# Steps to the lowest point of a quadratic model of the objective: limited-memory BFGS on the qubits'
# positions, with slopes from differences. A slope costs an evaluation a variable, so the search
# along each step is thorough. It scores two points at a time, to keep two workers busy.
#
# Constraints add a logarithmic barrier, whose weight falls by stages. So it can follow their edge
# without scoring a point beyond it.

cdef enum:
    SLOPES_AT_ONCE = 128
    MOST_ROUNDS = 12

cdef double FORWARD_NUDGE = 1e-8, CENTRAL_NUDGE = 1e-9
# Of the barrier, over the size of the objective's slope.
cdef double FIRST_WEIGHT = 1e-3


@cython.final
cdef class Polish(Rule):
    cdef const index[::1] moving
    cdef index n_moving, n_measured, n_rounds, n_pairs, memory, last_evaluation, n_steps, sides
    cdef double value, slope, recent_gain, barrier_weight, least_weight
    cdef double trials[2]
    cdef bint is_measuring, has_barrier
    #: 1 if the next measurement must also score the point itself.
    cdef index is_unscored
    cdef Line line
    cdef double* position
    cdef double* point
    cdef double* gradient
    cdef double* direction
    #: Rings of steps, of the changes of gradient over them, and of those two's products.
    cdef double* steps
    cdef double* changes
    cdef double* products
    cdef double* shares

    def __init__(self, Scoreboard board, heights, index n_evaluations, bint has_barrier):
        self.moving = np.flatnonzero(board.cells() == 0)
        cdef index k, n = board.n_free
        self.n_moving, self.memory = len(self.moving), max(4, min(4 * n, 160, (1 << 17) // n, n_evaluations // n + 2))
        Rule.__init__(self, board, min(2 * self.n_moving + 2, SLOPES_AT_ONCE))
        self.position, self.point = self.doubles(n), self.doubles(n)
        self.gradient, self.direction = self.doubles(n), self.doubles(n)
        self.steps, self.changes = self.doubles(self.memory * n), self.doubles(self.memory * n)
        self.products, self.shares = self.doubles(self.memory), self.doubles(self.memory)
        # At a pole itself every slope is zero.
        view_of(self.position, n)[:] = positions_of(heights).clip(-1 - 0.999 * CAP, 1 + 0.999 * CAP)
        self.sides, self.is_spent = 1, self.n_moving == 0
        self.has_barrier, self.is_unscored = has_barrier, 1
        self.last_evaluation = board.evaluations + n_evaluations
        self.move_by(0)

    cdef inline double placed(self, index k, double position) noexcept nogil:
        return place(height_at(position), self.board.low[k], self.board.high[k])

    cdef void move_by(self, double length) noexcept nogil:
        cdef index k
        for k in range(self.n_free):
            self.position[k] += length * self.direction[k]
            self.point[k] = self.placed(k, self.position[k])
        self.is_measuring, self.n_measured = True, 0

    cdef inline index n_probes(self) noexcept nogil:
        return self.sides * self.n_moving + self.is_unscored

    cdef inline double merit(self, index n) noexcept nogil:
        return feasible_value(self.marks[n]) + (self.barrier_weight * self.barriers[n] if self.barrier_weight else 0)

    cdef index propose(self) noexcept nogil:
        return min(self.size, self.n_probes() - self.n_measured) if self.is_measuring else 2

    cdef void write(self, index n, unaliased out) noexcept nogil:
        cdef index k, probe = self.n_measured + n - self.is_unscored
        if not self.is_measuring:
            for k in range(self.n_free):
                out[k] = self.placed(k, self.position[k] + self.trials[n] * self.direction[k])
            return
        copy(out, self.point, self.n_free)
        if probe >= 0:
            k = self.moving[probe // self.sides]
            out[k] = self.placed(k, self.position[k] + self.nudge(probe))

    cdef inline double nudge(self, index probe) noexcept nogil:
        return FORWARD_NUDGE if self.sides == 1 else CENTRAL_NUDGE * (1 - 2 * (probe % 2))

    cdef void learn(self) noexcept nogil:
        cdef index n
        if self.is_measuring:
            self.read_slopes()
            return
        for n in range(2):
            add_point(&self.line, self.trials[n], self.merit(n))
        self.n_rounds += 1
        if self.n_rounds == MOST_ROUNDS or not self.choose_trials():
            self.end_step()

    cdef void read_slopes(self) noexcept nogil:
        cdef index n, k, probe, size = self.n_free
        cdef double* change = self.changes + self.n_pairs % self.memory * size
        cdef double* step = self.steps + self.n_pairs % self.memory * size
        if self.n_measured == 0:
            copy(change, self.gradient, size)
            clear(self.gradient, size)
        for n in range(self.count):
            probe = self.n_measured + n - self.is_unscored
            if probe < 0:
                self.value = self.merit(n)
            else:
                self.gradient[self.moving[probe // self.sides]] += (
                    (self.merit(n) - self.value) / (self.sides * self.nudge(probe)))
        self.n_measured += self.count
        if self.n_measured < self.n_probes():
            return
        self.is_unscored = 0
        if self.has_barrier and not self.barrier_weight:
            self.weigh_barrier(FIRST_WEIGHT * sqrt(inner(self.gradient, self.gradient, size)))
            self.least_weight = 1e-6 * self.barrier_weight
            return
        for k in range(size):
            change[k] = self.gradient[k] - change[k]
        if inner(step, change, size) > 0:
            self.products[self.n_pairs % self.memory] = inner(step, change, size)
            self.n_pairs += 1
        self.begin_step()

    cdef void weigh_barrier(self, double weight) noexcept nogil:
        self.barrier_weight, self.is_unscored = weight, 1
        self.is_spent |= not self.least_weight < weight < INFINITY
        clear(self.steps + self.n_pairs % self.memory * self.n_free, self.n_free)
        self.move_by(0)

    cdef void begin_step(self) noexcept nogil:
        """The two-loop recursion. The slot of the next pair is never among those in use."""
        cdef index k, back, at, n = self.n_free, count = min(self.n_pairs, self.memory - 1)
        cdef double* d = self.direction
        cdef double scale = 0.05 / sqrt(inner(self.gradient, self.gradient, n))
        for k in range(n):
            d[k] = -self.gradient[k]
        for back in range(count):
            at = (self.n_pairs - 1 - back) % self.memory
            self.shares[at] = inner(self.steps + at * n, d, n) / self.products[at]
            add_scaled(d, self.changes + at * n, -self.shares[at], n)
        if count:
            at = (self.n_pairs - 1) % self.memory
            scale = inner(self.steps + at * n, self.steps + at * n, n) / self.products[at]
        for k in range(n):
            d[k] *= scale
        for back in range(count - 1, -1, -1):
            at = (self.n_pairs - 1 - back) % self.memory
            add_scaled(d, self.steps + at * n,
                       self.shares[at] - inner(self.changes + at * n, d, n) / self.products[at], n)
        self.slope, self.n_rounds, self.is_measuring = inner(self.gradient, d, n), 0, False
        self.is_spent = not -INFINITY < self.slope < 0
        self.trials[0], self.trials[1] = 1, 3
        begin_line(&self.line, 0, self.value)

    cdef bint choose_trials(self) noexcept nogil:
        """False once the line has little more to give."""
        cdef Line* line = &self.line
        cdef index k = line.lowest
        cdef double at, lowest, first = line.places[1]
        if k == 0:
            at = -self.slope * first / (2 * (line.values[1] - self.value - self.slope * first))
            self.trials[0] = first * min(max(at, 0.02), 0.5)
            self.trials[1] = 0.15 * self.trials[0]
            return self.n_rounds < 6 and self.value + self.slope * self.trials[0] < self.value
        if k == line.count - 1:
            self.trials[0], self.trials[1] = 3 * line.places[k], 10 * line.places[k]
            return True
        at, lowest = vertex(line, k)
        self.trials[0], self.trials[1] = at, wider_side(line, k)
        return line.values[k] - lowest > 0.1 * (self.value - line.values[k])

    cdef void end_step(self) noexcept nogil:
        cdef double length = self.line.places[self.line.lowest], lowest = self.line.values[self.line.lowest]
        cdef double gain = self.value - lowest, reach = length * sqrt(inner(self.direction, self.direction, self.n_free))
        cdef double* step = self.steps + self.n_pairs % self.memory * self.n_free
        cdef bint has_stalled = gain <= 1e-15 * fabs(lowest) or reach < (3e-8 if self.sides == 1 else 3e-12)
        clear(step, self.n_free)
        if not has_stalled:
            add_scaled(step, self.direction, length, self.n_free)
        self.recent_gain = gain + 0.7 * self.recent_gain
        self.value, self.n_steps = lowest, self.n_steps + 1
        self.is_spent = self.board.evaluations >= self.last_evaluation
        self.move_by(length)
        if self.has_barrier:
            if has_stalled or self.recent_gain < 0.1 * self.barrier_weight:
                self.weigh_barrier(0.05 * self.barrier_weight)
            return
        cdef bint is_outrun = self.n_steps > 2 and 30 * self.recent_gain < lowest - self.board.best.value
        self.is_spent |= is_outrun or (has_stalled and self.sides == 2)
        # Central differences cost twice as much, and so wait until forward ones fail.
        self.sides += has_stalled
