# The Bloch quantum genetic algorithm of Li, Cheng and Zeng (2009). A qubit is its two angles, so it
# cannot leave the sphere.


cdef inline void fold_angles(real phi, real theta, real* phi_out, real* theta_out) noexcept nogil:
    """The same point with 0 <= theta <= pi and 0 <= phi < 2 pi."""
    cdef real half_turn = <real>M_PI, turn = <real>(2 * M_PI)
    phi += half_turn if (theta < 0) | (theta > half_turn) else <real>0
    theta_out[0] = turn - theta if theta > half_turn else magnitude(theta)
    phi -= turn * nearest_whole(phi * <real>(0.5 / M_PI))
    phi_out[0] = phi + turn if phi < 0 else phi


cdef void turn_qubits(
    unaliased phi, unaliased theta, const real* best_phi, const real* best_theta, int count,
    real step, uint64_t key,
) noexcept nogil:
    """Turn both angles of every qubit by `step` towards the best chromosome's qubit."""
    cdef real gap, poles, around, down, half_turn = <real>M_PI
    cdef uint32_t bits
    cdef int k
    for k in range(count):
        bits = random_bits(key, k)
        # x0 y - x y0 is sin(theta0) sin(theta) sin(phi - phi0), and z falls as theta grows.
        gap = best_phi[k] - phi[k]
        gap -= <real>(2 * M_PI) * nearest_whole(gap * <real>(0.5 / M_PI))
        poles = theta[k] * best_theta[k] * (half_turn - theta[k]) * (half_turn - best_theta[k])
        around, down = gap * (half_turn - magnitude(gap)) * poles, best_theta[k] - theta[k]
        around = <real>~<int32_t>bits if around == 0 else around
        down = <real>~<int32_t>(bits << 16) if down == 0 else down
        fold_angles(phi[k] + (step if around >= 0 else -step),
                    theta[k] + (step if down >= 0 else -step), &phi[k], &theta[k])


def rotate(real[:, ::1] phi, real[:, ::1] theta, const real[:, ::1] best, double step, uint64_t seed):
    cdef index n
    for n in range(phi.shape[0]):
        turn_qubits(&phi[n, 0], &theta[n, 0], &best[0, 0], &best[1, 0], phi.shape[1], <real>step,
                    next_key(&seed))


cdef void read_chains(
    const real* phi, const real* theta, index count, unaliased x, unaliased y, unaliased z
) noexcept nogil:
    cdef real sin_phi, cos_phi, sin_theta
    cdef index k
    for k in range(count):
        sine_and_cosine(phi[k], &sin_phi, &cos_phi)
        sine_and_cosine(theta[k], &sin_theta, &z[k])
        x[k], y[k] = cos_phi * sin_theta, sin_phi * sin_theta


cdef class Chains(Rule):
    """One generation of qubits drawn at random: all the x chains, then the y and the z."""

    #: (2, chromosomes, width): phi, then theta.
    cdef readonly real[:, :, ::1] angles
    cdef real* heights
    cdef index n_chromosomes, width

    def __init__(self, Scoreboard board, index n_chromosomes):
        Rule.__init__(self, board, 3 * n_chromosomes)
        self.n_chromosomes, self.width = n_chromosomes, round_up(max(board.n_free, 1), 16)
        self.angles = <real[:2, :n_chromosomes, :self.width]>self.reals(2 * n_chromosomes * self.width)
        self.heights = self.reals(self.size * self.width)
        cdef index a, k
        cdef uint64_t key
        for a in range(2):
            key = next_key(&board.stream)
            for k in range(n_chromosomes * self.width):
                (&self.angles[a, 0, 0])[k] = <real>((2 - a) * M_PI * 2.0 ** -32 * random_bits(key, k))
        if board.has_start:
            angles = np.asarray(self.angles)[:, 0, : board.n_free]
            angles[0], angles[1] = np.arccos(board.heights(np.asarray(board.start))), np.pi / 2

    cdef index propose(self) noexcept nogil:
        cdef index count = self.n_chromosomes * self.width
        read_chains(&self.angles[0, 0, 0], &self.angles[1, 0, 0], count, self.heights,
                    self.heights + count, self.heights + 2 * count)
        return self.size

    cdef void write(self, index n, unaliased out) noexcept nogil:
        cdef const real* heights = self.heights + n * self.width
        cdef index k
        for k in range(self.n_free):
            out[k] = place(heights[k], self.board.low[k], self.board.high[k])

    cdef void learn(self) noexcept nogil:
        self.is_spent = True


@cython.final
cdef class FixedStep(Chains):
    cdef real* best
    cdef double step, mutation

    def __init__(self, Scoreboard board, index n_chromosomes, double step, double mutation):
        Chains.__init__(self, board, n_chromosomes)
        self.best, self.step, self.mutation = self.reals(2 * self.width), step, mutation

    cdef void mutate(self, unaliased phi, unaliased theta, uint64_t key) noexcept nogil:
        cdef index k
        for k in range(self.n_free):
            if random_bits(key, k) < self.mutation * 2.0 ** 32:
                fold_angles(<real>(M_PI / 2) - phi[k], <real>(M_PI / 2) - theta[k], &phi[k], &theta[k])

    cdef index propose(self) noexcept nogil:
        cdef index n, count = self.n_chromosomes if self.age else 0
        for n in range(count):
            turn_qubits(&self.angles[0, n, 0], &self.angles[1, n, 0], self.best, self.best + self.width,
                        self.width, <real>self.step, next_key(&self.board.stream))
        for n in range(count if self.mutation else 0):
            self.mutate(&self.angles[0, n, 0], &self.angles[1, n, 0], next_key(&self.board.stream))
        return Chains.propose(self)

    cdef void learn(self) noexcept nogil:
        cdef index a, n, chain, leader = 0
        cdef Mark lowest = self.marks[0]
        for n in range(self.n_chromosomes):
            for chain in range(3):
                if precedes(self.marks[chain * self.n_chromosomes + n], lowest):
                    leader, lowest = n, self.marks[chain * self.n_chromosomes + n]
        for a in range(2 if self.has_gained else 0):
            copy(self.best + a * self.width, &self.angles[a, leader, 0], self.width)
