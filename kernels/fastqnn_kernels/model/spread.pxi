# The deviation of a new observation. spread.py has the formula.

cdef struct SpreadRequest:
    void* spread
    RawRows samples
    RawRows means
    index n_rows
    Readout readout
    real* scratch
    index scratch_size


@cython.final
cdef class SpreadPredictor(Workspace):
    cdef Affine of_inputs, of_means
    cdef Encoding encoding
    cdef const index[::1] outputs
    cdef const unsigned char[::1] is_bounded
    # For each centre c: -2 c, then c . c.
    cdef real* centres
    cdef index n_inputs, n_outputs, n_centres
    cdef real radius, bend, farthest
    cdef double* units
    cdef object count_threads

    def __init__(self, spread, double bend, double farthest, count_threads):
        cdef index a, d = len(spread.is_bounded), M = len(spread.units)
        self.n_inputs, self.n_outputs, self.n_centres = d, M, len(spread.centres)
        self.encoding = read_encoding(spread.encoder, d + M, self)
        self.of_inputs = read_affine(np.array([spread.lows, spread.ranges]), self.encoding.has_gaps, self)
        self.of_means = Affine(self.of_inputs.offsets + d, self.of_inputs.reciprocals + d, NULL)
        self.outputs, self.is_bounded = spread.outputs.astype(np.intp), spread.is_bounded.view("u1")
        self.radius, self.bend, self.farthest = spread.radius, <real>bend, <real>farthest
        self.count_threads = count_threads
        cdef const double[::1] numbers = np.concatenate(
            [np.c_[-2 * spread.centres, (spread.centres**2).sum(axis=1)], spread.units], axis=None
        )
        self.centres, self.units = self.reals(numbers.shape[0]), self.doubles(2 * M)
        narrow(self.centres, &numbers[0], self.n_centres * (d + 1))
        for a in range(M):
            self.units[a] = numbers[self.n_centres * (d + 1) + a]

    cdef void measure_distance(
        self, real* v, real* distances, unaliased out, index count, index stride
    ) noexcept nogil:
        """How far each sample lies outside the data. `v` is spoilt, with the row after the inputs."""
        cdef real squares[GATHERED_ROWS]
        cdef real nearest[GATHERED_ROWS]
        cdef real p, half = 0.5, limit = self.farthest
        cdef real* row
        cdef index a, k, d = self.n_inputs, width = round_up(count, LANES)
        fill(out, count, half)
        fill(squares, count, 0)
        for a in range(d):
            row = v + a * stride
            fill(row + count * self.is_bounded[a], width - count * self.is_bounded[a], 0)
            for k in range(count * self.is_bounded[a]):
                p = clamp(row[k] - half, limit + half)
                row[k] = p = p if row[k] == row[k] else 0
                out[k] = at_least(magnitude(p), out[k])
                squares[k] += p * p
        fill(v + d * stride, width, 1)
        combine(distances, self.n_centres, by_rows(self.centres, d + 1), v, d + 1, width, stride, False)
        for k in range(count):
            nearest[k] = INFINITY if self.n_centres else -squares[k]
        for a in range(self.n_centres):
            for k in range(count):
                nearest[k] = at_most(distances[a * stride + k], nearest[k])
        for k in range(count):
            p = <real>sqrt(at_least(nearest[k] + squares[k], 0)) - self.radius
            out[k] = at_most(at_least(out[k] - half, p), limit)

    cdef void fill_tile(self, const SpreadRequest* r, index first, index count, real* v) noexcept nogil:
        cdef index f, k, M = self.n_outputs, stride = row_stride(min(r.n_rows, GATHERED_ROWS))
        cdef real* features = v + (self.n_inputs + M) * stride
        cdef real* sums = features + (self.encoding.count + self.n_centres) * stride
        cdef real e[GATHERED_ROWS]
        cdef real bend = self.bend, limit = EXPONENT_LIMIT
        scale_rows(v, stride, &r.samples, first, NULL, count, &self.of_inputs)
        scale_rows(v + self.n_inputs * stride, stride, &r.means, first, NULL, count, &self.of_means)
        encode(&self.encoding, v, stride, features, stride, count)
        fill(sums, M * stride, 0)
        for f in range(self.encoding.count):
            add_scaled(sums + self.outputs[f] * stride, features + f * stride, 1, count)
        self.measure_distance(v, features, e, count, stride)
        for k in range(count):
            e[k] = 2 * e[k] * e[k] / (e[k] + bend)
        for f in range(M):
            for k in range(count):
                sums[f * stride + k] = exponential(sums[f * stride + k], limit) + e[k]
        read_out(&r.readout, first, count, sums, stride)

    def run(self, cnp.ndarray inputs, cnp.ndarray means, n_jobs):
        """(K, M), for inputs that a `Predictor` has taken, and its outputs."""
        cdef SpreadRequest r
        cdef Threads threads
        cdef index M = self.n_outputs
        inputs = inputs if is_readable(inputs) else as_floats(inputs)
        r.spread, r.samples, r.means = <void*>self, read_matrix(inputs), read_matrix(means)
        r.n_rows = len(inputs)
        if (r.samples.columns, r.means.columns, len(means)) != (self.n_inputs, M, r.n_rows):
            raise ValueError("The inputs and means do not have the spread's sizes.")
        cdef cnp.ndarray result = np.empty((r.n_rows, M))
        r.readout = Readout(READ_OUTPUTS, M, self.units + M, self.units, NULL,
                            <char*>cnp.PyArray_DATA(result), False)
        cdef index n_rows = self.n_inputs + 2 * M + self.encoding.count + self.n_centres
        cdef double work = 64.0 * n_rows * r.n_rows
        open_threads(&threads, self.count_threads(n_jobs) if work >= 4 * STARTING_WORK else 1)
        r.scratch_size = n_rows * row_stride(min(r.n_rows, GATHERED_ROWS))
        cdef Workspace workspace = Workspace()
        r.scratch = workspace.reals(threads.count * r.scratch_size)
        with nogil:
            try:
                run_tasks(&threads, spread_task, &r, (r.n_rows - 1) // ROWS_PER_TASK + 1, work)
            finally:
                join_threads(&threads)
        return result


cdef void spread_task(void* context, index task, index worker) noexcept nogil:
    cdef SpreadRequest* r = <SpreadRequest*>context
    cdef index first = task * ROWS_PER_TASK, end = min(first + ROWS_PER_TASK, r.n_rows)
    while first < end:
        (<SpreadPredictor>r.spread).fill_tile(r, first, min(GATHERED_ROWS, end - first),
                                              r.scratch + worker * r.scratch_size)
        first += GATHERED_ROWS
