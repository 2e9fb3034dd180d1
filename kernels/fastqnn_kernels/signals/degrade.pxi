# A frame's spectrum as it might arrive through another channel. channels.py describes the tables.


cdef void stretch(const real* powers, int count, real factor, unaliased out) noexcept nogil:
    """Every frequency times `factor`. The top, which recordings lack, is made up by a mirror."""
    cdef real at, step = <real>1 / factor, top = <real>0.95 * count
    cdef int k, left
    for k in range(count):
        at = top - magnitude(top - k * step)
        left = <int>at
        out[k] = powers[left] + (at - left) * (powers[left + 1] - powers[left])


def degrade(
    const real[:, ::1] powers, const real[:, ::1] echoes, const index[:, ::1] picks,
    const real[::1] factors, channels,
):
    """Spectra, as `cepstra` takes them. A pick is a frame, another's frame, a channel and a draw.

    Noise, echoes and the other voice have random phases, so together they are one Gaussian term.
    """
    cdef const real[:, ::1] gains = channels.gains, noises = channels.noises, draws = channels.draws
    cdef const real[:, ::1] shares = channels.shares
    cdef index n, k, count = powers.shape[1]
    result = np.empty((picks.shape[0], 2 * count), REAL)
    cdef real[:, ::1] out = result
    cdef Workspace workspace = Workspace()
    cdef unaliased own = workspace.reals(count)
    cdef unaliased added = workspace.reals(count)
    cdef const real* echo
    cdef const real* other
    cdef const real* gain
    cdef const real* noise
    cdef const real* draw
    cdef real* parts
    cdef real echo_share, other_share
    with nogil:
        for n in range(picks.shape[0]):
            echo, other = &echoes[picks[n, 0], 0], &powers[picks[n, 1], 0]
            gain, noise, draw = &gains[picks[n, 2], 0], &noises[picks[n, 2], 0], &draws[picks[n, 3], 0]
            echo_share, other_share, parts = shares[picks[n, 2], 0], shares[picks[n, 2], 1], &out[n, 0]
            stretch(&powers[picks[n, 0], 0], count, factors[n], own)
            for k in range(count):
                own[k] = <real>sqrt(magnitude(own[k]) * gain[k])
                added[k] = <real>sqrt(noise[k] + gain[k] * (echo_share * echo[k] + other_share * other[k]))
            for k in range(count):
                parts[2 * k] = own[k] + added[k] * draw[2 * k]
                parts[2 * k + 1] = added[k] * draw[2 * k + 1]
    return result


def echoes_of(const real[:, ::1] powers, real kept):
    """What lingers of the frames before each; `kept` of it outlasts a hop."""
    result = np.zeros_like(powers)
    cdef real[:, ::1] out = result
    cdef index n, k
    with nogil:
        for n in range(1, powers.shape[0]):
            for k in range(powers.shape[1]):
                out[n, k] = kept * out[n - 1, k] + (<real>1 - kept) * powers[n - 1, k]
    return result
