# Between samples in rows, as callers keep them, and samples in lanes. A few columns move at a time,
# as whole vectors: moving single numbers would take longer than the network's own arithmetic.

ctypedef fused Columns:
    One
    Two
    Four
    Eight

cdef enum:
    GATHERED_ROWS = 128
    # Room for eight columns, twice over.
    GATHERED_VALUES = 16 * GATHERED_ROWS


cdef inline index columns_at_once(index remaining) noexcept nogil:
    return 8 if remaining >= 8 else 4 if remaining >= 4 else 2 if remaining >= 2 else 1


cdef inline cython.floating* gather_block(
    Columns* columns, cython.floating* room, const char* first, index row_step, const index* order,
    index count,
) noexcept nogil:
    cdef index k, n = sizeof(columns[0]), half = count * n // 2
    cdef cython.floating* other = room + GATHERED_VALUES // 2
    for k in range(count):
        memcpy(room + k * n, first + (order[k] if order != NULL else k) * row_step,
               n * sizeof(cython.floating))
    # Parting the even entries from the odd moves one bit of the column's number to the front.
    while n > 1:
        for k in range(half):
            other[k], other[half + k] = room[2 * k], room[2 * k + 1]
        room, other, n = other, room, n // 2
    return room


cdef cython.floating* gather_columns(
    index n, cython.floating* room, const char* first, index row_step, const index* order,
    index count,
) noexcept nogil:
    """`n` adjacent columns of `count` samples, as (n, count), somewhere in `room`."""
    if n == 8:
        return gather_block(<Eight*>NULL, room, first, row_step, order, count)
    if n == 4:
        return gather_block(<Four*>NULL, room, first, row_step, order, count)
    if n == 2:
        return gather_block(<Two*>NULL, room, first, row_step, order, count)
    return gather_block(<One*>NULL, room, first, row_step, order, count)


cdef inline void scatter_block(
    Columns* columns, cython.floating* room, cython.floating* out, index out_stride, index count
) noexcept nogil:
    cdef index k, n = sizeof(columns[0]), half = count * n // 2
    cdef cython.floating* other = room + GATHERED_VALUES // 2
    while n > 1:
        for k in range(half):
            other[2 * k], other[2 * k + 1] = room[k], room[half + k]
        room, other, n = other, room, n // 2
    n = sizeof(columns[0])
    for k in range(count):
        memcpy(out + k * out_stride, room + k * n, n * sizeof(cython.floating))


cdef void scatter_columns(
    index n, cython.floating* room, cython.floating* out, index out_stride, index count
) noexcept nogil:
    """The reverse of `gather_columns`, for (n, count) values at the start of `room`."""
    if n == 8:
        scatter_block(<Eight*>NULL, room, out, out_stride, count)
    elif n == 4:
        scatter_block(<Four*>NULL, room, out, out_stride, count)
    elif n == 2:
        scatter_block(<Two*>NULL, room, out, out_stride, count)
    else:
        scatter_block(<One*>NULL, room, out, out_stride, count)
