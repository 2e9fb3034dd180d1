# What a fit measures of the raw rows before it scales them.


def column_statistics(cnp.ndarray values, const double[::1] weights):
    """Weighted mean and standard deviation of each column; exactly 0 for a constant one."""
    cdef RawRows samples = read_matrix(values)
    cdef index k, a, n = samples.columns, origin = 0
    result = np.zeros((4, n))
    cdef double[:, ::1] table = result
    cdef double* means = &table[0, 0]
    cdef double* deviations = &table[1, 0]
    cdef double* units = &table[2, 0]
    cdef double* origins = &table[3, 0]
    cdef double value, total = 0
    cdef PyThreadState* state = release_gil_for(16.0 * n * weights.shape[0])
    for k in range(weights.shape[0]):
        if weights[k] > 0:
            origin = k
            total += weights[k]
            for a in range(n):
                units[a] = max(units[a], fabs(raw_value(&samples, k, a)))
    # Work in units of the largest magnitude and from one sample, so that squares cannot
    # overflow and a large common offset cannot swamp the spread.
    for a in range(n):
        units[a] = 1 / max(units[a], 1e-290)
        origins[a] = raw_value(&samples, origin, a)
    for k in range(weights.shape[0]):
        if weights[k] > 0:
            for a in range(n):
                value = raw_value(&samples, k, a) / 2 - origins[a] / 2
                means[a] += weights[k] * (value * units[a])
    for a in range(n):
        means[a] = 2 * (origins[a] / 2 + means[a] / total / units[a])
    for k in range(weights.shape[0]):
        if weights[k] > 0:
            for a in range(n):
                value = (raw_value(&samples, k, a) / 2 - means[a] / 2) * units[a]
                deviations[a] += weights[k] * value * value
    for a in range(n):
        deviations[a] = 2 * sqrt(deviations[a] / total) / units[a]
    regain_gil(state)
    return result[0], result[1]


def fingerprints(cnp.ndarray values, const double[::1] offsets, const double[::1] direction):
    """(values - offsets) @ direction. A gap counts as a number of its own.

    BLAS would not sum every row in the same order.
    """
    cdef RawRows samples = read_matrix(values)
    result = np.zeros(len(values))
    cdef double[::1] out = result
    cdef double total, term
    cdef index k, a
    with nogil:
        for k in range(out.shape[0]):
            total = 0
            for a in range(samples.columns):
                term = (raw_value(&samples, k, a) - offsets[a]) * direction[a]
                total += term if term == term else sqrt(a + 0.3)
            out[k] = total
    return result
