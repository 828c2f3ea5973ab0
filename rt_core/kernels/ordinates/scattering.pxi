# The radiation field to all orders of scattering, and what it scatters towards the observer.
#
# The phase function depends on azimuths only through their difference, so it acts on each
# cosine mode in phi separately, and on the parts that are even and odd in mu.

cdef enum:
    GROUP = 4  # cosine modes are handled this many at a time, in registers
    MOST_ORDERS = 1000

cdef struct Phase:
    int modes, seen_modes  # kept from order to order, and in the last scattering
    const float* analysis  # [azimuth, seen mode] intensity to cosine modes
    const float* synthesis  # [azimuth, seen mode] and back
    const fan* matrices  # [group, to fan, from mu, mode in group, even or odd]
    int samples
    const float* sample_cosines  # [sample] of the azimuths at which the phase function is taken
    const float* sample_modes  # [sample, seen mode] their cosine transform
    double tolerance


cdef inline void analyse(
    const Phase* phase, int azimuths, int first_mode, const fan* intensity, fan* modes
) noexcept nogil:
    """modes[mode in group, even or odd] of one cell's intensity[azimuth, down or up]."""
    cdef fan[2 * GROUP] sums
    cdef fan even, odd
    cdef const float* cosines
    cdef int azimuth, m
    for m in range(2 * GROUP):
        sums[m] = fan_of(0)
    for azimuth in range(azimuths):
        even = intensity[2 * azimuth + 1] + intensity[2 * azimuth]
        odd = intensity[2 * azimuth + 1] - intensity[2 * azimuth]
        cosines = phase.analysis + azimuth * phase.seen_modes + first_mode
        for m in range(GROUP):
            sums[2 * m] += even * cosines[m]
            sums[2 * m + 1] += odd * cosines[m]
    for m in range(2 * GROUP):
        modes[m] = sums[m]


cdef inline void redirect(
    const Phase* phase, const Directions* directions, int group, int block, const fan* modes,
    float amount, fan* source,
) noexcept nogil:
    """Give one fan's source[azimuth, down or up] its share of one group of modes."""
    cdef const fan* matrix = (
        phase.matrices + (group * directions.fans + block) * directions.fans * 2 * FAN * GROUP
    )
    cdef fan[2 * GROUP] sums
    cdef fan even, odd
    cdef const float* cosines
    cdef int origin, lane, azimuth, m
    for m in range(2 * GROUP):
        sums[m] = fan_of(0)
    for origin in range(directions.fans):
        for lane in range(FAN):
            for m in range(2 * GROUP):
                sums[m] += matrix[m] * (<const float*>(modes + 2 * GROUP * origin + m))[lane]
            matrix += 2 * GROUP
    for m in range(2 * GROUP):
        sums[m] *= amount
    for azimuth in range(directions.azimuths):
        cosines = phase.synthesis + azimuth * phase.seen_modes + group * GROUP
        even = sums[0] * cosines[0]
        odd = sums[1] * cosines[0]
        for m in range(1, GROUP):
            even += sums[2 * m] * cosines[m]
            odd += sums[2 * m + 1] * cosines[m]
        if group == 0:
            source[2 * azimuth] = even - odd
            source[2 * azimuth + 1] = even + odd
        else:
            source[2 * azimuth] += even - odd
            source[2 * azimuth + 1] += even + odd


