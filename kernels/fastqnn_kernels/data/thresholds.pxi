# Finds where single inputs have thresholds that matter, by boosting a few small trees on their bins.
# The trees are thrown away: only the gain at each threshold is kept.

cdef enum:
    N_BINS = 256
    # The last bin holds gaps.
    GAP_BIN = N_BINS - 1
    FEWEST_IN_LEAF = 5

cdef struct Bin:
    double weight
    double total

cdef struct Moments:
    double weight
    double mean
    double variance

cdef struct Split:
    double gain
    index column
    index last_left_bin


def bin_rows(const double[:, ::1] values, const double[:, ::1] edges):
    """For (columns, rows) and rising (columns, GAP_BIN - 1): how many edges lie below each value."""
    result = np.empty((values.shape[1], values.shape[0]), np.uint8)
    cdef cnp.uint8_t[:, ::1] out = result
    cdef index a, k, place, step
    cdef double value
    if edges.shape[0] != values.shape[0] or edges.shape[1] != GAP_BIN - 1:
        raise ValueError(f"Expected {GAP_BIN - 1} edges for each column.")
    with nogil:
        for a in range(values.shape[0]):
            for k in range(values.shape[1]):
                value, place, step = values[a, k], 0, N_BINS // 2
                while step:
                    if place + step < GAP_BIN:
                        place += step * (edges[a, place + step - 1] < value)
                    step //= 2
                out[k, a] = place if value == value else GAP_BIN
    return result


@cython.final
cdef class ThresholdSearch(Workspace):
    cdef const cnp.uint8_t[:, ::1] bins
    cdef const double[::1] weights
    cdef index[::1] rows
    cdef Bin* histogram
    cdef double* residuals
    cdef double least_evidence, rate
    cdef readonly double[:, ::1] gains

    def __init__(self, bins, weights, double least_evidence, double rate):
        """A split must gain `least_evidence` times the variance of its node, as luck would not."""
        self.bins, self.weights, self.least_evidence, self.rate = bins, weights, least_evidence, rate
        self.rows = np.arange(len(weights), dtype=np.intp)
        self.histogram = <Bin*>self.allocate(self.bins.shape[1] * N_BINS * sizeof(Bin))
        self.gains = np.zeros((self.bins.shape[1], N_BINS))

    cdef Split best_split(self, index first, index end, Bin whole) noexcept nogil:
        cdef index n, a, b, row, n_columns = self.bins.shape[1]
        cdef const cnp.uint8_t* of_row
        cdef Bin* counted
        cdef Bin own, left
        cdef Split best = Split(0, -1, 0)
        cdef double excess, gain, least = (FEWEST_IN_LEAF - 0.5) * whole.weight / (end - first)
        memset(self.histogram, 0, n_columns * N_BINS * sizeof(Bin))
        for n in range(first, end):
            row = self.rows[n]
            own, of_row = Bin(self.weights[row], self.weights[row] * self.residuals[row]), &self.bins[row, 0]
            for a in range(n_columns):
                counted = self.histogram + a * N_BINS + of_row[a]
                counted.weight += own.weight
                counted.total += own.total
        for a in range(n_columns):
            left = Bin(0, 0)
            for b in range(GAP_BIN):
                own = self.histogram[a * N_BINS + b]
                left = Bin(left.weight + own.weight, left.total + own.total)
                if own.weight > 0 and least <= left.weight <= whole.weight - least:
                    excess = left.total * whole.weight - whole.total * left.weight
                    gain = excess * excess / (left.weight * (whole.weight - left.weight) * whole.weight)
                    if gain > best.gain:
                        best = Split(gain, a, b)
        return best

    cdef Moments measure(self, index first, index end) noexcept nogil:
        cdef double weight = 0, total = 0, squares = 0
        cdef index n, row
        for n in range(first, end):
            row = self.rows[n]
            weight += self.weights[row]
            total += self.weights[row] * self.residuals[row]
            squares += self.weights[row] * self.residuals[row] * self.residuals[row]
        total /= max(weight, 1e-300)
        return Moments(weight, total, max(squares / max(weight, 1e-300) - total * total, 1e-12))

    cdef index grow(self, index first, index end, Moments whole, index depth) noexcept nogil:
        """Split these rows, or take their mean from the residuals. Returns the splits made."""
        cdef Split split = Split(0, -1, 0)
        cdef Moments left, right
        cdef index n, middle = first
        if depth > 0 and end - first >= 2 * FEWEST_IN_LEAF:
            split = self.best_split(first, end, Bin(whole.weight, whole.weight * whole.mean))
        if split.gain * (end - first) > self.least_evidence * whole.variance * whole.weight:
            for n in range(first, end):
                if self.bins[self.rows[n], split.column] <= split.last_left_bin:
                    self.rows[n], self.rows[middle] = self.rows[middle], self.rows[n]
                    middle += 1
            left, right = self.measure(first, middle), self.measure(middle, end)
            # A few rare targets that happen to lie together pass the first test, but not Welch's.
            if 2 * (left.mean - right.mean) ** 2 > self.least_evidence * (
                left.variance / (middle - first) + right.variance / (end - middle)
            ):
                self.gains[split.column, split.last_left_bin] += split.gain
                return (1 + self.grow(first, middle, left, depth - 1)
                        + self.grow(middle, end, right, depth - 1))
        for n in range(first, end):
            self.residuals[self.rows[n]] -= self.rate * whole.mean
        return 0

    def unevenness(self, double[::1] residuals, index n_bins):
        """For each column: chi-square and its degrees of freedom, for means over `n_bins` bins."""
        cdef index a, b, row, n_columns = self.bins.shape[1], n_rows = self.rows.shape[0]
        result = np.zeros((2, n_columns))
        cdef double[:, ::1] out = result
        cdef Bin* counted
        cdef double square
        if residuals.shape[0] != n_rows or not 0 < n_bins <= N_BINS:
            raise ValueError(f"Expected {n_rows} residuals, and up to {N_BINS} bins.")
        self.residuals = &residuals[0]
        cdef Moments whole = self.measure(0, n_rows)
        with nogil:
            memset(self.histogram, 0, n_columns * n_bins * sizeof(Bin))
            for row in range(n_rows):
                # Noise that is larger in some bins must not pass for a difference in their means.
                square = max((residuals[row] - whole.mean) ** 2, whole.variance)
                for a in range(n_columns):
                    counted = self.histogram + a * n_bins + self.bins[row, a] * n_bins // N_BINS
                    counted.weight += self.weights[row] * self.weights[row] * square
                    counted.total += self.weights[row] * (residuals[row] - whole.mean)
            for b in range(n_columns * n_bins):
                counted = self.histogram + b
                if counted.weight > 0:
                    out[0, b // n_bins] += counted.total ** 2 / counted.weight
                    out[1, b // n_bins] += 1
        return result

    def add_tree(self, double[::1] residuals, index depth):
        """Fit one tree to `residuals`, which it then reduces. Returns its number of splits."""
        cdef index n_splits
        if residuals.shape[0] != self.rows.shape[0]:
            raise ValueError(f"Expected {self.rows.shape[0]} residuals.")
        self.residuals = &residuals[0]
        with nogil:
            n_splits = self.grow(0, self.rows.shape[0], self.measure(0, self.rows.shape[0]), depth)
        return n_splits
