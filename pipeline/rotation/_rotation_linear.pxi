# A linear model with unit noise and Gaussian priors on its coefficients: its marginal
# likelihood, and a draw from the coefficients' posterior.

from libc.math cimport log
from libc.stdint cimport uint64_t

cdef enum:
    VECTOR = 8  # rows are padded to a multiple of this


cdef inline double next_uniform(uint64_t* state) noexcept nogil:
    """SplitMix64, on (0, 1). Seeding a numpy generator would cost more than a likelihood."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return (((z ^ (z >> 31)) >> 12) + 0.5) * 2.0**-52


cdef inline double next_normal(uint64_t* state) noexcept nogil:
    cdef double length = sqrt(-2 * log(next_uniform(state)))
    return length * cos(2 * M_PI * next_uniform(state))


cdef void add_products(const double* rows, int columns, int width, double* gram) noexcept nogil:
    """Add the products of LANES rows [lane, width] to the lower triangle of `gram`."""
    cdef double total[VECTOR]
    cdef int i, block, first, j, lane
    for block in range(width // VECTOR):
        first = block * VECTOR
        for i in range(first, columns):
            for j in range(VECTOR):
                total[j] = gram[i * width + first + j]
            for lane in range(LANES):
                for j in range(VECTOR):
                    total[j] += rows[lane * width + i] * rows[lane * width + first + j]
            for j in range(VECTOR):
                gram[i * width + first + j] = total[j]


cdef double integrate_out(double* gram, int count, int width, const double* sd) noexcept nogil:
    """ln of the mean of exp(-chi^2 / 2) over the priors.

    `gram` holds the products of `count` columns and then the residual from the prior means. It
    leaves as the Cholesky factor of the posterior precision, in units of the priors' widths.
    """
    cdef double rest = 0, log_volume = 0
    cdef int i, j, k
    for i in range(count + 1):
        for j in range(i + 1):
            rest = gram[i * width + j]
            if j < count:
                rest = rest * sd[j] * (sd[i] if i < count else 1) + (i == j)
            for k in range(j):
                rest -= gram[i * width + k] * gram[j * width + k]
            if j < i:
                gram[i * width + j] = rest / gram[j * width + j]
            elif i < count:
                gram[i * width + i] = sqrt(rest)
                log_volume -= 0.5 * log(rest)
    return log_volume - 0.5 * rest


cdef void draw_offsets(
    const double* factor, int count, int width, uint64_t seed, double* offsets
) noexcept nogil:
    """A draw of (coefficient - prior mean) / prior width."""
    cdef int i, j
    cdef double rest
    for j in reversed(range(count)):
        rest = factor[count * width + j] + next_normal(&seed)
        for i in range(j + 1, count):
            rest -= factor[i * width + j] * offsets[i]
        offsets[j] = rest / factor[j * width + j]
