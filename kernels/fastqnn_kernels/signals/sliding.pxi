# Filters slid along curves and pooled over time. sliding.py has the formula. Lanes hold filters.

cdef enum:
    TAPS = 9
    MIXED = 3
    FILTERS = 32
    LEVELS_A_FILTER = 2
    POOLS = 3
    TIMES_AT_ONCE = 96
    CURVES_A_TASK = 4

cdef struct Slide:
    const real* curves
    index n_curves, n_channels, length
    # For each group: its order of difference, dilation, whether it is padded, and MIXED channels.
    const index* groups
    const real* weights
    const real* levels
    index n_groups
    real* out
    index out_stride
    # Zeros on both sides of a signal.
    index margin
    real* scratch
    index scratch_size


cdef inline void pool_responses(
    const real* responses, real time, const real* levels, unaliased sums
) noexcept nogil:
    """Four times at once, which quarters the stores."""
    cdef real a, b, c, d, shares, one = 1, zero = 0
    cdef index k
    for k in range(FILTERS):
        a = at_least(responses[k] - levels[k], zero)
        b = at_least(responses[FILTERS + k] - levels[k], zero)
        c = at_least(responses[2 * FILTERS + k] - levels[k], zero)
        d = at_least(responses[3 * FILTERS + k] - levels[k], zero)
        sums[FILTERS + k] += (a + b) + (c + d)
        a, b, c, d = at_most(a, one), at_most(b, one), at_most(c, one), at_most(d, one)
        shares = (a + b) + (c + d)
        sums[k] += shares
        sums[2 * FILTERS + k] += time * shares + (b + <real>2 * c + <real>3 * d)


cdef void slide_group(const Slide* job, index g, const real* signals, real* responses, real* out) noexcept nogil:
    cdef const index* group = job.groups + g * (3 + MIXED)
    cdef index dilation = group[1], reach = dilation * (TAPS // 2), stride = job.length + 2 * job.margin
    cdef index c, k, n, count, start = 0 if group[2] else reach, end = job.length - group[0] - start
    if end <= start:
        start, end = 0, max(job.length - group[0], 1)
    cdef index t = start
    cdef real per_time = <real>1 / (end - start)
    fill(out, LEVELS_A_FILTER * POOLS * FILTERS, 0)
    while t < end:
        count = min(TIMES_AT_ONCE, end - t)
        for c in range(MIXED):
            if group[3 + c] >= 0:
                k = (group[0] * job.n_channels + group[3 + c]) * stride + job.margin + t - reach
                combine(responses, count, Coefficients(signals + k, 1, dilation),
                        job.weights + (g * MIXED + c) * TAPS * FILTERS, TAPS, FILTERS, FILTERS, c > 0)
        fill(responses + count * FILTERS, (round_up(count, 4) - count) * FILTERS, -INFINITY)
        for k in range(round_up(count, 4) // 4):
            for n in range(LEVELS_A_FILTER):
                pool_responses(responses + 4 * k * FILTERS, <real>(t + 4 * k - (start + end - 1) / 2.0),
                               job.levels + (g * LEVELS_A_FILTER + n) * FILTERS, out + n * POOLS * FILTERS)
        t += count
    for n in range(LEVELS_A_FILTER):
        for k in range(FILTERS):
            out[FILTERS + k] /= out[k] + 1
            out[2 * FILTERS + k] *= per_time / (out[k] + 1)
            out[k] *= per_time
        out += POOLS * FILTERS


cdef void slide_task(void* context, index task, index worker) noexcept nogil:
    cdef const Slide* job = <Slide*>context
    cdef real* responses = job.scratch + worker * job.scratch_size
    cdef real* signals = responses + TIMES_AT_ONCE * FILTERS
    cdef index n, c, g, t, stride = job.length + 2 * job.margin
    cdef const real* curve
    cdef real* row
    for n in range(task * CURVES_A_TASK, min((task + 1) * CURVES_A_TASK, job.n_curves)):
        for c in range(job.n_channels):
            curve, row = job.curves + (n * job.n_channels + c) * job.length, signals + c * stride + job.margin
            copy(row, curve, job.length)
            for t in range(job.length - 1):
                row[job.n_channels * stride + t] = curve[t + 1] - curve[t]
        for g in range(job.n_groups):
            slide_group(job, g, signals, responses,
                        job.out + n * job.out_stride + g * LEVELS_A_FILTER * POOLS * FILTERS)


def slide(
    const real[:, :, ::1] curves, const index[:, ::1] groups, const real[:, :, :, ::1] weights,
    const real[:, :, ::1] levels, real[:, :] out, count_threads,
):
    """Fill `out`, (curves, features), from standardised curves. `Sliding` has checked its arrays."""
    cdef Slide job
    cdef index g
    if (out.shape[0], out.shape[1], out.strides[1]) != (
        curves.shape[0], groups.shape[0] * LEVELS_A_FILTER * POOLS * FILTERS, sizeof(real)
    ):
        raise ValueError("out does not have a row of features for each curve.")
    job.curves, job.groups, job.weights, job.levels = &curves[0, 0, 0], &groups[0, 0], &weights[0, 0, 0, 0], &levels[0, 0, 0]
    job.n_curves, job.n_channels, job.length = curves.shape[0], curves.shape[1], curves.shape[2]
    job.n_groups, job.out, job.out_stride, job.margin = groups.shape[0], &out[0, 0], out.strides[0] // sizeof(real), 0
    for g in range(job.n_groups):
        job.margin = max(job.margin, groups[g, 1] * (TAPS // 2))
    cdef index n_tasks = (job.n_curves + CURVES_A_TASK - 1) // CURVES_A_TASK
    cdef double work = 24.0 * job.n_curves * job.length * job.n_groups * FILTERS
    cdef Threads threads
    open_threads(&threads, min(n_tasks, count_threads()) if n_tasks > 1 else 1)
    job.scratch_size = round_up(
        TIMES_AT_ONCE * FILTERS + 2 * job.n_channels * (job.length + 2 * job.margin), LINE
    )
    cdef Workspace workspace = Workspace()
    job.scratch = workspace.reals(threads.count * job.scratch_size)
    with nogil:
        try:
            run_tasks(&threads, slide_task, &job, n_tasks, work)
        finally:
            join_threads(&threads)
