# A step rule behind ask and tell, and the three ways to score its generations: from Python, by a
# kernel that takes a whole population, or a point at a time by a compiled loop.

ctypedef int (*PopulationScorer)(void*, const real*, index, index, double*) noexcept nogil


cdef class Rule(Workspace):
    cdef Scoreboard board
    #: The most candidates in a generation, and the number in this one.
    cdef readonly index size
    cdef index count, age, n_free
    cdef Mark* marks
    #: For each feasible candidate, the logarithmic barrier of the constraints.
    cdef double* barriers
    #: This rule's own best. `has_gained` tells whether the last generation beat the scoreboard's.
    cdef readonly Mark record
    cdef readonly object found
    cdef readonly bint is_spent
    cdef bint has_gained
    cdef real[::1] found_point, trial
    cdef real[:, ::1] population
    cdef double[::1] bests
    cdef index n_scored, n_recorded

    def __init__(self, Scoreboard board not None, index size):
        self.board, self.size, self.n_free, self.record = board, size, board.n_free, worst_mark()
        self.marks = <Mark*>self.allocate(size * sizeof(Mark))
        self.barriers = self.doubles(size)
        self.found_point = self.found = board.best_point.copy()
        self.population = None

    cdef index propose(self) noexcept nogil:
        """Make a generation, and return its size."""
        return 0

    cdef void write(self, index n, unaliased out) noexcept nogil:
        """Candidate n's free variables, the same at each call."""

    cdef void learn(self) noexcept nogil:
        """From `marks`."""

    cdef index begin(self) noexcept nogil:
        self.count = self.propose()
        return min(self.count, self.board.budget - self.board.evaluations)

    cdef void candidate(self, index n, real* out) noexcept nogil:
        if n == 0 and self.board.generations == 0 and self.board.has_start:
            copy(out, &self.board.start[0], self.board.n_variables)
        else:
            self.write(n, out)
            self.board.complete(out)

    cdef void end(self, index n_scored) noexcept nogil:
        """The winner is written again, since the objective may have changed its copy."""
        cdef index n, winner = 0
        for n in range(n_scored):
            if not self.marks[n].value < INFINITY:
                self.marks[n].value = INFINITY
            if precedes(self.marks[n], self.marks[winner]):
                winner = n
        cdef bint is_record = precedes(self.marks[winner], self.record)
        self.has_gained = self.board.generations == 0 or precedes(self.marks[winner], self.board.best)
        if is_record or self.has_gained:
            self.record = self.marks[winner]
            self.candidate(winner, &self.found_point[0])
        if self.has_gained:
            self.board.best = self.record
            copy(&self.board.point[0], &self.found_point[0], self.board.n_variables)
        if n_scored == self.count:
            self.learn()
        self.age += 1
        self.board.generations += 1
        self.board.evaluations += n_scored

    def ask(self):
        """The candidates, as rows of a new array."""
        cdef index n, count = self.begin()
        points = np.empty((count, self.board.n_variables), REAL)
        cdef real[:, ::1] rows = points
        for n in range(count):
            self.candidate(n, &rows[n, 0])
        return points

    def tell(self, const double[::1] values, const double[:, ::1] limits=None):
        """Of the first candidates. `limits` has a row for each: its violation and its barrier."""
        cdef index n, count = values.shape[0]
        if not 0 < count <= self.count or (limits is not None and limits.shape[0] < count):
            raise ValueError(f"Got {count} values for {self.count} candidates.")
        for n in range(count):
            self.marks[n] = Mark(0 if limits is None else limits[n, 0], values[n])
            self.barriers[n] = 0 if limits is None else limits[n, 1]
        self.end(count)

    def evolve(self, size_t scorer, size_t context, index n_generations):
        """Returns how many generations it ran, and whether the scorer ended them."""
        cdef index n, count, done = 0, stride = round_up(self.board.n_variables, LINE)
        cdef bint has_ended = False
        if self.population is None:
            self.population = <real[:self.size, :stride]>self.reals(self.size * stride)
            self.bests = np.empty(self.size)
        with nogil:
            while done < n_generations and not (has_ended or self.is_spent):
                count = self.begin()
                for n in range(count):
                    self.candidate(n, &self.population[n, 0])
                has_ended = (<PopulationScorer>scorer)(
                    <void*>context, &self.population[0, 0], stride, count, &self.bests[0])
                for n in range(count):
                    self.marks[n] = Mark(0, self.bests[n])
                self.end(count)
                done += 1
        return done, has_ended

    def serve(self, real[::1] trial, double[::1] bests):
        """Put a first candidate in `trial`, and return the context for `next_point`.

        That runs a generation for each entry of `bests`, unless the rule or the search ends sooner.
        """
        if trial.shape[0] != self.board.n_variables or not bests.shape[0]:
            raise ValueError("The arrays do not fit the search.")
        self.trial, self.bests, self.n_scored, self.n_recorded = trial, bests, 0, 0
        self.begin()
        self.candidate(0, &trial[0])
        return <size_t><void*>self

    cdef bint accept(self, double value) noexcept nogil:
        self.marks[self.n_scored] = Mark(0, value)
        self.n_scored += 1
        if self.n_scored == min(self.count, self.board.budget - self.board.evaluations):
            self.end(self.n_scored)
            self.bests[self.n_recorded] = self.board.best.value
            self.n_scored, self.n_recorded = 0, self.n_recorded + 1
            if (self.is_spent or self.n_recorded == self.bests.shape[0] or self.board.has_reached()
                    or not self.begin()):
                return False
        self.candidate(self.n_scored, &self.trial[0])
        return True


cdef int next_point(void* rule, double value) noexcept nogil:
    """Takes the last point's value. Returns 0 if no point follows."""
    return (<Rule>rule).accept(value)


NEXT_POINT = <size_t><void*>next_point
