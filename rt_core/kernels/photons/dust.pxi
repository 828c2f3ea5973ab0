# Rays through one analytic dust disc: their optical depth, and where they first meet a grain.

from numpy.polynomial.legendre import leggauss

cdef enum:
    NODES = 12  # of the Gauss-Legendre rule on each smooth stretch of a ray

cdef float[NODES] NODE = (leggauss(NODES)[0] + 1) / 2
cdef float[NODES] NODE_WEIGHT = leggauss(NODES)[1] / 2

# Opacity = amplitude exp(-R / h) e / (1 + sech2 e)^2, with e = exp(-|z| / H), outside the hole.
cdef struct Dust:
    float amplitude
    float per_length  # 1 / h
    float per_height  # 1 / H
    float hole
    float radius
    float top  # the dust above it is negligible
    int32_t sech2

# The galaxy is symmetric about its axis and its midplane, so each ray has a frame of its own in
# which it rises and has no sideways motion. After a distance s it is at
# (along + s sine, across, z + s cosine).
cdef struct Rays:
    float along[LANES]
    float across[LANES]
    float z[LANES]
    float sine[LANES]  # of the angle from the axis; both are at least TINY
    float cosine[LANES]

cdef struct Chords:  # distances along the rays
    float start[LANES]
    float end[LANES]


cdef inline float opacity(Dust dust, float radius, float z, bint sech2) noexcept nogil:
    cdef float heights = fabsf(z) * dust.per_height
    cdef float rounding = ONE + exp(-heights) if sech2 else ONE
    return dust.amplitude * exp(-radius * dust.per_length - heights) / (rounding * rounding)


cdef inline float vertical_decay(Dust dust, float z) noexcept nogil:
    """-d ln(opacity) / dz."""
    cdef float e = <float>dust.sech2 * exp(-fabsf(z) * dust.per_height)
    return copysignf(dust.per_height * (ONE - e) / (ONE + e), z)


cdef Chords find_chords(Dust dust, const Rays* rays) noexcept nogil:
    """The part of each ray inside the dust's cylinder; start = end = 0 where it misses."""
    cdef Chords chords
    cdef int lane
    cdef float half_chord, start, end
    for lane in range(LANES):
        half_chord = sqrtf(
            max(dust.radius * dust.radius - rays.across[lane] * rays.across[lane], ZERO)
        )
        start = max(
            ZERO,
            (-half_chord - rays.along[lane]) / rays.sine[lane],
            (-dust.top - rays.z[lane]) / rays.cosine[lane],
        )
        end = min(
            (half_chord - rays.along[lane]) / rays.sine[lane],
            (dust.top - rays.z[lane]) / rays.cosine[lane],
        )
        chords.start[lane] = start if start < end else ZERO
        chords.end[lane] = end if start < end else ZERO
    return chords


cdef inline void integrate(
    Dust dust, bint sech2, const Rays* rays, const float* start, const float* end, float* depth
) noexcept nogil:
    """Add to `depth` the integral of the opacity over a stretch on which it is smooth."""
    cdef float[LANES] mean
    cdef int lane, node
    cdef float distance, along, radius
    for lane in range(LANES):
        mean[lane] = ZERO
    for node in range(NODES):
        for lane in range(LANES):
            distance = start[lane] + NODE[node] * (end[lane] - start[lane])
            along = rays.along[lane] + distance * rays.sine[lane]
            radius = sqrtf(along * along + rays.across[lane] * rays.across[lane])
            mean[lane] += NODE_WEIGHT[node] * opacity(
                dust, radius, rays.z[lane] + distance * rays.cosine[lane], sech2
            )
    for lane in range(LANES):
        depth[lane] += mean[lane] * (end[lane] - start[lane])


