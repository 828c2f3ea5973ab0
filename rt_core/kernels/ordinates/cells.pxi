# The (R, z) cells above the midplane on which the radiation field is solved.

cdef struct CellRules:
    Rule inner_rings, outer_rings, layers  # cell edges on [0, 1]
    double height  # a factor on the top, so that finer meshes also reach higher

cdef struct Cells:
    int rings, layers, annuli
    float* radii  # [ring + 1] edges
    float* heights  # [layer + 1] edges
    int* annulus_ends  # rings up to each disc's rim, where the field may jump
    float* opacity  # [layer, ring] integral of k R dR dz
    float* emission  # [layer, ring] integral of the emissivity times R dR dz


cdef void add_skin(Cells* cells, double depth) noexcept nogil:
    """Cut the last ring in three, since a thin disc's field falls abruptly at its rim."""
    cdef float rim = cells.radii[cells.rings], width = rim - cells.radii[cells.rings - 1]
    cdef float skin = soft_min(depth, width / 4)
    cells.radii[cells.rings] = rim - sqrt(skin * width)
    cells.radii[cells.rings + 1] = rim - skin
    cells.radii[cells.rings + 2] = rim
    cells.rings += 2


cdef void add_rings(
    Cells* cells, const Rule* rule, Stretch stretch, double rim, float* work
) noexcept nogil:
    """Go on to a rim, or a little past it if single precision could not tell the rings apart."""
    cdef double start = cells.radii[cells.rings]
    cdef float* edges = cells.radii + cells.rings
    cdef int i
    place(rule, stretch, max(rim - start, 1e-3 * start, 1e-3), edges, work)
    for i in range(rule.count):
        edges[i] += start
    cells.rings += rule.count - 1


cdef int lay_rings(
    Cells* cells, Scene scene, const CellRules* rules, Scratch scratch
) except -1 nogil:
    """One annulus inside each rim: of many rings where stars and dust mix, and else of few."""
    cdef const Galaxy* galaxy = scene.galaxy
    cdef const Scales* scales = scene.scales
    cdef const Factors* factors = scene.factors
    cdef double hole = FAR, dust_rim = 0, stellar_rim = 0 if galaxy.n_stars else FAR
    cdef Rims rims
    cdef int i
    start_rims(&rims, galaxy, scratch)
    add_dust_rims(&rims, galaxy, FAR)
    add_stellar_rims(&rims, galaxy, FAR)
    for i in range(galaxy.n_dust):
        hole, dust_rim = min(hole, galaxy.dust[i].hole_radius), max(dust_rim, galaxy.dust[i].radius)
    for i in range(galaxy.n_stars):
        stellar_rim = max(stellar_rim, galaxy.stars[i].radius)
    cdef double mixed_rim = min(stellar_rim, dust_rim)
    for i in range(galaxy.n_bulges):  # its edge is soft, so it only has to lie within the rings
        add_rim(&rims, max(galaxy.bulges[i].reach, rims.radii[rims.count - 1]))

    cdef double length = soft_min(scales.light_length, factors.ring_dust * scales.dust_length)
    cdef Stretch inner = Stretch(
        factors.ring_core * length + factors.ring_core_thick * scales.thickest,
        factors.ring_outer * (length + scales.thickest / 4),
    )
    cdef Stretch outer = Stretch(factors.margin_core * scales.thickest, 30 * scales.thickest)
    cdef int most = max(rules.inner_rings.count + 2, rules.outer_rings.count)
    cdef float* work = scratch.empty(most)
    cells.rings, cells.annuli = 0, rims.count
    cells.annulus_ends = <int*>scratch.array(rims.count, sizeof(int))
    cells.radii = scratch.zeros(rims.count * most)
    for i in range(rims.count):
        if rims.radii[i] <= hole:
            add_rings(cells, &rules.outer_rings, inner, rims.radii[i], work)
        elif rims.radii[i] <= mixed_rim:
            add_rings(cells, &rules.inner_rings, inner, rims.radii[i], work)
            add_skin(cells, factors.ring_skin * scales.thickest)
        else:
            add_rings(cells, &rules.outer_rings, outer, rims.radii[i], work)
        cells.annulus_ends[i] = cells.rings
    return 0


cdef void add_disc(
    const Cells* cells, const Disc* disc, double scale, float* amounts, float* work
) noexcept nogil:
    """Add the exact integral over each cell of the disc's shape times scale R dR dz."""
    cdef float* above = work
    cdef float* in_ring = work + cells.layers + 1 + WIDTH
    cdef int layer, ring
    for layer from 0 <= layer < cells.layers by WIDTH:
        at(above, layer)[0] = share_above(disc, at(cells.heights, layer)[0])
    above[cells.layers] = 0  # the top layer takes all that lies higher
    for ring in range(cells.rings):
        in_ring[ring] = scale * area_between(disc, cells.radii[ring], cells.radii[ring + 1])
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
    Cells* cells, Scene scene, const CellRules* rules, Scratch scratch
) except -1 nogil:
    cdef const Galaxy* galaxy = scene.galaxy
    cdef const Scales* scales = scene.scales
    cdef const Factors* factors = scene.factors
    lay_rings(cells, scene, rules, scratch)
    cells.layers = rules.layers.count - 1
    cells.heights = scratch.zeros(cells.layers + 1 + WIDTH)
    cells.opacity = scratch.zeros(cells.layers * cells.rings)
    cells.emission = scratch.zeros(cells.layers * cells.rings)
    cdef float* work = scratch.empty(cells.layers + cells.rings + 2 * WIDTH)
    cdef Stretch stretch = Stretch(
        factors.layer_core * scales.thinnest + factors.layer_core_dust * scales.dust_height,
        factors.layer_outer * scales.thickest + factors.layer_outer_dust * scales.dust_height,
    )
    cdef double top = rules.height * (
        factors.layer_top * scales.thickest
        + factors.layer_top_opaque * scales.dust_height * scales.opaque_heights
    )
    place(&rules.layers, stretch, top, cells.heights, work)
    cdef const Disc* disc
    cdef int i
    for i in range(galaxy.n_dust):
        add_disc(cells, &galaxy.dust[i], galaxy.dust[i].amount, cells.opacity, work)
    for i in range(galaxy.n_stars):
        disc = &galaxy.stars[i]
        add_disc(
            cells, disc, disc.amount / (2 * M_PI * area_between(disc, 0, disc.radius)),
            cells.emission, work,
        )
    for i in range(galaxy.n_bulges):
        add_bulge(cells, &galaxy.bulges[i], scratch)
    return 0
