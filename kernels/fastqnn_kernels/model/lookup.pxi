# The first sums' share from tabled inputs, which lookup.py describes. Here the lanes hold units.

cdef enum:
    # The table is cut into strips of this many units, so that one stays in the first-level cache.
    STRIP = 4 * LANES

cdef struct TabledInput:
    index column
    index n_rows
    bint has_categories

cdef struct Lookups:
    index count  # 0 without a table
    index n_rows
    # Rounded up to whole strips.
    index units
    const TabledInput* inputs
    const real* points
    # Of the distance from each point to the next.
    const real* reciprocals
    const real* table

# For each tabled input and sample: a row of the table, and how far it lies towards the next.
cdef struct Places:
    int* rows
    real* shares
    index stride


cdef Lookups read_lookups(lookup, index n_inputs, index n_units, Workspace workspace) except *:
    if lookup is None:
        return Lookups(0, 0, 0, NULL, NULL, NULL, NULL)
    cdef const index[:, ::1] given = lookup.inputs
    cdef const double[::1] points = lookup.points
    cdef const double[:, ::1] values = lookup.table
    cdef index a, k, j, n = points.shape[0], units = round_up(n_units, STRIP)
    if (values.shape[0], values.shape[1]) != (n, n_units) or lookup.inputs[:, 1].sum() != n:
        raise ValueError("The table does not fit the members.")
    cdef TabledInput* inputs = <TabledInput*>workspace.allocate(len(given) * sizeof(TabledInput))
    # Each strip ends in a row of zeros, so that every row has a next.
    cdef real* table = workspace.reals(units * (n + 1))
    cdef real* numbers = workspace.reals(2 * n)
    for a in range(given.shape[0]):
        inputs[a] = TabledInput(given[a, 0], given[a, 1], given[a, 2])
    for k in range(n):
        numbers[k] = <real>points[k]
        if k + 1 < n and points[k + 1] > points[k]:
            numbers[n + k] = <real>min(1 / (points[k + 1] - points[k]), 1e30)
        for j in range(n_units):
            table[(j // STRIP * (n + 1) + k) * STRIP + j % STRIP] = <real>values[k, j]
    return Lookups(given.shape[0], n, units, inputs, numbers, numbers + n, table)


cdef void find_places(
    const Lookups* lookups, const real* inputs, index stride, index count, const Places* places
) noexcept nogil:
    cdef index a, k
    cdef int half, left, last, first = 0
    cdef const real* points = lookups.points
    cdef const real* u
    cdef int* rows
    cdef real* shares
    for a in range(lookups.count):
        u, last = inputs + lookups.inputs[a].column * stride, first + lookups.inputs[a].n_rows - 2
        rows, shares = places.rows + a * places.stride, places.shares + a * places.stride
        if lookups.inputs[a].has_categories:
            for k in range(count):
                rows[k] = first + <int>u[k] if 0 <= u[k] < points[last] else last
                shares[k] = 0
        else:
            # A binary search without branches, on all the samples in step.
            for k in range(count):
                rows[k] = first
            left = last + 1 - first
            while left > 1:
                half = left // 2
                for k in range(count):
                    rows[k] += half * (points[rows[k] + half] <= u[k])
                left -= half
            for k in range(count):
                shares[k] = at_most(
                    at_least((u[k] - points[rows[k]]) * lookups.reciprocals[rows[k]], 0), 1
                )
        for k in range(count):
            rows[k] = rows[k] if u[k] == u[k] else last + 1
        first = last + 2


cdef inline void look_up_strip(
    const Lookups* lookups, index first_unit, const Places* places, index k, real* out
) noexcept nogil:
    cdef vector sums[STRIP]
    cdef vector nothing
    cdef const real* strip = lookups.table + first_unit * (lookups.n_rows + 1)
    cdef const vector* row
    cdef index a, v, n = STRIP * sizeof(real) // sizeof(vector)
    cdef real share
    memset(&nothing, 0, sizeof(vector))
    for v in range(n):
        sums[v] = nothing
    for a in range(lookups.count):
        row = <const vector*>(strip + places.rows[a * places.stride + k] * STRIP)
        share = places.shares[a * places.stride + k]
        for v in range(n):
            sums[v] += row[v] + share * (row[n + v] - row[v])
    for v in range(n):
        (<vector*>out)[v] = sums[v]


cdef void look_up(
    const Lookups* lookups, const Places* places, index count, real* out, index stride
) noexcept nogil:
    """A row of `out` for each unit. One sample may have a `stride` of 1."""
    cdef char memory[(GATHERED_VALUES + GATHERED_ROWS * STRIP) * 8 + LINE_BYTES]
    cdef real* room = <real*>align(memory)
    cdef real* by_sample = room + GATHERED_VALUES
    cdef const real* gathered
    cdef index strip, part, j, k, unit
    for strip in range(lookups.units // STRIP):
        for k in range(count):
            look_up_strip(lookups, strip * STRIP, places, k,
                          out + strip * STRIP if stride == 1 else by_sample + k * STRIP)
        for part in range(0 if stride == 1 else STRIP // 8):
            gathered = gather_columns(8, room, <char*>(by_sample + 8 * part), STRIP * sizeof(real),
                                      NULL, count)
            unit = strip * STRIP + 8 * part
            for j in range(8):
                copy(out + (unit + j) * stride, gathered + j * count, count)


cdef void add_lookup_slopes(
    const Lookups* lookups, const Places* places, const real* inputs, const real* of_sums,
    index count, index stride, real* by_sample, real* out,
) noexcept nogil:
    """From the slopes over the units' sums to those over the inputs."""
    cdef char memory[GATHERED_VALUES * 8 + LINE_BYTES]
    cdef real* room = <real*>align(memory)
    cdef real sums[STRIP]
    cdef const real* row
    cdef const real* slopes
    cdef index a, j, k, part, strip, place, at, units = lookups.units
    cdef real total
    for part in range(units // 8):
        for j in range(8):
            copy(room + j * count, of_sums + (8 * part + j) * stride, count)
        scatter_columns(8, room, by_sample + 8 * part, units, count)
    for a in range(lookups.count):
        for k in range(0 if lookups.inputs[a].has_categories else count):
            place, at = places.rows[a * places.stride + k], lookups.inputs[a].column * stride + k
            fill(sums, STRIP, 0)
            for strip in range(units // STRIP):
                row = lookups.table + (strip * (lookups.n_rows + 1) + place) * STRIP
                slopes = by_sample + k * units + strip * STRIP
                for j in range(STRIP):
                    sums[j] += slopes[j] * (row[STRIP + j] - row[j])
            total = 0
            for j in range(LANES):
                total += sums[j] + sums[LANES + j] + sums[2 * LANES + j] + sums[3 * LANES + j]
            if inputs[at] >= lookups.points[place]:
                out[at] += total * lookups.reciprocals[place]
