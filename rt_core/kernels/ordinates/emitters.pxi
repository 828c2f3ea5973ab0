# What shines towards the observer: a stellar disc, a bulge, or the light one dust disc scatters.
# Each gets quadrature nodes that suit its own shape, and a table of its emissivity
#
#     j(R, phi, z) dz = exp(log_light[R, z]) sum over m of pattern[R, m, z] cos(m phi)
#
# which is linear in R between the table's radii.

cdef struct Emitter:
    int panels  # annuli, each ending where the emissivity may jump
    int lit_panels  # those that hold stars, and get the most nodes
    double* rims
    Stretch radial, vertical
    double top
    int layers  # on each side of the midplane
    float* z  # [2 layers], rising
    float* log_dz
    int rings, modes
    float* radii
    float* log_light
    float* pattern
    double luminosity  # the light is scaled to this; 0 if the table is absolute


cdef int start_emitter(
    Emitter* emitter, const Rule* heights, int rings, int modes, double rim, int most_panels,
    Scratch scratch,
) except -1 nogil:
    """Allocate the tables and lay the z nodes, given `vertical` and `top`."""
    cdef int layers = heights.count, k
    emitter.panels = emitter.lit_panels = 1
    emitter.rims = <double*>scratch.empty(2 * most_panels)
    emitter.rims[0] = rim
    emitter.layers, emitter.rings, emitter.modes = layers, rings, modes
    emitter.z = scratch.empty(2 * layers)
    emitter.log_dz = scratch.empty(2 * layers)
    emitter.radii = scratch.empty(rings)
    emitter.log_light = scratch.empty(rings * 2 * layers)
    emitter.pattern = scratch.empty(rings * modes * 2 * layers)
    place(heights, emitter.vertical, emitter.top, emitter.z + layers, emitter.log_dz + layers)
    for k from layers <= k < 2 * layers by WIDTH:
        at(emitter.log_dz, k)[0] = vlog(at(emitter.log_dz, k)[0])
    for k in range(layers):
        emitter.z[layers - 1 - k] = -emitter.z[layers + k]
        emitter.log_dz[layers - 1 - k] = emitter.log_dz[layers + k]
    return 0


cdef void light_disc(Emitter* emitter, const Disc* disc, int ring, float scale) noexcept nogil:
    """Fill one ring of the table with ln(scale exp(-R/h) f(z) dz)."""
    cdef float radial = scale - emitter.radii[ring] / disc.scale_length
    cdef int k
    for k from 0 <= k < 2 * emitter.layers by WIDTH:
        at(emitter.log_light, ring * 2 * emitter.layers + k)[0] = (
            log_profile(disc, at(emitter.z, k)[0]) + at(emitter.log_dz, k)[0] + radial
        )


cdef int stellar_emitter(
    Emitter* emitter, const Disc* disc, const Scales* scales, const Rule* heights, Scratch scratch
) except -1 nogil:
    cdef double height = disc.scale_height
    cdef double length = soft_min(disc.scale_length, 6.5 * scales.dust_length)
    emitter.radial = Stretch(2.2 * length, 9 * soft_min(disc.scale_length, 30 * disc.radius))
    emitter.vertical = Stretch(0.4 * scales.thinnest + 0.27 * height, 3.4 * height)
    emitter.top = height * (10.3 + 0.6 * scales.opaque_heights)
    emitter.luminosity = disc.amount
    start_emitter(emitter, heights, 2, 0, disc.radius, 1, scratch)
    emitter.radii[0], emitter.radii[1] = 0, disc.radius
    cdef int ring
    for ring in range(2):
        light_disc(emitter, disc, ring, -log(area_within(disc, disc.radius)))
    return 0


cdef int bulge_emitter(
    Emitter* emitter, const Bulge* bulge, const Scales* scales, const Rule* heights,
    const Rule* rings, Scratch scratch,
) except -1 nogil:
    cdef double core = bulge_core(bulge), rim = BULGE_REACH * bulge.radius
    cdef double outer = soft_min(2 * bulge.effective_radius, rim / 3)
    emitter.radial = Stretch(core, outer)
    emitter.vertical = Stretch(
        soft_min(core * bulge.flattening, scales.thinnest), outer * bulge.flattening
    )
    emitter.top = rim * bulge.flattening
    emitter.luminosity = bulge.amount
    start_emitter(emitter, heights, rings.count, 0, rim, 1, scratch)
    place(rings, Stretch(core / 4, outer), rim, emitter.radii, scratch.empty(rings.count))
    cdef int ring, k
    for ring in range(emitter.rings):
        for k from 0 <= k < 2 * emitter.layers by WIDTH:
            at(emitter.log_light, ring * 2 * emitter.layers + k)[0] = (
                log_bulge(bulge, emitter.radii[ring], at(emitter.z, k)[0])
                + at(emitter.log_dz, k)[0] - <float>(3 * log(bulge.effective_radius) - bulge.b)
            )
    return 0


cdef int dust_emitter(
    Emitter* emitter, const Disc* disc, const Galaxy* galaxy, const Scales* scales,
    const Source* source, const Rule* heights, Scratch scratch,
) except -1 nogil:
    """The emissivity albedo k S of one dust disc."""
    cdef double height = disc.scale_height
    cdef double lit = scales.light_length + scales.thickest
    cdef double length = soft_min(disc.scale_length, lit)
    emitter.radial = Stretch(1.45 * length, 5.5 * soft_min(1.8 * disc.scale_length, lit))
    emitter.vertical = Stretch(
        0.85 * soft_min(height, 2.1 * scales.thinnest + 0.15 * height), 2.6 * height
    )
    emitter.top = height * (6.4 + 0.85 * scales.opaque_heights)
    emitter.luminosity = 0
    start_emitter(
        emitter, heights, source.rings, source.modes, disc.radius, galaxy.n_stars + 1, scratch
    )
    cdef int i, ring
    for i in range(galaxy.n_stars):
        insert_sorted(emitter.rims, i + 1, min(galaxy.stars[i].radius, disc.radius))
    emitter.panels, emitter.lit_panels = galaxy.n_stars + 1, max(galaxy.n_stars, 1)
    emitter.radii = source.radii
    for ring in range(source.rings):
        light_disc(emitter, disc, ring, log(galaxy.albedo * disc.amount))
    sample_source(source, emitter.z, 2 * emitter.layers, emitter.log_light, emitter.pattern)
    return 0
