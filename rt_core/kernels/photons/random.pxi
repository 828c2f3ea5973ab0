# Uniform numbers, one a lane: pseudo-random ones, and the points of Sobol's sequence.

from libc.stdint cimport uint32_t, uint64_t

cdef enum:
    DIMENSIONS = 5
    INDEX_BITS = 34

cdef struct Stream:  # one xoshiro128+ generator (Blackman & Vigna) a lane
    uint32_t state[4][LANES]

cdef struct Sobol:  # with the bits in reverse order, the least significant worth one half
    uint32_t direction[DIMENSIONS][INDEX_BITS]
    uint32_t first_points[DIMENSIONS][LANES]


cdef inline float fraction(uint32_t bits) noexcept nogil:
    """The leading bits as a number strictly between 0 and 1."""
    return (<float><int32_t>(bits >> 9) + HALF) * <float>(1. / 8388608)


cdef void draw(Stream* stream, float* uniform) noexcept nogil:
    """Fill `uniform` with one random number a lane."""
    cdef int lane
    cdef uint32_t a, b, c, d
    for lane in range(LANES):
        a, b = stream.state[0][lane], stream.state[1][lane]
        c, d = stream.state[2][lane], stream.state[3][lane]
        uniform[lane] = fraction(a + d)
        c ^= a
        d ^= b
        stream.state[0][lane] = a ^ d
        stream.state[1][lane] = b ^ c
        stream.state[2][lane] = c ^ (b << 9)
        stream.state[3][lane] = (d << 11) | (d >> 21)


cdef inline uint32_t reverse_bits(uint32_t x) noexcept nogil:
    x = (x & 0x55555555U) << 1 | x >> 1 & 0x55555555U
    x = (x & 0x33333333U) << 2 | x >> 2 & 0x33333333U
    x = (x & 0x0F0F0F0FU) << 4 | x >> 4 & 0x0F0F0F0FU
    x = (x & 0x00FF00FFU) << 8 | x >> 8 & 0x00FF00FFU
    return x << 16 | x >> 16


cdef inline uint32_t scramble(uint32_t x, uint32_t key) noexcept nogil:
    """Flip each bit by a hash of the bits below it: Owen's scrambling, after Laine and Karras."""
    x += key
    x ^= x * 0x6C50B47CU
    x ^= x * 0xB82F1E52U
    x ^= x * 0xC7AFE638U
    return x ^ x * 0x8D22F6E6U


cdef uint32_t sobol_coordinate(const uint32_t* direction, uint64_t number) noexcept nogil:
    cdef uint32_t coordinate = 0
    cdef int bit
    for bit in range(INDEX_BITS):
        coordinate ^= direction[bit] * <uint32_t>(number >> bit & 1)
    return coordinate


cdef Sobol sobol_tables():
    """Direction numbers, from Joe and Kuo's primitive polynomials and starting values."""
    cdef Sobol sobol
    cdef int axis, bit, lane
    rules = (0b11, [1]), (0b111, [1, 3]), (0b1011, [1, 3, 1]), (0b1101, [1, 1, 1])
    for axis, (polynomial, m) in enumerate([(1, [1] * INDEX_BITS), *rules]):
        degree = len(m)
        while len(m) < INDEX_BITS:
            value = m[len(m) - degree]
            for lag in range(1, degree + 1):
                value ^= (polynomial >> (degree - lag) & 1) * m[len(m) - lag] << lag
            m.append(value)
        for bit in range(INDEX_BITS):
            sobol.direction[axis][bit] = reverse_bits(m[bit] << 31 >> bit)
        for lane in range(LANES):
            sobol.first_points[axis][lane] = sobol_coordinate(sobol.direction[axis], lane)
    return sobol


cdef Sobol SOBOL = sobol_tables()


cdef void draw_evenly(int axis, uint64_t first, uint32_t key, float* uniform) noexcept nogil:
    """One coordinate of Sobol's points from `first`, which must be a multiple of LANES.

    With a random `key` each point is uniform, yet the set fills the cube more evenly than
    independent points do.
    """
    cdef uint32_t offset = sobol_coordinate(SOBOL.direction[axis], first)
    cdef const uint32_t* first_points = SOBOL.first_points[axis]
    cdef int lane
    for lane in range(LANES):
        uniform[lane] = fraction(reverse_bits(scramble(offset ^ first_points[lane], key)))
