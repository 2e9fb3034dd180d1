# G, the weighted spread within classes of the outputs of every hidden unit, and its gradient. Rows
# are sorted by class, so a tile holds few classes.

cdef enum Extent:
    JUMPS
    JUMPS_AND_WEIGHTS
    # The jumps, but 0 for each one along which G cannot fall without E rising.
    AGREED_JUMPS

# One thread's working rows for a tile.
cdef struct VarianceRows:
    real* members  # one for each class
    # A row for each hidden unit and output, of half the derivatives over the sums.
    real* of_error
    real* of_variance
    real* spare  # 3 + R


cdef inline index count_class_sums(const Shape* s) noexcept nogil:
    return s.outputs * (s.units + 1) + 1


cdef void weigh_members(const Block* block, real* out) noexcept nogil:
    """A row for each class of the tile: its samples' weights, else 0."""
    cdef index c, k
    cdef real label, weight
    cdef real* row
    for c in range(block.n_classes):
        row, label = out + c * block.tile.stride, <real>(block.first_class + c)
        for k in range(block.tile.width):
            weight = block.weights[k]
            row[k] = weight if block.targets[k] == label else <real>0


cdef void add_class_sums(
    const Shape* s, const Block* block, real* members, real* squares, double* sums
) noexcept nogil:
    """For each class, the sums of w h and of w; after them, the sum of w h^2."""
    cdef const Tile* tile = &block.tile
    cdef double* of_class = sums + block.first_class * (s.units + 1)
    cdef const real* hidden
    cdef index l, j
    weigh_members(block, members)
    add_dots(of_class + s.units, s.units + 1, members, block.n_classes, block.ones, 1, tile.width,
             tile.stride)
    fill(squares, tile.width, 0)
    for l in range(s.depth):
        hidden = inputs_of(s, l + 1, tile)
        add_dots(of_class + s.layers[l].first_unit, s.units + 1, members, block.n_classes, hidden,
                 s.layers[l].units, tile.width, tile.stride)
        for j in range(s.layers[l].units):
            multiply_add(squares, hidden + j * tile.stride, hidden + j * tile.stride, tile.width)
    add_dot(sums + count_class_sums(s) - 1, squares, block.weights, tile.width)


cdef double finish_variance(const Shape* s, const double* sums, double* means_out) noexcept nogil:
    cdef double weight, variance = sums[count_class_sums(s) - 1]
    cdef const double* of_class
    cdef index c, j
    for c in range(s.outputs):
        of_class = sums + c * (s.units + 1)
        weight = of_class[s.units]
        for j in range(s.units):
            means_out[c * s.units + j] = of_class[j] / weight if weight > 0 else 0
        variance -= inner(of_class, means_out + c * s.units, s.units)
    return max(variance, 0)


cdef void add_variance_slopes(
    const Stack* stack, const Block* block, const real* negated_means, Extent extent,
    const VarianceRows* rows, double* sums,
) noexcept nogil:
    """Add half of dG/dp and, for AGREED_JUMPS, half of dE/dtheta after it.

    It needs the tile's sums and, for AGREED_JUMPS, the outputs' rows of `of_error`. Unlike `pull`,
    it works out each unit's slopes as it goes, since storing every level's would not fit the cache.
    """
    cdef const Shape* s = &stack.shape
    cdef const Tile* tile = &block.tile
    cdef index l, j, first, end, stride = tile.stride
    cdef real* hidden = rows.spare
    cdef real* slopes = hidden + stride
    cdef real* distances = slopes + stride
    cdef real* jump_slopes = distances + stride
    weigh_members(block, rows.members)
    for l in range(s.depth - 1, -1, -1):
        first, end = s.layers[l].first_unit, s.layers[l + 1].first_unit
        if extent == AGREED_JUMPS:
            pass_back(stack, l + 1, tile, rows.of_error + end * stride,
                      rows.of_error + first * stride)
        if end < s.units:
            pass_back(stack, l + 1, tile, rows.of_variance + end * stride,
                      rows.of_variance + first * stride)
        for j in range(first, end):
            activate(<JumpSlopes*>NULL, &stack.stairs, j, tile.width, tile.sums + j * stride,
                     hidden, slopes, jump_slopes, stride)
            multiply(distances, hidden, block.weights, tile.width)
            combine(distances, 1,
                    transposed(negated_means + block.first_class * s.units + j, s.units),
                    rows.members, block.n_classes, tile.width, stride, True)
            if end < s.units:
                add_scaled(distances, rows.of_variance + j * stride, 1, tile.width)
            add_dots(sums + s.weights + j, s.units, jump_slopes, s.levels, distances, 1,
                     tile.width, stride)
            if extent == AGREED_JUMPS:
                add_dots(sums + s.parameters + j, s.units, jump_slopes, s.levels,
                         rows.of_error + j * stride, 1, tile.width, stride)
                if l > 0:
                    multiply_in_place(rows.of_error + j * stride, slopes, tile.width)
            if l > 0 or extent == JUMPS_AND_WEIGHTS:
                multiply(rows.of_variance + j * stride, distances, slopes, tile.width)
        if extent == JUMPS_AND_WEIGHTS:
            add_weight_slopes(s, l, tile, rows.of_variance + first * stride, sums)
