# One order of scattering: carry a source through the cells, by discrete ordinates.
#
# A direction has the vertical cosine +mu or -mu, the sine s, and an azimuth phi from the local
# radial direction. A cell of volume V, with ring faces A and floor B, balances
#
#     s |cos phi| (A I)|entry..exit + s (A_outer - A_inner) (sin phi I)|entry..exit / dphi
#         + mu B I|entry..exit + k V I = source V
#
# with I_exit = I_entry + gain (I - I_entry) in each of R, phi and z. A ray's phi only falls, so
# the azimuths are taken from pi to 0. Several values of mu travel together as one block.
# Intensities are stored as [block, layer, ring, azimuth, down or up].

cdef struct Directions:
    int blocks, azimuths, inward  # the first `inward` azimuths point towards the axis
    const ordinates* mu
    const ordinates* sine
    const ordinates* weight  # sums to 1
    const float* arc  # [azimuth] dphi / pi
    const float* radial  # |mean of cos phi|
    const float* turn_in  # the phi term is s (A_outer - A_inner) (turn_out I - turn_in I_entry)
    const float* turn_out
    const float* turn_gain

cdef struct Passage:
    # One cell's coefficients for one azimuth: I = (source V + inflows) / outflow.
    ordinates radial_gain, radial_inflow, per_outflow

cdef struct Crossing:
    # Those that are the same for all azimuths.
    ordinates vertical_gain, vertical_inflow, turning

cdef struct Transport:
    Passage* passages  # [block, layer, ring, azimuth]
    Crossing* crossings  # [block, layer, ring]
    ordinates* vertical  # [ring, azimuth] intensity on the face that the sweep has reached
    ordinates* turned  # [ring] intensity that has turned from inward to outward
    ordinates* radial  # [azimuth]


cdef ordinates* empty_blocks(Py_ssize_t count, Scratch scratch) except NULL nogil:
    return <ordinates*>scratch.array(count, sizeof(ordinates))


cdef ordinates* zero_blocks(Py_ssize_t count, Scratch scratch) except NULL nogil:
    return <ordinates*>memset(empty_blocks(count, scratch), 0, count * sizeof(ordinates))


cdef inline ordinates exit_gain(ordinates depth) noexcept nogil:
    """2 across a thin cell and 1 across a thick one.

    It is midway between the gain for pure absorption, which depends on the whole depth, and the
    gain of 2 that suits diffusion: a rational form of the former, taken at half the depth.
    """
    return ((depth + 8.0) * depth + 48.0) / ((depth + 6.0) * depth + 24.0)


cdef void prepare_cell(
    const Cells* cells, const Directions* directions, int block, int layer, int ring,
    const ordinates* slant, Crossing* crossing, Passage* passages,
) noexcept nogil:
    cdef float inner = cells.radii[ring], outer = cells.radii[ring + 1]
    cdef float thickness = cells.heights[layer + 1] - cells.heights[layer]
    cdef float opacity = cells.opacity[layer * cells.rings + ring]
    cdef float radial_depth = min(opacity / (0.5 * (inner + outer) * thickness), 1e6)
    cdef ordinates upward = directions.mu[block] * <float>(0.5 * (outer + inner) * (outer - inner))
    cdef ordinates sideways = directions.sine[block] * thickness, flow, gain
    cdef float entry, leave
    cdef int azimuth
    crossing.vertical_gain = exit_gain(block_of(opacity) / upward)
    crossing.vertical_inflow = upward * crossing.vertical_gain
    crossing.turning = sideways * (outer - inner)
    for azimuth in range(directions.azimuths):
        entry = outer if azimuth < directions.inward else inner
        leave = inner if azimuth < directions.inward else outer
        flow = sideways * directions.radial[azimuth]
        gain = exit_gain(slant[azimuth] * radial_depth)
        passages[azimuth].radial_gain = gain
        passages[azimuth].radial_inflow = flow * (gain * leave + (entry - leave))
        passages[azimuth].per_outflow = block_of(1) / (
            flow * gain * leave + crossing.turning * directions.turn_out[azimuth]
            + crossing.vertical_inflow + opacity
        )


