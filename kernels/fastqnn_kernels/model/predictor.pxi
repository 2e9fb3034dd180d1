# Prediction in one pass over tiles: the finite check, scaling, every member and the readout.

cdef enum Status:
    DONE, NOT_FINITE, NO_MEMORY

cdef enum:
    # Below this many samples, lanes hold the units of one sample instead of one unit of many.
    FEW_ROWS = 3
    ROWS_PER_TASK = 8 * GATHERED_ROWS

cdef struct Request:
    void* predictor
    RawRows samples
    index n_rows
    Readout readout
    real* scratch
    index scratch_size
    index stride
    bint failed[MAX_THREADS]

ctypedef int (*Entry)(void* predictor, const void* x, index n_rows, void* out) noexcept nogil


cdef const real* transpose_layers(const Stack* stack, Workspace workspace) except NULL:
    """Each layer in turn as (inputs + 1, units), with rows of whole lines."""
    cdef const Layer* layer
    cdef index l, j, a, stride, size = 0
    for l in range(stack.shape.depth + 1):
        size += (stack.shape.layers[l].inputs + 1) * round_up(stack.shape.layers[l].units, LINE)
    cdef real* columns = workspace.reals(size)
    cdef real* out = columns
    for l in range(stack.shape.depth + 1):
        layer = stack.shape.layers + l
        stride = round_up(layer.units, LINE)
        for j in range(layer.units):
            for a in range(layer.inputs + 1):
                out[a * stride + j] = stack.weights[layer.start + j * (layer.inputs + 1) + a]
        out += (layer.inputs + 1) * stride
    return columns


cdef inline void forward_one(
    const Stack* stack, const real* columns, const real* inputs, real* sums, real* hidden,
    real* outputs, bint accumulate,
) noexcept nogil:
    """`forward` for one sample, to the same bits."""
    cdef const Layer* layer
    cdef index l, stride
    cdef bint is_last
    for l in range(stack.shape.depth + 1):
        layer, is_last = stack.shape.layers + l, l == stack.shape.depth
        stride = round_up(layer.units, LINE)
        combine(outputs if is_last else sums, 1, by_rows(inputs, 0), columns, layer.inputs + 1,
                layer.units, stride, is_last and accumulate)
        if not is_last:
            activate(<UnitPerLane*>NULL, &stack.stairs, layer.first_unit,
                     round_up(layer.units, LANES), sums, hidden, NULL, NULL, 0)
            hidden[layer.units] = 1
            inputs, columns = hidden, columns + (layer.inputs + 1) * stride


