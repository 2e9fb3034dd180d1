# What outlives the rules of a search: the box, the counts and the best point so far.
#
# Rules see only the free variables. A variable's height runs from -1 to 1 between its bounds.

from cpython.pyport cimport PY_SSIZE_T_MAX

# A candidate's result. Breaking the constraints less comes before any value.
cdef struct Mark:
    double violation
    double value


cdef inline bint precedes(Mark a, Mark b) noexcept nogil:
    return a.violation < b.violation or (a.violation == b.violation and a.value < b.value)


cdef inline Mark worst_mark() noexcept nogil:
    return Mark(INFINITY, INFINITY)


cdef inline bint is_informative(Mark mark) noexcept nogil:
    return mark.violation < INFINITY and (mark.violation > 0 or mark.value < INFINITY)


cdef inline double gap_between(Mark better, Mark worse) noexcept nogil:
    """In violation while both break the constraints, and otherwise in value."""
    return worse.violation - better.violation if better.violation else worse.value - better.value


cdef inline real place(real height, real low, real high) noexcept nogil:
    """Never outside the bounds."""
    cdef real top = <real>0.5 * high, bottom = <real>0.5 * low
    return at_most(at_least((top + bottom) + (top - bottom) * height, low), high)


@cython.final
cdef class Scoreboard:
    cdef readonly index n_variables, n_free, generations, evaluations
    cdef readonly Mark best
    cdef readonly object best_point
    cdef public index budget
    cdef public double target
    cdef const real[::1] low, high, fixed, start
    cdef const index[::1] free, whole
    cdef real[::1] point
    cdef bint has_start
    cdef uint64_t stream

    def __init__(self, low, high, free, whole, start, uint64_t seed):
        """`free` and `whole` list variables in order. Those that are not free stay at `low`."""
        self.fixed, self.low, self.high, self.free, self.whole = low, low[free], high[free], free, whole
        self.n_variables, self.n_free, self.has_start = len(low), len(free), start is not None
        self.start = np.array(low if start is None else start, REAL)
        self.point = self.best_point = np.array(self.start)
        self.best, self.stream = worst_mark(), seed
        self.budget, self.target = PY_SSIZE_T_MAX, -INFINITY

    cdef void complete(self, real* point) noexcept nogil:
        """From the free variables, at the front, to a whole candidate."""
        cdef index k, at = self.n_free - 1
        for k in range(self.n_variables - 1 if self.n_free < self.n_variables else -1, -1, -1):
            if at >= 0 and self.free[at] == k:
                point[k] = point[at]
                at -= 1
            else:
                point[k] = self.fixed[k]
        for k in range(self.whole.shape[0]):
            point[self.whole[k]] = <real>rint(point[self.whole[k]]) + <real>0

    cdef inline bint has_reached(self) noexcept nogil:
        return self.best.violation == 0 and self.best.value <= self.target

    @property
    def is_over(self):
        return self.has_reached() or self.evaluations >= self.budget

    def heights(self, point):
        low, high = np.asarray(self.low) / 2, np.asarray(self.high) / 2
        offsets = point[np.asarray(self.free)] - (low + high)
        return np.clip(offsets / np.where(high > low, high - low, 1), -1, 1)

    def cells(self):
        """The height of one unit of each free variable that is whole, and 0 for the others."""
        half = np.asarray(self.high) / 2 - np.asarray(self.low) / 2
        return np.divide(1, half, out=np.zeros_like(half), where=np.isin(self.free, self.whole))
