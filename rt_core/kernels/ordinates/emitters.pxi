# What shines towards the observer: a stellar disc, a bulge, or the light one dust disc scatters.
# Each gets quadrature nodes that suit its own shape, and a table of its emissivity
#
#     j(R, phi, z) = envelope(z) exp(log_light[R, z]) sum over m of pattern[R, m, z] cos(m phi)
#
# which is linear in R between the table's radii. The envelope holds the steep fall with height and
# is known on fine sublayers. What remains varies slowly, so a few layers reach the faintest light.

cdef struct HeightRules:
    Rule layers, sublayers  # evenly spaced, a fixed number of sublayers to a layer
    const float* interpolation  # [sublayer, 4] cubic weights of the layers around it
    const int* first_layer  # [sublayer] the first of those four
    double tail  # a disc's light is followed for so many scale heights above the opaque part

cdef struct Emitter:
    Rims rims  # of its annuli; the last is its own
    double hole_radius
    Stretch radial
    const HeightRules* heights
    double top
    int layers  # on each side of the midplane
    float* z  # [2 layers], rising
    float* sublayer_z  # [sublayer] above the midplane
    float* envelope  # [sublayer] envelope(z) dz
    int rings, modes
    float* radii
    float* log_light
    float* pattern
    double luminosity  # the light is scaled to this; unused if it is scattered


cdef int start_emitter(
    Emitter* emitter, const Galaxy* galaxy, double radius, const HeightRules* heights,
    Stretch vertical, int rings, int modes, Scratch scratch,
) except -1 nogil:
    """Allocate the tables and lay the z nodes, given `top`. The envelope starts as 1."""
    cdef int layers = heights.layers.count, k
    start_rims(&emitter.rims, galaxy, scratch)
    add_rim(&emitter.rims, radius)
    add_dust_rims(&emitter.rims, galaxy, radius)
    emitter.hole_radius = 0
    emitter.heights, emitter.layers, emitter.rings, emitter.modes = heights, layers, rings, modes
    emitter.z = scratch.empty(2 * layers)
    emitter.sublayer_z = scratch.empty(heights.sublayers.count)
    emitter.envelope = scratch.empty(heights.sublayers.count)
    emitter.radii = scratch.empty(rings)
    emitter.log_light = scratch.empty(rings * 2 * layers)
    emitter.pattern = scratch.empty(rings * modes * 2 * layers)
    place(&heights.layers, vertical, emitter.top, emitter.z + layers, emitter.envelope)
    place(&heights.sublayers, vertical, emitter.top, emitter.sublayer_z, emitter.envelope)
    for k in range(layers):
        emitter.z[layers - 1 - k] = -emitter.z[layers + k]
    return 0


cdef void light_disc(Emitter* emitter, const Disc* disc, double log_central) noexcept nogil:
    """The vertical profile is the envelope, and the radial one goes in the table."""
    cdef int heights = 2 * emitter.layers, ring, k
    cdef float radial
    for k from 0 <= k < emitter.heights.sublayers.count by WIDTH:
        at(emitter.envelope, k)[0] *= vexp(log_profile(disc, at(emitter.sublayer_z, k)[0]))
    for ring in range(emitter.rings):
        radial = log_central - e_folds(disc, emitter.radii[ring])
        for k from 0 <= k < heights by WIDTH:
            at(emitter.log_light, ring * heights + k)[0] = splat(radial)


cdef int stellar_emitter(
    Emitter* emitter, const Disc* disc, Scene scene, const HeightRules* heights, Scratch scratch
) except -1 nogil:
    cdef const Factors* factors = scene.factors
    cdef double height = disc.scale_height, length = soft_min(mean_scale_length(disc), disc.radius)
    emitter.radial = Stretch(
        soft_min(factors.star_core * length, factors.star_core_dust * scene.scales.dust_length),
        factors.star_outer * length,
    )
    cdef Stretch vertical = Stretch(
        soft_min(factors.star_z_core * height, factors.star_z_core_thin * scene.scales.thinnest),
        factors.star_z_outer * height,
    )
    emitter.top = height * (heights.tail + scene.scales.opaque_heights)
    emitter.luminosity = disc.amount
    start_emitter(emitter, scene.galaxy, disc.radius, heights, vertical, 3, 0, scratch)
    add_rim(&emitter.rims, disc.break_radius)
    emitter.radii[0], emitter.radii[1], emitter.radii[2] = 0, disc.break_radius, disc.radius
    light_disc(emitter, disc, -log(area_between(disc, 0, disc.radius)))
    return 0


cdef int bulge_emitter(
    Emitter* emitter, const Bulge* bulge, Scene scene, const HeightRules* heights,
    const Rule* rings, Scratch scratch,
) except -1 nogil:
    cdef const Factors* factors = scene.factors
    cdef double core = bulge_core(bulge), length = bulge_length(bulge), rim = bulge.reach
    # Wider columns would be accurate enough, but would not sum the edge smoothly.
    emitter.radial = Stretch(factors.bulge_core * core, 2 * length)
    cdef Stretch vertical = Stretch(
        soft_min(
            factors.bulge_z_core * core * bulge.flattening,
            factors.bulge_z_core_thin * scene.scales.thinnest,
        ),
        factors.bulge_z_outer * length * bulge.flattening,
    )
    emitter.top = rim * bulge.flattening
    emitter.luminosity = bulge.amount
    start_emitter(emitter, scene.galaxy, rim, heights, vertical, rings.count, 0, scratch)
    place(rings, Stretch(core / 4, length), rim, emitter.radii, scratch.empty(rings.count))
    cdef float log_norm = 3 * log(bulge.effective_radius) - bulge.b  # keeps floats in range
    cdef lanes z, log_envelope
    cdef int ring, k
    for k from 0 <= k < heights.sublayers.count by WIDTH:
        at(emitter.envelope, k)[0] *= vexp(bulge_envelope(bulge, at(emitter.sublayer_z, k)[0]))
    for k from 0 <= k < 2 * emitter.layers by WIDTH:
        z = at(emitter.z, k)[0]
        log_envelope = bulge_envelope(bulge, z)
        for ring in range(emitter.rings):
            at(emitter.log_light, ring * 2 * emitter.layers + k)[0] = (
                log_bulge(bulge, emitter.radii[ring], z) - log_envelope - log_norm
            )
    return 0


cdef int dust_emitter(
    Emitter* emitter, const Disc* disc, Scene scene, const Source* source,
    const HeightRules* heights, Scratch scratch,
) except -1 nogil:
    """The emissivity albedo k S of one dust disc."""
    cdef const Factors* factors = scene.factors
    cdef const Scales* scales = scene.scales
    cdef double height = disc.scale_height
    cdef double length = soft_min(disc.scale_length, scales.light_length + scales.thickest)
    emitter.radial = Stretch(factors.dust_core * length, factors.dust_outer * length)
    cdef Stretch vertical = Stretch(
        soft_min(factors.dust_z_core * height, factors.dust_z_core_thin * scales.thinnest),
        factors.dust_z_outer * height,
    )
    emitter.top = height * (heights.tail + scales.opaque_heights)
    start_emitter(
        emitter, scene.galaxy, disc.radius, heights, vertical, source.rings, source.modes, scratch
    )
    add_stellar_rims(&emitter.rims, scene.galaxy, disc.radius)
    emitter.hole_radius = disc.hole_radius
    emitter.radii = source.radii
    light_disc(emitter, disc, log(scene.galaxy.albedo * disc.amount))
    sample_source(source, emitter.z, 2 * emitter.layers, emitter.log_light, emitter.pattern)
    return 0