@cython.final
cdef class Predictor:
    """A fixed network, laid out for prediction. Any number of threads may call it at once."""

    cdef Workspace workspace
    cdef Stack* members
    cdef const real** columns
    # Where each member's inputs start among the features.
    cdef index* first_inputs
    cdef Encoding encoding
    cdef index n_members, n_inputs, n_features, most_units, most_hidden_rows
    cdef double work_per_row
    cdef Affine scaling
    cdef Readout readout
    cdef object count_threads
    cdef size_t entries[5]

    def __init__(self, list members, const double[:, ::1] inputs, const double[:, ::1] outputs,
                 int readout, count_threads, encoder):
        """`members` are `Member`s, whose outputs add up.

        `inputs` and `outputs` hold a row of offsets and a row of scales. `readout` is the handle's.
        """
        cdef index m, a, d = inputs.shape[1], M = outputs.shape[1]
        self.workspace, self.count_threads = Workspace(), count_threads
        self.n_members, self.n_inputs, self.work_per_row = len(members), d, 32 * (d + M)
        self.members = <Stack*>self.workspace.allocate(self.n_members * sizeof(Stack))
        self.columns = <const real**>self.workspace.allocate(self.n_members * sizeof(real*))
        self.first_inputs = <index*>self.workspace.allocate(self.n_members * sizeof(index))
        self.encoding = read_encoding(encoder, d, self.workspace)
        self.n_features = self.encoding.count or d
        self.work_per_row += 32 * self.encoding.count
        for m in range(self.n_members):
            self.first_inputs[m] = members[m].first_input
            self.add_member(m, members[m].architecture, members[m].parameters, M)
        cdef double* numbers = self.workspace.doubles(2 * d + 3 * M)
        for a in range(d):
            numbers[a], numbers[d + a] = inputs[0, a], 1 / inputs[1, a]
        self.scaling = Affine(numbers, numbers + d, self.encoding.has_gaps)
        numbers += 2 * d
        memcpy(numbers, &outputs[0, 0], 2 * M * sizeof(double))
        for a in range(M):
            numbers[2 * M + a] = exp(numbers[a]) if readout == READ_EXPONENTIAL else 1
        self.readout = Readout(
            <ReadoutKind>readout, M, numbers, numbers + M, numbers + 2 * M, NULL, False
        )

    cdef int add_member(self, index m, architecture, const double[::1] parameters, index M) except -1:
        cdef Shape s = read_shape(architecture, self.workspace)
        if (parameters.shape[0], M) != (s.parameters, s.outputs) or s.depth < 1 or not (
            0 <= self.first_inputs[m] <= self.n_features - s.inputs
        ):
            raise ValueError("The arrays do not have the architecture's sizes.")
        create_stack(self.members + m, s, architecture, self.workspace)
        load_stack(self.members + m, &parameters[0], self.workspace.doubles(s.levels * s.units))
        use_one_quotient(&self.members[m].stairs)
        self.columns[m] = transpose_layers(self.members + m, self.workspace)
        self.most_units = max(self.most_units, s.units)
        self.most_hidden_rows = max(self.most_hidden_rows, hidden_rows(&s))
        self.work_per_row += s.weights + 32 * s.units * s.levels
        return 0

    def handle(self):
        """The words that fastqnn_kernels/embed.pxd describes, in an array that keeps us alive."""
        cdef cnp.npy_intp length = 5
        self.entries[:] = [
            <size_t><void*>self, <size_t><Entry>forward_doubles, <size_t><Entry>forward_floats,
            self.n_inputs, self.readout.outputs,
        ]
        words = cnp.PyArray_SimpleNewFromData(1, &length, np.dtype(np.uintp).num, self.entries)
        cnp.set_array_base(words, self)
        words.flags.writeable = False
        return words

    cdef bint predict_one(self, const Request* request, index row) noexcept nogil:
        cdef index a, m, d = self.n_inputs, units = round_up(self.most_units, LINE)
        cdef real* sums = request.scratch
        cdef real* hidden = sums + units
        cdef real* outputs = hidden + units + LINE
        cdef real* inputs = outputs + round_up(self.readout.outputs, LINE)
        cdef double* raw = <double*>(inputs + round_up(d + 1 + self.encoding.count, LINE))
        cdef real* features = inputs + d if self.encoding.count else inputs
        cdef real* after
        cdef real displaced
        for a in range(d):
            raw[a] = raw_value(&request.samples, row, a)
        if not scale_values(inputs, raw, d, self.scaling.offsets, self.scaling.reciprocals,
                            self.scaling.has_gaps, 1):
            return False
        encode(&self.encoding, inputs, 1, features, 1, 1)
        for m in range(self.n_members):
            after = features + self.first_inputs[m] + self.members[m].shape.inputs
            displaced, after[0] = after[0], 1
            forward_one(self.members + m, self.columns[m], features + self.first_inputs[m], sums,
                        hidden, outputs, m > 0)
            after[0] = displaced
        read_out(&request.readout, row, 1, outputs, 1)
        return True

    cdef bint predict_tiles(self, const Request* request, index task, index worker) noexcept nogil:
        cdef index a, m, d = self.n_inputs
        cdef index first = task * ROWS_PER_TASK, end = min(first + ROWS_PER_TASK, request.n_rows)
        cdef real* inputs = request.scratch + worker * request.scratch_size
        cdef Tile tile
        tile.stride = request.stride
        cdef real* features = inputs + d * tile.stride if self.encoding.count else inputs
        cdef real* displaced = features + (self.n_features + 1) * tile.stride
        cdef real* after
        tile.slopes = tile.jump_slopes = tile.sums = displaced + tile.stride
        tile.hidden = tile.sums + self.most_units * tile.stride
        tile.outputs = tile.hidden + self.most_hidden_rows * tile.stride
        fill(features + self.n_features * tile.stride, tile.stride, 1)
        while first < end:
            tile.count = min(GATHERED_ROWS, end - first)
            tile.width = round_up(tile.count, LANES)
            if tile.count < tile.width:
                for a in range(d):
                    fill(inputs + a * tile.stride + tile.width - LANES, LANES, 0)
            if not scale_rows(inputs, tile.stride, &request.samples, first, NULL, tile.count,
                              &self.scaling):
                return False
            encode(&self.encoding, inputs, tile.stride, features, tile.stride, tile.width)
            for m in range(self.n_members):
                # A member's row of ones stands for a while in the place of the next feature.
                tile.inputs = features + self.first_inputs[m] * tile.stride
                after = <real*>tile.inputs + self.members[m].shape.inputs * tile.stride
                copy(displaced, after, tile.width)
                fill(after, tile.width, 1)
                fill_bias_rows(&self.members[m].shape, tile.hidden, tile.stride)
                forward(<Values*>NULL, self.members + m, &tile, False, m > 0)
                copy(after, displaced, tile.width)
            read_out(&request.readout, first, tile.count, tile.outputs, tile.stride)
            first += tile.count
        return True

    cdef Status serve(self, Request* request, Threads* threads) noexcept nogil:
        cdef index i, n_tasks = (request.n_rows + ROWS_PER_TASK - 1) // ROWS_PER_TASK
        cdef bint finite = True
        threads.count = max(1, min(threads.count, n_tasks))
        request.predictor = <void*>self
        request.stride = row_stride(min(request.n_rows, GATHERED_ROWS))
        request.scratch_size = request.stride * (
            self.n_inputs + self.encoding.count + self.most_units + self.most_hidden_rows
            + self.readout.outputs + 6
        )
        cdef void* memory = malloc(threads.count * request.scratch_size * sizeof(real) + LINE_BYTES)
        if memory == NULL:
            return NO_MEMORY
        request.scratch = <real*>align(memory)
        if request.n_rows < FEW_ROWS:
            for i in range(request.n_rows):
                finite &= self.predict_one(request, i)
        else:
            memset(request.failed, 0, sizeof(request.failed))
            try_tasks(threads, predict_task, request, n_tasks, self.work_per_row * request.n_rows)
            join_threads(threads)
            for i in range(threads.count):
                finite &= not request.failed[i]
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

    def run(self, x, out, int readout, n_jobs, bint wide):
        """Predict one row or many. `wide` asks for float64 results from float32 inputs too."""
        cdef cnp.ndarray rows = x if cnp.PyArray_CheckExact(x) and is_readable(x) else as_floats(x)
        cdef int n_dimensions = cnp.PyArray_NDIM(rows)
        cdef index width = self.n_inputs
        if not 1 <= n_dimensions <= 2 or cnp.PyArray_DIM(rows, n_dimensions - 1) != width:
            raise ValueError(
                f"The network takes {width} inputs, as shape ({width},) or (rows, {width}); "
                f"got shape {np.shape(rows)}."
            )
        cdef cnp.ndarray result = self.result_for(rows, out, <ReadoutKind>readout, wide)
        cdef Request request
        cdef Status status
        request.n_rows = cnp.PyArray_DIM(rows, 0) if n_dimensions == 2 else 1
        if request.n_rows > 1 and out is not None and np.may_share_memory(rows, out):
            rows = rows.copy()
        request.samples = read_rows(rows)
        request.readout = self.readout
        request.readout.kind = <ReadoutKind>readout
        request.readout.out = <char*>cnp.PyArray_DATA(result)
        request.readout.single = cnp.PyArray_TYPE(result) == cnp.NPY_FLOAT
        cdef double work = self.work_per_row * request.n_rows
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
    return x if is_readable(x) else x.astype(np.float64)


cdef void predict_task(void* context, index task, index worker) noexcept nogil:
    cdef Request* request = <Request*>context
    if not (<Predictor>request.predictor).predict_tiles(request, task, worker):
        request.failed[worker] = True


cdef int forward_packed(
    void* predictor, const void* x, index n_rows, void* out, index item_size
) noexcept nogil:
    cdef index width = (<Predictor>predictor).n_inputs
    cdef Request request
    cdef Threads threads
    request.samples = RawRows(<char*>x, width * item_size, item_size, width, item_size == 4)
    request.n_rows, request.readout = max(n_rows, 0), (<Predictor>predictor).readout
    request.readout.out, request.readout.single = <char*>out, item_size == 4
    open_threads(&threads, 1)
    threads.interruptible = False
    return (<Predictor>predictor).serve(&request, &threads)


cdef int forward_doubles(void* predictor, const void* x, index n_rows, void* out) noexcept nogil:
    return forward_packed(predictor, x, n_rows, out, sizeof(double))


cdef int forward_floats(void* predictor, const void* x, index n_rows, void* out) noexcept nogil:
    return forward_packed(predictor, x, n_rows, out, sizeof(float))
