# Single-precision functions, written without branches or library calls so that a loop over
# lanes vectorises. Each is good to about one part in 1e6.

from libc.stdint cimport int32_t

cdef extern from "<math.h>" nogil:
    float fabsf(float)
    float sqrtf(float)
    float copysignf(float, float)

cdef extern from *:
    # Cython writes every literal as a double, which would halve the vectors' width.
    const float ZERO "0.0f"
    const float HALF "0.5f"
    const float ONE "1.0f"
    const float TWO "2.0f"
    const float PI "3.14159265f"
    const float LN2 "0.693147181f"
    const float TINY "1e-12f"
    const float NEVER "1e30f"

cdef enum:
    LANES = 64  # packets that advance together

cdef union Bits:
    float real
    int32_t integer

cdef struct Angle:
    float cosine
    float sine


cdef inline float clip(float x, float low, float high) noexcept nogil:
    return min(max(x, low), high)


cdef inline float exp(float x) noexcept nogil:
    """2^n exp(r), for x < 88. It levels off at exp(-60), clear of slow subnormal numbers."""
    cdef float bounded = max(x, <float>-60)
    cdef int32_t biased = <int32_t>(bounded * (ONE / LN2) + <float>127.5)
    cdef float r = bounded - <float>(biased - 127) * LN2
    cdef float series = <float>(1. / 24) + r * (<float>(1. / 120) + r * <float>(1. / 720))
    cdef Bits power
    power.integer = biased << 23
    return power.real * (ONE + r * (ONE + r * (HALF + r * (<float>(1. / 6) + r * series))))


cdef inline float log(float x) noexcept nogil:
    """n ln 2 + 2 artanh((m - 1) / (m + 1)), for x = 2^n m > 0 with m near 1."""
    cdef Bits m
    m.real = x
    cdef int32_t n = (m.integer - 0x3F3504F3) >> 23  # the bits of sqrt(1/2)
    m.integer -= n * (1 << 23)
    cdef float r = (m.real - ONE) / (m.real + ONE)
    cdef float r2 = r * r
    cdef float series = <float>(1. / 3) + r2 * (<float>(1. / 5) + r2 * <float>(1. / 7))
    return <float>n * LN2 + TWO * r * (ONE + r2 * series)


cdef inline float sin(float x) noexcept nogil:
    """Taylor's series, for |x| <= pi / 2."""
    cdef float x2 = x * x
    cdef float series = <float>(1. / 362880) - x2 * <float>(1. / 39916800)
    series = <float>(1. / 120) - x2 * (<float>(1. / 5040) - x2 * series)
    return x * (ONE - x2 * (<float>(1. / 6) - x2 * series))


cdef inline Angle half_turn(float u) noexcept nogil:
    """The angle pi (u - 1/2), for u in [0, 1]."""
    cdef Angle angle
    angle.cosine = sin(PI * min(u, ONE - u))
    angle.sine = sin(PI * (u - HALF))
    return angle
