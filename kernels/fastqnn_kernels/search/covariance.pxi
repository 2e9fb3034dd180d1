# The default rule for up to about a hundred variables: covariance matrix adaptation, with Hansen's
# rates and negative weights for the worse half. Steps come from a Cholesky factor.
#
# A qubit's position runs along its meridian. It is the height itself, except in a cap at each pole,
# where the height levels off and then returns. So no step is cut short by a bound.

cdef double CAP = 0.05
# Over Hansen's rates, which allow for longer searches than ours usually are.
cdef double HASTE = 1.4


cdef inline real height_at(real position) noexcept nogil:
    cdef real cap = <real>CAP, pole = <real>1 + cap
    position -= <real>4 * pole * nearest_whole(position / (<real>4 * pole))
    position = <real>2 * clamp(position, pole) - position
    cdef real inside = position - clamp(position, <real>1 - cap)
    return position - inside * magnitude(inside) / (<real>4 * cap)


def positions_of(heights):
    caps = 1 + CAP - 2 * np.sqrt(CAP * (1 - np.abs(heights)))
    return np.where(np.abs(heights) > 1 - CAP, np.copysign(caps, heights), heights)


@cython.final
cdef class CovarianceRule(Strategy):
    cdef readonly real[:, ::1] covariance, draws, moves
    cdef real* factor
    cdef real* weighted
    cdef real* step_path
    cdef real* cells
    cdef double step_rate, path_rate, rank_one_rate, rank_rate, damping, weight_sum, stale
    #: The least spread of a whole variable, in its own units.
    cdef double reach

    def __init__(self, Scoreboard board, index size, heights, double step, double mutation):
        Strategy.__init__(self, board, size, size // 2, positions_of(heights), step, mutation)
        bind_lapack()
        cdef index k, n = board.n_free, stride = self.stride
        cdef double parents = self.effective_parents
        self.step_rate = (parents + 2) / (n + parents + 3)
        self.damping = 1 + self.step_rate + 2 * max(0, sqrt((parents - 1) / (n + 1)) - 1)
        self.path_rate = (4 + parents / n) / (n + 4 + 2 * parents / n)
        self.rank_one_rate = HASTE * 2 / ((n + 1.3) ** 2 + parents)
        self.rank_rate = min(1 - self.rank_one_rate,
                             HASTE * 2 * (parents - 1.75 + 1 / parents) / ((n + 2) ** 2 + parents))
        worse = view_of(self.weights, size)[self.n_parents :]
        share = min(1 + self.rank_one_rate / self.rank_rate,
                    1 + 2 * worse.sum() ** 2 / (worse @ worse) / (parents + 2),
                    (1 - self.rank_one_rate - self.rank_rate) / (n * self.rank_rate))
        worse *= -share / worse.sum()
        self.weight_sum, self.reach = 1 - share, min(0.2, parents / n)
        self.covariance = <real[:n, :stride]>self.reals(n * stride)
        self.draws = <real[:size, :stride]>self.reals(size * stride)
        # The last of the moves is the target's path.
        self.moves = <real[:size + 1, :stride]>self.reals((size + 1) * stride)
        self.factor, self.weighted = self.reals(n * stride), self.reals((size + 1) * stride)
        self.step_path, self.cells = self.reals(stride), self.reals(stride)
        np.asarray(<real[:n]>self.cells)[:] = board.cells()
        for k in range(n):
            self.covariance[k, k] = self.factor[k * (stride + 1)] = 1

    def hold_whole_numbers(self):
        cdef index k
        self.reach = 0
        for k in range(self.n_free):
            if self.cells[k]:
                self.covariance[k, k], self.factor[k * (self.stride + 1)] = 1e-16, 1e-8

    cdef index propose(self) noexcept nogil:
        cdef index n
        draw_normals(&self.draws[0, 0], self.size * self.stride, &self.board.stream)
        for n in range(self.size):
            fill(&self.draws[n, 0] + self.n_free, self.stride - self.n_free, 0)
        combine(&self.moves[0, 0], self.size, by_rows(&self.draws[0, 0], self.stride), self.factor,
                self.n_free, self.n_free, self.stride, False)
        self.mutation_key = next_key(&self.board.stream)
        return self.size

    cdef void write(self, index n, unaliased out) noexcept nogil:
        cdef real step = <real>self.step
        cdef index k
        for k in range(self.n_free):
            out[k] = place(height_at(self.target[k] + step * self.moves[n, k]), self.board.low[k],
                           self.board.high[k])
        self.mutate(n, out)

    cdef void move_to(self, index n) noexcept nogil:
        add_scaled(&self.target[0], &self.moves[n, 0], self.step / 0.6, self.n_free)

    cdef void follow(self, real* path, const real* rows, double rate, double gain) noexcept nogil:
        """Fade `path`, and add `gain` times the parents' mean row."""
        cdef index k
        for k in range(self.n_free):
            path[k] *= <real>(1 - rate)
        for k in range(self.n_parents):
            add_scaled(path, rows + self.ranking[k].number * self.stride, gain * self.weights[k],
                       self.n_free)

    cdef double path_gain(self, double rate) noexcept nogil:
        return sqrt(rate * (2 - rate) * self.effective_parents)

    cdef void adapt(self) noexcept nogil:
        cdef index n = self.n_free
        self.follow(&self.target[0], &self.moves[0, 0], 0, self.step)
        self.follow(self.step_path, &self.draws[0, 0], self.step_rate, self.path_gain(self.step_rate))
        cdef double length = sqrt(dot(self.step_path, self.step_path, self.stride))
        length /= sqrt(n) * (1 - 0.25 / n + 1 / (21.0 * n * n))
        # While the step is far too small, its path says nothing about the shape.
        cdef bint is_steady = length < (1.4 + 2.0 / (n + 1)) * sqrt(1 - (1 - self.step_rate) ** (2 * self.age + 2))
        self.follow(&self.moves[self.size, 0], &self.moves[0, 0], self.path_rate,
                    is_steady * self.path_gain(self.path_rate))
        self.update_covariance()
        self.step *= exp(min(1, self.step_rate / self.damping * (length - 1)))
        self.limit_spreads()
        self.stale += self.rank_one_rate + self.rank_rate
        if self.stale * n > 0.3 or n < 24:
            self.refactor()

    cdef void update_covariance(self) noexcept nogil:
        cdef index k, row, n = self.n_free, stride = self.stride
        cdef double weight
        cdef real kept = <real>(1 - self.rank_one_rate - self.rank_rate * self.weight_sum)
        fill(self.weighted, (self.size + 1) * stride, 0)
        for k in range(self.size):
            row, weight = self.ranking[k].number, self.rank_rate * self.weights[k]
            if weight < 0:
                weight *= n / (dot(&self.draws[row, 0], &self.draws[row, 0], stride) + 1e-30)
            add_scaled(self.weighted + row * stride, &self.moves[row, 0], weight, n)
        add_scaled(self.weighted + self.size * stride, &self.moves[self.size, 0], self.rank_one_rate, n)
        for k in range(n * stride):
            (&self.covariance[0, 0])[k] *= kept
        combine(&self.covariance[0, 0], n, transposed(self.weighted, stride), &self.moves[0, 0],
                self.size + 1, n, stride, True)

    cdef void limit_spreads(self) noexcept nogil:
        """A whole variable must still reach its neighbours, and no variable need span the box twice."""
        cdef double widest = 0, widest_real = 0, reach = self.reach / self.step, leaving = 0
        cdef index k
        for k in range(self.n_free):
            self.covariance[k, k] = at_least(self.covariance[k, k], <real>(reach * self.cells[k]) ** 2)
            leaving += self.covariance[k, k] * (self.step / (self.cells[k] + 1e-30)) ** 2
            widest = max(widest, self.covariance[k, k])
            widest_real = max(widest_real, self.covariance[k, k] * (self.cells[k] == 0))
        self.step = min(self.step, 0.7 / sqrt(widest))
        self.is_spent = not self.step * sqrt(widest_real or widest) > self.least_spread
        # With only whole variables, it would now draw a few points again and again.
        self.is_spent |= widest_real == 0 and leaving < 1
        if not 1e-8 < widest < 1e8:
            self.rescale(widest)

    cdef void rescale(self, double variance) noexcept nogil:
        """The step and the covariance can drift far in opposite directions."""
        cdef index k
        for k in range(self.n_free * self.stride):
            (&self.covariance[0, 0])[k] /= <real>variance
        for k in range(self.n_free):
            self.moves[self.size, k] /= <real>sqrt(variance)
        self.step, self.stale = self.step * sqrt(variance), 1

    cdef void refactor(self) noexcept nogil:
        cdef Threads alone
        cdef index k
        open_threads(&alone, 1)
        alone.interruptible, self.stale = False, 0
        copy(self.factor, &self.covariance[0, 0], self.n_free * self.stride)
        self.is_spent |= not factorise_shared(&alone, self.factor, self.n_free, self.stride)
        for k in range(self.n_free):
            fill(self.factor + k * self.stride, k, 0)
