# The Henyey-Greenstein phase function between the ordinates, and towards the observer.
#
# It depends on azimuths only through their difference, so it acts on each cosine mode in phi
# separately, and on the parts that are even and odd in mu.

cdef enum:
    GROUP = 4  # cosine modes are handled this many at a time, in registers

cdef struct Phase:
    int modes, seen_modes  # kept from order to order, and in the last scattering
    const float* analysis  # [azimuth, seen mode] intensity to cosine modes
    const float* synthesis  # [azimuth, seen mode] and back
    int samples
    const float* sample_cosines  # [sample] of the azimuths at which the phase function is taken
    const float* sample_modes  # [sample, seen mode] their cosine transform
    double tolerance
    ordinates* matrices  # [group, to block, from mu, mode in group, even or odd] for one g


cdef void phase_modes(
    const Directions* directions, const Phase* phase, int block, float g, float mu, int modes,
    ordinates* result,
) noexcept nogil:
    """result[mode, even or odd] between one block of ordinates and the cosine mu."""
    cdef ordinates[2] pair  # for ordinates in mu's hemisphere, and in the other
    cdef float* value = <float*>pair
    cdef ordinates across, along = directions.mu[block] * <float>(2 * g * mu)
    cdef float sine = sqrt(1 - mu * mu), norm = (1 - g * g) / (4 * phase.samples), cosine
    cdef int sample, m, lane
    memset(result, 0, 2 * modes * sizeof(ordinates))
    for sample in range(phase.samples):
        across = directions.sine[block] * <float>(2 * g * sine * phase.sample_cosines[sample])
        pair[0] = <float>(1 + g * g) - across - along
        pair[1] = <float>(1 + g * g) - across + along
        for lane in range(2 * PER_BLOCK):
            value[lane] = norm / (value[lane] * sqrtf(value[lane]))
        for m in range(modes):
            cosine = phase.sample_modes[sample * phase.seen_modes + m]
            result[2 * m] += (pair[0] + pair[1]) * cosine
            result[2 * m + 1] += (pair[0] - pair[1]) * cosine


cdef inline ordinates* matrix_column(
    const Directions* directions, const Phase* phase, int mode, int to_block, int origin
) noexcept nogil:
    """[even or odd] weights from the ordinate `origin` into one block."""
    cdef int column = (mode // GROUP * directions.blocks + to_block) * directions.blocks * PER_BLOCK
    return phase.matrices + 2 * (GROUP * (column + origin) + mode % GROUP)


cdef int build_matrices(
    Phase* phase, const Directions* directions, float g, Scratch scratch
) except -1 nogil:
    """What the quadrature misses of the sharp peak stays on its line, so photons are conserved."""
    cdef int count = directions.blocks * PER_BLOCK, origin, block, m
    cdef ordinates* modes = empty_blocks(2 * phase.modes, scratch)
    cdef ordinates* column
    cdef float mu, weight, missed, sign = 1 if g >= 0 else -1
    phase.matrices = empty_blocks(2 * phase.modes * directions.blocks * count, scratch)
    for origin in range(count):
        mu = (<const float*>directions.mu)[origin]
        weight = (<const float*>directions.weight)[origin]
        missed = 0.5
        for block in range(directions.blocks):
            phase_modes(directions, phase, block, g, mu, phase.modes, modes)
            missed -= block_sum(modes[0] * directions.weight[block])
            for m in range(phase.modes):
                column = matrix_column(directions, phase, m, block, origin)
                column[0], column[1] = modes[2 * m] * weight, modes[2 * m + 1] * weight
        for m in range(phase.modes):
            column = matrix_column(directions, phase, m, origin // PER_BLOCK, origin)
            (<float*>&column[0])[origin % PER_BLOCK] += missed
            (<float*>&column[1])[origin % PER_BLOCK] += missed * sign
            missed *= sign
    return 0


cdef ordinates* phase_towards(
    const Directions* directions, const Phase* phase, float g, float mu, Scratch scratch
) except NULL nogil:
    """[block, mode, even or odd] weights from each ordinate into the cosine mu."""
    cdef int size = 2 * phase.seen_modes, block, m
    cdef ordinates* weights = empty_blocks(directions.blocks * size, scratch)
    cdef float norm = 0  # so that an isotropic field scatters isotropically
    for block in range(directions.blocks):
        phase_modes(directions, phase, block, g, mu, phase.seen_modes, weights + block * size)
        norm += 2 * block_sum(weights[block * size] * directions.weight[block])
    for block in range(directions.blocks):
        for m in range(size):
            weights[block * size + m] *= directions.weight[block] * <float>(1 / norm)
    return weights
