# The two matrix products that tiles need, blocked for the registers. At these shapes BLAS spends
# half its time packing operands. Each result is summed in one fixed order whatever block it falls
# in, so neither the batch nor the number of threads changes its bits.

ctypedef fused Height:
    One
    Two
    Four
    Six
    Eight

ctypedef fused Width:
    One
    Two
    Four

cdef enum:
    BLOCK_ROWS = 6

cdef struct Coefficients:
    const real* values
    index row_step
    index column_step


cdef inline Coefficients by_rows(const real* values, index stride) noexcept nogil:
    return Coefficients(values, stride, 1)


cdef inline Coefficients transposed(const real* values, index stride) noexcept nogil:
    return Coefficients(values, 1, stride)


cdef inline void combine_block(
    Height* height, Width* width, real* out, Coefficients mix, const real* rows,
    index stride, index depth, bint accumulate,
) noexcept nogil:
    cdef vector sums[BLOCK_ROWS * 4 * LANES]
    cdef vector nothing
    cdef index n_rows = sizeof(height[0])
    cdef index n_vectors = sizeof(width[0]) * VECTOR_BYTES // sizeof(vector)
    cdef index i, v, c
    cdef real factor
    memset(&nothing, 0, sizeof(vector))
    for i in range(n_rows):
        for v in range(n_vectors):
            sums[i * n_vectors + v] = (<vector*>(out + i * stride))[v] if accumulate else nothing
    for c in range(depth):
        for i in range(n_rows):
            factor = mix.values[i * mix.row_step + c * mix.column_step]
            for v in range(n_vectors):
                sums[i * n_vectors + v] += factor * (<vector*>(rows + c * stride))[v]
    for i in range(n_rows):
        for v in range(n_vectors):
            (<vector*>(out + i * stride))[v] = sums[i * n_vectors + v]


cdef void combine_strip(
    Width* width, real* out, index n_out, Coefficients mix, const real* rows,
    index stride, index depth, bint accumulate,
) noexcept nogil:
    cdef index done
    while n_out > 0:
        if Width is One and n_out >= 8:
            # A narrow block needs eight sums in flight to hide their latency. Doing a few rows
            # twice is quicker than ending on a smaller block.
            done = n_out - 8 if 8 < n_out < 16 and not accumulate else 8
            combine_block(<Eight*>NULL, width, out, mix, rows, stride, depth, accumulate)
        elif n_out >= 6 and n_out != 8:
            done = 6
            combine_block(<Six*>NULL, width, out, mix, rows, stride, depth, accumulate)
        elif n_out >= 4:
            done = 4
            combine_block(<Four*>NULL, width, out, mix, rows, stride, depth, accumulate)
        elif n_out >= 2:
            done = 2
            combine_block(<Two*>NULL, width, out, mix, rows, stride, depth, accumulate)
        else:
            done = 1
            combine_block(<One*>NULL, width, out, mix, rows, stride, depth, accumulate)
        n_out -= done
        out += done * stride
        mix.values += done * mix.row_step


cdef void combine(
    real* out, index n_out, Coefficients mix, const real* rows, index n_rows,
    index width, index stride, bint accumulate,
) noexcept nogil:
    """out[i] = sum over c of mix[i, c] * rows[c]. `width` is rounded up to whole vectors."""
    cdef index k = 0
    while k < width:
        if BLOCK_VECTORS == 4 and width - k > 3 * LANES:
            combine_strip(<Four*>NULL, out + k, n_out, mix, rows + k, stride, n_rows, accumulate)
            k += 4 * LANES
        elif width - k > LANES:
            combine_strip(<Two*>NULL, out + k, n_out, mix, rows + k, stride, n_rows, accumulate)
            k += 2 * LANES
        else:
            combine_strip(<One*>NULL, out + k, n_out, mix, rows + k, stride, n_rows, accumulate)
            k += LANES


cdef inline void add_neighbours(unaliased out, const real* values, index count) noexcept nogil:
    cdef index k
    for k in range(count):
        out[k] = values[2 * k] + values[2 * k + 1]


cdef inline void dots_block(
    Height* height, Width* width, double* out, index out_stride, const real* left,
    const real* right, index length, index stride,
) noexcept nogil:
    cdef vector sums[BLOCK_ROWS * 4 * LANES]
    cdef real lanes[BLOCK_ROWS * 4 * LANES]
    cdef real halves[BLOCK_ROWS * 4 * LANES]
    cdef vector nothing, value
    cdef index n_left = sizeof(height[0]), n_right = sizeof(width[0])
    cdef index parts = VECTOR_BYTES // sizeof(vector), count = n_left * n_right
    cdef index i, j, k, part
    memset(&nothing, 0, sizeof(vector))
    for i in range(n_left):
        for j in range(n_right * parts):
            sums[i * n_right * parts + j] = nothing
    for k in range((length + LANES - 1) // LANES):
        for i in range(n_left):
            for j in range(n_right):
                for part in range(parts):
                    value = (<vector*>(left + i * stride))[k * parts + part]
                    sums[(i * n_right + j) * parts + part] += (
                        value * (<vector*>(right + j * stride))[k * parts + part]
                    )
    for i in range(n_left):
        for j in range(n_right * parts):
            (<vector*>lanes)[i * n_right * parts + j] = sums[i * n_right * parts + j]
    # Halving all the sums together takes far fewer shuffles than reducing each in turn.
    add_neighbours(halves, lanes, count * LANES // 2)
    if LANES >= 4:
        add_neighbours(lanes, halves, count * LANES // 4)
    if LANES >= 8:
        add_neighbours(halves, lanes, count * LANES // 8)
    if LANES >= 16:
        add_neighbours(lanes, halves, count * LANES // 16)
    for i in range(n_left):
        for j in range(n_right):
            k = i * n_right + j
            out[i * out_stride + j] += lanes[k] if LANES & (4 | 16) else halves[k]


cdef void dots_strip(
    Height* height, double* out, index out_stride, const real* left, const real* right,
    index n_right, index length, index stride,
) noexcept nogil:
    cdef index j = 0
    cdef const real* rows
    while j < n_right:
        rows = right + j * stride
        if BLOCK_VECTORS == 4 and n_right - j >= 4:
            dots_block(height, <Four*>NULL, out + j, out_stride, left, rows, length, stride)
            j += 4
        elif n_right - j >= 2:
            dots_block(height, <Two*>NULL, out + j, out_stride, left, rows, length, stride)
            j += 2
        else:
            dots_block(height, <One*>NULL, out + j, out_stride, left, rows, length, stride)
            j += 1


cdef void add_dots(
    double* out, index out_stride, const real* left, index n_left, const real* right,
    index n_right, index length, index stride,
) noexcept nogil:
    """out[i, j] += left[i] . right[j]. `length` is rounded up to whole vectors."""
    cdef index done
    while n_left > 0:
        if n_left >= 6 and n_left != 8:
            done = 6
            dots_strip(<Six*>NULL, out, out_stride, left, right, n_right, length, stride)
        elif n_left >= 4:
            done = 4
            dots_strip(<Four*>NULL, out, out_stride, left, right, n_right, length, stride)
        elif n_left >= 2:
            done = 2
            dots_strip(<Two*>NULL, out, out_stride, left, right, n_right, length, stride)
        else:
            done = 1
            dots_strip(<One*>NULL, out, out_stride, left, right, n_right, length, stride)
        n_left -= done
        out += done * out_stride
        left += done * stride


cdef inline void add_dot(double* out, const real* a, const real* b, index length) noexcept nogil:
    dots_block(<One*>NULL, <One*>NULL, out, 0, a, b, length, 0)
