# The slopes of a readout over the raw inputs, (rows, outputs, inputs): a pull for each output.

cdef enum:
    # Every member's slopes are kept, so fewer rows fit in the cache.
    GRADIENT_ROWS = 64


cdef inline index gradient_rows(const Committee* c) noexcept nogil:
    """The scratch that `differentiate_tile` needs."""
    return (
        output_rows(c) + c.all_units + 3 * c.n_outputs + c.n_features + c.n_inputs + c.lookups.units
    )


cdef void link_slopes(const Readout* readout, const Tile* tile, real* rates) noexcept nogil:
    """A probability p_i gains rates_i dy_i - p_i sum(rates dy), and a value the first term alone.

    The probabilities replace the outputs.
    """
    cdef real top[GATHERED_ROWS]
    cdef real total[GATHERED_ROWS]
    cdef real* y
    cdef index i, k, M = readout.outputs, stride = tile.stride
    if readout.kind == READ_SOFTMAX:
        softmax(tile.outputs, M, tile.width, stride, top, total)
        copy(rates, tile.outputs, M * stride)
        return
    fill(total, tile.width, 0)
    for i in range(M):
        y = tile.outputs + i * stride
        fill(rates + i * stride, tile.width, 1)
        for k in range(tile.width if readout.kind == READ_EXPONENTIAL else 0):
            rates[i * stride + k] = exponential(<real>readout.scales[i] * y[k], EXPONENT_LIMIT)
        for k in range(tile.width if readout.kind == READ_SHARES else 0):
            rates[i * stride + k] = y[k] > SMALLEST_SHARE
            y[k] = at_least(y[k], <real>SMALLEST_SHARE)
            total[k] += y[k]
    for i in range(M if readout.kind == READ_SHARES else 0):
        for k in range(tile.width):
            rates[i * stride + k] /= total[k]
            tile.outputs[i * stride + k] /= total[k]


cdef inline void write_slopes(
    cython.floating* out, const Committee* c, double unit, const real* slopes, const Tile* tile
) noexcept nogil:
    cdef char memory[GATHERED_VALUES * 8 + LINE_BYTES]
    cdef cython.floating* room = <cython.floating*>align(memory)
    cdef index a, k, n, first = 0, count = tile.count
    cdef double factor
    while first < c.n_inputs:
        n = columns_at_once(c.n_inputs - first)
        for a in range(first, first + n):
            factor = unit * c.scaling.reciprocals[a]
            for k in range(count):
                room[(a - first) * count + k] = <cython.floating>(slopes[a * tile.stride + k] * factor)
        scatter_columns(n, room, out + first, c.n_outputs * c.n_inputs, count)
        first += n


cdef void pull_members(
    const Committee* c, const Front* front, Tile* tile, const real* of_outputs, real* changes,
    real* of_features,
) noexcept nogil:
    """`tile.slopes` starts every member's. The slopes over the first sums replace `front.tabled`."""
    cdef const Stack* stack
    cdef real* slopes = tile.slopes
    cdef const Layer* layer
    cdef index m, stride = tile.stride
    fill(of_features, c.n_features * stride, 0)
    for m in range(c.n_members):
        stack = &c.members[m].sloped
        layer = stack.shape.layers
        copy(changes + stack.shape.units * stride, of_outputs, c.n_outputs * stride)
        pull(stack, tile, changes, 0, NULL, NULL)
        combine(of_features + c.members[m].first_input * stride, layer.inputs,
                transposed(stack.weights + layer.start, layer.inputs + 1), changes, layer.units,
                tile.width, stride, True)
        if c.lookups.count:
            copy(front.tabled + c.members[m].first_tabled * stride, changes, layer.units * stride)
        tile.slopes += stack.shape.units * stride
    tile.slopes = slopes


cdef bint differentiate_tile(
    const Committee* c, const RawRows* samples, index first, index count, const Readout* readout,
    real* scratch, index stride,
) noexcept nogil:
    cdef Front front = locate_front(c, scratch, stride)
    cdef index i, j, k, m, at, M = c.n_outputs
    cdef bint has_shares = readout.kind == READ_SOFTMAX or readout.kind == READ_SHARES
    cdef double unit
    cdef Tile tile
    tile.count, tile.width, tile.stride = count, round_up(count, LANES), stride
    tile.hidden = scratch + front_rows(c) * stride
    tile.jump_slopes = tile.sums = tile.hidden + (c.most_units + c.most_depth) * stride
    tile.outputs = tile.sums + (c.most_units + M) * stride
    cdef real* rates = tile.outputs + M * stride
    cdef real* seeds = rates + M * stride
    cdef real* of_features = seeds + M * stride
    cdef real* of_inputs = of_features + c.n_features * stride if c.encoding.count else of_features
    cdef real* by_sample = of_inputs + c.n_inputs * stride
    cdef real* slopes = by_sample + c.lookups.units * stride
    if not load_front(c, &front, samples, first, count):
        return False
    tile.slopes = slopes
    for m in range(c.n_members):
        add_member_outputs(<Slopes*>NULL, c, m, &front, &tile)
        tile.slopes += c.members[m].stack.shape.units * stride
    tile.slopes = slopes
    link_slopes(readout, &tile, rates)
    for i in range(M):
        for j in range(M):
            for k in range(tile.width):
                seeds[j * stride + k] = rates[j * stride + k] * (
                    (i == j) - (tile.outputs[i * stride + k] if has_shares else 0)
                )
        pull_members(c, &front, &tile, seeds, tile.sums, of_features)
        if c.encoding.count:
            fill(of_inputs, c.n_inputs * stride, 0)
            add_encoder_slopes(&c.encoding, front.inputs, of_features, of_inputs, stride, count)
            add_lookup_slopes(&c.lookups, &front.places, front.inputs, front.tabled, count, stride,
                              by_sample, of_inputs)
        unit = 1 if has_shares else readout.scales[i] * readout.factors[i]
        at = (first * M + i) * c.n_inputs
        if readout.single:
            write_slopes(<float*>readout.out + at, c, unit, of_inputs, &tile)
        else:
            write_slopes(<double*>readout.out + at, c, unit, of_inputs, &tile)
    return True
