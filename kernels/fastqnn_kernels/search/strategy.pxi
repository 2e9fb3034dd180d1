# What the two evolution strategies share. They follow the one chain that has paid, so a qubit is
# just its height. A generation is drawn around a target, which moves to a mean of the best.

from libc.stdlib cimport qsort

cdef struct Ranked:
    Mark mark
    index number


cdef int compare_ranked(const void* first, const void* second) noexcept nogil:
    cdef const Ranked* a = <const Ranked*>first
    cdef const Ranked* b = <const Ranked*>second
    if precedes(a.mark, b.mark):
        return -1
    return 1 if precedes(b.mark, a.mark) or a.number > b.number else -1


cdef class Strategy(Rule):
    cdef readonly real[::1] target
    cdef readonly double step
    #: It is spent once its steps are smaller than this.
    cdef public double least_spread
    cdef double mutation, effective_parents
    #: It must be able to catch up with the best in this many periods.
    cdef double horizon
    cdef double* weights
    cdef Ranked* ranking
    cdef index n_parents, stride, period, last_review
    cdef uint64_t mutation_key
    #: Since the last review: the best and the worst of the generations' winners.
    cdef Mark recent_best, recent_worst

    def __init__(self, Scoreboard board, index size, index n_parents, heights, double step, double mutation):
        Rule.__init__(self, board, size)
        self.stride, self.step, self.mutation = round_up(board.n_free, LINE), step, mutation
        self.target = <real[:self.stride]>self.reals(self.stride)
        np.asarray(self.target)[: board.n_free] = heights
        self.n_parents, self.ranking = n_parents, <Ranked*>self.allocate(size * sizeof(Ranked))
        self.weights = self.doubles(size)
        weights = view_of(self.weights, size)
        weights[:] = np.log(n_parents + 0.5) - np.log(np.arange(1, size + 1))
        weights /= weights[:n_parents].sum()
        self.effective_parents = 1 / inner(self.weights, self.weights, n_parents)
        self.least_spread = 1e-6 if SINGLE else 1e-15
        self.period = 8 + 12 * min(board.n_free, 100) // size
        self.horizon = 4
        self.recent_best = worst_mark()
        self.recent_worst = Mark(0, -INFINITY)

    def hold_whole_numbers(self):
        """Let only the other variables move."""

    cdef void mutate(self, index n, real* out) noexcept nogil:
        """Theta becomes pi / 2 less itself, so the height turns from a cosine into a sine."""
        cdef real low, high, height
        cdef index k
        for k in range(self.n_free if self.mutation else 0):
            if random_bits(self.mutation_key, n * self.n_free + k) < self.mutation * 2.0 ** 32:
                low, high = self.board.low[k] / 2, self.board.high[k] / 2
                height = clamp((out[k] - (low + high)) / (high - low), 1)
                out[k] = place(<real>sqrt(1 - height * height), self.board.low[k], self.board.high[k])

    cdef void adapt(self) noexcept nogil:
        """From `ranking`."""

    cdef void learn(self) noexcept nogil:
        cdef index n
        for n in range(self.size):
            self.ranking[n] = Ranked(self.marks[n], n)
        qsort(self.ranking, self.size, sizeof(Ranked), compare_ranked)
        if is_informative(self.ranking[self.n_parents - 1].mark):
            self.adapt()
        else:
            self.retreat()
        self.review()

    cdef void retreat(self) noexcept nogil:
        """Most candidates had no value, so draw closer to one that had."""
        self.step *= 0.6
        if is_informative(self.ranking[0].mark):
            self.move_to(self.ranking[0].number)
        self.is_spent = self.step < 1e-12 or not is_informative(self.board.best)

    cdef void move_to(self, index n) noexcept nogil:
        pass

    cdef void review(self) noexcept nogil:
        """It is spent once it has settled, or has too little left to give to catch up with the best."""
        cdef Mark winner = self.ranking[0].mark, middle = self.ranking[self.size // 2].mark
        if not is_informative(winner):
            return
        if precedes(winner, self.recent_best):
            self.recent_best = winner
        if precedes(self.recent_worst, winner):
            self.recent_worst = winner
        cdef double spread = gap_between(winner, middle)
        cdef double resolution = (1e-6 if SINGLE else 1e-14) * fabs(winner.violation or winner.value)
        cdef double behind = gap_between(self.board.best, self.record)
        if self.age - self.last_review < self.period:
            return
        cdef double scatter = gap_between(self.recent_best, self.recent_worst)
        if scatter <= resolution or (behind < INFINITY and self.horizon * max(scatter, spread if spread < INFINITY else 0) < behind):
            self.is_spent = True
        self.last_review, self.recent_best, self.recent_worst = self.age, winner, winner
