# Cubic B-spline weights: they conserve flux, and are smooth in the position.

from libc.math cimport ceil, floor


cdef inline int_lanes spline(lanes position, float* weights, int stride) noexcept nogil:
    """Fill weights[4, lane] for a position >= 1, and return the first of its four nodes."""
    cdef int_lanes node = truncated(position)
    cdef lanes t = position - as_floats(node), s = 1.0 - t
    cdef float sixth = 1.0 / 6, two_thirds = 2.0 / 3
    at(weights, 0)[0] = s * s * s * sixth
    at(weights, stride)[0] = (t * 0.5 - 1.0) * t * t + two_thirds
    at(weights, 2 * stride)[0] = (s * 0.5 - 1.0) * s * s + two_thirds
    at(weights, 3 * stride)[0] = t * t * t * sixth
    return node - 1
