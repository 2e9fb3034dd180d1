# Curves to their coefficients in an orthonormal basis on [0, 1]. Each sample stands for a cell of
# time, so a coefficient is the samples' dot product with the term's exact integrals over the cells.

from libc.math cimport M_SQRT2, cos, sin

BASIS_NAMES = ("walsh", "fourier", "cosine", "legendre")

cdef enum BasisKind:
    WALSH, FOURIER, COSINE, LEGENDRE

cdef enum:
    CELLS_AT_ONCE = 256
    CELL_STRIDE = CELLS_AT_ONCE + LINE
    CURVES_AT_ONCE = 2 * BLOCK_ROWS
    # Enough to repay making the table of integrals, where the curves share a grid.
    CURVES_PER_TASK = 64 * CURVES_AT_ONCE

# One edge for each lane, and two terms of a recurrence at each.
cdef struct Edges:
    index count
    double t[CELLS_AT_ONCE + 1]
    double a[CELLS_AT_ONCE + 1]
    double b[CELLS_AT_ONCE + 1]
    double turn_sine[CELLS_AT_ONCE + 1]
    double turn_cosine[CELLS_AT_ONCE + 1]
    double integrals[CELLS_AT_ONCE + 1]

cdef struct Expansion:
    BasisKind basis
    index n_terms
    index length
    # Each sample's time within [0, 1], a row for each grid; NULL for equal cells.
    const double* times
    RawRows curves
    index n_curves
    index curves_per_grid
    double* out
    real* scratch


cdef void walsh_integrals(Edges* edges, index term) noexcept nogil:
    """The Gray code selects square waves. The finest gives a triangle, and the others its sign."""
    cdef int gray = <int>(term ^ (term >> 1)), n_periods = 1, coarser = 0, period, signs
    cdef double phase
    cdef index k
    while gray > 1:
        coarser, gray, n_periods = 2 * coarser + (gray & 1), gray >> 1, 2 * n_periods
    for k in range(edges.count):
        period = <int>(edges.t[k] * n_periods)
        phase, signs = edges.t[k] * n_periods - period, period & coarser
        signs ^= signs >> 8
        signs ^= signs >> 4
        signs ^= signs >> 2
        signs = 1 - 2 * ((signs ^ (signs >> 1)) & 1)
        edges.integrals[k] = signs * (0.5 - fabs(phase - 0.5)) * (1.0 / n_periods)


