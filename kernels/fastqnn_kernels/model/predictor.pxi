# Prediction in one pass over tiles: the finite check, scaling, every member and the readout.

cdef enum Status:
    DONE, NOT_FINITE, NO_MEMORY

cdef enum:
    # Below this many samples, lanes hold the units of one sample instead of one unit of many.
    FEW_ROWS = 3
    ROWS_PER_TASK = 8 * GATHERED_ROWS
    HANDLE_WORDS = 7

cdef struct Request:
    const Committee* committee
    RawRows samples
    index n_rows
    Readout readout
    bint wants_gradients
    real* scratch
    index scratch_size
    index tile_rows
    index stride
    bint failed[MAX_THREADS]

ctypedef int (*Entry)(void* predictor, const void* x, index n_rows, void* out) noexcept nogil


cdef void predict_task(void* context, index task, index worker) noexcept nogil:
    cdef Request* r = <Request*>context
    cdef index count, first = task * ROWS_PER_TASK, end = min(first + ROWS_PER_TASK, r.n_rows)
    cdef real* scratch = r.scratch + worker * r.scratch_size
    while first < end:
        count = min(r.tile_rows, end - first)
        r.failed[worker] |= not (differentiate_tile if r.wants_gradients else predict_tile)(
            r.committee, &r.samples, first, count, &r.readout, scratch, r.stride
        )
        first += count


@cython.final
cdef class Predictor:
    """A fixed network, laid out for prediction. Any number of threads may call it at once."""

    cdef Workspace workspace
    cdef Committee committee
    cdef double work_per_row
    cdef Readout readout
    cdef object count_threads, narrow_words
    cdef size_t words[HANDLE_WORDS]
    # The handle that float32 rows go to, or NULL.
    cdef const size_t* narrow

    def __init__(self, list members, encoder, lookup, const double[:, ::1] inputs,
                 const double[:, ::1] outputs, int readout, count_threads):
        """`members` are `Member`s, whose outputs add up.

        `inputs` and `outputs` hold a row of offsets and a row of scales. `readout` is the handle's.
        """
        cdef index a, M = outputs.shape[1]
        cdef Committee* c = &self.committee
        self.workspace, self.count_threads = Workspace(), count_threads
        c[0] = read_committee(members, inputs, M, encoder, lookup, self.workspace)
        self.work_per_row = 32 * (c.n_inputs + M + c.encoding.count)
        self.work_per_row += 4 * c.lookups.count * c.lookups.units
        for a in range(c.n_members):
            self.work_per_row += c.members[a].stack.shape.weights
            self.work_per_row += 32 * c.members[a].stack.shape.units * c.members[a].stack.shape.levels
        cdef double* numbers = self.workspace.doubles(3 * M)
        memcpy(numbers, &outputs[0, 0], 2 * M * sizeof(double))
        for a in range(M):
            numbers[2 * M + a] = exp(numbers[a]) if readout == READ_EXPONENTIAL else 1
        self.readout = Readout(
            <ReadoutKind>readout, M, numbers, numbers + M, numbers + 2 * M, NULL, False
        )

    def handle(self, narrow=None):
        """The words that fastqnn_kernels/embed.pxd describes, in an array that keeps us alive.

        `narrow` is the handle of another predictor, for float32 rows.
        """
        cdef cnp.npy_intp length = HANDLE_WORDS
        if narrow is not None and self.narrow == NULL:
            self.narrow_words, self.narrow = narrow, <size_t*>cnp.PyArray_DATA(narrow)
        self.words[:] = [
            <size_t><void*>self, <size_t><Entry>forward_doubles, <size_t><Entry>forward_floats,
            self.committee.n_inputs, self.readout.outputs,
            <size_t><Entry>differentiate_doubles, <size_t><Entry>differentiate_floats,
        ]
        words = cnp.PyArray_SimpleNewFromData(1, &length, np.dtype(np.uintp).num, self.words)
        cnp.set_array_base(words, self)
        words.flags.writeable = False
        return words

    cdef inline double work(self, const Request* request) noexcept nogil:
        return self.work_per_row * request.n_rows * (1 + request.wants_gradients * self.readout.outputs)

    cdef Status serve(self, Request* r, Threads* threads) noexcept nogil:
        cdef index i, n_tasks = (r.n_rows + ROWS_PER_TASK - 1) // ROWS_PER_TASK
        cdef bint finite = True
        threads.count = max(1, min(threads.count, n_tasks))
        r.committee = &self.committee
        r.tile_rows = min(r.n_rows, GRADIENT_ROWS if r.wants_gradients else GATHERED_ROWS)
        # With nothing between the units' rows, one call activates a whole layer.
        r.stride = LANES if r.wants_gradients and r.n_rows <= LANES else row_stride(r.tile_rows)
        r.scratch_size = r.stride * (
            gradient_rows(r.committee) if r.wants_gradients else output_rows(r.committee)
        )
        cdef void* memory = malloc(threads.count * r.scratch_size * sizeof(real) + LINE_BYTES)
        if memory == NULL:
            return NO_MEMORY
        r.scratch = <real*>align(memory)
        if r.n_rows < FEW_ROWS and not r.wants_gradients:
            for i in range(r.n_rows):
                finite &= predict_one(r.committee, &r.samples, i, &r.readout, r.scratch)
        else:
            memset(r.failed, 0, sizeof(r.failed))
            try_tasks(threads, predict_task, r, n_tasks, self.work(r))
            join_threads(threads)
            for i in range(threads.count):
                finite &= not r.failed[i]
        free(memory)
        return DONE if finite else NOT_FINITE

    cdef cnp.ndarray result_for(self, cnp.ndarray x, out, ReadoutKind readout, bint wide):
        cdef int n_dimensions = cnp.PyArray_NDIM(x), kind = cnp.NPY_DOUBLE
        cdef cnp.npy_intp shape[2]
        shape[0] = cnp.PyArray_DIM(x, 0)
        shape[n_dimensions - 1] = self.readout.outputs
        if readout == READ_BEST:
            return cnp.PyArray_EMPTY(n_dimensions - 1, shape, cnp.NPY_INTP, 0)
        if out is None:
            if sizeof(real) == 4 and cnp.PyArray_TYPE(x) == cnp.NPY_FLOAT and not wide:
                kind = cnp.NPY_FLOAT
            return cnp.PyArray_EMPTY(n_dimensions, shape, kind, 0)
        if not (
            cnp.PyArray_Check(out) and is_readable(out) and cnp.PyArray_ISCARRAY(out)
            and cnp.PyArray_NDIM(out) == n_dimensions
            and cnp.PyArray_CompareLists(cnp.PyArray_DIMS(out), shape, n_dimensions)
        ):
            raise ValueError(
                "out must be a writable, C-contiguous float32 or float64 array of shape "
                f"{tuple(shape)[:n_dimensions]}."
            )
        return out

    def run(self, x, out, int readout, n_jobs, bint wide, bint wants_gradients=False):
        """Predict one row or many. `wide` asks for float64 results from float32 inputs too."""
        cdef cnp.ndarray rows = x if cnp.PyArray_CheckExact(x) and is_readable(x) else as_floats(x)
        cdef int n_dimensions = cnp.PyArray_NDIM(rows)
        cdef index width = self.committee.n_inputs
        if not 1 <= n_dimensions <= 2 or cnp.PyArray_DIM(rows, n_dimensions - 1) != width:
            raise ValueError(
                f"The network takes {width} inputs, as shape ({width},) or (rows, {width}); "
                f"got shape {np.shape(rows)}."
            )
        cdef cnp.ndarray result = (
            np.empty((*np.shape(rows)[:n_dimensions - 1], self.readout.outputs, width))
            if wants_gradients else self.result_for(rows, out, <ReadoutKind>readout, wide)
        )
        cdef Request request
        cdef Status status
        request.n_rows = cnp.PyArray_DIM(rows, 0) if n_dimensions == 2 else 1
        if request.n_rows > 1 and out is not None and np.may_share_memory(rows, out):
            rows = rows.copy()
        request.samples = read_rows(rows)
        request.readout, request.wants_gradients = self.readout, wants_gradients
        request.readout.kind = <ReadoutKind>readout
        request.readout.out = <char*>cnp.PyArray_DATA(result)
        request.readout.single = cnp.PyArray_TYPE(result) == cnp.NPY_FLOAT
        cdef double work = self.work(&request)
        cdef Threads threads
        open_threads(&threads, self.count_threads(n_jobs) if work >= 4 * STARTING_WORK else 1)
        if work < SHARED_WORK:
            # Handing the GIL over would take longer than the job.
            status = self.serve(&request, &threads)
        else:
            with nogil:
                status = self.serve(&request, &threads)
        if threads.interruption != NULL:
            raise_interruption(&threads)
        if status == NO_MEMORY:
            raise MemoryError("There is not enough memory for the network's working space.")
        if status == NOT_FINITE:
            found = "infinity" if np.isinf(rows).any() else "NaN"
            raise ValueError(f"Input X contains {found}; a network needs finite numbers.")
        return result


