# The staircase units.
#
# With t = 1 / (1 + exp(a s (z - theta))), tanh is 1 - 2t (a = 2) and the logistic is 1 - t (a = 1).
# Up to three levels share one exponential, taken about an anchor among their jumps:
# exp(a s (z - theta)) = exp(a s (z - anchor)) * factor. Jumps too far apart for that product to
# stay in range get an exponential each.

cdef enum:
    ACTIVATED_AT_ONCE = 1024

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

# Those of all the hidden layers of a member.
cdef struct Staircases:
    index units
    index levels
    real gain
    # Held here because GCC makes slow code of a clamp between constants.
    real exponent_limit
    real level_height
    real level_slope
    index group
    bint equal_units  # all have the same jumps
    bint one_quotient  # see `use_one_quotient`
    index level_stride
    real* anchors
    real* factors


cdef int create_staircases(
    Staircases* stairs, const Shape* shape, architecture, Workspace workspace
) except -1:
    cdef double amplitude = 2 if architecture.activation == "tanh" else 1
    cdef double steepness = amplitude * architecture.slope
    stairs.units, stairs.levels = shape.units, shape.levels
    stairs.exponent_limit = EXPONENT_LIMIT
    stairs.gain = <real>(steepness * M_LOG2E)
    stairs.level_height = <real>(amplitude / shape.levels)
    stairs.level_slope = <real>(amplitude * steepness / shape.levels)
    stairs.level_stride = round_up(shape.units, LINE)
    # A layer need not start on a line, so its last vector may reach past the last level.
    stairs.anchors = workspace.reals(2 * shape.levels * stairs.level_stride + LINE)
    stairs.factors = stairs.anchors + shape.levels * stairs.level_stride
    return 0


cdef bint anchor_jumps(Staircases* stairs, const double* start, const double* moves) noexcept nogil:
    """Fill the anchors and factors for `stairs.group`; False if a factor is out of range."""
    cdef index H = stairs.units, first = 0, j, r, n
    cdef double jumps[3]
    cdef double low, high, exponent
    cdef real anchor
    while first < stairs.levels:
        n = min(stairs.group, stairs.levels - first)
        for j in range(H):
            low, high = INFINITY, -INFINITY
            for r in range(n):
                jumps[r] = start[(first + r) * H + j] + moves[(first + r) * H + j]
                low, high = min(low, jumps[r]), max(high, jumps[r])
            anchor = <real>(low / 2 + high / 2)
            stairs.anchors[first * stairs.level_stride + j] = anchor
            for r in range(n):
                exponent = stairs.gain * (anchor - jumps[r]) if n > 1 else 0
                if not fabs(exponent) <= FACTOR_LIMIT:
                    return False
                stairs.factors[(first + r) * stairs.level_stride + j] = power_of_two(<real>exponent)
        first += n
    return True


cdef void load_jumps(Staircases* stairs, const double* start, const double* moves) noexcept nogil:
    cdef index r, k, H = stairs.units
    stairs.group = 3
    if not anchor_jumps(stairs, start, moves):
        stairs.group = 1
        anchor_jumps(stairs, start, moves)
    stairs.equal_units = False
    for r in range(stairs.levels):
        for k in range(r * H + 1, (r + 1) * H):
            if start[k] != start[k - 1] or moves[k] != moves[k - 1]:
                return
    stairs.equal_units = True


cdef void use_one_quotient(Staircases* stairs) noexcept nogil:
    """For values alone, where it stays in range: the sum of two or three t with one division.

    With g the shared exponential, and a, b, c the sums of the factors taken one, two and three at
    a time, three t add up to (3 + 2 a g + b g^2) / (1 + a g + b g^2 + c g^3). These coefficients
    replace the factors. The denominator may overflow only where the sum rounds to zero anyway.
    """
    cdef index j, step = stairs.level_stride
    cdef real* f = stairs.factors
    cdef double first, second, third, widest = 1, largest_b = 1, digits = MANTISSA_BITS + 1
    if stairs.group == 1 or not 2 <= stairs.levels <= 3:
        return
    for j in range(stairs.units):
        first, second, third = f[j], f[step + j], f[2 * step + j] if stairs.levels == 3 else 0
        widest = max(widest, first, second, third)
        largest_b = max(largest_b, first * second + (first + second) * third)
    cdef double limit = log2(widest) + digits
    if 2 * limit + log2(largest_b) > EXPONENT_BIAS + 1 - digits:
        return
    stairs.one_quotient, stairs.exponent_limit = True, <real>limit
    for j in range(stairs.units):
        first, second, third = f[j], f[step + j], f[2 * step + j] if stairs.levels == 3 else 0
        f[j] = <real>(first + second + third)
        f[step + j] = <real>(first * second + (first + second) * third)
        if stairs.levels == 3:
            f[2 * step + j] = <real>(first * second * third)