cdef void add_depth(Dust dust, const Rays* rays, float* depth) noexcept nogil:
    """Add to `depth` the disc's optical depth along the rays, out to infinity.

    The opacity has a cusp at the midplane, and nearly one where a ray passes the axis, so the
    quadrature breaks at both. The second break widens to leave out the hole.
    """
    cdef Chords chords = find_chords(dust, rays)
    cdef Chords[3] stretches
    cdef int lane, stretch
    cdef float start, end, midplane, half_hole, enters, leaves
    for lane in range(LANES):
        start, end = chords.start[lane], chords.end[lane]
        midplane = clip(-rays.z[lane] / rays.cosine[lane], start, end)
        half_hole = sqrtf(max(dust.hole * dust.hole - rays.across[lane] * rays.across[lane], ZERO))
        enters = clip((-half_hole - rays.along[lane]) / rays.sine[lane], start, end)
        leaves = clip((half_hole - rays.along[lane]) / rays.sine[lane], start, end)
        stretches[0].start[lane] = start
        stretches[0].end[lane] = min(midplane, enters)
        stretches[1].start[lane] = midplane if midplane < enters else leaves
        stretches[1].end[lane] = enters if midplane < enters else max(midplane, leaves)
        stretches[2].start[lane] = max(midplane, leaves)
        stretches[2].end[lane] = end
    for stretch in range(3):
        if dust.sech2:  # a constant flag spares the exponential disc a second exp
            integrate(dust, True, rays, stretches[stretch].start, stretches[stretch].end, depth)
        else:
            integrate(dust, False, rays, stretches[stretch].start, stretches[stretch].end, depth)


cdef inline float distance_to_depth(float depth, float local, float decay) noexcept nogil:
    """The s at which the integral of local exp(-decay s) reaches `depth`, or NEVER."""
    cdef float left = ONE - decay * depth / local
    cdef float stretch = ONE if left == ONE else log(left) / (left - ONE)
    return stretch * depth / local if left > ZERO else NEVER


cdef void shorten_flight(Dust dust, const Rays* rays, Stream* stream, float* flight) noexcept nogil:
    """Lower `flight` to a random free path in this disc, where that is shorter.

    This is delta tracking, so it is exact. ln(opacity) is concave along any ray, so its tangent
    at any point bounds it from above. A packet flies through that bound's exponential medium,
    and collides with probability opacity / bound; else it goes on with the tangent there.
    The bound ignores the hole, in which no packet collides.
    """
    cdef Chords chords = find_chords(dust, rays)
    cdef float[LANES] distance, bound, collision_luck, depth_luck
    cdef int32_t[LANES] flying
    cdef int lane
    cdef int32_t collides, any_flying = True
    cdef float along, radius, z, local, decay, depth, ahead
    for lane in range(LANES):
        distance[lane], bound[lane] = chords.start[lane], NEVER
        flying[lane] = True
    while any_flying:
        any_flying = False
        draw(stream, collision_luck)
        draw(stream, depth_luck)
        for lane in range(LANES):
            along = rays.along[lane] + distance[lane] * rays.sine[lane]
            radius = sqrtf(along * along + rays.across[lane] * rays.across[lane])
            z = rays.z[lane] + distance[lane] * rays.cosine[lane]
            local = opacity(dust, radius, z, dust.sech2)
            collides = (
                flying[lane] & (collision_luck[lane] * bound[lane] < local) & (radius >= dust.hole)
            )
            flight[lane] = min(flight[lane], distance[lane] if collides else NEVER)

            decay = (
                rays.sine[lane] * dust.per_length * along / max(radius, TINY)
                + rays.cosine[lane] * vertical_decay(dust, z)
            )
            depth = -log(depth_luck[lane])
            ahead = distance[lane] + distance_to_depth(depth, local, decay)
            bound[lane] = local - decay * depth
            flying[lane] &= (collides ^ 1) & (ahead < min(chords.end[lane], flight[lane]))
            distance[lane] = ahead if flying[lane] else ZERO
            any_flying |= flying[lane]
