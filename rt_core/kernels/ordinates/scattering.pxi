# The radiation field to all orders of scattering, and what it scatters towards the observer.

cdef enum:
    MOST_ORDERS = 1000

cdef float MEAN_SLANT = 1.5  # of the paths by which light leaves a disc, over the vertical one
cdef float SAFE_RATIO = 0.995  # an order is at most this times the albedo times the one before


cdef inline void analyse(
    const Phase* phase, int azimuths, int first_mode, const ordinates* intensity, ordinates* modes
) noexcept nogil:
    """modes[mode in group, even or odd] of one cell's intensity[azimuth, down or up]."""
    cdef ordinates[2 * GROUP] sums
    cdef ordinates even, odd
    cdef const float* cosines
    cdef int azimuth, m
    for m in range(2 * GROUP):
        sums[m] = block_of(0)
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
    const Phase* phase, const Directions* directions, int group, int block, const ordinates* modes,
    float amount, ordinates* source,
) noexcept nogil:
    """Give one block's source[azimuth, down or up] its share of one group of modes."""
    cdef const ordinates* matrix = matrix_column(directions, phase, group * GROUP, block, 0)
    cdef ordinates[2 * GROUP] sums
    cdef ordinates even, odd
    cdef const float* cosines
    cdef int origin, lane, azimuth, m
    for m in range(2 * GROUP):
        sums[m] = block_of(0)
    for origin in range(directions.blocks):
        for lane in range(PER_BLOCK):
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
    ordinates* field, ordinates* modes,
) noexcept nogil:
    """Replace an intensity by the source x V that it scatters."""
    cdef Phase phase = shared[0]
    cdef Directions directions = all_directions[0]
    cdef Py_ssize_t count = cells.layers * cells.rings, size = 2 * directions.azimuths, cell
    cdef int blocks = directions.blocks, group, block
    for cell in range(count):
        for group in range(phase.modes // GROUP):
            for block in range(blocks):
                analyse(
                    &phase, directions.azimuths, group * GROUP,
                    field + (block * count + cell) * size,
                    modes + (group * blocks + block) * 2 * GROUP,
                )
        for group in range(phase.modes // GROUP):
            for block in range(blocks):
                redirect(
                    &phase, &directions, group, block, modes + group * blocks * 2 * GROUP,
                    albedo * cells.opacity[cell], field + (block * count + cell) * size,
                )


cdef void mean_intensity(
    const Directions* directions, Py_ssize_t count, const ordinates* field, float* mean
) noexcept nogil:
    cdef ordinates summed
    cdef int block, azimuth
    cdef Py_ssize_t cell
    memset(mean, 0, count * sizeof(float))
    for block in range(directions.blocks):
        for cell in range(count):
            summed = block_of(0)
            for azimuth in range(directions.azimuths):
                summed += (field[0] + field[1]) * directions.arc[azimuth]
                field += 2
            mean[cell] += <float>0.5 * block_sum(summed * directions.weight[block])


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
            at(cells.opacity, cell)[0] * vexp(-at(series.visibility, cell)[0] * MEAN_SLANT)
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
        ratio = clamp(last / (vabs(before) + <float>1e-30), 0, SAFE_RATIO * albedo)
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


cdef ordinates* solve_field(
    const Cells* cells, const Directions* directions, const Phase* phase, float albedo,
    Scratch scratch,
) except NULL nogil:
    """Sum the orders of scattering until the rest can be extrapolated.

    The sum fades from stopping at one order to stopping at the next, so that it stays a smooth
    function of the galaxy.
    """
    cdef Py_ssize_t count = cells.layers * cells.rings, size = 2 * directions.azimuths, cell, i
    cdef ordinates* field = empty_blocks(directions.blocks * count * size, scratch)
    cdef ordinates* result = zero_blocks(directions.blocks * count * size, scratch)
    cdef ordinates* modes = empty_blocks(2 * directions.blocks * phase.modes, scratch)
    cdef Transport transport
    cdef Series series
    cdef double going = 1, stopping, error
    cdef float weight
    cdef int order, block
    prepare_transport(&transport, cells, directions, scratch)
    start_series(&series, cells, scratch)
    for block in range(directions.blocks):
        for cell in range(count):
            for i in range((block * count + cell) * size, (block * count + cell + 1) * size):
                field[i] = block_of(cells.emission[cell])
    for order in range(MOST_ORDERS):
        sweep(&transport, cells, directions, field)
        mean_intensity(directions, count, field, series.last)
        error = extrapolate(&series, count, albedo if order else 0)
        stopping = ease(2 - error / phase.tolerance) if order < MOST_ORDERS - 1 else 1
        for block in range(directions.blocks):
            for cell in range(count):
                weight = going * (1 + stopping * series.tail[cell])
                for i in range((block * count + cell) * size, (block * count + cell + 1) * size):
                    result[i] += field[i] * weight
        going *= 1 - stopping
        if going == 0:
            break
        scatter(cells, directions, phase, albedo, field, modes)
    return result


cdef float* scattered_towards(
    const Cells* cells, const Directions* directions, const Phase* phase, const ordinates* field,
    float g, float mu, Scratch scratch,
) except NULL nogil:
    """The source S(R, z, phi) seen from cosine mu, as cosine modes [z, mode, ring].

    z runs from the lowest layer below the midplane to the highest above it.
    """
    cdef Py_ssize_t count = cells.layers * cells.rings, cell
    cdef int modes = phase.seen_modes, block, layer, ring, first, m
    cdef const ordinates* weights = phase_towards(directions, phase, g, mu, scratch)
    cdef float* source = scratch.zeros(2 * count * modes)
    cdef ordinates[2 * GROUP] parts
    cdef float even, odd
    for block in range(directions.blocks):
        for layer in range(cells.layers):
            for ring in range(cells.rings):
                cell = block * count + layer * cells.rings + ring
                for first from 0 <= first < modes by GROUP:
                    analyse(
                        phase, directions.azimuths, first,
                        field + 2 * cell * directions.azimuths, parts,
                    )
                    for m in range(first, first + GROUP):
                        even = block_sum(parts[2 * (m - first)] * weights[2 * m])
                        odd = block_sum(parts[2 * (m - first) + 1] * weights[2 * m + 1])
                        source[((cells.layers + layer) * modes + m) * cells.rings + ring] += (
                            even + odd
                        )
                        source[((cells.layers - 1 - layer) * modes + m) * cells.rings + ring] += (
                            even - odd
                        )
        weights += 2 * modes
    return source