cdef int prepare_transport(
    Transport* transport, const Cells* cells, const Directions* directions, Scratch scratch
) except -1 nogil:
    cdef Py_ssize_t count = directions.blocks * cells.layers * cells.rings, cell = 0
    cdef int azimuths = directions.azimuths, block, layer, ring, azimuth
    transport.passages = <Passage*>scratch.array(count * azimuths, sizeof(Passage))
    transport.crossings = <Crossing*>scratch.array(count, sizeof(Crossing))
    transport.vertical = empty_blocks(cells.rings * azimuths, scratch)
    transport.turned = empty_blocks(cells.rings, scratch)
    transport.radial = empty_blocks(azimuths, scratch)
    cdef ordinates* slant = empty_blocks(azimuths, scratch)  # path per unit of radius
    for block in range(directions.blocks):
        for azimuth in range(azimuths):
            slant[azimuth] = block_of(1) / (directions.sine[block] * directions.radial[azimuth])
        for layer in range(cells.layers):
            for ring in range(cells.rings):
                prepare_cell(
                    cells, directions, block, layer, ring, slant,
                    transport.crossings + cell, transport.passages + cell * azimuths,
                )
                cell += 1
    return 0


cdef inline ordinates cross_cell(
    const Directions* directions, int first, int last, Crossing crossing, const Passage* passages,
    ordinates turning, ordinates* radial, ordinates* vertical, ordinates* field,
) noexcept nogil:
    """Solve one cell for a run of azimuths, and return the intensity that turns out of it."""
    cdef ordinates mean
    cdef int azimuth
    for azimuth in range(first, last):
        mean = passages[azimuth].per_outflow * (
            field[2 * azimuth]
            + crossing.vertical_inflow * vertical[azimuth]
            + passages[azimuth].radial_inflow * radial[azimuth]
            + crossing.turning * directions.turn_in[azimuth] * turning
        )
        vertical[azimuth] += crossing.vertical_gain * (mean - vertical[azimuth])
        radial[azimuth] += passages[azimuth].radial_gain * (mean - radial[azimuth])
        turning += (mean - turning) * directions.turn_gain[azimuth]
        field[2 * azimuth] = mean
    return turning


cdef void sweep_layer(
    const Transport* shared, const Directions* all_directions, int rings, Py_ssize_t first_cell,
    ordinates* field,
) noexcept nogil:
    """Cross one layer from the rim to the axis, and out again."""
    cdef Transport transport = shared[0]  # local copies, which no store can alias
    cdef Directions directions = all_directions[0]
    cdef int azimuths = directions.azimuths, ring, azimuth
    cdef Py_ssize_t cell
    for azimuth in range(directions.inward):
        transport.radial[azimuth] = block_of(0)
    for ring in range(rings - 1, -1, -1):
        cell = first_cell + ring
        transport.turned[ring] = cross_cell(
            &directions, 0, directions.inward, transport.crossings[cell],
            transport.passages + cell * azimuths, block_of(0), transport.radial,
            transport.vertical + ring * azimuths, field + 2 * cell * azimuths,
        )
    for azimuth in range(directions.inward, azimuths):
        transport.radial[azimuth] = transport.radial[0]  # on the axis all azimuths are alike
    for ring in range(rings):
        cell = first_cell + ring
        cross_cell(
            &directions, directions.inward, azimuths, transport.crossings[cell],
            transport.passages + cell * azimuths, transport.turned[ring], transport.radial,
            transport.vertical + ring * azimuths, field + 2 * cell * azimuths,
        )


cdef void sweep(
    const Transport* transport, const Cells* cells, const Directions* directions, ordinates* field
) noexcept nogil:
    """Replace source x V by the intensity it gives: down to the midplane, a mirror, and up."""
    cdef int block, layer
    cdef Py_ssize_t base
    for block in range(directions.blocks):
        base = block * cells.layers * cells.rings
        memset(transport.vertical, 0, cells.rings * directions.azimuths * sizeof(ordinates))
        for layer in range(cells.layers - 1, -1, -1):
            sweep_layer(transport, directions, cells.rings, base + layer * cells.rings, field)
        for layer in range(cells.layers):
            sweep_layer(transport, directions, cells.rings, base + layer * cells.rings, field + 1)
