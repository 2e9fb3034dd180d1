# What is made of a table with a row for each sample: margins, and means over groups.


def margins(const double[:, ::1] scores):
    """The gap between each row's two largest scores."""
    result = np.empty(scores.shape[0])
    cdef double[::1] out = result
    cdef double first, second
    cdef index k, i
    with nogil:
        for k in range(scores.shape[0]):
            first = second = -INFINITY
            for i in range(scores.shape[1]):
                second = at_least(second, at_most(first, scores[k, i]))
                first = at_least(first, scores[k, i])
            out[k] = first - second
    return result


def group_means(cnp.ndarray values, const index[::1] group_of, const cnp.uint8_t[::1] kept):
    """Each group's mean over its kept rows, or over all its rows if none is kept."""
    cdef RawRows samples = read_matrix(values)
    cdef index k, a, group, n_groups = np.max(group_of) + 1
    result = np.zeros((n_groups, samples.columns))
    cdef double[:, ::1] means = result
    cdef index[:, ::1] counts = np.zeros((n_groups, 2), np.intp)
    cdef double share
    with nogil:
        for k in range(group_of.shape[0]):
            counts[group_of[k], kept[k] != 0] += 1
        for k in range(group_of.shape[0]):
            group = group_of[k]
            if kept[k] or not counts[group, 1]:
                share = 1.0 / counts[group, kept[k] != 0]
                for a in range(samples.columns):
                    means[group, a] += share * raw_value(&samples, k, a)
    return result
