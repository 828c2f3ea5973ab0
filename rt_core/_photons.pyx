"""Photon packets with peel-off, on the analytic density. Lengths are in pixels.

Packets advance LANES at a time. Those that meet a grain wait in a queue until there are enough
to fill the lanes again.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

include "kernels/photons/maths.pxi"
include "kernels/photons/random.pxi"
include "kernels/photons/dust.pxi"

BLOCK = LANES
STREAM_WORDS = 4 * LANES
KEY_WORDS = DIMENSIONS

cdef enum:
    DIRECT_VIEWS = 1  # peel-offs at each emission
    SCATTERED_VIEWS = 4  # and at each scattering; even, as they alternate between the two faces

cdef enum:  # what each coordinate of a packet's Sobol point sets
    RADIUS, VIEW, HEIGHT, POLAR, AZIMUTH

# Light at radius = scale x^index, where x follows a gamma law, x^(shape - 1) exp(-x) dx.
# Beyond `bend`, the exponent falls by `outer_slope` for each unit of x.
# x is drawn from the wider law P(< x) = v, with v / (1 - v) = (x / median)^steepness.
cdef struct Source:
    float scale
    float index
    float shape
    float bend
    float outer_slope
    float log_median
    float steepness
    float v_max  # at the source's edge
    float log_norm  # of the gamma law within the edge
    float weight  # of the mean packet
    float height  # a disc's scale height, or a spheroid's flattening
    bint spheroid
    bint sech2
    uint32_t key[DIMENSIONS]  # scrambles its Sobol points

cdef struct Scene:
    const Dust* dust
    int discs
    float albedo
    float g
    Angle inclination  # at most 90 degrees
    int nx
    int ny

cdef struct Packets:
    Rays rays
    float weight[LANES]  # 0 in an idle lane

cdef struct Packet:
    float along, across, z, sine, cosine, weight

cdef struct Queue:
    Packet waiting[2 * LANES]
    int size

cdef struct Places:
    float radius[LANES]
    float z[LANES]
    float weight[LANES]

cdef struct Bearing:
    Angle azimuth
    float weight


cdef inline Bearing bearing(float u, float spread) noexcept nogil:
    """An azimuth with tan(azimuth / 2) = spread tan(pi (u - 1/2)), and d azimuth / (2 pi du).

    It is uniform for spread = 1, and crowds towards 0 for less.
    """
    cdef Angle half = half_turn(u)
    cdef float sine = spread * half.sine
    cdef float per_norm = ONE / (half.cosine * half.cosine + sine * sine)
    cdef Bearing result
    result.azimuth.cosine = (half.cosine * half.cosine - sine * sine) * per_norm
    result.azimuth.sine = TWO * half.cosine * sine * per_norm
    result.weight = spread * per_norm
    return result


cdef void draw_radii(Source source, const float* u, Places* places) noexcept nogil:
    """Radii, weighted by the source's law over the law that they are drawn from."""
    cdef int lane
    cdef float v, log_x, x, fall, wanted, drawn  # the last two are densities in ln x
    for lane in range(LANES):
        v = u[lane] * source.v_max
        log_x = source.log_median + log(v / (ONE - v)) / source.steepness
        x = exp(log_x)
        fall = min(x, source.bend) + source.outer_slope * max(x - source.bend, ZERO)
        wanted = exp(source.shape * log_x - fall - source.log_norm)
        drawn = source.steepness * u[lane] * (ONE - v)
        places.radius[lane] = source.scale * exp(source.index * log_x)
        places.weight[lane] = source.weight * wanted / drawn


cdef void draw_heights(Source source, const float* u, Places* places) noexcept nogil:
    """Heights, drawn from a thicker disc because light far from the plane escapes best."""
    cdef int lane
    cdef float tail, heights, e, rounding, thickening = 1.5, sech2 = source.sech2
    for lane in range(LANES):
        tail = TWO * min(u[lane], ONE - u[lane])
        heights = -thickening * log(tail)
        e = exp(-heights)
        rounding = ONE + sech2 * e
        places.z[lane] = copysignf(heights * source.height, u[lane] - HALF)
        places.weight[lane] *= (ONE + sech2) * e / (rounding * rounding) * thickening / tail


cdef void draw_latitudes(Source source, const float* u, Places* places) noexcept nogil:
    """Spread the places evenly over their spheres, and flatten those."""
    cdef int lane
    for lane in range(LANES):
        places.z[lane] = places.radius[lane] * source.height * (TWO * u[lane] - ONE)
        places.radius[lane] *= TWO * sqrtf(u[lane] * (ONE - u[lane]))


