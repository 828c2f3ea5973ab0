# The line-of-sight velocity of a thin disc, which is linear in its coefficients:
#
#   v = v_sys + sin(incl) [V_rot cos t + V_exp sin t
#                          - V_2t cos 2(t - t_b) cos t - V_2r sin 2(t - t_b) sin t]
#
# The azimuth t runs in the disc from the receding major axis, anticlockwise on the sky. The bar's
# terms are those of Spekkens & Sellwood (2007).

from libc.math cimport M_PI, atan, cos, exp, sin, sqrt

cdef enum:
    POLYNOMIAL, SPLINE, ARCTAN

cdef enum:
    MAX_COLUMNS = 72  # v_sys, five profiles and the residual, in whole vectors

cdef double DEGREE = M_PI / 180
cdef double WARP = 0.5  # a spline's knots are even in r / (r + WARP), and the last is at r = 1

cdef struct Layout:
    int curve
    int terms
    bint sides  # the approaching side has a rotation curve of its own
    bint expansion
    int bar_terms
    double scale  # arcsec: the polynomial's unit of radius
    double reach  # arcsec: a spline's last knot

cdef struct Geometry:
    double pa, incl, x_c, y_c, r_turn, bar_angle, h_light

cdef struct Disc:
    double x_c, y_c, r_turn, fading  # the light falls as exp(-fading r)
    double sin_pa, cos_pa, sin_incl, sec_incl, sin_bar, cos_bar


cdef inline int count_columns(const Layout* layout) noexcept nogil:
    return 1 + layout.terms * (1 + layout.sides + layout.expansion) + 2 * layout.bar_terms


cdef Disc orient(const Geometry* g) noexcept nogil:
    return Disc(
        g.x_c, g.y_c, g.r_turn, 1 / g.h_light,
        sin(g.pa * DEGREE), cos(g.pa * DEGREE),
        sin(g.incl * DEGREE), 1 / cos(g.incl * DEGREE),
        sin(2 * g.bar_angle * DEGREE), cos(2 * g.bar_angle * DEGREE),
    )


cdef inline void add_spline(double r, int knots, double weight, double* out) noexcept nogil:
    """Add the basis of natural cubic splines that vanish at r = 0, times `weight`.

    Beyond the last knot they are straight in the warped radius, and so level off in r.
    """
    cdef double position = knots * (1 + WARP) * r / (r + WARP)
    cdef int k = <int>min(position, knots)
    cdef double t = position - k, s = 1 - t
    if k == knots:
        out[k - 2] -= weight * t
        out[k - 1] += weight * (1 + t)
        return
    cdef double before = s * s * s * (1. / 6), after = t * t * t * (1. / 6)
    cdef double left = s - 2 * before + after, right = t - 2 * after + before
    # Natural ends: a coefficient past an end continues the last two in a straight line.
    if k == 0:
        right -= before
    elif k > 1:
        out[k - 2] += weight * before
    if k == knots - 1:
        left -= after
        right += 2 * after
    else:
        out[k + 1] += weight * after
    if k > 0:
        out[k - 1] += weight * left
    out[k] += weight * right


cdef inline void add_curve(
    const Layout* layout, const Disc* disc, double radius, double weight, double* out
) noexcept nogil:
    """A spline's coefficients are projected speeds: they include the sine of the inclination."""
    cdef int k
    cdef double r
    if layout.curve == SPLINE:
        add_spline(radius / layout.reach, layout.terms, weight, out)
    elif layout.curve == ARCTAN:
        out[0] = weight * disc.sin_incl * (2 / M_PI) * atan(radius / disc.r_turn)
    else:
        r = radius / layout.scale
        weight *= disc.sin_incl
        for k in range(layout.terms):
            weight *= r
            out[k] = weight


cdef inline void fill_row(
    const Layout* layout, const Disc* disc, double x, double y, double light, double* row
) noexcept nogil:
    """Write the derivatives of light times v, at (x east, y north), into a row of zeros."""
    cdef double east = x - disc.x_c, north = y - disc.y_c
    cdef double major = east * disc.sin_pa + north * disc.cos_pa
    cdef double minor = (east * disc.cos_pa - north * disc.sin_pa) * disc.sec_incl
    cdef double radius = sqrt(major * major + minor * minor + 1e-200)
    cdef double inverse = 1 / radius
    cdef double cos_t = major * inverse, sin_t = minor * inverse
    if disc.fading > 0:
        light *= exp(-min(disc.fading * radius, 500))
    row[0] = light
    cdef bint approaching = layout.sides and major < 0
    add_curve(layout, disc, radius, light * cos_t, row + 1 + approaching * layout.terms)
    row += 1 + layout.terms * (1 + layout.sides)
    if layout.expansion:
        add_curve(layout, disc, radius, light * sin_t, row)
        row += layout.terms
    if not layout.bar_terms:
        return
    cdef double cos_2t = cos_t * cos_t - sin_t * sin_t, sin_2t = 2 * sin_t * cos_t
    cdef double cos_phase = cos_2t * disc.cos_bar + sin_2t * disc.sin_bar
    cdef double sin_phase = sin_2t * disc.cos_bar - cos_2t * disc.sin_bar
    radius /= layout.reach
    add_spline(radius, layout.bar_terms, -light * cos_phase * cos_t, row)
    add_spline(radius, layout.bar_terms, -light * sin_phase * sin_t, row + layout.bar_terms)
