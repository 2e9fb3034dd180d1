# The default rule for many variables, at a cost linear in their number. Steps come in mirrored
# pairs, have a learned size for each qubit, and lean along the target's path. They grow while each
# generation clearly beats the last, and shrink otherwise. A qubit stops at a pole.
#
# Moves are float32 multiples of the step, so candidates gain precision as it shrinks.

cdef double PATH_RATE = 0.25, LEAN = 1.3, FASTEST_SPREAD_RATE = 0.15, STEP_RATE = 0.4
# The step holds steady when wins over the last generation exceed losses by this share.
cdef double WANTED_LEAD = 0.25


@cython.final
cdef class LeaningRule(Strategy):
    cdef readonly float[:, ::1] moves
    cdef readonly float[::1] spreads, path, leans
    cdef float* shift
    cdef float* squares
    cdef real* centre
    cdef real* units
    cdef Ranked* previous
    cdef bint may_reach_bounds

    def __init__(self, Scoreboard board, index size, heights, double step, double mutation):
        Strategy.__init__(self, board, size, max(1, int(0.3 * size)), heights, step, mutation)
        cdef index width = round_up(board.n_free, 32), n_pairs = (size + 1) // 2
        self.moves = <float[:n_pairs, :width]><float*>self.allocate(4 * n_pairs * width)
        self.spreads, self.path = np.ones(width, np.float32), np.zeros(width, np.float32)
        self.leans = np.zeros(n_pairs, np.float32)
        self.shift, self.squares = <float*>self.allocate(4 * width), <float*>self.allocate(4 * width)
        self.centre, self.units = self.reals(self.stride), self.reals(self.stride)
        # Progress in a period falls with the number of variables.
        self.horizon = board.n_free / 10.0
        self.previous = <Ranked*>self.allocate(size * sizeof(Ranked))

    def hold_whole_numbers(self):
        np.asarray(self.spreads)[: self.n_free][self.board.cells() > 0] = 1e-6

    cdef index propose(self) noexcept nogil:
        cdef float lean, unit = <float>(sqrt(3) * 2.0 ** -31)
        cdef const float* spreads = &self.spreads[0]
        cdef const float* path = &self.path[0]
        cdef float* move
        cdef int k, half = self.moves.shape[1] // 2
        cdef index pair
        cdef uint64_t key
        cdef uint32_t bits
        for pair in range(self.moves.shape[0]):
            lean = <float>((2 * next_uniform(&self.board.stream) - 1) * LEAN * sqrt(3 / 40.0))
            move, key, self.leans[pair] = &self.moves[pair, 0], next_key(&self.board.stream), lean
            for k in range(half):
                bits = random_bits(key, k)
                move[k], move[half + k] = <float><int32_t>bits, <float><int32_t>(bits << 16)
            for k in range(2 * half):
                move[k] = lean * path[k] + unit * spreads[k] * move[k]
        self.place_target()
        self.mutation_key = next_key(&self.board.stream)
        return self.size

    cdef void place_target(self) noexcept nogil:
        cdef const real* low = &self.board.low[0]
        cdef const real* high = &self.board.high[0]
        cdef real farthest
        cdef index k, n_near = 0
        for k in range(self.n_free):
            self.centre[k] = place(self.target[k], low[k], high[k])
            self.units[k] = <real>self.step * (high[k] / 2 - low[k] / 2)
        for k in range(self.n_free):
            # A lean is below 1, and a random move below twice its spread.
            farthest = self.units[k] * (magnitude(<real>self.path[k]) + 2 * self.spreads[k])
            n_near += (self.centre[k] - farthest <= low[k]) | (self.centre[k] + farthest >= high[k])
        self.may_reach_bounds = n_near > 0

    cdef void write(self, index n, unaliased out) noexcept nogil:
        cdef const float* move = &self.moves[n // 2, 0]
        cdef const real* low = &self.board.low[0]
        cdef const real* high = &self.board.high[0]
        cdef float sign = 1 - 2 * (n % 2)
        cdef index k
        cdef real value
        cdef bint is_clipped = self.may_reach_bounds
        for k in range(self.n_free):
            value = self.centre[k] + self.units[k] * (sign * move[k])
            out[k] = at_most(at_least(value, low[k]), high[k]) if is_clipped else value
        self.mutate(n, out)

    cdef void move_to(self, index n) noexcept nogil:
        cdef index k
        for k in range(self.n_free):
            self.target[k] = clamp(self.target[k] + <real>(self.step / 0.6 * (1 - 2 * (n % 2))) * self.moves[n // 2, k], 1)

    cdef void average_parents(self) noexcept nogil:
        cdef float* shift = self.shift
        cdef float* squares = self.squares
        cdef const float* move
        cdef float weight, signed_weight, lean, noise
        cdef index k, rank, n, width = self.moves.shape[1]
        memset(shift, 0, 4 * width)
        memset(squares, 0, 4 * width)
        for rank in range(self.n_parents):
            n, weight = self.ranking[rank].number, <float>self.weights[rank]
            move, lean, signed_weight = &self.moves[n // 2, 0], self.leans[n // 2], weight * (1 - 2 * (n % 2))
            for k in range(width):
                noise = move[k] - lean * self.path[k]
                shift[k] += signed_weight * move[k]
                squares[k] += weight * noise * noise

    cdef double lead(self) noexcept nogil:
        """Wins over the last generation less losses, as a share of the comparisons."""
        cdef index n, ahead = 0, level = 0, total = 0, size = self.size
        for n in range(size):
            while ahead < size and precedes(self.previous[ahead].mark, self.ranking[n].mark):
                ahead += 1
            while level < size and not precedes(self.ranking[n].mark, self.previous[level].mark):
                level += 1
            total += size - level - ahead
        return <double>total / (size * size)

    cdef void adapt(self) noexcept nogil:
        cdef float rate = <float>min(FASTEST_SPREAD_RATE, self.effective_parents / (self.n_free + 20))
        cdef float push = <float>sqrt(PATH_RATE * (2 - PATH_RATE) * self.effective_parents)
        cdef float spread, surplus, fading = <float>(1 - PATH_RATE)
        cdef real step = <real>self.step
        cdef index k
        self.average_parents()
        for k in range(self.n_free):
            self.target[k] = clamp(self.target[k] + step * self.shift[k], 1)
        for k in range(self.moves.shape[1]):
            spread = self.spreads[k]
            surplus = min(self.squares[k] / (spread * spread), <float>3) - <float>1
            self.path[k] = fading * self.path[k] + push * max(min(self.shift[k], <float>20), <float>-20)
            self.spreads[k] = min(max(spread * (<float>1 + rate * surplus), <float>1e-6), <float>4)
        if self.age:
            self.step = min(self.step * exp(STEP_RATE * (self.lead() - WANTED_LEAD)), 1)
        memcpy(self.previous, self.ranking, self.size * sizeof(Ranked))
        self.is_spent = self.step < self.least_spread