cdef void emit(
    Source source, uint64_t first, int count, Packets* packets, float* view
) noexcept nogil:
    """Start `count` isotropic packets, from number `first`; `view` gets their view's azimuth."""
    cdef float[DIMENSIONS][LANES] u
    cdef Places places
    cdef Angle azimuth
    cdef int lane, axis
    for axis in range(DIMENSIONS):
        draw_evenly(axis, first, source.key[axis], u[axis])
    draw_radii(source, u[RADIUS], &places)
    if source.spheroid:
        draw_latitudes(source, u[HEIGHT], &places)
    else:
        draw_heights(source, u[HEIGHT], &places)
    for lane in range(LANES):
        azimuth = bearing(u[AZIMUTH][lane], ONE).azimuth
        packets.rays.along[lane] = places.radius[lane] * azimuth.cosine
        packets.rays.across[lane] = places.radius[lane] * azimuth.sine
        packets.rays.z[lane] = places.z[lane]
        packets.rays.cosine[lane] = u[POLAR][lane]
        packets.rays.sine[lane] = sqrtf(ONE - u[POLAR][lane] * u[POLAR][lane])
        packets.weight[lane] = places.weight[lane] * <float>(lane < count)
    memcpy(view, u[VIEW], sizeof(u[VIEW]))


cdef Packets aim(
    const Packets* packets, Angle inclination, float g, float face, const float* u
) noexcept nogil:
    """Copies of the packets, scattered towards an observer on one `face` (+1 or -1) of the disc.

    Observers at all azimuths see the same image, so each copy picks its own, most often where
    the phase function (1 - g^2) / (level - swing cos(azimuth))^(3/2) is high.
    """
    cdef Packets copies
    cdef int lane
    cdef float level, swing, base, along, across
    cdef Bearing view
    for lane in range(LANES):
        level = ONE + g * g - TWO * g * face * packets.rays.cosine[lane] * inclination.cosine
        swing = TWO * g * packets.rays.sine[lane] * inclination.sine
        view = bearing(u[lane], sqrtf((level - swing) / (level + swing)))
        base = level - swing * view.azimuth.cosine
        along, across = packets.rays.along[lane], packets.rays.across[lane]
        copies.rays.along[lane] = along * view.azimuth.cosine + across * view.azimuth.sine
        copies.rays.across[lane] = across * view.azimuth.cosine - along * view.azimuth.sine
        copies.rays.z[lane] = face * packets.rays.z[lane]
        copies.rays.sine[lane] = inclination.sine
        copies.rays.cosine[lane] = inclination.cosine
        copies.weight[lane] = (
            packets.weight[lane] * view.weight * (ONE - g * g) / (base * sqrtf(base))
        )
    return copies


cdef void record(
    const Scene* scene, const Packets* copies, float share, Stream* stream, int64_t* image
) noexcept nogil:
    """Add to the image a `share` of what the dust lets through, rounded up or down at random."""
    cdef float[LANES] depth, flux, dither
    cdef int32_t[LANES] pixel
    cdef int lane, disc
    cdef float x, y, width = scene.nx, height = scene.ny
    cdef bint inside
    memset(depth, 0, sizeof(depth))
    for disc in range(scene.discs):
        add_depth(scene.dust[disc], &copies.rays, depth)
    for lane in range(LANES):
        x = HALF * width + copies.rays.across[lane]
        y = HALF * height + (
            copies.rays.z[lane] * scene.inclination.sine
            - copies.rays.along[lane] * scene.inclination.cosine
        )
        inside = (x >= ZERO) & (x < width) & (y >= ZERO) & (y < height)
        pixel[lane] = <int32_t>(y if inside else ZERO) * scene.nx + <int32_t>(x if inside else ZERO)
        flux[lane] = (share if inside else ZERO) * copies.weight[lane] * exp(-depth[lane])
    draw(stream, dither)
    for lane in range(LANES):
        image[pixel[lane]] += <int64_t>(<double>flux[lane] + dither[lane])


cdef void peel_off(
    const Scene* scene, const Packets* packets, float g, int views, float* u,
    Stream* stream, int64_t* image,
) noexcept nogil:
    """Record the packets from `views` observers, evenly spaced from `u` on alternate faces."""
    cdef Packets copies
    cdef int lane, view
    cdef float spacing = ONE / <float>views
    for view in range(views):
        copies = aim(packets, scene.inclination, g, -ONE if view % 2 else ONE, u)
        record(scene, &copies, spacing, stream, image)
        for lane in range(LANES):
            u[lane] += spacing
            u[lane] -= ONE if u[lane] >= ONE else ZERO


cdef inline float deflection_cosine(float g, float u) noexcept nogil:
    """The quantile of Henyey and Greenstein's law, in a form that holds at g = 0 too."""
    cdef float isotropic = TWO * u - ONE
    cdef float q = ONE / (ONE + g * isotropic)
    return q * (isotropic + g + HALF * q * g * (ONE - g * g) * (ONE - isotropic * isotropic))


