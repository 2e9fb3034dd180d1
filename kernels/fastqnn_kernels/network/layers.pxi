# The forward pass.
#
# With t = 1 / (1 + exp(a s (z - theta))), tanh is 1 - 2t (a = 2) and the logistic is 1 - t (a = 1).
# Up to three levels share one exponential, taken about an anchor among their jumps:
# exp(a s (z - theta)) = exp(a s (z - anchor)) * factor. Jumps too far apart for that product to
# stay in range get an exponential each.
#
# Parameters are one vector: output weights (M, H + 1), hidden weights (H, d + 1), each with the
# bias last, then each jump's distance from its start (R, H).

cdef enum:
    # In powers of two. Beyond the difference, t has reached 0 or 1 to the last bit.
    FACTOR_LIMIT = 45 * SINGLE + 400 * DOUBLE
    EXPONENT_LIMIT = 72 * SINGLE + 460 * DOUBLE

ctypedef fused Levels:
    One
    Two
    Three

ctypedef struct Values:
    char unused
ctypedef struct Slopes:
    char unused
ctypedef struct JumpSlopes:
    char unused
ctypedef struct UnitPerLane:
    char unused

ctypedef fused Wanted:
    Values
    Slopes
    JumpSlopes
    UnitPerLane

cdef struct Shape:
    index inputs
    index hidden
    index levels
    index outputs
    # Where the hidden weights and the jumps start in the parameter vector, and its length.
    index hidden_at
    index jumps_at
    index parameters

cdef struct Layers:
    Shape shape
    real gain
    # Held here because GCC makes slow code of a clamp between constants.
    real exponent_limit
    real level_height
    real level_slope
    real* weights
    index group
    bint equal_units  # all have the same jumps
    index level_stride
    real* anchors
    real* factors

cdef struct Tile:
    index count
    index width
    index stride
    const real* inputs  # d rows and a row of ones
    real* sums  # z
    real* hidden  # H rows and a row that multiplies the output bias
    real* jump_slopes  # dh/dtheta, (R, H) rows, directly after `hidden`
    real* slopes  # dh/dz
    real* outputs


cdef Shape read_shape(architecture) except *:
    cdef Shape shape
    shape.inputs, shape.hidden = architecture.n_inputs, architecture.n_hidden
    shape.levels, shape.outputs = architecture.n_levels, architecture.n_outputs
    if min(shape.inputs, shape.hidden, shape.levels, shape.outputs) < 1:
        raise ValueError(f"Every size of a network must be at least 1, got {architecture}.")
    shape.hidden_at = shape.outputs * (shape.hidden + 1)
    shape.jumps_at = shape.hidden_at + shape.hidden * (shape.inputs + 1)
    shape.parameters = shape.jumps_at + shape.levels * shape.hidden
    return shape


cdef int create_layers(Layers* layers, architecture, Workspace workspace) except -1:
    cdef Shape shape = read_shape(architecture)
    cdef double amplitude = 2 if architecture.activation == "tanh" else 1
    cdef double steepness = amplitude * architecture.slope
    layers.shape = shape
    layers.exponent_limit = EXPONENT_LIMIT
    layers.gain = <real>(steepness * M_LOG2E)
    layers.level_height = <real>(amplitude / shape.levels)
    layers.level_slope = <real>(amplitude * steepness / shape.levels)
    layers.level_stride = round_up(shape.hidden, LINE)
    layers.weights = workspace.reals(shape.jumps_at + 2 * shape.levels * layers.level_stride)
    layers.anchors = layers.weights + shape.jumps_at
    layers.factors = layers.anchors + shape.levels * layers.level_stride
    return 0


cdef bint anchor_jumps(Layers* layers, const double* start, const double* moves) noexcept nogil:
    """Fill the anchors and factors for `layers.group`; False if a factor is out of range."""
    cdef index H = layers.shape.hidden, first = 0, j, r, n
    cdef double jumps[3]
    cdef double low, high, exponent
    cdef real anchor
    while first < layers.shape.levels:
        n = min(layers.group, layers.shape.levels - first)
        for j in range(H):
            low, high = INFINITY, -INFINITY
            for r in range(n):
                jumps[r] = start[(first + r) * H + j] + moves[(first + r) * H + j]
                low, high = min(low, jumps[r]), max(high, jumps[r])
            anchor = <real>(low / 2 + high / 2)
            layers.anchors[first * layers.level_stride + j] = anchor
            for r in range(n):
                exponent = layers.gain * (anchor - jumps[r]) if n > 1 else 0
                if not fabs(exponent) <= FACTOR_LIMIT:
                    return False
                layers.factors[(first + r) * layers.level_stride + j] = power_of_two(<real>exponent)
        first += n
    return True


cdef void load_jumps(Layers* layers, const double* start, const double* moves) noexcept nogil:
    cdef index r, k, H = layers.shape.hidden
    layers.group = 3
    if not anchor_jumps(layers, start, moves):
        layers.group = 1
        anchor_jumps(layers, start, moves)
    layers.equal_units = False
    for r in range(layers.shape.levels):
        for k in range(r * H + 1, (r + 1) * H):
            if start[k] != start[k - 1] or moves[k] != moves[k - 1]:
                return
    layers.equal_units = True


