# Short float vectors, written as if they were scalars, and the scratch memory they live in.
#
# `lanes` is as wide as the CPU's registers; `ordinates` holds one float for each of a block of up
# to eight directions. Both are the compiler's generic vectors, so they need no intrinsics. Cython
# is told that they are its widest scalar, so that it never casts them. Mix them only with float
# (not double) scalars, and with exact binary constants such as 0.5.
#
# Loops that step by WIDTH are written `for i from a <= i < b by WIDTH`, because `range` needs a
# step that Cython itself knows.

cimport cython
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.math cimport sqrtf
from libc.string cimport memset

cdef extern from * nogil:
    """
    #if defined(__AVX512F__)
    #define WIDTH 16
    #elif defined(__AVX2__)
    #define WIDTH 8
    #else
    #define WIDTH 4
    #endif
    #define PER_BLOCK (WIDTH < 8 ? WIDTH : 8)
    #define VECTOR(n) __attribute__((vector_size(4 * (n)), aligned(4), may_alias))
    typedef float lanes VECTOR(WIDTH);
    typedef int int_lanes VECTOR(WIDTH);
    typedef float ordinates VECTOR(PER_BLOCK);
    typedef float quartet VECTOR(4);
    #define splat(x) ((float)(x) - (lanes){0})
    #define block_of(x) ((float)(x) - (ordinates){0})
    #define bits_of(v) ((int_lanes)(v))
    #define from_bits(v) ((lanes)(v))
    #define truncated(v) __builtin_convertvector(v, int_lanes)
    #define as_floats(v) __builtin_convertvector(v, lanes)
    #define exceeds(a, b) ((a) > (b))
    """
    enum: WIDTH, PER_BLOCK
    ctypedef long double lanes
    ctypedef int int_lanes
    ctypedef long double ordinates
    ctypedef long double quartet
    lanes splat(float)
    ordinates block_of(float)
    int_lanes bits_of(lanes)
    lanes from_bits(int_lanes)
    int_lanes truncated(lanes)
    lanes as_floats(int_lanes)
    int_lanes exceeds(lanes, lanes)


cdef inline lanes* at(const float* values, Py_ssize_t index) noexcept nogil:
    """The vector that starts at values[index]."""
    return <lanes*>(values + index)


cdef inline int vectors(int count) noexcept nogil:
    return (count + WIDTH - 1) // WIDTH


cdef inline lanes where(int_lanes holds, lanes a, lanes otherwise) noexcept nogil:
    return from_bits((bits_of(a) & holds) | (bits_of(otherwise) & ~holds))


cdef inline lanes larger(lanes a, lanes b) noexcept nogil:
    return where(exceeds(a, b), a, b)


cdef inline lanes smaller(lanes a, lanes b) noexcept nogil:
    return where(exceeds(b, a), a, b)


cdef inline lanes clamp(lanes x, float low, float high) noexcept nogil:
    """NaN gives `low`, so the result is safe to index with."""
    return smaller(larger(x, splat(low)), splat(high))


cdef inline lanes vabs(lanes x) noexcept nogil:
    return from_bits(bits_of(x) & 0x7fffffff)


cdef inline lanes vsqrt(lanes x) noexcept nogil:
    cdef int lane
    for lane in range(WIDTH):
        (<float*>&x)[lane] = sqrtf((<float*>&x)[lane])
    return x


cdef inline lanes vexp(lanes x) noexcept nogil:
    """exp(x) to 2e-7 for x < 88. It levels off at exp(-45), clear of slow subnormal numbers."""
    cdef float rounder = 12582912  # 1.5 x 2^23: adding it leaves an integer in the low bits
    cdef lanes exponent = larger(x, splat(-45)) * <float>1.4426950408889634
    cdef lanes whole = exponent + rounder
    cdef lanes part = exponent - (whole - rounder)
    cdef lanes power = part * <float>1.3264727e-3 + <float>9.6715129e-3
    power = (power * part + <float>5.5507337e-2) * part + <float>0.24022242
    power = (power * part + <float>0.69314698) * part + 1.0
    return from_bits(bits_of(power) + (bits_of(whole) << 23))


