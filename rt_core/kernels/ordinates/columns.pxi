# The light of one emitter in one slice x = constant, summed over columns of nodes (Y, z).

cdef struct ColumnRules:
    double step  # in the stretched Y
    double per_row  # the fewest columns for each row of the image that a chord covers
    double near_taper, far_taper

cdef struct Columns:
    # One slice's nodes in Y; each stands for a column of nodes in z.
    int count, room
    float* y
    float* weight
    int* ring  # the emitter's table is read between this ring and the next,
    float* between  # this far along
    float* cosines  # [mode, column] cos(m phi)
    int* row  # the first of the four image rows that it falls on,
    float* row_weights  # [4, column] with these weights
    float* depth  # [column, z]
    float* rim_u  # [rim] where the chord leaves each annulus
    float* per_ring  # [ring] one over the width of each step in the emitter's table


cdef ColumnRules column_rules(Scene scene, double step, double per_row) noexcept nogil:
    """A taper reaches into a skin as thin as the inverse cube of its number of nodes."""
    cdef double opaque = soft_min(1 + scene.scales.rim_depth, 1e4) ** (1.0 / 3)
    cdef double near = scene.factors.near_taper + scene.factors.near_taper_opaque * opaque
    return ColumnRules(step, per_row, near, scene.factors.far_taper)


cdef Stretch along_chord(
    const Emitter* emitter, const ColumnRules* rules, View view, double x
) noexcept nogil:
    cdef double radius = emitter.rims.radii[emitter.rims.count - 1]
    cdef Stretch radial = bounded(emitter.radial, radius)
    cdef double core = sqrt(radial.core ** 2 + x * x), outer = sqrt(radial.outer ** 2 + core * core)
    cdef double per_length = min(rules.per_row * view.cosine, MOST_NODES / radius)
    return at_least(Stretch(core, outer), per_length * rules.step)


cdef int allocate_columns(
    Columns* columns, const Emitter* emitter, const ColumnRules* rules, View view, Scratch scratch
) except -1 nogil:
    """Make room for the longest chord, which is the one through the axis."""
    cdef Stretch stretch = along_chord(emitter, rules, view, 0)
    cdef float last_u = u_at(stretch, emitter.rims.radii[emitter.rims.count - 1])
    cdef int ends = <int>(rules.near_taper + rules.far_taper) + 3, ring
    cdef int longest = span_between(stretch, -last_u, last_u, rules.step, 1, 1).count
    cdef int room = WIDTH * (1 + vectors(longest + 2 * emitter.rims.count * ends))
    columns[0] = Columns(
        0, room, scratch.zeros(room), scratch.zeros(room), <int*>scratch.array(room, sizeof(int)),
        scratch.empty(room), scratch.empty((emitter.modes + 2) * room),
        <int*>scratch.array(room, sizeof(int)), scratch.empty(4 * room),
        scratch.empty(room * 2 * emitter.layers), scratch.zeros(emitter.rims.count),
        scratch.empty(emitter.rings),
    )
    for ring in range(emitter.rings - 1):
        columns.per_ring[ring] = 1 / max(
            emitter.radii[ring + 1] - emitter.radii[ring], 1e-6 * emitter.radii[ring]
        )
    return 0


cdef void add_columns(
    Columns* columns, const ColumnRules* rules, Stretch stretch, float near_u, float far_u
) noexcept nogil:
    cdef Span span = span_between(
        stretch, near_u, far_u, rules.step, rules.near_taper, rules.far_taper
    )
    if columns.count + span.count + WIDTH <= columns.room:
        lay_span(&span, columns.y + columns.count, columns.weight + columns.count)
        columns.count += span.count


cdef void lay_columns(
    Columns* columns, const Emitter* emitter, const ColumnRules* rules, View view, Slice slice
) noexcept nogil:
    """One span of nodes through the innermost annulus that is cut, and two through each other."""
    cdef const Rims* rims = &emitter.rims
    cdef Stretch stretch = along_chord(emitter, rules, view, slice.x)
    cdef float* u = columns.rim_u
    cdef int innermost = 0, i
    for i in range(rims.count):
        u[i] = half_chord(rims.radii[i], slice.x)
        innermost += rims.radii[i] < slice.rim
    for i from 0 <= i < rims.count by WIDTH:
        at(u, i)[0] = unstretched(stretch, at(u, i)[0])
    memset(u + rims.count, 0, WIDTH * sizeof(float))
    columns.count = 0
    for i in range(innermost, rims.count):
        if rims.radii[i] <= emitter.hole_radius:
            continue
        if i == innermost:
            add_columns(columns, rules, stretch, u[i], -u[i])
        else:
            add_columns(columns, rules, stretch, u[i], u[i - 1])
            add_columns(columns, rules, stretch, -u[i - 1], -u[i])


