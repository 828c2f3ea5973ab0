# Where nodes and cell edges go. Their counts are fixed and their places move smoothly with the
# galaxy's parameters, which keeps a likelihood smooth.
#
# The plain numbers that shape the meshes, here and in cells, source and emitters, were fitted to
# minimise the image error over 800 random galaxies. None affects what finer meshes converge to.

from libc.math cimport asinh, sinh

cdef struct Stretch:
    # x = outer asinh(core / outer sinh u). Even steps in u are even in x inside `core`,
    # geometric from there to `outer`, and even again beyond.
    double core, outer

cdef struct Rule:
    # Quadrature nodes within [-1, 1], padded to whole vectors.
    const float* nodes
    const float* weights
    int count

cdef struct Scales:
    # Smooth summaries of all the components' sizes.
    double thinnest, thickest, dust_height, light_length, dust_length
    double opaque_heights  # up to how many scale heights the dust hides an edge-on disc


cdef Rule read_rule(rule):
    cdef const float[:, ::1] table = rule.table
    return Rule(&table[0, 0], &table[1, 0], rule.count)


cdef void place(
    const Rule* rule, Stretch stretch, double length, float* nodes, float* weights
) noexcept nogil:
    """Stretch a rule so that 1 falls on `length`."""
    # Beyond these bounds the map hardly changes, and single precision would fail.
    cdef double core = min(stretch.core, 30 * length)
    cdef double outer = min(hypot(stretch.outer, length / 30), 100 * length)
    cdef float ratio = core / outer
    cdef float span = asinh(sinh(length / outer) / ratio)
    cdef lanes u, sine, scaled, x, slope
    cdef int i
    for i from 0 <= i < rule.count by WIDTH:
        u = at(rule.nodes, i)[0] * span
        sine = vsinh(vabs(u))
        scaled = sine * ratio
        x = vasinh(scaled) * <float>outer
        at(nodes, i)[0] = from_bits(bits_of(x) | (bits_of(u) ^ bits_of(vabs(u))))
        slope = vsqrt((sine * sine + 1.0) / (scaled * scaled + 1.0)) * <float>(core * span)
        at(weights, i)[0] = at(rule.weights, i)[0] * slope


cdef void place_between(
    const Rule* rule, float start, float end, float* nodes, float* weights
) noexcept nogil:
    """Lay a rule on [0, 1] evenly from start to end."""
    cdef int i
    for i from 0 <= i < rule.count by WIDTH:
        at(nodes, i)[0] = at(rule.nodes, i)[0] * (end - start) + start
        at(weights, i)[0] = vabs(at(rule.weights, i)[0] * (end - start))


cdef void insert_sorted(double* values, int count, double value) noexcept nogil:
    while count > 0 and values[count - 1] > value:
        values[count] = values[count - 1]
        count -= 1
    values[count] = value


cdef inline double soft_min(double a, double b) noexcept nogil:
    return 1 / hypot(1 / a, 1 / b)


cdef inline double half_chord(double radius, double x) noexcept nogil:
    """Always positive, even if rounding has put x just outside the circle."""
    return sqrt(max(radius * radius - x * x, 1e-12 * radius * radius))


cdef Scales measure(const Galaxy* galaxy) noexcept nogil:
    cdef Scales s = Scales(1e30, 0, 0, 1e30, 1e30, 0)
    cdef const Disc* disc
    cdef const Bulge* bulge
    cdef double edge_on_depth = 0, length
    cdef int i
    for i in range(galaxy.n_stars + galaxy.n_dust):
        if i < galaxy.n_stars:
            disc = &galaxy.stars[i]
            s.light_length = soft_min(s.light_length, soft_min(disc.scale_length, disc.radius))
        else:
            disc = &galaxy.dust[i - galaxy.n_stars]
            length = soft_min(disc.scale_length, disc.radius)
            edge_on_depth += disc.amount * length / (2 * disc.scale_height)
            s.dust_length = soft_min(s.dust_length, length)
            s.dust_height = hypot(s.dust_height, disc.scale_height)
        s.thinnest = soft_min(s.thinnest, disc.scale_height)
        s.thickest = hypot(s.thickest, disc.scale_height)
    for i in range(galaxy.n_bulges):
        bulge = &galaxy.bulges[i]
        s.light_length = soft_min(s.light_length, 0.25 * bulge.effective_radius)
        s.thinnest = soft_min(s.thinnest, 0.25 * bulge.effective_radius * bulge.flattening)
        s.thickest = hypot(s.thickest, bulge.radius * bulge.flattening / 7)
    s.opaque_heights = log1p(edge_on_depth)
    return s
