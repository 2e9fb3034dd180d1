# A fixed network laid out for prediction, and its way from raw rows to linear outputs.

cdef struct Fixed:
    Stack stack
    # The same with plain factors, since `use_one_quotient` leaves no slopes.
    Stack sloped
    # From `transpose_layers`.
    const real* columns
    # Where its inputs start among the features, and its first units in the table.
    index first_input
    index first_tabled

cdef struct Committee:
    Fixed* members
    index n_members
    index n_inputs
    index n_features
    index n_outputs
    index most_units
    index all_units
    index most_depth
    Affine scaling
    Encoding encoding
    Lookups lookups

# One thread's rows for the first layers' inputs.
cdef struct Front:
    real* inputs
    # They end in a row of ones, and a spare one.
    real* features
    real* tabled
    Places places
    index stride


cdef const real* transpose_layers(const Stack* stack, Workspace workspace) except NULL:
    """Each layer in turn as (inputs + 1, units), with rows of whole lines."""
    cdef const Layer* layer
    cdef index l, j, a, stride, size = 0
    for l in range(stack.shape.depth + 1):
        size += (stack.shape.layers[l].inputs + 1) * round_up(stack.shape.layers[l].units, LINE)
    cdef real* columns = workspace.reals(size)
    cdef real* out = columns
    for l in range(stack.shape.depth + 1):
        layer = stack.shape.layers + l
        stride = round_up(layer.units, LINE)
        for j in range(layer.units):
            for a in range(layer.inputs + 1):
                out[a * stride + j] = stack.weights[layer.start + j * (layer.inputs + 1) + a]
        out += (layer.inputs + 1) * stride
    return columns


cdef int add_member(Committee* c, member, Workspace workspace) except -1:
    cdef Fixed* own = c.members + c.n_members
    cdef const double[::1] parameters = member.parameters
    cdef Shape s = read_shape(member.architecture, workspace)
    own.first_input = member.first_input
    if (parameters.shape[0], c.n_outputs) != (s.parameters, s.outputs) or s.depth < 1 or not (
        0 <= own.first_input <= c.n_features - s.inputs
    ):
        raise ValueError("The arrays do not have the architecture's sizes.")
    cdef const double* no_start = workspace.doubles(s.levels * s.units)
    create_stack(&own.stack, s, member.architecture, workspace)
    load_stack(&own.stack, &parameters[0], no_start)
    own.sloped = own.stack
    create_staircases(&own.sloped.stairs, &s, member.architecture, workspace)
    load_jumps(&own.sloped.stairs, no_start, &parameters[s.weights])
    use_one_quotient(&own.stack.stairs)
    own.columns = transpose_layers(&own.stack, workspace)
    c.most_units, c.most_depth = max(c.most_units, s.units), max(c.most_depth, s.depth)
    c.all_units += s.units
    c.n_members += 1
    return 0


cdef Committee read_committee(
    list members, const double[:, ::1] inputs, index n_outputs, encoder, lookup, Workspace workspace
) except *:
    cdef Committee c
    cdef index a, d = inputs.shape[1], n_tabled = 0
    memset(&c, 0, sizeof(c))
    c.members = <Fixed*>workspace.allocate(len(members) * sizeof(Fixed))
    c.encoding = read_encoding(encoder, d, workspace)
    c.n_inputs, c.n_features, c.n_outputs = d, c.encoding.count or d, n_outputs
    for a in range(len(members)):
        add_member(&c, members[a], workspace)
        c.members[a].first_tabled = n_tabled
        n_tabled += c.members[a].stack.shape.layers[0].units
    c.lookups = read_lookups(lookup, d, n_tabled, workspace)
    c.scaling = read_affine(inputs, c.encoding.has_gaps, workspace)
    return c


cdef inline index front_rows(const Committee* c) noexcept nogil:
    return c.n_inputs + c.encoding.count + 2 + c.lookups.units + 2 * c.lookups.count


cdef inline Front locate_front(const Committee* c, real* rows, index stride) noexcept nogil:
    cdef real* features = rows + c.n_inputs * stride if c.encoding.count else rows
    cdef real* tabled = features + (c.n_features + 2) * stride
    cdef real* shares = tabled + c.lookups.units * stride
    cdef Places places = Places(<int*>(shares + c.lookups.count * stride), shares, stride)
    fill(features + c.n_features * stride, stride, 1)
    return Front(rows, features, tabled, places, stride)


cdef inline void prepare_front(
    const Committee* c, const Front* front, index count, index width
) noexcept nogil:
    """From the scaled inputs to all that the first layers take."""
    cdef index j
    encode(&c.encoding, front.inputs, front.stride, front.features, front.stride, width)
    for j in range(c.lookups.units if count < width else 0):
        fill(front.tabled + j * front.stride + width - LANES, LANES, 0)
    if c.lookups.count:
        find_places(&c.lookups, front.inputs, front.stride, count, &front.places)
        look_up(&c.lookups, &front.places, count, front.tabled, front.stride)


