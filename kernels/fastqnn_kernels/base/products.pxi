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
    # The numbers in 16 bytes.
    QUAD = 16 * LANES // VECTOR_BYTES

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


cdef inline void add_neighbours(unaliased out, const real* values) noexcept nogil:
    """Two vectors to one. No number leaves its 16 bytes, since shuffles across them are slow."""
    cdef const vector* pair = <const vector*>values
    cdef index k, at
    if HAS_SHUFFLES:
        (<vector*>out)[0] = even_lanes(pair[0], pair[1]) + odd_lanes(pair[0], pair[1])
        return
    for k in range(LANES):
        at = k % QUAD * 2 // QUAD * LANES + k // QUAD * QUAD + k * 2 % QUAD
        out[k] = values[at] + values[at + 1]


cdef inline void add_lanes(unaliased out, const real* vectors) noexcept nogil:
    """The sum of each of QUAD vectors, as a tree of neighbours."""
    cdef real halves[2 * LANES]
    cdef real parts[LANES]
    cdef index k
    if SINGLE:
        add_neighbours(halves, vectors)
        add_neighbours(halves + LANES, vectors + 2 * LANES)
        vectors = halves
    add_neighbours(parts, vectors)
    for k in range(QUAD):
        out[k] = parts[k]
        if VECTOR_BYTES > 16:
            out[k] += parts[QUAD + k]
        if VECTOR_BYTES > 32:
            out[k] += parts[2 * QUAD + k] + parts[3 * QUAD + k]


cdef inline void dots_block(
    Height* height, Width* width, double* out, index out_stride, const real* left,
    const real* right, index length, index stride,
) noexcept nogil:
    cdef vector sums[BLOCK_ROWS * 4 * LANES]
    cdef real lanes[BLOCK_ROWS * 4 * LANES]
    cdef real totals[BLOCK_ROWS * 4]
    cdef vector nothing, value
    cdef index n_left = sizeof(height[0]), n_right = sizeof(width[0])
    cdef index parts = VECTOR_BYTES // sizeof(vector), count = n_left * n_right
    cdef index i, j, k, part
    memset(&nothing, 0, sizeof(vector))
    for i in range(n_left):
        for j in range(n_right * parts):
            sums[i * n_right * parts + j] = nothing
    for k in range((length + LANES - 1) // LANES):
        for part in range(parts):
            for i in range(n_left):
                value = (<vector*>(left + i * stride))[k * parts + part]
                hold_in_register(value)
                for j in range(n_right):
                    sums[(i * n_right + j) * parts + part] += (
                        value * (<vector*>(right + j * stride))[k * parts + part]
                    )
    for i in range(n_left):
        for j in range(n_right * parts):
            (<vector*>lanes)[i * n_right * parts + j] = sums[i * n_right * parts + j]
    # Reducing several sums together takes far fewer shuffles than reducing each in turn.
    fill(lanes + count * LANES, (round_up(count, QUAD) - count) * LANES, 0)
    for k in range(round_up(count, QUAD) // QUAD):
        add_lanes(totals + k * QUAD, lanes + k * QUAD * LANES)
    for i in range(n_left):
        for j in range(n_right):
            out[i * out_stride + j] += totals[i * n_right + j]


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


cdef inline double dot(const real* a, const real* b, index length) noexcept nogil:
    cdef double total = 0
    add_dot(&total, a, b, length)
    return total