cdef void locate_columns(
    Columns* columns, const Emitter* emitter, float x, float tilt, int row_reach
) noexcept nogil:
    """Find each column in the emitter's table and on the image."""
    cdef lanes y, radius, place_in_table, cosine
    cdef int_lanes ring
    cdef int room = columns.room, first_ring = 0, column, i
    cdef float* cosines
    while first_ring < emitter.rings - 2 and emitter.radii[first_ring + 2] < x:
        first_ring += 1
    for column from 0 <= column < columns.count by WIDTH:
        y = at(columns.y, column)[0]
        radius = vsqrt(y * y + x * x)
        place_in_table = splat(first_ring)
        for i in range(first_ring, emitter.rings - 1):
            place_in_table += clamp((radius - emitter.radii[i]) * columns.per_ring[i], 0, 1)
        ring = truncated(clamp(place_in_table, 0, emitter.rings - 2))
        (<int_lanes*>(columns.ring + column))[0] = ring
        at(columns.between, column)[0] = place_in_table - as_floats(ring)
        cosine = y / (radius + <float>1e-20)
        cosines = columns.cosines + column
        at(cosines, 0)[0] = splat(1)
        at(cosines, room)[0] = cosine
        for i in range(2, emitter.modes):
            at(cosines, i * room)[0] = (
                cosine * 2.0 * at(cosines, (i - 1) * room)[0] - at(cosines, (i - 2) * room)[0]
            )
        (<int_lanes*>(columns.row + column))[0] = spline(
            clamp(<float>row_reach - y * tilt, 1, 2 * row_reach), columns.row_weights + column, room
        )


cdef inline lanes pattern_at(
    const Emitter* emitter, const Columns* columns, int column, int k
) noexcept nogil:
    cdef int heights = 2 * emitter.layers, m
    cdef const float* inner = emitter.pattern + columns.ring[column] * emitter.modes * heights + k
    cdef const float* outer = inner + emitter.modes * heights
    cdef lanes low = splat(0), high = splat(0)
    for m in range(emitter.modes):
        low += at(inner, m * heights)[0] * columns.cosines[m * columns.room + column]
        high += at(outer, m * heights)[0] * columns.cosines[m * columns.room + column]
    return low + (high - low) * columns.between[column]


cdef float accumulate_emission(
    const Emitter* source, const Columns* nodes, const float* layer_weights, float* escaping
) noexcept nogil:
    """Add j exp(-depth) dY to escaping[row, z]; return what stars would give without dust."""
    cdef Emitter emitter = source[0]  # local copies, which no store can alias
    cdef Columns columns = nodes[0]
    cdef int heights = 2 * emitter.layers, column, k, tap
    cdef const float* inner
    cdef float* rows
    cdef float[4] row_weights
    cdef float dy, between
    cdef lanes log_light, depth, light, emitted = splat(0)
    for column in range(columns.count):
        inner = emitter.log_light + columns.ring[column] * heights
        rows = escaping + columns.row[column] * heights
        dy, between = columns.weight[column], columns.between[column]
        for tap in range(4):
            row_weights[tap] = dy * columns.row_weights[tap * columns.room + column]
        for k from 0 <= k < heights by WIDTH:
            log_light = at(inner, k)[0] + (at(inner, heights + k)[0] - at(inner, k)[0]) * between
            depth = vabs(at(columns.depth, column * heights + k)[0])
            light = vexp(log_light - depth)
            if emitter.modes:
                light *= pattern_at(&emitter, &columns, column, k)
            else:
                emitted += vexp(log_light) * (at(layer_weights, k)[0] * dy)
            for tap in range(4):
                at(rows, tap * heights + k)[0] += light * row_weights[tap]
    return total(<float*>&emitted, WIDTH)
