# Weighted sums over samples of (product of two rows) x (product of two rows). Every block of J'J
# is such a table, so the Jacobian is never formed. Products are made a panel at a time, in cache.
#
# Threads split the table and not the samples, so each entry is summed in tile order by one thread.

cdef enum:
    PANEL_ROWS = 160
    PAIRS = 0  # first[i] * second[j] for j <= i, in the order of pair_index
    SQUARES = -1  # first[n] * second[n]

cdef struct Products:
    const real* first
    const real* second
    index count
    # Product n is first[n // n_second] * second[n % n_second], unless this is PAIRS or SQUARES.
    index n_second
    # A product may be a sum of several, from rows this far apart.
    index n_terms
    index term_step

# A share of a table, and the rows that its thread makes products in.
cdef struct Portion:
    index number
    index of
    real* panels


cdef inline index pair_count(index n) noexcept nogil:
    return n * (n + 1) // 2


cdef inline index pair_index(index i, index j) noexcept nogil:
    return pair_count(i) + j if j <= i else pair_count(j) + i


cdef inline Products all_pairs(const real* rows, index n) noexcept nogil:
    return Products(rows, rows, pair_count(n), PAIRS, 1, 0)


cdef inline Products crossed(
    const real* first, index n_first, const real* second, index n_second
) noexcept nogil:
    return Products(first, second, n_first * n_second, n_second, 1, 0)


cdef inline Products plain_rows(const real* rows, index n, const Block* block) noexcept nogil:
    return crossed(rows, n, block.ones, 1)


cdef inline Products summed(Products products, index n_terms, index term_step) noexcept nogil:
    products.n_terms, products.term_step = n_terms, term_step
    return products


cdef inline void multiply_three(
    unaliased out, const real* a, const real* b, const real* c, index count
) noexcept nogil:
    cdef index k
    for k in range(count):
        out[k] = a[k] * b[k] * c[k]


cdef void make_products(
    real* out, const Products* products, index start, index count, const real* weights,
    const Tile* tile,
) noexcept nogil:
    """Only products of one term may have `weights`."""
    cdef index i, j, _, term, stride = tile.stride
    cdef const real* first
    cdef const real* second
    if products.n_second == SQUARES:
        i = j = start
    elif products.n_second == PAIRS:
        i = <index>((sqrt(8.0 * start + 1) - 1) / 2)
        j = start - pair_count(i)
    else:
        i, j = start // products.n_second, start % products.n_second
    for _ in range(count):
        first, second = products.first + i * stride, products.second + j * stride
        if weights != NULL:
            multiply_three(out, first, second, weights, tile.width)
        else:
            multiply(out, first, second, tile.width)
        for term in range(1, products.n_terms):
            multiply_add(out, first + term * products.term_step,
                         second + term * products.term_step, tile.width)
        out += stride
        j += 1
        if products.n_second == SQUARES:
            i += 1
        elif j == (i + 1 if products.n_second == PAIRS else products.n_second):
            i, j = i + 1, 0


cdef void add_moments(
    double* table, Products left, Products right, bint lower_only, const real* weights,
    const Tile* tile, const Portion* portion,
) noexcept nogil:
    """table[m, n] += sum over samples of left[m] * right[n] * weights, for this portion of m."""
    cdef real* left_panel = portion.panels
    cdef real* right_panel = left_panel + BLOCK_ROWS * tile.stride
    cdef index n_panels = (right.count + PANEL_ROWS - 1) // PANEL_ROWS
    cdef index panel_rows = round_up((right.count + n_panels - 1) // n_panels, 4)
    cdef index m, n = 0, height, width, needed
    while n < right.count:
        width = min(panel_rows, right.count - n)
        make_products(right_panel, &right, n, width, weights, tile)
        m = portion.number * BLOCK_ROWS
        while m < left.count:
            height = min(BLOCK_ROWS, left.count - m)
            needed = min(width, m + height - n) if lower_only else width
            if needed > 0:
                make_products(left_panel, &left, m, height, NULL, tile)
                add_dots(table + m * right.count + n, right.count, left_panel, height,
                         right_panel, needed, tile.width, tile.stride)
            m += portion.of * BLOCK_ROWS
        n += width


cdef class MomentTables(Reader):
    """Tables of moments at the point last linearised. Subclasses say which, in `add_block`."""

    cdef Evaluator evaluator
    cdef double* tables
    cdef index size, thread_size
    cdef real* panels

    cdef int reserve(self, Evaluator evaluator, index size, index own_rows) except -1:
        """Each thread gets its panels and then `own_rows` rows for the subclass."""
        self.evaluator, self.size = evaluator, size
        self.tables = self.doubles(size)
        self.thread_size = (BLOCK_ROWS + PANEL_ROWS + own_rows) * evaluator.stride
        self.panels = self.reals(evaluator.threads.count * self.thread_size)
        return 0

    cdef inline Portion portion(self, const Share* share) noexcept nogil:
        return Portion(share.number, share.of, self.panels + share.worker * self.thread_size)

    cdef inline real* own_rows(self, const Share* share) noexcept nogil:
        return self.portion(share).panels + (BLOCK_ROWS + PANEL_ROWS) * self.evaluator.stride

    cdef list sums(self):
        return [view_of(self.tables, self.size)]

    cdef int gather(self) except -1 nogil:
        clear(self.tables, self.size)
        return self.evaluator.show_blocks(self, <double>self.size * self.evaluator.n_rows
                                          * self.evaluator.chosen_weight / self.evaluator.total_weight)