cdef inline real sum_of_levels(index n, real g, real a, real b, real c) noexcept nogil:
    if n == 2:
        return (a * g + <real>2) / ((b * g + a) * g + <real>1)
    return ((b * g + (a + a)) * g + <real>3) / (((c * g + b) * g + a) * g + <real>1)


cdef inline real bell(real t) noexcept nogil:
    # t (1 - t), written so that it rounds to zero and never becomes a slow subnormal number.
    t -= <real>0.5
    return <real>0.25 - t * t


cdef inline void activate_group(
    Levels* levels, Wanted* wanted, const Staircases* stairs, index at, bint first, index width,
    const real* sums, unaliased hidden, unaliased slopes,
    unaliased jump_slopes_0, unaliased jump_slopes_1, unaliased jump_slopes_2,
) noexcept nogil:
    cdef index k, n = sizeof(levels[0]), step = stairs.level_stride
    cdef const real* anchors = stairs.anchors + at
    cdef const real* factors = stairs.factors + at
    cdef real one = 1, gain = stairs.gain, height = stairs.level_height, slope = stairs.level_slope
    cdef real limit = stairs.exponent_limit, anchor = anchors[0], factor_0 = factors[0]
    cdef real factor_1 = factors[step] if n > 1 else one
    cdef real factor_2 = factors[2 * step] if n > 2 else one
    cdef real growths[ACTIVATED_AT_ONCE]
    cdef real growth, total, bells, before, t_0, t_1 = 0, t_2 = 0
    # Two short chains of dependent operations overlap far better than one long one.
    for k in range(width):
        if Wanted is UnitPerLane:
            anchor = anchors[k]
        growths[k] = power_of_two(clamp(gain * (sums[k] - anchor), limit))
    if (Wanted is Values or Wanted is UnitPerLane) and n > 1 and stairs.one_quotient:
        for k in range(width):
            if Wanted is UnitPerLane:
                factor_0, factor_1 = factors[k], factors[step + k]
                factor_2 = factors[2 * step + k] if n > 2 else one
            hidden[k] = one - height * sum_of_levels(n, growths[k], factor_0, factor_1, factor_2)
        return
    for k in range(width):
        if Wanted is UnitPerLane:
            factor_0 = factors[k]
            factor_1 = factors[step + k] if n > 1 else one
            factor_2 = factors[2 * step + k] if n > 2 else one
        growth = growths[k]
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


cdef inline void activate_piece(
    Wanted* wanted, const Staircases* stairs, index unit, index width, const real* sums,
    real* hidden, real* slopes, real* jump_slopes, index level_step,
) noexcept nogil:
    cdef index n, at, level = 0
    cdef real* f
    while level < stairs.levels:
        n = min(stairs.group, stairs.levels - level)
        at = level * stairs.level_stride + unit
        f = jump_slopes + level * level_step
        if n == 3:
            activate_group(<Three*>NULL, wanted, stairs, at, level == 0, width, sums, hidden,
                           slopes, f, f + level_step, f + 2 * level_step)
        elif n == 2:
            activate_group(<Two*>NULL, wanted, stairs, at, level == 0, width, sums, hidden,
                           slopes, f, f + level_step, NULL)
        else:
            activate_group(<One*>NULL, wanted, stairs, at, level == 0, width, sums, hidden,
                           slopes, f, NULL, NULL)
        level += n


cdef void activate(
    Wanted* wanted, const Staircases* stairs, index unit, index width, const real* sums,
    real* hidden, real* slopes, real* jump_slopes, index level_step,
) noexcept nogil:
    """One unit over a row of samples or, for UnitPerLane, a layer's units for one sample."""
    cdef index k = 0
    while k < width:
        activate_piece(wanted, stairs, unit + k if Wanted is UnitPerLane else unit,
                       min(ACTIVATED_AT_ONCE, width - k), sums + k, hidden + k, slopes + k,
                       jump_slopes + k, level_step)
        k += ACTIVATED_AT_ONCE
