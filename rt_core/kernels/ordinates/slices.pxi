# The planes x = constant in which the light is summed, and the lines of rays that carry it.
#
# Between two rims a disc seen nearly edge-on changes slowly along its major axis, so a few slices
# describe it. Each line of rays is a cubic through four slices, and the lines are as close as the
# blur needs. Both are laid for x >= 0, in one span between each rim and the next.

cdef struct SliceRules:
    double step  # in the stretched x
    double along, across  # the fewest lines for each row's width, by the blur in x and in y

cdef struct Slice:
    float x
    double rim  # the first one beyond it; x itself may have rounded across
    double width  # its weight in a sum over x

cdef struct Line:
    float x
    int slices[4]
    float weights[4]  # the cubic's, times the line's width

cdef struct Slicing:
    Slice* slices
    Line* lines
    int n_slices, n_lines

cdef float RIM_TAPER = 4  # with fewer nodes, the image would twitch as one rim crosses another


cdef int find_rims(Rims* rims, const Galaxy* galaxy, Scratch scratch) except -1 nogil:
    cdef int i
    start_rims(rims, galaxy, scratch)
    add_dust_rims(rims, galaxy, FAR)
    add_stellar_rims(rims, galaxy, FAR)
    for i in range(galaxy.n_stars):
        add_rim(rims, galaxy.stars[i].break_radius)
    for i in range(galaxy.n_bulges):
        add_rim(rims, galaxy.bulges[i].reach)
    return 0


cdef Stretch along_major_axis(Scene scene) noexcept nogil:
    cdef const Factors* factors = scene.factors
    cdef const Scales* scales = scene.scales
    cdef double core = soft_min(
        factors.slice_core * scales.star_length, factors.slice_core_dust * scales.dust_length
    )
    cdef double outer = soft_min(
        factors.slice_outer * scales.star_length, factors.slice_outer_dust * scales.dust_length
    )
    return Stretch(
        soft_min(core, factors.slice_core_bulge * scales.bulge_core),
        soft_min(outer, factors.slice_outer_bulge * scales.bulge_length),
    )


cdef Span span_to_rim(Stretch stretch, const Rims* rims, int rim, double step) noexcept nogil:
    """The span at the axis is tapered too, so that nothing changes as a hole opens there."""
    cdef float first_u = u_at(stretch, rims.radii[rim - 1]) if rim else 0
    cdef float last_u = u_at(stretch, rims.radii[rim])
    return span_between(stretch, first_u, last_u, step, RIM_TAPER, RIM_TAPER)


cdef int add_lines(
    Slicing* slicing, const Span* of_lines, const Span* of_slices, Scratch scratch
) except -1 nogil:
    """Interpolate in t. The slices are mirrored before the first, and repeat after the last."""
    cdef float* x = scratch.empty(of_lines.count)
    cdef float* widths = scratch.empty(of_lines.count)
    cdef float* places = scratch.empty(of_lines.count)
    cdef float[4] cubic
    cdef float t
    cdef Line* line
    cdef int i, before, tap, index
    lay_span(of_lines, x, widths)
    for i from 0 <= i < of_lines.count by WIDTH:
        at(places, i)[0] = place_in_span(of_slices, at(x, i)[0])
    for i in range(of_lines.count):
        before = <int>(places[i] + 0.5) - 1
        t = places[i] - 0.5 - before
        cubic[0], cubic[1] = -t * (t - 1) * (t - 2) / 6, (t + 1) * (t - 1) * (t - 2) / 2
        cubic[2], cubic[3] = -(t + 1) * t * (t - 2) / 2, (t + 1) * t * (t - 1) / 6
        line = &slicing.lines[slicing.n_lines + i]
        line.x = x[i]
        for tap in range(4):
            index = before - 1 + tap
            line.slices[tap] = slicing.n_slices + min(max(index, -1 - index), of_slices.count)
            line.weights[tap] = cubic[tap] * widths[i]
            slicing.slices[line.slices[tap]].width += line.weights[tap]
    slicing.n_lines += of_lines.count
    return 0


cdef int lay_slices(
    Slicing* slicing, Scene scene, const SliceRules* rules, View view, Scratch scratch
) except -1 nogil:
    cdef Rims rims
    find_rims(&rims, scene.galaxy, scratch)
    cdef double radius = rims.radii[rims.count - 1]
    cdef double along = min(rules.along, MOST_NODES / radius) * rules.step
    cdef double across = min(rules.across, MOST_NODES / radius) * rules.step
    cdef Stretch smooth = bounded(along_major_axis(scene), radius)
    # The rims of a tilted disc are ellipses, which must move little from one slice to the next.
    cdef Stretch coarse = at_least(smooth, across * view.cosine * scene.factors.slice_tilt)
    cdef Stretch fine = at_least(smooth, hypot(along, (across - along) * view.cosine))
    cdef Span* of_slices = <Span*>scratch.array(rims.count, sizeof(Span))
    cdef Span* of_lines = <Span*>scratch.array(rims.count, sizeof(Span))
    cdef int n_slices = 0, n_lines = 0, rim, count, i
    for rim in range(rims.count):
        of_slices[rim] = span_to_rim(coarse, &rims, rim, rules.step)
        of_lines[rim] = span_to_rim(fine, &rims, rim, rules.step)
        n_slices += of_slices[rim].count + 1
        n_lines += of_lines[rim].count
    slicing[0] = Slicing(
        <Slice*>scratch.array(n_slices, sizeof(Slice)), <Line*>scratch.array(n_lines, sizeof(Line)),
        0, 0,
    )
    cdef float* x = scratch.empty(n_slices)
    cdef float* unused = scratch.empty(n_slices)
    for rim in range(rims.count):
        count = of_slices[rim].count
        lay_span(&of_slices[rim], x, unused)
        x[count] = rims.radii[rim]  # where the next slice would enter
        for i in range(count + 1):
            slicing.slices[slicing.n_slices + i] = Slice(x[i], rims.radii[rim], 0)
        add_lines(slicing, &of_lines[rim], &of_slices[rim], scratch)
        slicing.n_slices += count + 1
    return 0
