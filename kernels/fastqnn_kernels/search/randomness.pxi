# The searches' random stream. A key gives bits by position, so that draws can run side by side.

from libc.stdint cimport int16_t, int32_t, uint32_t, uint64_t


cdef inline uint64_t next_key(uint64_t* stream) noexcept nogil:
    """SplitMix64."""
    stream[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t key = stream[0]
    key = (key ^ (key >> 30)) * 0xBF58476D1CE4E5B9ULL
    key = (key ^ (key >> 27)) * 0x94D049BB133111EBULL
    return key ^ (key >> 31)


cdef inline double next_uniform(uint64_t* stream) noexcept nogil:
    return (next_key(stream) >> 11) * 2.0 ** -53


cdef inline uint32_t random_bits(uint64_t key, uint32_t position) noexcept nogil:
    cdef uint32_t bits = <uint32_t>key + position * 0x9E3779B9U
    bits = (bits ^ (bits >> 16)) * 0x21F0AAADU ^ <uint32_t>(key >> 32)
    bits = (bits ^ (bits >> 15)) * 0x735A2D97U
    return bits ^ (bits >> 15)


cdef void draw_normals(unaliased out, int count, uint64_t* stream) noexcept nogil:
    """An even number of them, by Box and Muller's method."""
    cdef uint64_t first = next_key(stream), second = next_key(stream)
    cdef real radius, sine, cosine
    cdef int k, half = count // 2
    for k in range(half):
        radius = <real><int32_t>(random_bits(first, k) >> 1) + <real>1
        out[k] = <real>sqrt(<real>2 * logarithm(<real>(2.0 ** 31) / radius))
    for k in range(half):
        sine_and_cosine(<real><int32_t>random_bits(second, k) * <real>(M_PI / 2.0 ** 31),
                        &sine, &cosine)
        out[k], out[half + k] = sine * out[k], cosine * out[k]
