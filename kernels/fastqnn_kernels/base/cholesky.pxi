# Cholesky factorisation shared among threads, a band of rows at a time. LAPACK factors the
# diagonal blocks. The blocks are fixed, so the bits do not depend on the number of threads.

cdef enum:
    BAND_ROWS = 48
    BAND_COLUMNS = 16 * LINE
    # Rows of the finished factor used at once: their strip stays in the first-level cache.
    BAND_DEPTH = 96

cdef struct Band:
    real* matrix
    index order
    index stride
    index first
    index count


cdef inline index band_chunks(const Band* band, index start) noexcept nogil:
    return (band.order - start + BAND_COLUMNS - 1) // BAND_COLUMNS


cdef void reduce_band(void* context, index task, index worker) noexcept nogil:
    """Subtract the finished rows' share from one chunk of the band's columns."""
    cdef Band* band = <Band*>context
    cdef index i, c, depth, done = 0, stride = band.stride
    cdef index start = band.first + task * BAND_COLUMNS
    cdef real negated[BAND_DEPTH * BAND_ROWS]
    while done < band.first:
        depth = min(BAND_DEPTH, band.first - done)
        for c in range(depth):
            for i in range(band.count):
                negated[c * BAND_ROWS + i] = -band.matrix[(done + c) * stride + band.first + i]
        combine(band.matrix + band.first * stride + start, band.count,
                transposed(negated, BAND_ROWS), band.matrix + done * stride + start, depth,
                min(BAND_COLUMNS, band.order - start), stride, True)
        done += depth


cdef void divide_band(void* context, index task, index worker) noexcept nogil:
    """Forward substitution with the band's factored diagonal block, on one chunk of columns."""
    cdef Band* band = <Band*>context
    cdef index i, c, k, count, done = 0, stride = band.stride
    cdef index start = band.first + band.count + task * BAND_COLUMNS
    cdef index width = round_up(min(BAND_COLUMNS, band.order - start), LANES)
    cdef const real* factor = band.matrix + band.first * (stride + 1)
    cdef real* rows = band.matrix + band.first * stride + start
    cdef real negated[BAND_ROWS * BLOCK_ROWS]
    cdef real reciprocal
    while done < band.count:
        count = min(BLOCK_ROWS, band.count - done)
        for c in range(done):
            for i in range(count):
                negated[c * BLOCK_ROWS + i] = -factor[c * stride + done + i]
        combine(rows + done * stride, count, transposed(negated, BLOCK_ROWS), rows, done, width,
                stride, True)
        for i in range(done, done + count):
            for c in range(done, i):
                add_scaled(rows + i * stride, rows + c * stride, -factor[c * stride + i], width)
            reciprocal = <real>1 / factor[i * stride + i]
            for k in range(width):
                rows[i * stride + k] *= reciprocal
        done += count


cdef bint factorise_shared(
    Threads* threads, real* matrix, index order, index stride
) except -1 nogil:
    """As `factorise`, for rows padded to whole lines. Entries below the diagonal are spoilt."""
    cdef Band band = Band(matrix, order, stride, 0, 0)
    cdef index rest
    while band.first < order:
        band.count = min(BAND_ROWS, order - band.first)
        rest = order - band.first
        run_tasks(threads, reduce_band, &band, band_chunks(&band, band.first),
                  <double>band.count * band.first * rest)
        if not factorise(matrix + band.first * (stride + 1), band.count, stride):
            return False
        run_tasks(threads, divide_band, &band, band_chunks(&band, band.first + band.count),
                  <double>band.count * band.count * (rest - band.count))
        band.first += band.count
    return True


def solve_damped(const real[:, ::1] gram, double damping, real[::1] vector, index n_threads):
    """Replace `vector` by inv(gram + damping I) times it; False if that is not positive definite."""
    cdef index r, order = gram.shape[0], stride = row_stride(order)
    check_order(order)
    bind_lapack()
    cdef Workspace workspace = Workspace()
    cdef real* matrix = workspace.reals(order * stride)
    cdef Threads threads
    cdef bint solved
    with nogil:
        for r in range(order):
            memcpy(matrix + r * (stride + 1), &gram[r, r], (order - r) * sizeof(real))
            matrix[r * (stride + 1)] += damping
        open_threads(&threads, n_threads)
        try:
            solved = factorise_shared(&threads, matrix, order, stride)
        finally:
            join_threads(&threads)
        if solved:
            solve_factored(matrix, order, stride, &vector[0], 1)
    return solved
