# The binary quantum genetic algorithm of Han and Kim (2000).
#
# A variable is 15 qubits: a sign, 4 integer bits and 10 fraction bits. The number they spell is
# clipped to [-10, 10], and that range is mapped to the bounds. Every angle in the method is a
# multiple of 0.005 pi and matters only modulo pi, so an angle is a count from 0 to 199.

cdef enum:
    QUBITS_PER_VARIABLE = 15
    HALF_TURN = 200
    FULL_SCALE = 10 << 10


cdef void turn_bits(
    int16_t* angles, const int16_t* read, const int16_t* best, index count, bint is_worse
) noexcept nogil:
    """Each size is the turn for an angle with sin(2 a) >= 0."""
    cdef int16_t size, angle
    cdef int16_t both = 1 if is_worse else 5, own = -2 if is_worse else 5, other = 0 if is_worse else -10
    cdef index k
    for k in range(count):
        size = read[k] * (own + best[k] * (both - own)) + (1 - read[k]) * best[k] * other
        angle = angles[k] + (size if angles[k] <= HALF_TURN // 2 else -size)
        angle += HALF_TURN if angle < 0 else 0
        angles[k] = angle - (HALF_TURN if angle >= HALF_TURN else 0)


cdef void observe(const int16_t* angles, int16_t* read, int count, uint64_t key) noexcept nogil:
    """Each bit is 1 with probability sin(a)^2."""
    cdef real sine, cosine
    cdef int k
    for k in range(count):
        sine_and_cosine(<real>angles[k] * <real>(M_PI / HALF_TURN), &sine, &cosine)
        read[k] = <real><int32_t>(random_bits(key, k) >> 12) + <real>0.5 < sine * sine * <real>(1 << 20)


@cython.final
cdef class BinaryRule(Rule):
    #: (chromosomes, qubits), bit by bit: all the signs come first.
    cdef readonly int16_t[:, ::1] angles, observed
    cdef readonly int16_t[::1] best_bits
    cdef Mark best_before

    def __init__(self, Scoreboard board, index n_chromosomes):
        Rule.__init__(self, board, n_chromosomes)
        bits = np.zeros((QUBITS_PER_VARIABLE, board.n_free), np.int16)
        if board.has_start:
            start = board.heights(np.asarray(board.start))
            sizes = np.rint(np.abs(start) * FULL_SCALE).astype(int)
            bits[0], bits[1:] = start < 0, sizes >> np.arange(len(bits) - 2, -1, -1)[:, None] & 1
        self.best_bits = bits.ravel()
        self.angles = np.full((n_chromosomes, bits.size), HALF_TURN // 4, np.int16)
        self.observed = np.zeros_like(self.angles)

    cdef index propose(self) noexcept nogil:
        cdef index n, count = self.angles.shape[1]
        for n in range(self.size):
            observe(&self.angles[n, 0], &self.observed[n, 0], count, next_key(&self.board.stream))
        if self.age == 0 and self.board.has_start:
            memcpy(&self.observed[0, 0], &self.best_bits[0], count * sizeof(int16_t))
        self.best_before = self.board.best
        return self.size

    cdef void write(self, index n, unaliased out) noexcept nogil:
        cdef const int16_t* bits = &self.observed[n, 0]
        cdef index bit, k, count = self.n_free
        fill(out, count, 0)
        for bit in range(1, QUBITS_PER_VARIABLE):
            for k in range(count):
                out[k] = <real>2 * out[k] + <real>bits[bit * count + k]
        for k in range(count):
            out[k] = place(out[k] * <real>(1 - 2 * bits[k]) * <real>(1.0 / FULL_SCALE),
                           self.board.low[k], self.board.high[k])

    cdef void learn(self) noexcept nogil:
        cdef index n, winner = 0, count = self.angles.shape[1]
        for n in range(self.size):
            if self.age:
                turn_bits(&self.angles[n, 0], &self.observed[n, 0], &self.best_bits[0], count,
                          precedes(self.best_before, self.marks[n]))
            winner = n if precedes(self.marks[n], self.marks[winner]) else winner
        if self.has_gained:
            memcpy(&self.best_bits[0], &self.observed[winner, 0], count * sizeof(int16_t))
