# Prediction in one pass over tiles: the finite check, scaling, both layers and the readout.

cdef enum Readout:
    OUTPUTS, SOFTMAX, SHARES, BEST

cdef enum Status:
    DONE, NOT_FINITE, NO_MEMORY

cdef enum:
    # Below this many samples, lanes hold the units of one sample instead of one unit of many.
    FEW_ROWS = 3
    ROWS_PER_TASK = 8 * GATHERED_ROWS

cdef struct Request:
    void* predictor
    Samples samples
    index n_rows
    Readout readout
    char* out
    bint single_out
    real* scratch
    index scratch_size
    index stride
    bint failed[MAX_THREADS]

ctypedef int (*Entry)(void* predictor, const void* x, index n_rows, void* out) noexcept nogil


@cython.final
cdef class Predictor:
    """A fixed network, laid out for prediction. Any number of threads may call it at once."""

    cdef Workspace workspace
    cdef Layers layers
    cdef Scaling scaling
    cdef double* output_offsets
    cdef double* output_scales
    cdef real* hidden_columns
    cdef real* output_columns
    cdef index output_stride
    cdef object count_threads
    cdef size_t entries[5]

    def __init__(self, architecture, const double[::1] parameters, const double[:, ::1] inputs,
                 const double[:, ::1] outputs, count_threads):
        """`inputs` and `outputs` hold a row of offsets and a row of scales."""
        self.workspace = Workspace()
        self.count_threads = count_threads
        create_layers(&self.layers, architecture, self.workspace)
        cdef Shape s = self.layers.shape
        if (parameters.shape[0], inputs.shape[1], outputs.shape[1]) != (
            s.parameters, s.inputs, s.outputs
        ):
            raise ValueError("The arrays do not have the architecture's sizes.")
        load_layers(&self.layers, &parameters[0], self.workspace.doubles(s.levels * s.hidden))
        cdef double* scales = self.workspace.doubles(2 * s.inputs + 2 * s.outputs)
        cdef index a, i, j
        for a in range(s.inputs):
            scales[a], scales[s.inputs + a] = inputs[0, a], 1 / inputs[1, a]
        self.scaling = Scaling(scales, scales + s.inputs)
        self.output_offsets = scales + 2 * s.inputs
        self.output_scales = self.output_offsets + s.outputs
        memcpy(self.output_offsets, &outputs[0, 0], 2 * s.outputs * sizeof(double))

        self.output_stride = round_up(s.outputs, LINE)
        self.hidden_columns = self.workspace.reals((s.inputs + 1) * self.layers.level_stride)
        self.output_columns = self.workspace.reals((s.hidden + 1) * self.output_stride)
        for j in range(s.hidden):
            for a in range(s.inputs + 1):
                self.hidden_columns[a * self.layers.level_stride + j] = (
                    self.layers.weights[s.hidden_at + j * (s.inputs + 1) + a]
                )
        for i in range(s.outputs):
            for j in range(s.hidden + 1):
                self.output_columns[j * self.output_stride + i] = (
                    self.layers.weights[i * (s.hidden + 1) + j]
                )

    def handle(self):
        """The words that fastqnn_kernels/embed.pxd describes, in an array that keeps us alive."""
        cdef cnp.npy_intp length = 5
        self.entries[:] = [
            <size_t><void*>self, <size_t><Entry>forward_doubles, <size_t><Entry>forward_floats,
            self.layers.shape.inputs, self.layers.shape.outputs,
        ]
        words = cnp.PyArray_SimpleNewFromData(1, &length, np.dtype(np.uintp).num, self.entries)
        cnp.set_array_base(words, self)
        words.flags.writeable = False
        return words

    cdef void read_out(
        self, const Request* request, index first, index count, real* outputs, index stride
    ) noexcept nogil:
        cdef index i, k, M = self.layers.shape.outputs
        cdef real top[GATHERED_ROWS]
        cdef real other[GATHERED_ROWS]
        cdef double totals[GATHERED_ROWS]
        cdef real* row
        if request.readout == BEST:
            for k in range(count):
                top[k], other[k] = outputs[k], 0
            for i in range(1, M):
                row = outputs + i * stride
                for k in range(count):
                    other[k] = <real>i if row[k] > top[k] else other[k]
                    top[k] = at_least(row[k], top[k])
            for k in range(count):
                (<index*>request.out)[first + k] = <int>other[k]
            return
        if request.readout == SOFTMAX:
            softmax(outputs, M, count, stride, top, other)
        if request.readout != OUTPUTS:
            # Summed again in float64, so that float32 probabilities still add up to 1.
            clear(totals, count)
            for i in range(M):
                row = outputs + i * stride
                for k in range(count):
                    if request.readout == SHARES:
                        row[k] = at_least(row[k], <real>1e-9)
                    totals[k] += row[k]
            for k in range(count):
                totals[k] = 1 / totals[k]
        if request.single_out:
            self.write(<float*>request.out + first * M, request, count, outputs, stride, totals)
        else:
            self.write(<double*>request.out + first * M, request, count, outputs, stride, totals)

    cdef inline void write(
        self, cython.floating* out, const Request* request, index count, const real* outputs,
        index stride, const double* reciprocals,
    ) noexcept nogil:
        cdef index i, k, n, first = 0, M = self.layers.shape.outputs
        cdef char memory[GATHERED_VALUES * 8 + LINE_BYTES]
        cdef cython.floating* room = out if count == 1 else <cython.floating*>align(memory)
        cdef cython.floating* column
        cdef double scale, offset
        while first < M:
            n = M if count == 1 else columns_at_once(M - first)
            for i in range(first, first + n):
                fetch_ahead(<char*>(out + (M + i) * count), count * sizeof(out[0]))
                column = room + (i - first) * count
                scale, offset = self.output_scales[i], self.output_offsets[i]
                if request.readout == OUTPUTS and scale == 1 and offset == 0:
                    for k in range(count):
                        column[k] = <cython.floating>outputs[i * stride + k]
                elif request.readout == OUTPUTS:
                    for k in range(count):
                        column[k] = <cython.floating>(outputs[i * stride + k] * scale + offset)
                else:
                    for k in range(count):
                        column[k] = <cython.floating>(outputs[i * stride + k] * reciprocals[k])
            if count > 1:
                scatter_columns(n, room, out + first, M, count)
            first += n

    cdef bint predict_one(self, const Request* request, index row) noexcept nogil:
        cdef Shape* s = &self.layers.shape
        cdef const Samples* samples = &request.samples
        cdef index a, units = self.layers.level_stride
        cdef real* sums = request.scratch
        cdef real* hidden = sums + units
        cdef real* outputs = hidden + units + LINE
        cdef real* inputs = outputs + self.output_stride
        cdef double* raw = <double*>(inputs + round_up(s.inputs + 1, LINE))
        for a in range(s.inputs):
            raw[a] = sample_value(samples, row, a)
        if not scale_values(inputs, raw, s.inputs, self.scaling.offsets,
                            self.scaling.reciprocals, 1):
            return False
        inputs[s.inputs] = 1
        combine(sums, 1, by_rows(inputs, 0), self.hidden_columns, s.inputs + 1, s.hidden, units,
                False)
        activate(<UnitPerLane*>NULL, &self.layers, 0, round_up(s.hidden, LANES), sums, hidden,
                 NULL, NULL, 0)
        hidden[s.hidden] = 1
        combine(outputs, 1, by_rows(hidden, 0), self.output_columns, s.hidden + 1, s.outputs,
                self.output_stride, False)
        self.read_out(request, row, 1, outputs, 1)
        return True

    cdef bint predict_tiles(self, const Request* request, index task, index worker) noexcept nogil:
        cdef Shape* s = &self.layers.shape
        cdef index a, first = task * ROWS_PER_TASK, end = min(first + ROWS_PER_TASK, request.n_rows)
        cdef real* inputs = request.scratch + worker * request.scratch_size
        cdef Tile tile
        tile.stride, tile.inputs = request.stride, inputs
        tile.slopes = tile.jump_slopes = tile.sums = inputs + (s.inputs + 1) * tile.stride
        tile.hidden = tile.sums + s.hidden * tile.stride
        tile.outputs = tile.hidden + (s.hidden + 1) * tile.stride
        fill(inputs + s.inputs * tile.stride, tile.stride, 1)
        fill(tile.hidden + s.hidden * tile.stride, tile.stride, 1)
        while first < end:
            tile.count = min(GATHERED_ROWS, end - first)
            tile.width = round_up(tile.count, LANES)
            if tile.count < tile.width:
                for a in range(s.inputs):
                    fill(inputs + a * tile.stride + tile.width - LANES, LANES, 0)
            if not scale_rows(inputs, tile.stride, &request.samples, first, NULL, tile.count,
                              &self.scaling):
                return False
            forward(<Values*>NULL, &self.layers, &tile)
            self.read_out(request, first, tile.count, tile.outputs, tile.stride)
            first += tile.count
        return True

    cdef inline double work(self, index n_rows) noexcept nogil:
        cdef Shape* s = &self.layers.shape
        return <double>n_rows * (s.jumps_at + 32 * (s.hidden * s.levels + s.inputs + s.outputs))

    cdef Status serve(self, Request* request, index n_threads) noexcept nogil:
        cdef Shape* s = &self.layers.shape
        cdef index i, n_tasks = (request.n_rows + ROWS_PER_TASK - 1) // ROWS_PER_TASK
        cdef bint finite = True
        cdef Team team
        open_team(&team, min(n_threads, n_tasks))
        request.predictor = <void*>self
        request.stride = row_stride(min(request.n_rows, GATHERED_ROWS))
        request.scratch_size = request.stride * (s.inputs + 2 * s.hidden + s.outputs + 6)
        cdef void* memory = malloc(
            team.n_threads * request.scratch_size * sizeof(real) + LINE_BYTES
        )
        if memory == NULL:
            return NO_MEMORY
        request.scratch = <real*>align(memory)
        if request.n_rows < FEW_ROWS:
            for i in range(request.n_rows):
                finite &= self.predict_one(request, i)
        else:
            memset(request.failed, 0, sizeof(request.failed))
            run_tasks(&team, predict_task, request, n_tasks, self.work(request.n_rows))
            dismiss_team(&team)
            for i in range(team.n_threads):
                finite &= not request.failed[i]
        free(memory)
        return DONE if finite else NOT_FINITE

    cdef cnp.ndarray result_for(self, cnp.ndarray x, out, Readout readout, bint wide):
        cdef int n_dimensions = cnp.PyArray_NDIM(x), kind = cnp.NPY_DOUBLE
        cdef cnp.npy_intp shape[2]
        shape[0] = cnp.PyArray_DIM(x, 0)
        shape[n_dimensions - 1] = self.layers.shape.outputs
        if readout == BEST:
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
        cdef index width = self.layers.shape.inputs
        if not 1 <= n_dimensions <= 2 or cnp.PyArray_DIM(rows, n_dimensions - 1) != width:
            raise ValueError(
                f"The network takes {width} inputs, as shape ({width},) or (rows, {width}); "
                f"got shape {np.shape(rows)}."
            )
        cdef cnp.ndarray result = self.result_for(rows, out, <Readout>readout, wide)
        cdef Request request
        cdef Status status
        request.n_rows = cnp.PyArray_DIM(rows, 0) if n_dimensions == 2 else 1
        if request.n_rows > 1 and out is not None and np.may_share_memory(rows, out):
            rows = rows.copy()
        request.samples = read_samples(rows)
        request.readout = <Readout>readout
        request.out = <char*>cnp.PyArray_DATA(result)
        request.single_out = cnp.PyArray_TYPE(result) == cnp.NPY_FLOAT
        cdef double work = self.work(request.n_rows)
        cdef index n_threads = self.count_threads(n_jobs) if work >= 4 * STARTING_WORK else 1
        if work < SHARED_WORK:
            # Handing the GIL over would take longer than the job.
            status = self.serve(&request, 1)
        else:
            with nogil:
                status = self.serve(&request, n_threads)
        if status == NO_MEMORY:
            raise MemoryError("There is not enough memory for the network's working space.")
        if status == NOT_FINITE:
            found = "NaN" if np.isnan(rows).any() else "infinity"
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
    cdef index width = (<Predictor>predictor).layers.shape.inputs
    cdef Request request
    request.samples = Samples(<char*>x, width * item_size, item_size, width, item_size == 4)
    request.n_rows, request.readout = max(n_rows, 0), OUTPUTS
    request.out, request.single_out = <char*>out, item_size == 4
    return (<Predictor>predictor).serve(&request, 1)


cdef int forward_doubles(void* predictor, const void* x, index n_rows, void* out) noexcept nogil:
    return forward_packed(predictor, x, n_rows, out, sizeof(double))


cdef int forward_floats(void* predictor, const void* x, index n_rows, void* out) noexcept nogil:
    return forward_packed(predictor, x, n_rows, out, sizeof(float))
