# The light of one emitter, summed over nodes in slices x = constant.

cdef struct SliceRules:
    Rule inner_slices, outer_slices  # in x >= 0, on [0, 1]
    Rule chord  # in Y through the innermost panel, on [-1, 1]
    Rule near_flank, far_flank  # in Y through a later panel, on [0, 1]
    int entries  # in the tables of optical depth

cdef struct Columns:
    # One slice's nodes in Y; each stands for a column of nodes in z.
    int count, stride
    float* y
    float* weight
    int* ring  # the emitter's table is read between this ring and the next,
    float* between  # this far along
    float* cosines  # [mode, column] cos(m phi)
    int* row  # the first of the four image rows that it falls on,
    float* row_weights  # [4, column] with these weights
    float* depth  # [column, z]
    float* work


cdef int allocate_columns(
    Columns* columns, const Emitter* emitter, const SliceRules* rules, Scratch scratch
) except -1 nogil:
    cdef int stride = WIDTH * (1 + vectors(
        (2 * emitter.lit_panels - 1) * rules.chord.count
        + rules.near_flank.count + rules.far_flank.count
    ))
    columns[0] = Columns(
        0, stride, scratch.zeros(stride), scratch.zeros(stride), <int*>scratch.empty(stride),
        scratch.empty(stride), scratch.empty((emitter.modes + 2) * stride),
        <int*>scratch.empty(stride), scratch.empty(4 * stride),
        scratch.empty(stride * 2 * emitter.layers), scratch.empty(2 * stride),
    )
    return 0


cdef void add_flank(Columns* columns, const Rule* rule, float start, float end) noexcept nogil:
    place_between(rule, start, end, columns.y + columns.count, columns.weight + columns.count)
    columns.count += rule.count


cdef void lay_columns(
    Columns* columns, const Emitter* emitter, const SliceRules* rules, int panel, float x
) noexcept nogil:
    """Nodes along the chord through `panel`, then through the flanks of the later ones."""
    cdef double inner = half_chord(emitter.rims[panel], x), outer
    cdef double core = hypot(emitter.radial.core, x)
    cdef Stretch stretch = Stretch(core, hypot(emitter.radial.outer, core))
    place(&rules.chord, stretch, inner, columns.y, columns.weight)
    columns.count = rules.chord.count
    for panel in range(panel + 1, emitter.panels):
        outer = half_chord(emitter.rims[panel], x)
        if panel < emitter.lit_panels:  # a whole chord's rule on each side
            add_flank(columns, &rules.chord, (outer + inner) / 2, outer)
            add_flank(columns, &rules.chord, -(outer + inner) / 2, -outer)
        elif outer > inner:
            add_flank(columns, &rules.near_flank, inner, outer)
            add_flank(columns, &rules.far_flank, -inner, -outer)
        inner = outer


cdef void locate_columns(
    Columns* columns, const Emitter* emitter, const float* per_step, float x, float tilt,
    int row_reach,
) noexcept nogil:
    """Find each column in the emitter's table and on the image."""
    cdef lanes y, radius, place_in_table, cosine
    cdef int_lanes ring
    cdef int stride = columns.stride, column, i
    cdef float* cosines
    for column from 0 <= column < columns.count by WIDTH:
        y = at(columns.y, column)[0]
        radius = vsqrt(y * y + x * x)
        place_in_table = splat(0)
        for i in range(emitter.rings - 1):
            place_in_table += clamp((radius - emitter.radii[i]) * per_step[i], 0, 1)
        ring = truncated(clamp(place_in_table, 0, emitter.rings - 2))
        (<int_lanes*>(columns.ring + column))[0] = ring
        at(columns.between, column)[0] = place_in_table - as_floats(ring)
        cosine = y / radius
        cosines = columns.cosines + column
        at(cosines, 0)[0] = splat(1)
        at(cosines, stride)[0] = cosine
        for i in range(2, emitter.modes):
            at(cosines, i * stride)[0] = (
                cosine * 2.0 * at(cosines, (i - 1) * stride)[0] - at(cosines, (i - 2) * stride)[0]
            )
        (<int_lanes*>(columns.row + column))[0] = spline(
            clamp(<float>row_reach - y * tilt, 1, 2 * row_reach), columns.row_weights + column,
            stride,
        )


cdef inline lanes pattern_at(
    const Emitter* emitter, const Columns* columns, int column, int k
) noexcept nogil:
    cdef int heights = 2 * emitter.layers, m
    cdef const float* inner = emitter.pattern + columns.ring[column] * emitter.modes * heights + k
    cdef const float* outer = inner + emitter.modes * heights
    cdef lanes low = splat(0), high = splat(0)
    for m in range(emitter.modes):
        low += at(inner, m * heights)[0] * columns.cosines[m * columns.stride + column]
        high += at(outer, m * heights)[0] * columns.cosines[m * columns.stride + column]
    return low + (high - low) * columns.between[column]


