# From a tile of linear outputs to the caller's rows: the link, then the targets' own units.

cdef enum ReadoutKind:
    READ_OUTPUTS, READ_SOFTMAX, READ_SHARES, READ_BEST, READ_EXPONENTIAL

cdef struct Readout:
    ReadoutKind kind
    index outputs
    const double* offsets
    const double* scales
    # exp(offsets).
    const double* factors
    char* out
    bint single  # `out` is float32, else float64


cdef inline void write_rows(
    cython.floating* out, const Readout* readout, index count, const real* outputs, index stride,
    const double* reciprocals,
) noexcept nogil:
    cdef index i, k, n, first = 0, M = readout.outputs
    cdef char memory[GATHERED_VALUES * 8 + LINE_BYTES]
    cdef cython.floating* room = out if count == 1 else <cython.floating*>align(memory)
    cdef cython.floating* column
    cdef double scale, offset
    while first < M:
        n = M if count == 1 else columns_at_once(M - first)
        for i in range(first, first + n):
            fetch_ahead(<char*>(out + (M + i) * count), count * sizeof(out[0]))
            column = room + (i - first) * count
            scale, offset = readout.scales[i], readout.offsets[i]
            if readout.kind == READ_EXPONENTIAL:
                scale, offset = readout.factors[i], 0
            if reciprocals != NULL:
                for k in range(count):
                    column[k] = <cython.floating>(outputs[i * stride + k] * reciprocals[k])
            elif scale == 1 and offset == 0:
                for k in range(count):
                    column[k] = <cython.floating>outputs[i * stride + k]
            else:
                for k in range(count):
                    column[k] = <cython.floating>(outputs[i * stride + k] * scale + offset)
        if count > 1:
            scatter_columns(n, room, out + first, M, count)
        first += n


cdef inline void write_best(
    index* out, index n_outputs, index count, const real* outputs, index stride
) noexcept nogil:
    cdef real top[GATHERED_ROWS]
    cdef real best[GATHERED_ROWS]
    cdef const real* row
    cdef index i, k
    for k in range(count):
        top[k], best[k] = outputs[k], 0
    for i in range(1, n_outputs):
        row = outputs + i * stride
        for k in range(count):
            best[k] = <real>i if row[k] > top[k] else best[k]
            top[k] = at_least(row[k], top[k])
    for k in range(count):
        out[k] = <int>best[k]


cdef void read_out(
    const Readout* readout, index first, index count, real* outputs, index stride
) noexcept nogil:
    """Write up to GATHERED_ROWS rows, from row `first` on. `outputs` is spoilt."""
    cdef index i, k, M = readout.outputs
    cdef real top[GATHERED_ROWS]
    cdef real total[GATHERED_ROWS]
    cdef double totals[GATHERED_ROWS]
    cdef double* reciprocals = NULL
    cdef real scale, smallest = <real>SMALLEST_SHARE
    cdef real* row
    if readout.kind == READ_BEST:
        write_best(<index*>readout.out + first, M, count, outputs, stride)
        return
    if readout.kind == READ_EXPONENTIAL:
        for i in range(M):
            row, scale = outputs + i * stride, <real>readout.scales[i]
            for k in range(count):
                row[k] = exponential(scale * row[k], EXPONENT_LIMIT)
    elif readout.kind != READ_OUTPUTS:
        if readout.kind == READ_SOFTMAX:
            softmax(outputs, M, count, stride, top, total)
        # Summed again in float64, so that float32 probabilities still add up to 1.
        reciprocals = totals
        clear(totals, count)
        for i in range(M):
            row = outputs + i * stride
            for k in range(count):
                if readout.kind == READ_SHARES:
                    row[k] = at_least(row[k], smallest)
                totals[k] += row[k]
        for k in range(count):
            totals[k] = 1 / totals[k]
    if readout.single:
        write_rows(<float*>readout.out + first * M, readout, count, outputs, stride, reciprocals)
    else:
        write_rows(<double*>readout.out + first * M, readout, count, outputs, stride, reciprocals)