cdef void scatter(
    const Cells* cells, const Directions* all_directions, const Phase* shared, float albedo,
    fan* field, fan* modes,
) noexcept nogil:
    """Replace an intensity by the source x V that it scatters."""
    cdef Phase phase = shared[0]
    cdef Directions directions = all_directions[0]
    cdef Py_ssize_t count = cells.layers * cells.rings, size = 2 * directions.azimuths, cell
    cdef int fans = directions.fans, group, block
    for cell in range(count):
        for group in range(phase.modes // GROUP):
            for block in range(fans):
                analyse(
                    &phase, directions.azimuths, group * GROUP,
                    field + (block * count + cell) * size,
                    modes + (group * fans + block) * 2 * GROUP,
                )
        for group in range(phase.modes // GROUP):
            for block in range(fans):
                redirect(
                    &phase, &directions, group, block, modes + group * fans * 2 * GROUP,
                    albedo * cells.opacity[cell], field + (block * count + cell) * size,
                )


cdef void mean_intensity(
    const Directions* directions, Py_ssize_t count, const fan* field, float* mean
) noexcept nogil:
    cdef fan summed
    cdef int block, azimuth
    cdef Py_ssize_t cell
    memset(mean, 0, 4 * count)
    for block in range(directions.fans):
        for cell in range(count):
            summed = fan_of(0)
            for azimuth in range(directions.azimuths):
                summed += (field[0] + field[1]) * directions.arc[azimuth]
                field += 2
            mean[cell] += <float>0.5 * fan_sum(summed * directions.weight[block])


cdef struct Series:
    # The mean intensity of each cell, order by order.
    float* last
    float* before
    float* tail  # the orders still to come, in units of the last
    float* visibility  # how much the cell matters to an outside observer
    float* summed


cdef int start_series(Series* series, const Cells* cells, Scratch scratch) except -1 nogil:
    cdef Py_ssize_t count = cells.layers * cells.rings, cell
    series[0] = Series(
        scratch.zeros(count), scratch.zeros(count), scratch.zeros(count), scratch.zeros(count),
        scratch.zeros(count),
    )
    cdef float area, depth
    cdef int ring, layer
    for ring in range(cells.rings):
        area = 0.5 * (cells.radii[ring + 1] ** 2 - cells.radii[ring] ** 2)
        depth = 0
        for layer in range(cells.layers - 1, -1, -1):
            cell = layer * cells.rings + ring
            series.visibility[cell] = depth
            depth += cells.opacity[cell] / area
    for cell from 0 <= cell < count by WIDTH:
        at(series.visibility, cell)[0] = (
            at(cells.opacity, cell)[0] * vexp(-at(series.visibility, cell)[0] * 1.5)
        )
    return 0


cdef double extrapolate(Series* series, Py_ssize_t count, float albedo) noexcept nogil:
    """Continue each cell's orders as a geometric series; return the likely relative error."""
    cdef lanes last, before, ratio, tail, change, visibility
    cdef lanes error = splat(0), whole = splat(0)
    cdef Py_ssize_t cell
    for cell from 0 <= cell < count by WIDTH:
        last = at(series.last, cell)[0]
        before = at(series.before, cell)[0]
        visibility = at(series.visibility, cell)[0]
        ratio = clamp(last / (vabs(before) + <float>1e-30), 0, 0.995 * albedo)
        tail = ratio / (1.0 - ratio)
        change = last * (tail + 1.0) - before * at(series.tail, cell)[0]
        at(series.tail, cell)[0] = tail
        at(series.summed, cell)[0] += last
        error += visibility * vabs(change) * (tail + 1.0)
        whole += visibility * vabs(at(series.summed, cell)[0] + last * tail)
    series.before, series.last = series.last, series.before
    return total(<float*>&error, WIDTH) / (total(<float*>&whole, WIDTH) + 1e-37)


cdef inline double ease(double x) noexcept nogil:
    """A twice differentiable step from 0 to 1 over [0, 1]."""
    x = min(max(x, 0), 1)
    return x * x * x * (10 + x * (6 * x - 15))


cdef fan* solve_field(
    const Cells* cells, const Directions* directions, const Phase* phase, float albedo,
    Scratch scratch,
) except NULL nogil:
    """Sum the orders of scattering until the rest can be extrapolated.

    The sum fades from stopping at one order to stopping at the next, so that it stays a smooth
    function of the galaxy.
    """
    cdef Py_ssize_t count = cells.layers * cells.rings, size = 2 * directions.azimuths, cell, i
    cdef fan* field = <fan*>scratch.empty(FAN * directions.fans * count * size)
    cdef fan* result = <fan*>scratch.zeros(FAN * directions.fans * count * size)
    cdef fan* modes = <fan*>scratch.empty(2 * FAN * directions.fans * phase.modes)
    cdef Transport transport
    cdef Series series
    cdef double going = 1, stopping, error
    cdef float weight
    cdef int order, block
    prepare_transport(&transport, cells, directions, scratch)
    start_series(&series, cells, scratch)
    for block in range(directions.fans):
        for cell in range(count):
            for i in range((block * count + cell) * size, (block * count + cell + 1) * size):
                field[i] = fan_of(cells.emission[cell])
    for order in range(MOST_ORDERS):
        sweep(&transport, cells, directions, field)
        mean_intensity(directions, count, field, series.last)
        error = extrapolate(&series, count, albedo if order else 0)
        stopping = ease(2 - error / phase.tolerance) if order < MOST_ORDERS - 1 else 1
        for block in range(directions.fans):
            for cell in range(count):
                weight = going * (1 + stopping * series.tail[cell])
                for i in range((block * count + cell) * size, (block * count + cell + 1) * size):
                    result[i] += field[i] * weight
        going *= 1 - stopping
        if going == 0:
            break
        scatter(cells, directions, phase, albedo, field, modes)
    return result


cdef fan* phase_towards(
    const Directions* directions, const Phase* phase, float g, float mu, Scratch scratch
) except NULL nogil:
    """[fan, mode, even or odd] Henyey-Greenstein weights from each ordinate into cosine mu."""
    cdef fan* weights = <fan*>scratch.zeros(2 * FAN * directions.fans * phase.seen_modes)
    cdef fan* row
    cdef fan[2] pair
    cdef float* value = <float*>pair
    cdef fan across, along
    cdef float sine = sqrt(1 - mu * mu), norm = 0
    cdef int block, sample, m, lane
    for block in range(directions.fans):
        row = weights + 2 * block * phase.seen_modes
        for sample in range(phase.samples):
            across = directions.sine[block] * <float>(2 * g * sine * phase.sample_cosines[sample])
            along = directions.mu[block] * <float>(2 * g * mu)
            pair[0] = <float>(1 + g * g) - across - along
            pair[1] = <float>(1 + g * g) - across + along
            for lane in range(2 * FAN):
                value[lane] = 1 / (value[lane] * sqrtf(value[lane]))
            across = directions.weight[block] * (pair[0] + pair[1])
            along = directions.weight[block] * (pair[0] - pair[1])
            for m in range(phase.seen_modes):
                row[2 * m] += across * phase.sample_modes[sample * phase.seen_modes + m]
                row[2 * m + 1] += along * phase.sample_modes[sample * phase.seen_modes + m]
        norm += 2 * fan_sum(row[0])  # so that an isotropic field scatters isotropically
    for m in range(2 * directions.fans * phase.seen_modes):
        weights[m] *= <float>(1 / norm)
    return weights


cdef float* scattered_towards(
    const Cells* cells, const Directions* directions, const Phase* phase, const fan* field,
    float g, float mu, Scratch scratch,
) except NULL nogil:
    """The source S(R, z, phi) seen from cosine mu, as cosine modes [z, mode, ring].

    z runs from the lowest layer below the midplane to the highest above it.
    """
    cdef Py_ssize_t count = cells.layers * cells.rings, cell
    cdef int modes = phase.seen_modes, block, layer, ring, first, m
    cdef const fan* weights = phase_towards(directions, phase, g, mu, scratch)
    cdef float* source = scratch.zeros(2 * count * modes)
    cdef fan[2 * GROUP] parts
    cdef float even, odd
    for block in range(directions.fans):
        for layer in range(cells.layers):
            for ring in range(cells.rings):
                cell = block * count + layer * cells.rings + ring
                for first from 0 <= first < modes by GROUP:
                    analyse(
                        phase, directions.azimuths, first,
                        field + 2 * cell * directions.azimuths, parts,
                    )
                    for m in range(first, first + GROUP):
                        even = fan_sum(parts[2 * (m - first)] * weights[2 * m])
                        odd = fan_sum(parts[2 * (m - first) + 1] * weights[2 * m + 1])
                        source[((cells.layers + layer) * modes + m) * cells.rings + ring] += (
                            even + odd
                        )
                        source[((cells.layers - 1 - layer) * modes + m) * cells.rings + ring] += (
                            even - odd
                        )
        weights += 2 * modes
    return source