cdef float shine(const Emitter* source, const Columns* nodes, float* spread) noexcept nogil:
    """Add the light that escapes to spread[row, z]; return what stars emit without dust."""
    cdef Emitter emitter = source[0]  # local copies, which no store can alias
    cdef Columns columns = nodes[0]
    cdef int heights = 2 * emitter.layers, column, k, tap
    cdef const float* inner
    cdef lanes log_light, light, emitted = splat(0)
    for column in range(columns.count):
        inner = emitter.log_light + columns.ring[column] * heights
        for k from 0 <= k < heights by WIDTH:
            log_light = at(inner, k)[0] + (
                (at(inner, heights + k)[0] - at(inner, k)[0]) * columns.between[column]
            )
            light = vexp(log_light - vabs(at(columns.depth, column * heights + k)[0]))
            light *= columns.weight[column]
            if emitter.modes:
                light *= pattern_at(&emitter, &columns, column, k)
            else:
                emitted += vexp(log_light) * columns.weight[column]
            for tap in range(4):
                at(spread, (columns.row[column] + tap) * heights + k)[0] += (
                    light * columns.row_weights[tap * columns.stride + column]
                )
    return total(<float*>&emitted, WIDTH)


cdef int lay_slices(
    const Emitter* emitter, const SliceRules* rules, float* x, float* widths, int* panels
) noexcept nogil:
    cdef const Rule* rule
    cdef int count = 0, panel, i
    for panel in range(emitter.panels):
        rule = &rules.inner_slices if panel < emitter.lit_panels else &rules.outer_slices
        if panel == 0:
            place(rule, emitter.radial, emitter.rims[0], x, widths)
        elif emitter.rims[panel] > emitter.rims[panel - 1]:
            place_between(
                rule, emitter.rims[panel - 1], emitter.rims[panel], x + count, widths + count
            )
        else:
            continue
        for i in range(count, count + rule.count):
            panels[i] = panel
        count += rule.count
    return count


cdef int most_slices(const SliceRules* rules, int lit_panels) noexcept nogil:
    return lit_panels * rules.inner_slices.count + rules.outer_slices.count


cdef int image_emitter(
    const Emitter* emitter, const Slab* slabs, int n_slabs, View view, const SliceRules* rules,
    const RowRules* rows, float* x, float* flux, Scratch scratch,
) except -1 nogil:
    """Fill x[slice] and flux[slice, row], for one side of the image; return the slices' count."""
    cdef int heights = 2 * emitter.layers, n_rows = 2 * rows.half + 1
    cdef float cosine = view.cosine
    cdef int row_reach = <int>(cosine * emitter.rims[emitter.panels - 1]) + 4
    cdef Columns columns
    cdef Chord chord
    cdef Lift lift
    allocate_columns(&columns, emitter, rules, scratch)
    allocate_chord(&chord, rules.entries, scratch)
    build_lift(&lift, emitter, rows, view, row_reach, scratch)
    cdef int centre = row_reach + lift.half, overlap = min(centre, rows.half)
    cdef float* spread = scratch.empty((2 * row_reach + 8) * heights)
    cdef float* lifted = scratch.empty(2 * centre + 8 + WIDTH)
    cdef float* widths = scratch.empty(most_slices(rules, emitter.lit_panels))
    cdef int* panels = <int*>scratch.empty(most_slices(rules, emitter.lit_panels))
    cdef float* per_step = scratch.empty(emitter.rings)
    cdef int count = lay_slices(emitter, rules, x, widths, panels), i, j, reach
    cdef double emitted = 0
    for i in range(emitter.rings - 1):
        per_step[i] = 1 / max(emitter.radii[i + 1] - emitter.radii[i], 1e-6 * emitter.radii[i])

    for i in range(count):
        lay_columns(&columns, emitter, rules, panels[i], x[i])
        locate_columns(&columns, emitter, per_step, x[i], cosine, row_reach)
        memset(columns.depth, 0, 4 * columns.count * heights)
        for j in range(n_slabs):
            if x[i] < slabs[j].radius:
                tabulate_chord(&chord, &slabs[j], view, x[i])
                add_depth(
                    &chord, &slabs[j], view, columns.y, columns.count, emitter.z, emitter.layers,
                    columns.depth, columns.work,
                )
        memset(spread, 0, 4 * (2 * row_reach + 8) * heights)
        memset(lifted, 0, 4 * (2 * centre + 8 + WIDTH))
        emitted += 2 * widths[i] * shine(emitter, &columns, spread)
        reach = <int>(cosine * half_chord(emitter.rims[emitter.panels - 1], x[i])) + 2
        lift_rows(&lift, spread, heights, row_reach - reach, row_reach + reach + 1, lifted)
        for j in range(-overlap, overlap + 1):
            flux[<Py_ssize_t>i * n_rows + rows.half + j] = widths[i] * lifted[centre + j]

    cdef float scale = 1 if emitter.modes else emitter.luminosity / emitted
    cdef Py_ssize_t cell
    for cell in range(<Py_ssize_t>count * n_rows):
        flux[cell] *= scale
    return count
