# Speech arithmetic that has no fast library call: voicing, framing and linear prediction.

cdef enum:
    # Pitch is sought at a quarter of 16 kHz: periods of 10 to 64 samples are 400 to 62.5 Hz.
    DECIMATION = 4
    SHORTEST_PERIOD = 10
    LAGS = 64
    PITCH_WINDOW = 96
    MAX_POLES = 32


cdef void decimate(const float[::1] signal, float[::1] out) noexcept nogil:
    """A triangular low-pass filter, taken at every fourth sample."""
    cdef index k
    cdef const float* x
    for k in range((signal.shape[0] - 3) // DECIMATION):
        x = &signal[DECIMATION * k]
        out[k] = x[0] + x[6] + <float>2 * (x[1] + x[5]) + <float>3 * (x[2] + x[4]) + <float>4 * x[3]


cdef (double, double) find_period(const float* x) noexcept nogil:
    """The YIN measure of de Cheveigne and Kawahara: 0 for a periodic sound, about 1 for noise."""
    cdef float distances[LAGS]
    cdef double relative[LAGS + 1]
    cdef index n, lag, best = SHORTEST_PERIOD
    cdef float gap, other
    cdef double total = 0, bend, lowest
    for lag in range(LAGS):
        distances[lag] = 0
    for n in range(0, PITCH_WINDOW, 2):
        for lag in range(LAGS):
            gap, other = x[n] - x[n + lag + 1], x[n + 1] - x[n + lag + 2]
            distances[lag] += gap * gap + other * other
    for lag in range(1, LAGS + 1):
        total += distances[lag - 1]
        relative[lag] = distances[lag - 1] * lag / total if total > 0 else 1
    for lag in range(SHORTEST_PERIOD, LAGS):
        if relative[lag] < relative[best]:
            best = lag
    lowest = relative[best]
    # Multiples of the period dip as well, so the first dip that is nearly as deep wins.
    for lag in range(SHORTEST_PERIOD, best):
        if relative[lag] < lowest + 0.1 and relative[lag] <= relative[lag + 1]:
            best = lag
            break
    bend = relative[best - 1] - 2 * relative[best] + relative[best + 1]
    gap = (relative[best - 1] - relative[best + 1]) / (2 * bend) if bend > 0 else 0
    return lowest, DECIMATION * (best + (gap if fabs(gap) < 1 else 0))


cdef double frame_power(const float* x, index count) noexcept nogil:
    cdef float sums[16]
    cdef float squares[16]
    cdef index block, lane
    cdef double total = 0, total_square = 0
    cdef float value
    for lane in range(16):
        sums[lane] = squares[lane] = 0
    for block in range(count // 16):
        for lane in range(16):
            value = x[16 * block + lane] - x[0]
            sums[lane] += value
            squares[lane] += value * value
    for lane in range(16):
        total += sums[lane]
        total_square += squares[lane]
    return (total_square - total * total / count) / count


def measure_voicing(const float[::1] signal, index length, index hop, double floor):
    """Each frame's power, aperiodicity and period in samples. Frames below `floor` get no pitch."""
    cdef index n, start, count = max(0, (signal.shape[0] - length + hop) // hop)
    result = np.ones((3, count))
    cdef double[:, ::1] out = result
    cdef float[::1] coarse = np.zeros(
        max(signal.shape[0] // DECIMATION, PITCH_WINDOW + LAGS), np.float32
    )
    with nogil:
        decimate(signal, coarse)
        for n in range(count):
            out[0, n] = frame_power(&signal[n * hop], length)
            if out[0, n] > floor:
                start = (n * hop + length // 2) // DECIMATION - (PITCH_WINDOW + LAGS) // 2
                start = max(0, min(start, coarse.shape[0] - PITCH_WINDOW - LAGS))
                out[1, n], out[2, n] = find_period(&coarse[start])
    return result


def cut_frames(
    const float[::1] signal, const index[::1] starts, const float[::1] window, float emphasis
):
    """Frames of x[n] - emphasis x[n - 1], times the window. The first sample precedes itself."""
    result = np.empty((starts.shape[0], window.shape[0]), np.float32)
    cdef float[:, ::1] frames = result
    cdef index n, k
    cdef const float* x
    cdef float* out
    with nogil:
        for n in range(starts.shape[0]):
            x, out = &signal[starts[n]], &frames[n, 0]
            out[0] = (x[0] - emphasis * signal[max(starts[n] - 1, 0)]) * window[0]
            for k in range(1, window.shape[0]):
                out[k] = (x[k] - emphasis * x[k - 1]) * window[k]
    return result


cdef void levinson(const double* lags, index order, double* a) noexcept nogil:
    cdef double previous[MAX_POLES]
    cdef double reflection, error = lags[0]
    cdef index i, j
    for i in range(order):
        # A silent or perfectly predicted frame leaves the remaining coefficients at zero.
        if not error > 1e-14 * lags[0]:
            return
        reflection = lags[i + 1]
        for j in range(i):
            previous[j] = a[j]
            reflection += a[j] * lags[i - j]
        a[i] = reflection = -reflection / error
        for j in range(i):
            a[j] += reflection * previous[i - 1 - j]
        error *= 1 - reflection * reflection


def linear_prediction(const float[:, ::1] frames, index order):
    """a_1 ... a_order of A(z) = 1 + sum a_k z^-k, by the autocorrelation method."""
    if not 1 <= order <= MAX_POLES:
        raise ValueError(f"order must be from 1 to {MAX_POLES}, got {order}.")
    result = np.zeros((frames.shape[0], order))
    cdef double[:, ::1] out = result
    cdef index n, k, lag, group, length = frames.shape[1]
    cdef double[::1] padded = np.zeros(length + MAX_POLES + 16)
    cdef double lags[MAX_POLES + 16]
    cdef double sums[16]
    cdef const double* x
    with nogil:
        for n in range(frames.shape[0]):
            for k in range(length):
                padded[k] = frames[n, k]
            for group in range(order // 16 + 1):
                x = &padded[16 * group]
                for lag in range(16):
                    sums[lag] = 0
                for k in range(length):
                    for lag in range(16):
                        sums[lag] += padded[k] * x[k + lag]
                for lag in range(16):
                    lags[16 * group + lag] = sums[lag]
            levinson(lags, order, &out[n, 0])
    return result
