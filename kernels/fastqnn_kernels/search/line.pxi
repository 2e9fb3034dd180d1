# Values along a line, in order of place.

cdef enum:
    LINE_POINTS = 192

cdef struct Line:
    index count
    index lowest
    double places[LINE_POINTS]
    double values[LINE_POINTS]


cdef void begin_line(Line* line, double at, double value) noexcept nogil:
    line.count, line.lowest, line.places[0], line.values[0] = 1, 0, at, value


cdef void add_point(Line* line, double at, double value) noexcept nogil:
    cdef index k
    for k in range(line.count):
        if line.places[k] == at:
            return
    k = line.count
    while k and line.places[k - 1] > at:
        line.places[k], line.values[k] = line.places[k - 1], line.values[k - 1]
        k -= 1
    line.places[k], line.values[k] = at, value
    line.count += 1
    line.lowest += k <= line.lowest
    if value < line.values[line.lowest]:
        line.lowest = k


cdef (double, double) vertex(const Line* line, index k) noexcept nogil:
    """The place and value of the lowest point of the parabola through k, a dip, and its neighbours."""
    cdef double left = line.places[k] - line.places[k - 1], right = line.places[k + 1] - line.places[k]
    cdef double fall = (line.values[k - 1] - line.values[k]) / left
    cdef double rise = (line.values[k + 1] - line.values[k]) / right
    cdef double bend = (fall + rise) / (left + right)
    if not 0 < bend < INFINITY:
        return line.places[k], line.values[k]
    cdef double shift = (right - rise / bend) / 2
    return line.places[k] + shift, line.values[k] - bend * shift * shift


cdef inline double wider_side(const Line* line, index k) noexcept nogil:
    """The golden section of the larger gap beside k."""
    cdef double left = line.places[k - 1] - line.places[k], right = line.places[k + 1] - line.places[k]
    return line.places[k] + 0.38 * (left if -left > right else right)


cdef inline double feasible_value(Mark mark) noexcept nogil:
    return INFINITY if mark.violation else mark.value
