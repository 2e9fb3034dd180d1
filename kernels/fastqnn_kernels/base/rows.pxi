# From the caller's samples, in any memory order, to scaled tiles.

cdef struct RawRows:
    const char* data
    index row_step  # in bytes
    index column_step
    index columns
    bint single  # float32, else float64

cdef struct Affine:
    const double* offsets
    const double* reciprocals
    # NULL, or for each column whether NaN may pass.
    const char* has_gaps


cdef Affine read_affine(const double[:, ::1] rows, const char* has_gaps, Workspace workspace) except *:
    """From a row of offsets and a row of scales."""
    cdef index a, n = rows.shape[1]
    cdef double* numbers = workspace.doubles(2 * n)
    for a in range(n):
        numbers[a], numbers[n + a] = rows[0, a], 1 / rows[1, a]
    return Affine(numbers, numbers + n, has_gaps)


cdef inline bint is_readable(cnp.ndarray array) noexcept:
    return (
        (cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT or cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE)
        and cnp.PyArray_ISBEHAVED_RO(array)
    )


cdef inline RawRows read_rows(cnp.ndarray array) noexcept:
    cdef int last = cnp.PyArray_NDIM(array) - 1
    return RawRows(
        <char*>cnp.PyArray_DATA(array), cnp.PyArray_STRIDE(array, 0),
        cnp.PyArray_STRIDE(array, last), cnp.PyArray_DIM(array, last),
        cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT,
    )


cdef inline bint scale_values(
    unaliased out, const cython.floating* values, index count, const double* offsets,
    const double* reciprocals, const char* has_gaps, index step,
) noexcept nogil:
    """Scale in float64, then narrow. False if a value is not finite, nor a gap."""
    cdef real limit = <real>INPUT_LIMIT
    cdef int beyond = 0
    cdef index k
    for k in range(count):
        out[k] = <real>((values[k] - offsets[k * step]) * reciprocals[k * step])
        beyond |= not magnitude(out[k]) <= limit
    for k in range(count if beyond else 0):
        if has_gaps != NULL and has_gaps[k * step] and values[k] != values[k]:
            continue
        if not isfinite(values[k]):
            return False
        out[k] = clamp(out[k], limit)
    return True


cdef inline bint scale_columns(
    cython.floating* kind, real* out, index stride, const RawRows* samples, const char* first,
    const index* order, index count, const Affine* scaling,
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
                                   scaling.offsets + a + c, scaling.reciprocals + a + c,
                                   scaling.has_gaps + a + c if scaling.has_gaps != NULL else NULL, 0)
        a += n
    return finite


cdef bint scale_rows(
    real* out, index stride, const RawRows* samples, index first, const index* order, index count,
    const Affine* scaling,
) noexcept nogil:
    """Put up to GATHERED_ROWS samples in lanes: those in `order`, or those from `first` on."""
    cdef const char* start = samples.data + first * samples.row_step
    if samples.single:
        return scale_columns(<float*>NULL, out, stride, samples, start, order, count, scaling)
    return scale_columns(<double*>NULL, out, stride, samples, start, order, count, scaling)


cdef RawRows read_matrix(cnp.ndarray array) except *:
    if cnp.PyArray_NDIM(array) != 2 or not is_readable(array):
        raise TypeError("Expected an aligned, native 2-D array of float32 or float64.")
    return read_rows(array)


cdef inline double raw_value(const RawRows* samples, index row, index column) noexcept nogil:
    cdef const char* at = samples.data + row * samples.row_step + column * samples.column_step
    return (<float*>at)[0] if samples.single else (<double*>at)[0]
