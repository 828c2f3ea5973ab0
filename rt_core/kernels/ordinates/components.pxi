# The galaxy as C structures, and integrals of its components' densities. Lengths are counted in
# rows of the image, which keeps single precision in range whatever the caller's unit.

from libc.math cimport M_PI, exp, expm1, hypot, log, log1p, sqrt, tanh

cdef struct Disc:
    double amount  # a share of the light, or the central face-on optical depth
    double scale_length, scale_height, radius
    bint sech2

cdef struct Bulge:
    double amount, effective_radius, index, b, p, flattening, radius

cdef struct Galaxy:
    Disc* stars
    Disc* dust
    Bulge* bulges
    int n_stars, n_dust, n_bulges
    double albedo, g

cdef double BULGE_REACH = 1.1  # its edge is softened, and ends this many radii out


cdef Disc read_disc(disc, double amount, double row):
    cdef double length = disc.scale_length, height = disc.scale_height, radius = disc.radius
    return Disc(amount, length / row, height / row, radius / row, disc.profile == "sech2")


cdef Galaxy read_galaxy(galaxy, double row, Scratch scratch):
    cdef Galaxy result = Galaxy(
        <Disc*>scratch.empty(len(galaxy.stars) * sizeof(Disc)),
        <Disc*>scratch.empty(len(galaxy.dust) * sizeof(Disc)),
        <Bulge*>scratch.empty(len(galaxy.stars) * sizeof(Bulge)),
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
                source.b, source.p, source.flattening, source.radius / row,
            )
            result.n_bulges += 1
    for disc in galaxy.dust:
        if disc.tau > 1e-12:
            result.dust[result.n_dust] = read_disc(disc, disc.tau, row)
            result.n_dust += 1
    return result


cdef double area_within(const Disc* disc, double radius) noexcept nogil:
    """The integral of exp(-R/h) R dR out to this radius."""
    radius = min(radius, disc.radius)
    cdef double x = radius / disc.scale_length
    if x < 1e-3:
        return radius * radius * (0.5 - x / 3 + x * x / 8)
    return disc.scale_length ** 2 * (1 - (1 + x) * exp(-x))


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


cdef inline lanes log_bulge(const Bulge* bulge, float radius, lanes z) noexcept nogil:
    """ln of the emissivity, up to a constant. A soft edge keeps sums over nodes smooth."""
    cdef lanes height = z * <float>(1 / bulge.flattening)
    cdef lanes log_m = vlog(height * height + radius * radius) * 0.5
    cdef lanes log_s = log_m - <float>log(bulge.effective_radius)
    cdef lanes edge = vexp(clamp((log_m - <float>log(1.02 * bulge.radius)) * 24.0, -30, 3))
    cdef lanes sersic = vexp(log_s * <float>(1 / bulge.index)) * <float>bulge.b
    return -log_s * <float>bulge.p - sersic - edge


cdef inline double bulge_core(const Bulge* bulge) noexcept nogil:
    """A radius that holds about a hundredth of the light."""
    return 0.3 * exp(-0.55 * bulge.index) / (1 / bulge.effective_radius + 1 / bulge.radius)