cdef void scatter(Packets* packets, float g, Stream* stream) noexcept nogil:
    """Deflect the packets, and turn each one's frame to follow it."""
    cdef float[LANES] deflection_luck, roll_luck
    cdef Rays* rays = &packets.rays
    cdef int lane
    cdef float ahead, aside, forward, sideways, upward, sine, along, across
    cdef Angle roll
    draw(stream, deflection_luck)
    draw(stream, roll_luck)
    for lane in range(LANES):
        ahead = deflection_cosine(g, deflection_luck[lane])
        aside = sqrtf(max(ONE - ahead * ahead, TINY))
        roll = bearing(roll_luck[lane], ONE).azimuth
        forward = ahead * rays.sine[lane] + aside * roll.cosine * rays.cosine[lane]
        upward = ahead * rays.cosine[lane] - aside * roll.cosine * rays.sine[lane]
        sideways = aside * roll.sine
        sine = max(sqrtf(forward * forward + sideways * sideways), TINY)
        along, across = rays.along[lane], rays.across[lane]
        rays.along[lane] = (along * forward + across * sideways) / sine
        rays.across[lane] = (across * forward - along * sideways) / sine
        rays.z[lane] *= copysignf(ONE, upward)
        rays.sine[lane] = sine
        rays.cosine[lane] = max(fabsf(upward), TINY)


cdef void fly(
    const Scene* scene, const Packets* packets, Stream* stream, Queue* queue
) noexcept nogil:
    """Move the packets to their next grain, and queue those that scatter there.

    Half of the absorption, in the logarithm, removes packets and half dims the rest: that keeps
    more packets for the high orders, by which light leaves an opaque disc.
    """
    cdef float[LANES] flight, luck
    cdef const Rays* rays = &packets.rays
    cdef float survival = sqrtf(scene.albedo)
    cdef int lane, disc, size = queue.size
    for lane in range(LANES):
        flight[lane] = NEVER
    for disc in range(scene.discs):
        shorten_flight(scene.dust[disc], rays, stream, flight)
    draw(stream, luck)
    for lane in range(LANES):
        queue.waiting[size] = Packet(
            along=rays.along[lane] + flight[lane] * rays.sine[lane],
            across=rays.across[lane],
            z=rays.z[lane] + flight[lane] * rays.cosine[lane],
            sine=rays.sine[lane],
            cosine=rays.cosine[lane],
            weight=packets.weight[lane] * survival,
        )
        size += (flight[lane] < NEVER) & (luck[lane] < survival) & (packets.weight[lane] > ZERO)
    queue.size = size


cdef void take(Queue* queue, Packets* packets) noexcept nogil:
    """Fill the lanes from a queue that is not empty. Spare lanes idle on a weightless copy."""
    cdef int lane, count = min(queue.size, <int>LANES)
    cdef Packet packet
    queue.size -= count
    for lane in range(LANES):
        packet = queue.waiting[queue.size + min(lane, count - 1)]
        packets.rays.along[lane] = packet.along
        packets.rays.across[lane] = packet.across
        packets.rays.z[lane] = packet.z
        packets.rays.sine[lane] = packet.sine
        packets.rays.cosine[lane] = packet.cosine
        packets.weight[lane] = packet.weight if lane < count else ZERO


cdef void follow(
    const Scene* scene, Source source, int64_t first, int64_t stop, Stream* stream,
    int64_t* direct, int64_t* scattered,
) noexcept nogil:
    """Follow packets `first` to `stop` until each has escaped or been absorbed."""
    cdef Packets packets
    cdef float[LANES] view
    cdef Queue queue
    queue.size = 0
    while first < stop or queue.size:
        if first < stop and queue.size < LANES:
            emit(source, first, min(stop - first, <int64_t>LANES), &packets, view)
            peel_off(scene, &packets, ZERO, DIRECT_VIEWS, view, stream, direct)
            first += LANES
        else:
            take(&queue, &packets)
            draw(stream, view)
            peel_off(scene, &packets, scene.g, SCATTERED_VIEWS, view, stream, scattered)
            scatter(&packets, scene.g, stream)
        fly(scene, &packets, stream, &queue)


def trace(
    Source source,
    const Dust[::1] dust,
    float albedo,
    float g,
    float sine,
    float cosine,
    int64_t first,
    int64_t stop,
    const uint32_t[::1] state,
    int64_t[:, :, ::1] tally,
):
    """Add the source's packets `first` to `stop` to `tally` [direct or scattered, y, x].

    `first` is a multiple of BLOCK. `sine` and `cosine` are the inclination's, neither negative.
    `state` holds STREAM_WORDS random words.
    """
    cdef Stream stream
    cdef Scene scene = Scene(
        dust=&dust[0],
        discs=dust.shape[0],
        albedo=albedo,
        g=g,
        inclination=Angle(cosine=max(cosine, TINY), sine=max(sine, TINY)),
        nx=tally.shape[2],
        ny=tally.shape[1],
    )
    memcpy(stream.state, &state[0], sizeof(stream))
    with nogil:
        follow(&scene, source, first, stop, &stream, &tally[0, 0, 0], &tally[1, 0, 0])
