# The evaluator for rows that are elsewhere. Each pass becomes a request, which a `TileEvaluator`
# answers for each chunk of rows; only the sums of the answers come back.

def answer_request(TileEvaluator evaluator not None, tuple request):
    """The largest miss, then the sums. `evaluator` has no penalty."""
    cdef Shape* s = &evaluator.shape
    cdef const double[::1] parameters, scales
    cdef const real[::1] direction
    cdef int job, extent
    cdef bint with_variance
    cdef index n, n_sums
    reader, job, n_sums, with_variance, extent, parameters, direction, scales, n_rows = request
    evaluator.check_length(parameters)
    # A reader lays out its sums by the size of the whole problem.
    evaluator.n_rows = n_rows
    for n in range(scales.shape[0]):
        evaluator.loss.scales[n] = scales[n]
    load_stack(&evaluator.point, &parameters[0], evaluator.start_jumps)
    evaluator.load_trial(&parameters[0])
    copy(evaluator.direction, &direction[0], direction.shape[0])
    cdef Reader own
    if reader is not None:
        own = globals()[reader](evaluator)
        with evaluator, nogil:
            evaluator.show_blocks(own, evaluator.pass_work())
        return np.concatenate([[0], *own.sums()])
    result = np.zeros(1 + n_sums)
    cdef double[::1] out = result
    with evaluator, nogil:
        evaluator.sweep(<Job>job, &out[1], n_sums, with_variance, <Extent>extent)
        for n in range(evaluator.threads.count):
            out[0] = max(out[0], evaluator.largest[n])
    return result


@cython.final
cdef class ChunkEvaluator(TileEvaluator):
    cdef object total
    cdef double[::1] at_point, at_trial

    def __init__(self, architecture, goal, index n_rows, double total_weight, total, index n_threads):
        """`total(request)` gives the largest first entry of the answers, and the sums of the rest."""
        tile = np.ones((1, architecture.n_inputs + 2, LINE), REAL)
        TileEvaluator.__init__(self, architecture, goal, tile, np.array([[0, 1, 0, 0]], np.intp), n_threads, 0)
        self.miss_factor /= total_weight if goal.measure == "mean" else 1
        self.n_rows, self.total_weight, self.chosen_weight = n_rows, total_weight, total_weight
        self.total = total
        self.at_point, self.at_trial = np.zeros((2, self.n_parameters))

    cdef ask(self, reader, Job job, index n_sums, bint with_variance, Extent extent):
        cdef index n = self.n_parameters + self.loss.has_classes * self.shape.outputs * self.shape.units
        cdef bint is_at_point = job == GRADIENT_SUMS or job == CURVATURE_PRODUCT
        cdef real[::1] direction = np.empty(n, REAL)
        copy(&direction[0], self.direction, n)
        return self.total((
            reader, <int>job, n_sums, with_variance, <int>extent,
            np.array(self.at_point if is_at_point else self.at_trial), np.asarray(direction),
            np.array(self.loss.scales) if self.loss.adapts else np.empty(0), self.n_rows,
        ))

    cdef int receive(self, Job job, double* out, index n_sums, bint with_variance, Extent extent) except -1 with gil:
        cdef double[::1] answer = self.ask(None, job, n_sums, with_variance, extent)
        self.largest[0] = answer[0]
        memcpy(out, &answer[1], n_sums * sizeof(double))
        return 0

    cdef int sweep(
        self, Job job, double* out, index n_sums, bint with_variance=False, Extent extent=JUMPS
    ) except -1 nogil:
        return self.receive(job, out, n_sums, with_variance, extent)

    cdef void load_trial(self, const double* parameters) noexcept nogil:
        memcpy(&self.at_trial[0], parameters, self.n_parameters * sizeof(double))

    cdef int linearise(self, const double* parameters, double* gradient_out) except -1 nogil:
        memcpy(&self.at_point[0], parameters, self.n_parameters * sizeof(double))
        return TileEvaluator.linearise(self, parameters, gradient_out)

    cdef int show_blocks(self, Reader reader, double work) except -1 nogil:
        with gil:
            tables, start = reader.sums(), 1
            answer = self.ask(type(reader).__name__, GRADIENT_SUMS, 0, False, JUMPS)
            for table in tables:
                table += answer[start : start + len(table)]
                start += len(table)
        return 0
