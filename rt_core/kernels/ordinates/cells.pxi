# The (R, z) cells above the midplane on which the radiation field is solved.

cdef struct CellRules:
    Rule inner_rings, outer_rings, layers  # cell edges on [0, 1]

cdef struct Cells:
    int rings, layers, panels
    float* radii  # [ring + 1] edges
    float* heights  # [layer + 1] edges
    int* panel_ends  # rings up to each disc's rim, where the field may jump
    float* opacity  # [layer, ring] integral of k R dR dz
    float* emission  # [layer, ring] integral of the emissivity times R dR dz


cdef void add_skin(Cells* cells, const Scales* scales) noexcept nogil:
    """Cut the last ring in three, since a thin disc's field falls abruptly at its rim."""
    cdef float rim = cells.radii[cells.rings], width = rim - cells.radii[cells.rings - 1]
    cdef float skin = soft_min(0.25 * scales.thickest, width / 4)
    cells.radii[cells.rings] = rim - sqrt(skin * width)
    cells.radii[cells.rings + 1] = rim - skin
    cells.radii[cells.rings + 2] = rim
    cells.rings += 2


cdef int lay_rings(
    Cells* cells, const Galaxy* galaxy, const Scales* scales, const CellRules* rules,
    Scratch scratch,
) except -1 nogil:
    """One panel of rings inside each rim: many where stars shine, and few beyond."""
    cdef int discs = galaxy.n_stars + galaxy.n_dust, panel, i
    cdef double* rims = <double*>scratch.zeros(2 * (discs + galaxy.n_bulges))
    for i in range(galaxy.n_stars):
        insert_sorted(rims, i, galaxy.stars[i].radius)
    cdef double lit = rims[max(galaxy.n_stars - 1, 0)]
    for i in range(galaxy.n_dust):
        insert_sorted(rims, galaxy.n_stars + i, max(galaxy.dust[i].radius, lit))
    for i in range(galaxy.n_bulges):
        rims[discs + i] = BULGE_REACH * galaxy.bulges[i].radius
    cells.panels = discs + galaxy.n_bulges
    cells.panel_ends = <int*>scratch.empty(cells.panels)
    cells.radii = scratch.zeros(cells.panels * (rules.inner_rings.count + 2))
    cdef float* edges = scratch.empty(rules.inner_rings.count)
    cdef float* unused = scratch.empty(rules.inner_rings.count)
    cdef double length = soft_min(scales.light_length, 3.3 * scales.dust_length), start
    cdef Stretch stretch = Stretch(
        2.7 * length + 0.1 * scales.thickest, 25 * length + 7 * scales.thickest
    )
    cdef const Rule* rule
    cells.rings = 0
    for panel in range(cells.panels):
        start = cells.radii[cells.rings]
        rule = &rules.inner_rings if panel < max(galaxy.n_stars, 1) else &rules.outer_rings
        if panel >= max(galaxy.n_stars, 1):
            stretch = Stretch(1.4 * scales.thickest, 30 * scales.thickest)
        place(rule, stretch, max(rims[panel] - start, 1e-3 * start), edges, unused)
        for i in range(1, rule.count):
            cells.radii[cells.rings + i] = start + edges[i]
        cells.rings += rule.count - 1
        if panel < galaxy.n_stars:
            add_skin(cells, scales)
        cells.panel_ends[panel] = cells.rings
    return 0


cdef void add_disc(
    const Cells* cells, const Disc* disc, double scale, float* amounts, float* work
) noexcept nogil:
    """Add the exact integral over each cell of scale exp(-R/h) f(z) R dR dz."""
    cdef float* above = work
    cdef float* in_ring = work + cells.layers + 1 + WIDTH
    cdef double inside = 0, within
    cdef int layer, ring
    for layer from 0 <= layer < cells.layers by WIDTH:
        at(above, layer)[0] = share_above(disc, at(cells.heights, layer)[0])
    above[cells.layers] = 0  # the top layer takes all that lies higher
    for ring in range(cells.rings):
        within = area_within(disc, cells.radii[ring + 1])
        in_ring[ring] = scale * (within - inside)
        inside = within
    for layer in range(cells.layers):
        for ring in range(cells.rings):
            amounts[layer * cells.rings + ring] += in_ring[ring] * (above[layer] - above[layer + 1])


cdef int add_bulge(Cells* cells, const Bulge* bulge, Scratch scratch) except -1 nogil:
    """Add the bulge's light by Gauss's rule on quarters of each cell."""
    cdef float[4] gauss = [0.10566243, 0.39433757, 0.60566243, 0.89433757]
    cdef int stride = vectors(cells.layers) * WIDTH, ring, layer, i, j
    cdef float* light = scratch.zeros(cells.rings * stride)
    cdef float width, radius
    cdef lanes floor, thickness
    cdef double whole = 0
    for ring in range(cells.rings):
        width = cells.radii[ring + 1] - cells.radii[ring]
        for layer from 0 <= layer < cells.layers by WIDTH:
            floor = at(cells.heights, layer)[0]
            thickness = at(cells.heights, layer + 1)[0] - floor
            for i in range(4):
                radius = cells.radii[ring] + gauss[i] * width
                for j in range(4):
                    at(light, ring * stride + layer)[0] += (
                        vexp(log_bulge(bulge, radius, floor + thickness * gauss[j]))
                        * thickness * (radius * width)
                    )
        whole += total(light + ring * stride, cells.layers)
    for layer in range(cells.layers):
        for ring in range(cells.rings):
            cells.emission[layer * cells.rings + ring] += (
                light[ring * stride + layer] * (bulge.amount / (4 * M_PI * whole))
            )
    return 0


cdef int build_cells(
    Cells* cells, const Galaxy* galaxy, const Scales* scales, const CellRules* rules,
    Scratch scratch,
) except -1 nogil:
    lay_rings(cells, galaxy, scales, rules, scratch)
    cells.layers = rules.layers.count - 1
    cells.heights = scratch.zeros(cells.layers + 1 + WIDTH)
    cells.opacity = scratch.zeros(cells.layers * cells.rings)
    cells.emission = scratch.zeros(cells.layers * cells.rings)
    cdef float* work = scratch.empty(cells.layers + cells.rings + 2 * WIDTH)
    cdef Stretch stretch = Stretch(
        0.8 * scales.thinnest + 0.2 * scales.dust_height,
        3.1 * scales.dust_height + 1.6 * scales.thickest,
    )
    cdef double top = 6.7 * scales.thickest + 0.12 * scales.dust_height * scales.opaque_heights
    place(&rules.layers, stretch, top, cells.heights, work)
    cdef const Disc* disc
    cdef int i
    for i in range(galaxy.n_dust):
        add_disc(cells, &galaxy.dust[i], galaxy.dust[i].amount, cells.opacity, work)
    for i in range(galaxy.n_stars):
        disc = &galaxy.stars[i]
        add_disc(
            cells, disc, disc.amount / (2 * M_PI * area_within(disc, disc.radius)),
            cells.emission, work,
        )
    for i in range(galaxy.n_bulges):
        add_bulge(cells, &galaxy.bulges[i], scratch)
    return 0
