# Elementary functions as inline polynomials, because libm's do not vectorise. Constants are
# cast one by one: a bare literal is a double, and would widen float32 arithmetic.

cdef union Number:
    real value
    real_bits bits

cdef enum:
    MANTISSA_BITS = 23 * SINGLE + 52 * DOUBLE
    EXPONENT_BIAS = 127 * SINGLE + 1023 * DOUBLE

cdef extern from "math.h":
    const double M_LN2
    const double M_LOG2E
    const double M_PI
    const double M_SQRT1_2


cdef inline real at_least(real x, real low) noexcept nogil:
    return x if x > low else low


cdef inline real magnitude(real x) noexcept nogil:
    return <real>fabs(x)


cdef inline real at_most(real x, real high) noexcept nogil:
    return x if x < high else high


cdef inline real clamp(real x, real limit) noexcept nogil:
    return at_most(at_least(x, -limit), limit)


cdef inline real power_of_two(real x) noexcept nogil:
    """2**x to about one unit in the last place, where the result is a normal number."""
    cdef real rounder = <real>(1.5 * (<real_bits>1 << MANTISSA_BITS))
    cdef Number whole, result
    cdef real f, p
    whole.value = x + rounder
    f = x - (whole.value - rounder)
    # Chebyshev fits of (2**f - 1) / f on [-1/2, 1/2].
    if sizeof(real) == 4:
        p = <real>0.0013381302537320797 * f + <real>0.009666368515385448
        p = p * f + <real>0.05550381013796457
        p = p * f + <real>0.2402234903802036
    else:
        p = <real>4.4549605981865186e-10 * f + <real>7.072585949269223e-09
        p = p * f + <real>1.0178062445845774e-07
        p = p * f + <real>1.321544258792169e-06
        p = p * f + <real>1.525273382983612e-05
        p = p * f + <real>0.0001540353044173605
        p = p * f + <real>0.0013333558146416936
        p = p * f + <real>0.009618129107606888
        p = p * f + <real>0.0555041086648216
        p = p * f + <real>0.24022650695910097
    result.value = (p * f + <real>M_LN2) * f + <real>1
    result.bits += whole.bits << MANTISSA_BITS
    return result.value


cdef inline real exponential(real x, real limit) noexcept nogil:
    """exp(x), held within 2 to the power `limit` either way."""
    return power_of_two(clamp(x * <real>M_LOG2E, limit))


cdef inline real logarithm(real x) noexcept nogil:
    """log(x) for finite x >= 1, by the series of 2 atanh((m - 1) / (m + 1)) on its mantissa m."""
    cdef Number mantissa, root_half, exponent
    cdef real rounder = <real>(<real_bits>1 << MANTISSA_BITS)
    cdef real_bits shift
    cdef real s, square, series = 0
    cdef int term
    mantissa.value, root_half.value, exponent.value = x, <real>M_SQRT1_2, rounder
    shift = (mantissa.bits - root_half.bits) >> MANTISSA_BITS
    mantissa.bits -= shift << MANTISSA_BITS
    exponent.bits += shift
    s = (mantissa.value - <real>1) / (mantissa.value + <real>1)
    square = s * s
    for term in range(9 if sizeof(real) == 4 else 21, 0, -2):
        series = series * square + <real>(2.0 / term)
    return s * series + (exponent.value - rounder) * <real>M_LN2


cdef inline real nearest_whole(real x) noexcept nogil:
    """For x well below 2 ** MANTISSA_BITS."""
    cdef real rounder = <real>(1.5 * (<real_bits>1 << MANTISSA_BITS))
    return (x + rounder) - rounder


cdef inline void sine_and_cosine(real angle, real* sine, real* cosine) noexcept nogil:
    """For angles of a few turns."""
    cdef real half_turns = nearest_whole(angle * <real>(1 / M_PI))
    cdef real r = angle - half_turns * <real>M_PI, square = r * r, odd, even
    cdef real is_odd = half_turns - <real>2 * nearest_whole(half_turns * <real>0.5)
    cdef real sign = <real>1 - <real>2 * is_odd * is_odd
    # Chebyshev fits in r^2, on |r| <= pi / 2, of (sin(r) / r - 1) / r^2 and (cos(r) - 1) / r^2.
    if sizeof(real) == 4:
        odd = <real>2.634756391811781e-06 * square - <real>0.00019822739488631103
        odd = (odd * square + <real>0.008333242135096938) * square - <real>0.16666665963821187
        even = <real>2.3476086600425924e-05 * square - <real>0.001386861076889828
        even = (even * square + <real>0.041665669160306486) * square - <real>0.4999999231313572
    else:
        odd = <real>2.7314447669863995e-15 * square - <real>7.643970296798572e-13
        odd = (odd * square + <real>1.6058977312464087e-10) * square - <real>2.5052107616996182e-08
        odd = (odd * square + <real>2.7557319219163234e-06) * square - <real>0.00019841269841254974
        odd = (odd * square + <real>0.008333333333333316) * square - <real>0.16666666666666666
        even = <real>4.6276759850181716e-14 * square - <real>1.1464689885720029e-11
        even = (even * square + <real>2.0876630867422994e-09) * square - <real>2.755731776732053e-07
        even = (even * square + <real>2.4801587292446213e-05) * square - <real>0.0013888888888860709
        even = (even * square + <real>0.04166666666666634) * square - <real>0.5
    sine[0], cosine[0] = sign * (r + r * square * odd), sign * (<real>1 + square * even)


cdef void softmax(
    real* rows, index n_rows, index width, index stride, unaliased top, unaliased total
) noexcept nogil:
    """Softmax down each lane, in place. Leaves the largest entry and the sum that it divided by."""
    cdef real lowest = 16 - EXPONENT_BIAS
    cdef real* row
    cdef index i, k
    for k in range(width):
        top[k] = rows[k]
        total[k] = 0
    for i in range(1, n_rows):
        for k in range(width):
            top[k] = at_least(rows[i * stride + k], top[k])
    for i in range(n_rows):
        row = rows + i * stride
        for k in range(width):
            row[k] = power_of_two(at_least((row[k] - top[k]) * <real>M_LOG2E, lowest))
            total[k] += row[k]
    for i in range(n_rows):
        row = rows + i * stride
        for k in range(width):
            row[k] /= total[k]
