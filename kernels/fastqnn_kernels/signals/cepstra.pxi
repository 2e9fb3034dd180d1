# From spectra to mel cepstral coefficients, a few frames at a time.

cdef enum:
    FRAMES_AT_ONCE = 4 * BLOCK_ROWS


cdef void log_bands(real* bands, index count, real floor) noexcept nogil:
    """Logarithms, after adding `floor` times the sum, and less one constant that only c0 sees."""
    cdef double total = 0
    cdef index k
    for k in range(count):
        total += bands[k]
    cdef real scale = <real>(1 / (floor * total + 1e-30))
    # An overflow stays visible as NaN.
    cdef real spoiler = <real>(total - total)
    for k in range(round_up(count, LANES)):
        bands[k] = logarithm(<real>1 + scale * bands[k]) + spoiler


def cepstra(
    const real[:, ::1] spectra, const real[:, ::1] bank, const index[::1] corners,
    const real[:, ::1] cosines, index n_coefficients, real floor,
):
    """`spectra` has real and imaginary parts in turn. Band b spans the bins `corners[b : b + 3]`.

    `bank` is (bins, bands) and `cosines` (bands, coefficients), both padded to one row of lines.
    """
    cdef index n_bins = bank.shape[0], n_bands = cosines.shape[0], stride = bank.shape[1]
    cdef index n, k, group, band, low, high, count, first = 0
    cdef Workspace workspace = Workspace()
    cdef real* powers = workspace.reals(FRAMES_AT_ONCE * n_bins)
    cdef real* bands = workspace.reals(FRAMES_AT_ONCE * stride)
    cdef real* rows = workspace.reals(FRAMES_AT_ONCE * stride)
    cdef const real* parts
    result = np.empty((spectra.shape[0], n_coefficients), REAL)
    cdef real[:, ::1] out = result
    with nogil:
        while first < spectra.shape[0]:
            count, parts = min(FRAMES_AT_ONCE, spectra.shape[0] - first), &spectra[first, 0]
            for k in range(count * n_bins):
                powers[k] = parts[2 * k] * parts[2 * k] + parts[2 * k + 1] * parts[2 * k + 1]
            for group in range((n_bands + LANES - 1) // LANES):
                band = group * LANES
                low, high = corners[band], corners[min(band + LANES, n_bands) + 1]
                combine(bands + band, count, by_rows(powers + low, n_bins), &bank[low, band],
                        min(high + 2, n_bins) - low, LANES, stride, False)
            for n in range(count):
                log_bands(bands + n * stride, n_bands, floor)
            combine(rows, count, by_rows(bands, stride), &cosines[0, 0], n_bands, n_coefficients,
                    stride, False)
            for n in range(count):
                memcpy(&out[first + n, 0], rows + n * stride, n_coefficients * sizeof(real))
            first += count
    return result
