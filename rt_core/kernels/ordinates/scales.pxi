# The galaxy's sizes, which the meshes follow, and the fitted factors that turn them into meshes.

cdef struct Factors:  # factors.py describes them
    double ring_core, ring_core_thick, ring_outer, ring_dust, ring_skin, margin_core
    double layer_core, layer_core_dust, layer_outer, layer_outer_dust, layer_top, layer_top_opaque
    double centre_area, centre_radial, centre_vertical, mean_excess
    double slice_core, slice_core_dust, slice_core_bulge
    double slice_outer, slice_outer_dust, slice_outer_bulge, slice_tilt
    double near_taper, near_taper_opaque, far_taper
    double star_core, star_core_dust, star_outer
    double star_z_core, star_z_core_thin, star_z_outer
    double bulge_core, bulge_z_core, bulge_z_core_thin, bulge_z_outer
    double dust_core, dust_outer, dust_z_core, dust_z_core_thin, dust_z_outer

cdef struct Scales:
    # Smooth summaries of all the components' sizes.
    double thinnest, thickest, dust_height
    double light_length, star_length, dust_length
    double bulge_core, bulge_length
    double opaque_heights  # up to how many scale heights the dust hides an edge-on disc
    double rim_depth  # the optical depth of one scale length at the dust's rim

cdef struct Scene:
    # What the meshes are made from.
    const Galaxy* galaxy
    const Scales* scales
    const Factors* factors

cdef struct View:
    double cosine, sine  # of the inclination, both positive

cdef struct Rims:
    # Rising radii at which the light or the dust is not smooth. Equal ones count once.
    double* radii
    int count

cdef double FAR = 1e30  # the size of a component that is not there


cdef inline double soft_min(double a, double b) noexcept nogil:
    return 1 / hypot(1 / a, 1 / b)


cdef inline double half_chord(double radius, double x) noexcept nogil:
    """Always positive, even if rounding has put x just outside the circle."""
    return sqrt(max(radius * radius - x * x, 1e-12 * radius * radius))


cdef inline double bulge_length(const Bulge* bulge) noexcept nogil:
    """The scale of a bulge's outskirts."""
    return soft_min(bulge.effective_radius * bulge.index, bulge.radius / 3)


cdef Scales measure(const Galaxy* galaxy) noexcept nogil:
    cdef Scales scales = Scales(FAR, 0, 0, FAR, FAR, FAR, FAR, FAR, 0, 0)
    cdef const Disc* disc
    cdef const Bulge* bulge
    cdef double edge_on_depth = 0, length, depth, quarter
    cdef int i
    for i in range(galaxy.n_stars + galaxy.n_dust):
        disc = &galaxy.stars[i] if i < galaxy.n_stars else &galaxy.dust[i - galaxy.n_stars]
        if i < galaxy.n_stars:
            length = soft_min(mean_scale_length(disc), disc.radius)
            scales.star_length = soft_min(scales.star_length, length)
        else:
            length = soft_min(disc.scale_length, disc.radius)
            depth = disc.amount * length / (2 * disc.scale_height)
            edge_on_depth += depth
            scales.rim_depth += depth * exp(-disc.radius / disc.scale_length)
            scales.dust_length = soft_min(scales.dust_length, length)
            scales.dust_height = hypot(scales.dust_height, disc.scale_height)
        scales.thinnest = soft_min(scales.thinnest, disc.scale_height)
        scales.thickest = hypot(scales.thickest, disc.scale_height)
    scales.light_length = scales.star_length
    for i in range(galaxy.n_bulges):
        bulge = &galaxy.bulges[i]
        quarter = bulge.effective_radius / 4
        scales.light_length = soft_min(scales.light_length, quarter)
        scales.thinnest = soft_min(scales.thinnest, quarter * bulge.flattening)
        scales.thickest = hypot(scales.thickest, bulge.radius * bulge.flattening / 7)
        scales.bulge_core = soft_min(scales.bulge_core, bulge_core(bulge))
        scales.bulge_length = soft_min(scales.bulge_length, bulge_length(bulge))
    scales.opaque_heights = log1p(edge_on_depth)
    return scales


cdef int start_rims(Rims* rims, const Galaxy* galaxy, Scratch scratch) except -1 nogil:
    cdef int most = 2 * (galaxy.n_stars + galaxy.n_dust) + galaxy.n_bulges
    rims[0] = Rims(<double*>scratch.array(most, sizeof(double)), 0)
    return 0


cdef void add_rim(Rims* rims, double radius) noexcept nogil:
    cdef int place = 0, i
    while place < rims.count and rims.radii[place] < radius:
        place += 1
    if radius == 0 or (place < rims.count and rims.radii[place] == radius):
        return
    for i in range(rims.count, place, -1):
        rims.radii[i] = rims.radii[i - 1]
    rims.radii[place] = radius
    rims.count += 1


cdef void add_dust_rims(Rims* rims, const Galaxy* galaxy, double within) noexcept nogil:
    cdef int i
    for i in range(galaxy.n_dust):
        add_rim(rims, min(galaxy.dust[i].hole_radius, within))
        add_rim(rims, min(galaxy.dust[i].radius, within))


cdef void add_stellar_rims(Rims* rims, const Galaxy* galaxy, double within) noexcept nogil:
    cdef int i
    for i in range(galaxy.n_stars):
        add_rim(rims, min(galaxy.stars[i].radius, within))