cdef inline lanes vlog(lanes x) noexcept nogil:
    """ln(x) for x > 0."""
    cdef int_lanes exponent = (bits_of(x) - 0x3f3504f3) >> 23  # the bits of sqrt(1/2)
    cdef lanes mantissa = from_bits(bits_of(x) - (exponent << 23))
    cdef lanes s = (mantissa - 1.0) / (mantissa + 1.0)
    cdef lanes series = (s * s * <float>0.2987 + <float>0.39977) * s * s + <float>0.666668
    return as_floats(exponent) * <float>0.6931471805599453 + s * (series * s * s + 2.0)


cdef inline lanes vsinh(lanes x) noexcept nogil:
    """sinh(x) for x >= 0. A series serves where the exponentials would cancel."""
    cdef lanes grown = vexp(x), square = x * x
    cdef lanes series = (square * <float>(1.0 / 5040) + <float>(1.0 / 120)) * square
    series = (series + <float>(1.0 / 6)) * square * x + x
    return where(exceeds(x, splat(0.5)), (grown - splat(1) / grown) * 0.5, series)


cdef inline lanes vasinh(lanes x) noexcept nogil:
    """asinh(x) for x >= 0. A series serves where adding 1 would lose digits."""
    cdef lanes square = x * x
    cdef lanes series = (square * <float>(35.0 / 1152) - <float>(5.0 / 112)) * square
    series = ((series + <float>0.075) * square - <float>(1.0 / 6)) * square * x + x
    return where(exceeds(x, splat(0.25)), vlog(x + vsqrt(square + 1.0)), series)


cdef inline float total(const float* values, int count) noexcept nogil:
    cdef float result = 0
    cdef int i
    for i in range(count):
        result += values[i]
    return result


cdef inline float block_sum(ordinates x) noexcept nogil:
    cdef quartet half = (<quartet*>&x)[0]
    if PER_BLOCK > 4:
        half += (<quartet*>&x)[PER_BLOCK // 4 - 1]
    cdef float* part = <float*>&half
    return (part[0] + part[2]) + (part[1] + part[3])


cdef size_t MOST_KEPT = 64 << 20  # bytes


@cython.final
cdef class Scratch:
    """Working memory, freed with this object or when it is reset."""

    cdef void** newest  # each block starts with the address of the one before it
    cdef char* arena  # handed out first: room for all that was used before the last reset
    cdef size_t room, used

    cdef void* array(self, Py_ssize_t count, size_t item_size) except NULL nogil:
        """`count` items of any type, aligned, with room for one vector past the end."""
        cdef size_t size = count * item_size + 192
        cdef void** block
        self.used += size
        if self.used <= self.room:
            block = <void**>(self.arena + self.used - size)
        else:
            block = <void**>PyMem_RawMalloc(size)
            if block == NULL:
                with gil:
                    raise MemoryError
            block[0] = self.newest
            self.newest = block
        return <void*>((<size_t>block + 72) // 64 * 64)

    cdef float* empty(self, Py_ssize_t floats) except NULL nogil:
        return <float*>self.array(floats, sizeof(float))

    cdef float* zeros(self, Py_ssize_t floats) except NULL nogil:
        return <float*>memset(self.empty(floats), 0, floats * sizeof(float) + 64)

    cdef void free_blocks(self) noexcept nogil:
        cdef void** block
        while self.newest != NULL:
            block = self.newest
            self.newest = <void**>block[0]
            PyMem_RawFree(block)

    cdef void reset(self) noexcept nogil:
        self.free_blocks()
        if self.room < self.used < MOST_KEPT:
            PyMem_RawFree(self.arena)
            self.arena = <char*>PyMem_RawMalloc(self.used + self.used // 4)
            self.room = self.used + self.used // 4 if self.arena != NULL else 0
        self.used = 0

    def __dealloc__(self):
        self.free_blocks()
        PyMem_RawFree(self.arena)
