# Turns one qubit at a time, and seeks its best height over the whole range. Where variables act
# almost apart, that leaves hollows from which no joint step would find the way out.
#
# A point goes to the vertex of a dip that promises a new low, or else to the gap in which the
# least bend could hide one (Swarzberg, Seront and Bersini's STEP).


@cython.final
cdef class Axes(Rule):
    cdef const index[::1] order
    cdef const double[::1] cells
    cdef double[::1] heights, point
    cdef index n_done, n_tried, n_points, patience
    cdef readonly index n_gains
    cdef double value
    cdef double trials[2]
    cdef Line line

    def __init__(self, Scoreboard board, order, index n_points, index patience):
        """Starts from the best point. It gives up when failures lead its gains by `patience`."""
        Rule.__init__(self, board, 2)
        self.order, self.cells, self.heights = order, board.cells(), board.heights(board.best_point)
        self.point, self.value = board.best_point[np.asarray(board.free)], feasible_value(board.best)
        self.n_points, self.patience = min(n_points, LINE_POINTS - 2), patience
        self.is_spent = not isfinite(self.value)
        begin_line(&self.line, self.heights[self.order[0]], self.value)

    cdef double allowed(self, double height) noexcept nogil:
        """Where a whole variable would be rounded to."""
        cdef index k = self.order[self.n_done]
        cdef double at = place(height, self.board.low[k], self.board.high[k])
        if not self.cells[k]:
            return height
        return self.heights[k] + (rint(at) - self.point[k]) * self.cells[k]

    cdef void offer(self, double* costs, double cost, double at, index k) noexcept nogil:
        """Keep the two cheapest places that are new. `at` lies beside point k."""
        cdef index near
        if not cost < costs[1]:
            return
        at = self.allowed(at)
        for near in range(max(k - 1, 0), min(k + 2, self.line.count)):
            if fabs(self.line.places[near] - at) < 1e-9:
                return
        if costs[0] < INFINITY and at == self.trials[0]:
            return
        if cost < costs[0]:
            costs[0], costs[1], self.trials[0], self.trials[1] = cost, costs[0], at, self.trials[0]
        else:
            costs[1], self.trials[1] = cost, at

    cdef index propose(self) noexcept nogil:
        cdef Line* line = &self.line
        cdef double costs[2]
        cdef double at, low, width, highest = -INFINITY, best = line.values[line.lowest]
        cdef index k
        if self.n_tried == 0:
            self.trials[0], self.trials[1] = self.allowed(-1), self.allowed(1)
            return 2
        for k in range(line.count):
            highest = max(highest, line.values[k]) if line.values[k] < INFINITY else highest
        # What counts as a new low: a small share of the rise to the nearest hill.
        cdef double margin = 0.01 * self.typical_rise() + 1e-300
        costs[0] = costs[1] = INFINITY
        self.trials[0] = self.trials[1] = self.allowed(2 * next_uniform(&self.board.stream) - 1)
        for k in range(line.count - 1):
            if k and line.values[k - 1] > line.values[k] < line.values[k + 1]:
                at, low = vertex(line, k)
                if low < best - 0.01 * margin:
                    self.offer(costs, low - best, at, k)
            width = line.places[k + 1] - line.places[k]
            self.offer(costs, (sqrt(min(line.values[k], highest) - best + margin)
                               + sqrt(min(line.values[k + 1], highest) - best + margin)) / width,
                       line.places[k] + width / 2, k)
        if costs[0] == INFINITY:
            self.n_tried = self.n_points
        return 2

    cdef double typical_rise(self) noexcept nogil:
        """The geometric mean of the finite values' heights above the lowest."""
        cdef double rise, total = 0
        cdef index k, count = 0
        for k in range(self.line.count):
            rise = self.line.values[k] - self.line.values[self.line.lowest]
            if 0 < rise < INFINITY:
                total, count = total + log2(rise), count + 1
        return 2 ** (total / count) if count else 0

    cdef void write(self, index n, unaliased out) noexcept nogil:
        cdef index k = self.order[self.n_done]
        copy(out, &self.point[0], self.n_free)
        out[k] = place(self.trials[n], self.board.low[k], self.board.high[k])

    cdef void learn(self) noexcept nogil:
        cdef index n, k = self.order[self.n_done]
        for n in range(2):
            add_point(&self.line, self.trials[n], feasible_value(self.marks[n]))
        self.n_tried += 2
        if self.n_tried < self.n_points:
            return
        cdef double found = self.line.places[self.line.lowest]
        self.n_gains += fabs(found - self.heights[k]) > 0.005
        self.value, self.n_tried, self.n_done = self.line.values[self.line.lowest], 0, self.n_done + 1
        if found != self.heights[k]:
            self.heights[k], self.point[k] = found, self.found_point[self.board.free[k]]
        self.is_spent = self.n_done == self.order.shape[0] or self.n_done >= self.patience + 4 * self.n_gains
        if not self.is_spent:
            begin_line(&self.line, self.heights[self.order[self.n_done]], self.value)