cdef void load_layers(Layers* layers, const double* parameters, const double* start) noexcept nogil:
    narrow(layers.weights, parameters, layers.shape.jumps_at)
    load_jumps(layers, start, parameters + layers.shape.jumps_at)


cdef inline real bell(real t) noexcept nogil:
    # t (1 - t), written so that it rounds to zero and never becomes a slow subnormal number.
    t -= <real>0.5
    return <real>0.25 - t * t


cdef inline void activate_group(
    Levels* levels, Wanted* wanted, const Layers* layers, index at, bint first, index width,
    const real* sums, unaliased hidden, unaliased slopes,
    unaliased jump_slopes_0, unaliased jump_slopes_1, unaliased jump_slopes_2,
) noexcept nogil:
    cdef index k, n = sizeof(levels[0]), step = layers.level_stride
    cdef const real* anchors = layers.anchors + at
    cdef const real* factors = layers.factors + at
    cdef real one = 1, gain = layers.gain, height = layers.level_height, slope = layers.level_slope
    cdef real limit = layers.exponent_limit, anchor = anchors[0], factor_0 = factors[0]
    cdef real factor_1 = factors[step] if n > 1 else one
    cdef real factor_2 = factors[2 * step] if n > 2 else one
    cdef real growth, total, bells, before, t_0, t_1 = 0, t_2 = 0
    for k in range(width):
        if Wanted is UnitPerLane:
            anchor, factor_0 = anchors[k], factors[k]
            factor_1 = factors[step + k] if n > 1 else one
            factor_2 = factors[2 * step + k] if n > 2 else one
        growth = power_of_two(clamp(gain * (sums[k] - anchor), limit))
        total = t_0 = one / (one + growth * factor_0)
        if n > 1:
            t_1 = one / (one + growth * factor_1)
            total += t_1
        if n > 2:
            t_2 = one / (one + growth * factor_2)
            total += t_2
        before = hidden[k]
        hidden[k] = (one if first else before) - height * total
        if Wanted is Slopes or Wanted is JumpSlopes:
            bells = bell(t_0)
            if n > 1:
                bells += bell(t_1)
            if n > 2:
                bells += bell(t_2)
            before = slopes[k]
            slopes[k] = (<real>0 if first else before) + slope * bells
        if Wanted is JumpSlopes:
            jump_slopes_0[k] = -slope * bell(t_0)
            if n > 1:
                jump_slopes_1[k] = -slope * bell(t_1)
            if n > 2:
                jump_slopes_2[k] = -slope * bell(t_2)


cdef void activate(
    Wanted* wanted, const Layers* layers, index unit, index width, const real* sums,
    real* hidden, real* slopes, real* jump_slopes, index level_step,
) noexcept nogil:
    """One unit over a row of samples or, for UnitPerLane, every unit of one sample."""
    cdef index n, at, level = 0
    cdef real* f
    while level < layers.shape.levels:
        n = min(layers.group, layers.shape.levels - level)
        at = level * layers.level_stride + unit
        f = jump_slopes + level * level_step
        if n == 3:
            activate_group(<Three*>NULL, wanted, layers, at, level == 0, width, sums, hidden,
                           slopes, f, f + level_step, f + 2 * level_step)
        elif n == 2:
            activate_group(<Two*>NULL, wanted, layers, at, level == 0, width, sums, hidden,
                           slopes, f, f + level_step, NULL)
        else:
            activate_group(<One*>NULL, wanted, layers, at, level == 0, width, sums, hidden,
                           slopes, f, NULL, NULL)
        level += n


cdef inline void weigh_inputs(
    const Shape* shape, const real* weights, const Tile* tile, real* out
) noexcept nogil:
    combine(out, shape.hidden, by_rows(weights + shape.hidden_at, shape.inputs + 1),
            tile.inputs, shape.inputs + 1, tile.width, tile.stride, False)


cdef inline void weigh_hidden(
    const Shape* shape, const real* weights, const Tile* tile, real* out
) noexcept nogil:
    combine(out, shape.outputs, by_rows(weights, shape.hidden + 1),
            tile.hidden, shape.hidden + 1, tile.width, tile.stride, False)


cdef inline void pass_back(
    const Shape* shape, const real* weights, const Tile* tile, const real* errors, real* out
) noexcept nogil:
    """From a row for each output to a row for each hidden unit."""
    combine(out, shape.hidden, transposed(weights, shape.hidden + 1), errors, shape.outputs,
            tile.width, tile.stride, False)


cdef void forward_from_sums(Wanted* wanted, const Layers* layers, const Tile* tile) noexcept nogil:
    cdef index j, at, run = 1
    # A few samples make short rows. If nothing lies between them, equal units go as one row.
    if layers.equal_units and tile.width == tile.stride:
        run = layers.shape.hidden
    for j in range(layers.shape.hidden // run):
        at = j * tile.stride
        activate(wanted, layers, j, run * tile.width, tile.sums + at, tile.hidden + at,
                 tile.slopes + at, tile.jump_slopes + at, layers.shape.hidden * tile.stride)
    weigh_hidden(&layers.shape, layers.weights, tile, tile.outputs)


cdef inline void forward(Wanted* wanted, const Layers* layers, const Tile* tile) noexcept nogil:
    weigh_inputs(&layers.shape, layers.weights, tile, tile.sums)
    forward_from_sums(wanted, layers, tile)
