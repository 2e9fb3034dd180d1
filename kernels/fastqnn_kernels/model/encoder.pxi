# From a tile of scaled inputs to a tile of features. encoder.py has the formula.

cdef struct Feature:
    index column
    real fill
    real base
    index n_ramps
    index n_entries

cdef struct Encoding:
    index count  # 0 without an encoder
    const Feature* features
    const real* ramps
    const real* entries
    const char* has_gaps


cdef Encoding read_encoding(encoder, index n_inputs, Workspace workspace) except *:
    if encoder is None:
        return Encoding(0, NULL, NULL, NULL, NULL)
    cdef const index[::1] columns = encoder.columns, n_ramps = encoder.n_ramps
    cdef const index[::1] n_entries = encoder.n_entries
    cdef const double[::1] fills = encoder.fills, bases = encoder.bases
    cdef const double[::1] numbers = np.concatenate([encoder.ramps, encoder.entries, [0]], axis=None)
    cdef bytes gaps = encoder.has_gaps.tobytes()
    if len(gaps) != n_inputs:
        raise ValueError(f"The encoder takes {len(gaps)} inputs, not {n_inputs}.")
    cdef Feature* features = <Feature*>workspace.allocate(columns.shape[0] * sizeof(Feature))
    cdef real* narrowed = workspace.reals(numbers.shape[0])
    cdef char* has_gaps = <char*>workspace.allocate(n_inputs)
    cdef index f
    for f in range(columns.shape[0]):
        features[f] = Feature(columns[f], <real>fills[f], <real>bases[f], n_ramps[f], n_entries[f])
    narrow(narrowed, &numbers[0], numbers.shape[0])
    memcpy(has_gaps, <char*>gaps, n_inputs)
    return Encoding(columns.shape[0], features, narrowed, narrowed + <index>encoder.ramps.size,
                    has_gaps)


cdef inline void encode_feature(
    const Feature* feature, const real* ramps, const real* entries, const real* u, unaliased out,
    index count,
) noexcept nogil:
    cdef real low, high, slope, at_zero, value, base = feature.base, gap = feature.fill
    cdef real n_entries = <real>feature.n_entries
    cdef index n, k
    for k in range(count):
        out[k] = base
    for n in range(feature.n_ramps):
        low, high, slope = ramps[3 * n], ramps[3 * n + 1], ramps[3 * n + 2]
        at_zero = at_most(at_least(0, low), high)
        for k in range(count):
            out[k] += slope * (at_most(at_least(u[k], low), high) - at_zero)
    for k in range(count if feature.n_entries else 0):
        if 0 <= u[k] < n_entries:
            out[k] += entries[<int>u[k]]
    for k in range(count):
        value = out[k]
        out[k] = value if u[k] == u[k] else gap


cdef inline void encode(
    const Encoding* encoding, const real* inputs, index input_stride, real* out, index stride,
    index count,
) noexcept nogil:
    cdef const Feature* feature
    cdef const real* ramps = encoding.ramps
    cdef const real* entries = encoding.entries
    cdef index f
    for f in range(encoding.count):
        feature = encoding.features + f
        encode_feature(feature, ramps, entries, inputs + feature.column * input_stride,
                       out + f * stride, count)
        ramps += 3 * feature.n_ramps
        entries += feature.n_entries


cdef void add_encoder_slopes(
    const Encoding* encoding, const real* inputs, const real* of_features, real* of_inputs,
    index stride, index count,
) noexcept nogil:
    """From the slopes over the features to those over the inputs. At a knot, that to its right."""
    cdef const real* ramps = encoding.ramps
    cdef const real* u
    cdef unaliased out
    cdef real low, high, slope, change
    cdef index f, k, _
    for f in range(encoding.count):
        u = inputs + encoding.features[f].column * stride
        out = of_inputs + encoding.features[f].column * stride
        for _ in range(encoding.features[f].n_ramps):
            low, high, slope = ramps[0], ramps[1], ramps[2]
            for k in range(count):
                change = slope * of_features[f * stride + k]
                out[k] += change if (low <= u[k]) & (u[k] < high) else 0
            ramps += 3


def encode_rows(encoder, const real[:, ::1] inputs):
    """From scaled inputs (d, K) to features (F, K)."""
    cdef Workspace workspace = Workspace()
    cdef Encoding encoding = read_encoding(encoder, inputs.shape[0], workspace)
    result = np.empty((encoding.count, inputs.shape[1]), REAL)
    cdef real[:, ::1] out = result
    with nogil:
        encode(&encoding, &inputs[0, 0], inputs.shape[1], &out[0, 0], out.shape[1], out.shape[1])
    return result
