# From the caller's samples, in any memory order, to scaled tiles.

cdef struct Samples:
    const char* data
    index row_step  # in bytes
    index column_step
    index columns
    bint single  # float32, else float64

cdef struct Scaling:
    const double* offsets
    const double* reciprocals


cdef inline bint is_readable(cnp.ndarray array) noexcept:
    return (
        (cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT or cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE)
        and cnp.PyArray_ISBEHAVED_RO(array)
    )


cdef inline Samples read_samples(cnp.ndarray array) noexcept:
    cdef int last = cnp.PyArray_NDIM(array) - 1
    return Samples(
        <char*>cnp.PyArray_DATA(array), cnp.PyArray_STRIDE(array, 0),
        cnp.PyArray_STRIDE(array, last), cnp.PyArray_DIM(array, last),
        cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT,
    )


cdef inline bint scale_values(
    unaliased out, const cython.floating* values, index count, const double* offsets,
    const double* reciprocals, index step,
) noexcept nogil:
    """Scale in float64, then narrow. False if a value is not finite."""
    # Far past saturation, yet small enough that no weighted sum overflows.
    cdef real limit = <real>(1e18 if sizeof(real) == 4 else 1e150)
    cdef int beyond = 0
    cdef index k
    for k in range(count):
        out[k] = <real>((values[k] - offsets[k * step]) * reciprocals[k * step])
        beyond |= not magnitude(out[k]) <= limit
    for k in range(count if beyond else 0):
        if not isfinite(values[k]):
            return False
        out[k] = clamp(out[k], limit)
    return True


cdef inline bint scale_columns(
    cython.floating* kind, real* out, index stride, const Samples* samples, const char* first,
    const index* order, index count, const Scaling* scaling,
) noexcept nogil:
    cdef char memory[GATHERED_VALUES * 8 + LINE_BYTES]
    cdef const cython.floating* gathered
    cdef index c, n, a = 0, size = sizeof(cython.floating)
    cdef bint finite = True
    cdef bint is_packed = order == NULL and samples.row_step == samples.columns * size
    while a < samples.columns:
        n = columns_at_once(samples.columns - a) if samples.column_step == size else 1
        if order == NULL and samples.row_step == size and n == 1:
            gathered = <cython.floating*>(first + a * samples.column_step)
        else:
            gathered = gather_columns(n, <cython.floating*>align(memory),
                                      first + a * samples.column_step, samples.row_step, order, count)
        for c in range(n):
            if is_packed:
                # The next tile arrives meanwhile. The processor does not foresee it by itself.
                fetch_ahead(first + (samples.columns + a + c) * count * size, count * size)
            finite &= scale_values(out + (a + c) * stride, gathered + c * count, count,
                                   scaling.offsets + a + c, scaling.reciprocals + a + c, 0)
        a += n
    return finite


cdef bint scale_rows(
    real* out, index stride, const Samples* samples, index first, const index* order, index count,
    const Scaling* scaling,
) noexcept nogil:
    """Put up to GATHERED_ROWS samples in lanes: those in `order`, or those from `first` on."""
    cdef const char* start = samples.data + first * samples.row_step
    if samples.single:
        return scale_columns(<float*>NULL, out, stride, samples, start, order, count, scaling)
    return scale_columns(<double*>NULL, out, stride, samples, start, order, count, scaling)


cdef Samples read_matrix(cnp.ndarray array) except *:
    if cnp.PyArray_NDIM(array) != 2 or not is_readable(array):
        raise TypeError("Expected an aligned, native 2-D array of float32 or float64.")
    return read_samples(array)


cdef inline double sample_value(const Samples* samples, index row, index column) noexcept nogil:
    cdef const char* at = samples.data + row * samples.row_step + column * samples.column_step
    return (<float*>at)[0] if samples.single else (<double*>at)[0]


def fill_tiles(
    real[:, :, ::1] tiles, index first_row, cnp.ndarray values, const index[::1] order,
    const index[::1] counts, const double[::1] offsets, const double[::1] scales,
):
    """Write the columns of `values[order]`, scaled, to the tiles' rows from `first_row` on."""
    cdef Samples samples = read_matrix(values)
    cdef const double[::1] reciprocals = np.reciprocal(scales)
    cdef Scaling scaling = Scaling(&offsets[0], &reciprocals[0])
    cdef index t, k, count, done = 0
    with nogil:
        for t in range(counts.shape[0]):
            k = 0
            while k < counts[t]:
                count = min(GATHERED_ROWS, counts[t] - k)
                scale_rows(&tiles[t, first_row, k], tiles.shape[2], &samples, 0, &order[done],
                           count, &scaling)
                k += count
                done += count


def column_statistics(cnp.ndarray values, const double[::1] weights):
    """Weighted mean and standard deviation of each column; exactly 0 for a constant one."""
    cdef Samples samples = read_matrix(values)
    cdef index k, a, n = samples.columns, origin = 0
    result = np.zeros((4, n))
    cdef double[:, ::1] table = result
    cdef double* means = &table[0, 0]
    cdef double* deviations = &table[1, 0]
    cdef double* units = &table[2, 0]
    cdef double* origins = &table[3, 0]
    cdef double value, total = 0
    with nogil:
        for k in range(weights.shape[0]):
            if weights[k] > 0:
                origin = k
                total += weights[k]
                for a in range(n):
                    units[a] = max(units[a], fabs(sample_value(&samples, k, a)))
        # Work in units of the largest magnitude and from one sample, so that squares cannot
        # overflow and a large common offset cannot swamp the spread.
        for a in range(n):
            units[a] = 1 / max(units[a], 1e-290)
            origins[a] = sample_value(&samples, origin, a)
        for k in range(weights.shape[0]):
            if weights[k] > 0:
                for a in range(n):
                    value = sample_value(&samples, k, a) / 2 - origins[a] / 2
                    means[a] += weights[k] * (value * units[a])
        for a in range(n):
            means[a] = 2 * (origins[a] / 2 + means[a] / total / units[a])
        for k in range(weights.shape[0]):
            if weights[k] > 0:
                for a in range(n):
                    value = (sample_value(&samples, k, a) / 2 - means[a] / 2) * units[a]
                    deviations[a] += weights[k] * value * value
        for a in range(n):
            deviations[a] = 2 * sqrt(deviations[a] / total) / units[a]
    return result[0], result[1]


def fingerprints(cnp.ndarray values, const double[::1] offsets, const double[::1] direction):
    """(values - offsets) @ direction. BLAS would not sum every row in the same order."""
    cdef Samples samples = read_matrix(values)
    result = np.zeros(len(values))
    cdef double[::1] out = result
    cdef double total
    cdef index k, a
    with nogil:
        for k in range(out.shape[0]):
            total = 0
            for a in range(samples.columns):
                total += (sample_value(&samples, k, a) - offsets[a]) * direction[a]
            out[k] = total
    return result