cdef void wave_integrals(Edges* edges, index term, bint is_fourier) noexcept nogil:
    """`a` and `b` are the sine and cosine at the term's rate, each turned on from the last."""
    cdef double rate = 2 * M_PI if is_fourier else M_PI
    cdef double factor = M_SQRT2 / (rate * ((term + 1) // 2 if is_fourier else term))
    cdef bint is_sine = is_fourier and term % 2
    cdef index k
    for k in range(edges.count if term == 1 else 0):
        edges.turn_sine[k], edges.turn_cosine[k] = sin(rate * edges.t[k]), cos(rate * edges.t[k])
        edges.a[k], edges.b[k] = 0, 1
    for k in range(edges.count if is_sine or not is_fourier else 0):
        edges.a[k], edges.b[k] = (
            edges.a[k] * edges.turn_cosine[k] + edges.b[k] * edges.turn_sine[k],
            edges.b[k] * edges.turn_cosine[k] - edges.a[k] * edges.turn_sine[k],
        )
    for k in range(edges.count):
        edges.integrals[k] = factor * (-edges.b[k] if is_sine else edges.a[k])


cdef void legendre_integrals(Edges* edges, index term) noexcept nogil:
    """`a` and `b` are the polynomials of this degree and the one below."""
    cdef double higher, fade = term / (term + 1.0), factor = 1 / sqrt(8.0 * term + 4)
    cdef index k
    for k in range(edges.count if term == 1 else 0):
        edges.a[k], edges.b[k] = 2 * edges.t[k] - 1, 1
    for k in range(edges.count):
        higher = (1 + fade) * (2 * edges.t[k] - 1) * edges.a[k] - fade * edges.b[k]
        edges.integrals[k] = factor * (higher - edges.b[k])
        edges.a[k], edges.b[k] = higher, edges.a[k]


cdef void integrate_cells(
    const Expansion* job, index grid, index first, index count, real* table
) noexcept nogil:
    """Fill a row of `table` for each term, with its integrals over `count` cells from `first`."""
    cdef const double* times = job.times + grid * job.length + first
    cdef index k, term
    cdef Edges edges
    edges.count = count + 1
    for k in range(first == 0, edges.count - (first + count == job.length)):
        edges.t[k] = (times[k - 1] + times[k]) / 2 if job.times else <double>(first + k) / job.length
    if first == 0:
        edges.t[0] = 0
    if first + count == job.length:
        edges.t[count] = 1
    for term in range(job.n_terms):
        if term == 0:
            memcpy(edges.integrals, edges.t, edges.count * sizeof(double))
        elif job.basis == WALSH:
            walsh_integrals(&edges, term)
        elif job.basis == LEGENDRE:
            legendre_integrals(&edges, term)
        else:
            wave_integrals(&edges, term, job.basis == FOURIER)
        for k in range(count):
            table[term * CELL_STRIDE + k] = <real>(edges.integrals[k + 1] - edges.integrals[k])
        fill(table + term * CELL_STRIDE + count, LANES, 0)


cdef void expand_curves(
    const Expansion* job, index start, index end, real* table
) noexcept nogil:
    """For curves of one grid."""
    cdef real* rows = table + job.n_terms * CELL_STRIDE
    cdef index n, k, count, n_rows, curve, first = 0
    while first < job.length:
        count, curve = min(CELLS_AT_ONCE, job.length - first), start
        integrate_cells(job, start // job.curves_per_grid, first, count, table)
        while curve < end:
            n_rows = min(CURVES_AT_ONCE, end - curve)
            for n in range(n_rows):
                for k in range(count):
                    rows[n * CELL_STRIDE + k] = <real>raw_value(&job.curves, curve + n, first + k)
                fill(rows + n * CELL_STRIDE + count, LANES, 0)
            add_dots(job.out + curve * job.n_terms, job.n_terms, rows, n_rows, table, job.n_terms,
                     count, CELL_STRIDE)
            curve += n_rows
        first += count


cdef void expansion_task(void* context, index task, index worker) noexcept nogil:
    cdef const Expansion* job = <Expansion*>context
    cdef real* table = job.scratch + worker * (job.n_terms + CURVES_AT_ONCE) * CELL_STRIDE
    cdef index stop, start = task * CURVES_PER_TASK, end = min(start + CURVES_PER_TASK, job.n_curves)
    while start < end:
        stop = min(end, round_up(start + 1, job.curves_per_grid))
        expand_curves(job, start, stop, table)
        start = stop


cdef Expansion plan_expansion(basis, index n_terms, index length, const double[:, ::1] times) except *:
    cdef Expansion job
    if n_terms < 1 or length < 1 or (times is not None and times.shape[1] != length):
        raise ValueError("There must be terms, samples, and a time for each sample.")
    job.basis, job.n_terms, job.length = BASIS_NAMES.index(basis), n_terms, length
    job.times = NULL
    if times is not None:
        job.times = &times[0, 0]
    return job


def expand(basis, index n_terms, cnp.ndarray curves, times, count_threads):
    """(curves, time) to (curves, terms). The curves are shared equally among the rows of `times`."""
    cdef RawRows samples = read_matrix(curves)
    cdef Expansion job = plan_expansion(basis, n_terms, samples.columns, times)
    cdef index n_grids = 1 if times is None else len(times)
    job.curves, job.n_curves = samples, len(curves)
    job.curves_per_grid = job.n_curves // n_grids
    if job.curves_per_grid < 1 or job.n_curves % n_grids:
        raise ValueError(f"{job.n_curves} curves cannot be shared among {n_grids} grids.")
    cdef cnp.ndarray result = np.zeros((job.n_curves, n_terms))
    cdef index n_tasks = (job.n_curves + CURVES_PER_TASK - 1) // CURVES_PER_TASK
    cdef double work = <double>job.length * (n_terms + 16) * (job.n_curves + 16 * n_grids)
    cdef Workspace workspace = Workspace()
    cdef Threads threads
    open_threads(&threads, min(n_tasks, count_threads()) if work > STARTING_WORK else 1)
    job.out = <double*>cnp.PyArray_DATA(result)
    job.scratch = workspace.reals(threads.count * (n_terms + CURVES_AT_ONCE) * CELL_STRIDE)
    with nogil:
        try:
            run_tasks(&threads, expansion_task, &job, n_tasks, work)
        finally:
            join_threads(&threads)
    return result


def cell_integrals(basis, index n_terms, index length, times):
    """(time, terms): `expand` on one grid, as a matrix."""
    cdef Expansion job = plan_expansion(basis, n_terms, length, times)
    cdef real[:, ::1] table = np.empty((n_terms, CELL_STRIDE), REAL)
    result = np.empty((length, n_terms))
    for first in range(0, length, CELLS_AT_ONCE):
        count = min(CELLS_AT_ONCE, length - first)
        integrate_cells(&job, 0, first, count, &table[0, 0])
        result[first : first + count] = np.asarray(table)[:, :count].T
    return result