cdef bint load_front(
    const Committee* c, const Front* front, const RawRows* samples, index first, index count
) noexcept nogil:
    """False if an input is not finite."""
    cdef index a, width = round_up(count, LANES)
    for a in range(c.n_inputs if count < width else 0):
        fill(front.inputs + a * front.stride + width - LANES, LANES, 0)
    if not scale_rows(front.inputs, front.stride, samples, first, NULL, count, &c.scaling):
        return False
    prepare_front(c, front, count, width)
    return True


cdef inline void add_member_outputs(
    Wanted* wanted, const Committee* c, index m, const Front* front, Tile* tile
) noexcept nogil:
    cdef const Stack* stack = &c.members[m].stack if Wanted is Values else &c.members[m].sloped
    cdef real* spare = front.features + (c.n_features + 1) * tile.stride
    tile.inputs = front.features + c.members[m].first_input * tile.stride
    # A member's row of ones stands for a while in the place of the next feature.
    cdef real* after = <real*>tile.inputs + stack.shape.inputs * tile.stride
    copy(spare, after, tile.width)
    fill(after, tile.width, 1)
    if c.lookups.count:
        copy(tile.sums, front.tabled + c.members[m].first_tabled * tile.stride,
             stack.shape.layers[0].units * tile.stride)
    weigh(&stack.shape, 0, stack.weights, tile, tile.sums, c.lookups.count > 0)
    copy(after, spare, tile.width)
    fill_bias_rows(&stack.shape, tile.hidden, tile.stride)
    forward(wanted, stack, tile, True, m > 0)


cdef inline void forward_one(
    const Fixed* member, const real* inputs, bint has_tabled, real* sums, real* hidden,
    real* outputs, bint accumulate,
) noexcept nogil:
    """`forward` for one sample, to the same bits. Its lanes hold units."""
    cdef const Shape* shape = &member.stack.shape
    cdef const real* columns = member.columns
    cdef const Layer* layer
    cdef index l, stride
    cdef bint is_last
    for l in range(shape.depth + 1):
        layer, is_last = shape.layers + l, l == shape.depth
        stride = round_up(layer.units, LINE)
        combine(outputs if is_last else sums, 1, by_rows(inputs, 0), columns, layer.inputs + 1,
                layer.units, stride, accumulate if is_last else has_tabled and l == 0)
        if not is_last:
            activate(<UnitPerLane*>NULL, &member.stack.stairs, layer.first_unit,
                     round_up(layer.units, LANES), sums, hidden, NULL, NULL, 0)
            hidden[layer.units] = 1
            inputs, columns = hidden, columns + (layer.inputs + 1) * stride


cdef inline index output_rows(const Committee* c) noexcept nogil:
    """The scratch that the next two need."""
    return front_rows(c) + 2 * c.most_units + c.most_depth + c.n_outputs + 6


cdef bint predict_one(
    const Committee* c, const RawRows* samples, index row, const Readout* readout, real* scratch
) noexcept nogil:
    cdef index a, m, d = c.n_inputs, units = round_up(c.most_units, LINE)
    cdef real* hidden = scratch + units
    cdef real* outputs = hidden + units + LINE
    cdef double* raw = <double*>(outputs + round_up(c.n_outputs, LINE))
    cdef Front front = locate_front(c, <real*>(raw + d), 1)
    cdef const Fixed* member
    cdef real* after
    cdef real displaced
    for a in range(d):
        raw[a] = raw_value(samples, row, a)
    if not scale_values(front.inputs, raw, d, c.scaling.offsets, c.scaling.reciprocals,
                        c.scaling.has_gaps, 1):
        return False
    prepare_front(c, &front, 1, 1)
    for m in range(c.n_members):
        member = c.members + m
        after = front.features + member.first_input + member.stack.shape.inputs
        displaced, after[0] = after[0], 1
        if c.lookups.count:
            a = member.stack.shape.layers[0].units
            fill(scratch + round_up(a, LANES) - LANES, LANES, 0)
            copy(scratch, front.tabled + member.first_tabled, a)
        forward_one(member, front.features + member.first_input, c.lookups.count > 0, scratch,
                    hidden, outputs, m > 0)
        after[0] = displaced
    read_out(readout, row, 1, outputs, 1)
    return True


cdef bint predict_tile(
    const Committee* c, const RawRows* samples, index first, index count, const Readout* readout,
    real* scratch, index stride,
) noexcept nogil:
    cdef Front front = locate_front(c, scratch, stride)
    cdef Tile tile
    cdef index m
    tile.count, tile.width, tile.stride = count, round_up(count, LANES), stride
    tile.slopes = tile.jump_slopes = tile.sums = scratch + front_rows(c) * stride
    tile.hidden = tile.sums + c.most_units * stride
    tile.outputs = tile.hidden + (c.most_units + c.most_depth) * stride
    if not load_front(c, &front, samples, first, count):
        return False
    for m in range(c.n_members):
        add_member_outputs(<Values*>NULL, c, m, &front, &tile)
    read_out(readout, first, count, tile.outputs, stride)
    return True