cdef cnp.ndarray as_floats(x):
    if np.ma.is_masked(x):
        raise ValueError("Input X has masked values; a network needs finite numbers.")
    x = np.asarray(x)
    if x.dtype.kind == "c":
        raise ValueError("Input X is complex; a network needs real numbers.")
    return x if is_readable(x) else x.astype("f" if x.dtype.char == "f" else "d")


cdef int serve_packed(
    void* predictor, const void* x, index n_rows, void* out, index item_size, bint wants_gradients
) noexcept nogil:
    cdef index width = (<Predictor>predictor).committee.n_inputs
    cdef const size_t* narrow = (<Predictor>predictor).narrow
    if item_size == 4 and narrow != NULL:
        return (<Entry>narrow[6 if wants_gradients else 2])(<void*>narrow[0], x, n_rows, out)
    cdef Request request
    cdef Threads threads
    request.samples = RawRows(<char*>x, width * item_size, item_size, width, item_size == 4)
    request.n_rows, request.readout = max(n_rows, 0), (<Predictor>predictor).readout
    request.readout.out, request.readout.single = <char*>out, item_size == 4
    request.wants_gradients = wants_gradients
    open_threads(&threads, 1)
    threads.interruptible = False
    return (<Predictor>predictor).serve(&request, &threads)


cdef int forward_doubles(void* predictor, const void* x, index n, void* out) noexcept nogil:
    return serve_packed(predictor, x, n, out, sizeof(double), False)


cdef int forward_floats(void* predictor, const void* x, index n, void* out) noexcept nogil:
    return serve_packed(predictor, x, n, out, sizeof(float), False)


cdef int differentiate_doubles(void* predictor, const void* x, index n, void* out) noexcept nogil:
    return serve_packed(predictor, x, n, out, sizeof(double), True)


cdef int differentiate_floats(void* predictor, const void* x, index n, void* out) noexcept nogil:
    return serve_packed(predictor, x, n, out, sizeof(float), True)
