# The galaxy as C structures, and integrals of its components' densities. Lengths are counted in
# rows of the image, which keeps single precision in range whatever the caller's unit.

from libc.math cimport M_PI, exp, expm1, hypot, log, log1p, sqrt, tanh

cdef struct Disc:
    double amount  # a share of the light, or the central face-on optical depth
    double scale_length, scale_height, radius
    double hole_radius  # 0 if there is no hole
    double break_radius, outer_scale_length  # an unbroken disc breaks at its rim
    bint sech2

cdef struct Bulge:
    double amount, effective_radius, index, b, p, flattening, radius
    double edge, reach  # the logarithmic steepness of its softened edge, and where that ends

cdef struct Galaxy:
    Disc* stars
    Disc* dust
    Bulge* bulges
    int n_stars, n_dust, n_bulges
    double albedo, g


cdef Disc read_disc(disc, double amount, double row):
    cdef double length = disc.scale_length, height = disc.scale_height, radius = disc.radius
    cdef double hole = getattr(disc, "hole_radius", 0)
    cdef double break_radius = getattr(disc, "break_radius", None) or radius
    cdef double outer_length = getattr(disc, "outer_scale_length", None) or length
    return Disc(
        amount, length / row, height / row, radius / row, hole / row,
        min(break_radius, radius) / row, outer_length / row, disc.profile == "sech2",
    )


cdef Galaxy read_galaxy(galaxy, double row, double bulge_edge, Scratch scratch):
    cdef Galaxy result = Galaxy(
        <Disc*>scratch.array(len(galaxy.stars), sizeof(Disc)),
        <Disc*>scratch.array(len(galaxy.dust), sizeof(Disc)),
        <Bulge*>scratch.array(len(galaxy.stars), sizeof(Bulge)),
        0, 0, 0, galaxy.albedo, galaxy.g,
    )
    cdef double luminosity = sum([source.luminosity for source in galaxy.stars])
    for source in galaxy.stars:
        if hasattr(source, "scale_length"):
            result.stars[result.n_stars] = read_disc(source, source.luminosity / luminosity, row)
            result.n_stars += 1
        else:
            result.bulges[result.n_bulges] = Bulge(
                source.luminosity / luminosity, source.effective_radius / row, source.index,
                source.b, source.p, source.flattening, source.radius / row, bulge_edge,
                source.radius / row * exp(1.6 / bulge_edge),
            )
            result.n_bulges += 1
    for disc in galaxy.dust:
        if not disc.empty:
            result.dust[result.n_dust] = read_disc(disc, disc.tau, row)
            result.n_dust += 1
    return result


cdef inline double e_folds(const Disc* disc, double radius) noexcept nogil:
    """The radial profile is exp(-e_folds), between the hole and the rim."""
    return (
        min(radius, disc.break_radius) / disc.scale_length
        + max(radius - disc.break_radius, 0) / disc.outer_scale_length
    )


cdef double exponential_area(double start, double end, double length) noexcept nogil:
    """The integral of exp(-(R - start) / length) R dR from start to end."""
    cdef double width = end - start, x = width / length
    if x < 1e-3:
        return width * (start * (1 - x / 2 + x * x / 6) + width * (0.5 - x / 3 + x * x / 8))
    return length * (start + length - (end + length) * exp(-x))


cdef double area_between(const Disc* disc, double start, double end) noexcept nogil:
    """The integral of the radial profile times R dR."""
    start, end = max(start, disc.hole_radius), min(end, disc.radius)
    cdef double bend = min(max(disc.break_radius, start), end), area = 0
    if start < bend:
        area += exp(-e_folds(disc, start)) * exponential_area(start, bend, disc.scale_length)
    if bend < end:
        area += exp(-e_folds(disc, bend)) * exponential_area(bend, end, disc.outer_scale_length)
    return area


cdef double mean_scale_length(const Disc* disc) noexcept nogil:
    """One over the profile's slope, averaged over the light."""
    cdef double inner = area_between(disc, 0, disc.break_radius)
    cdef double outer = area_between(disc, disc.break_radius, disc.radius)
    return (inner + outer) / (inner / disc.scale_length + outer / disc.outer_scale_length)


cdef inline lanes share_above(const Disc* disc, lanes height) noexcept nogil:
    """The integral of the vertical profile above a height >= 0."""
    cdef lanes fall = vexp(height * <float>(-1 / disc.scale_height))
    if disc.sech2:
        return fall / (fall + 1.0)
    return fall * 0.5


cdef inline lanes log_profile(const Disc* disc, lanes z) noexcept nogil:
    """ln f(z)."""
    cdef lanes exponent = vabs(z) * <float>(-1 / disc.scale_height)
    if disc.sech2:
        return exponent - vlog(vexp(exponent) + 1.0) * 2.0 - <float>log(disc.scale_height)
    return exponent - <float>log(2 * disc.scale_height)


cdef inline lanes log_soft_edge(lanes beyond) noexcept nogil:
    """ln of a step down at 0: (1 + a e) exp(-e), for e = exp(beyond + a - Euler's constant).

    With a^2 = pi^2 / 6 its slope has no mean and no variance, so from afar it acts as a sharp one.
    """
    cdef float a = 1.28255, euler = 0.57722
    cdef lanes e = vexp(clamp(beyond + (a - euler), -30, 3))
    return vlog(e * a + 1.0) - e


cdef inline lanes log_bulge(const Bulge* bulge, float radius, lanes z) noexcept nogil:
    """ln of the emissivity, up to a constant. A soft edge keeps sums over nodes smooth."""
    cdef lanes height = z * <float>(1 / bulge.flattening)
    cdef lanes log_m = vlog(height * height + radius * radius) * 0.5
    cdef lanes log_s = log_m - <float>log(bulge.effective_radius)
    cdef lanes edge = log_soft_edge((log_m - <float>log(bulge.radius)) * <float>bulge.edge)
    cdef lanes sersic = vexp(log_s * <float>(1 / bulge.index)) * <float>bulge.b
    return edge - log_s * <float>bulge.p - sersic


cdef inline lanes bulge_envelope(const Bulge* bulge, lanes z) noexcept nogil:
    """ln of how the emissivity falls with height at the effective radius, edge and cusp apart."""
    cdef lanes height = z * <float>(1 / (bulge.flattening * bulge.effective_radius))
    cdef lanes sersic = vexp(vlog(height * height + 1.0) * <float>(0.5 / bulge.index))
    return larger((1.0 - sersic) * <float>bulge.b, splat(-16))


cdef inline double bulge_core(const Bulge* bulge) noexcept nogil:
    """A radius that holds about a hundredth of the light."""
    return 0.3 * exp(-0.55 * bulge.index) / (1 / bulge.effective_radius + 1 / bulge.radius)
