# Optical depth to the observer, within one slice x = constant.
#
# Y runs along the midplane towards the observer, who is above it. A ray rises one scale height
# of an exponential slab over the run `reach` = z_d tan(i), so its depth needs only two functions
# of one variable:
#
#     ahead(Y)   = integral from Y onwards of k(Y', 0) exp(-(Y' - Y) / reach) dY' / sin(i)
#     through(Y) = ahead(Y) + ahead(-Y), for the whole ray that meets the midplane at Y
#
#     depth(Y, z > 0) = exp(-z / z_d) ahead(Y)
#     depth(Y, z < 0) = through(Y - z tan(i)) - exp(z / z_d) ahead(-Y)
#
# A sech^2 disc is a sum of such slabs.

cdef enum:
    SECH2_TERMS = 5

# sech^2(z / 2) / 4 = the sum of SECH2[n - 1] n exp(-n |z|) / 2, to 0.2% at every height.
cdef double[SECH2_TERMS] SECH2 = [1.996384, -1.919592, 1.550672, -0.829008, 0.201544]

cdef struct View:
    double cosine, sine  # of the inclination, both positive

cdef struct Slab:
    double tau, scale_length, scale_height, radius

cdef struct Chord:
    # One slab's functions at |Y| = half_length (1 - (entry / entries)^2): fine near the rim.
    int entries
    float half_length, per_reach
    float* near  # ahead(|Y|)
    float* far  # ahead(-|Y|)
    float* through
    float* inset  # (entry / entries)^2
    float* opacity
    float* kept  # across each interval, exp(-step / reach)


cdef int split_into_slabs(const Galaxy* galaxy, Slab* slabs) noexcept nogil:
    cdef const Disc* disc
    cdef int count = 0, i, term
    for i in range(galaxy.n_dust):
        disc = &galaxy.dust[i]
        for term in range(SECH2_TERMS if disc.sech2 else 1):
            slabs[count] = Slab(
                disc.amount * (SECH2[term] if disc.sech2 else 1), disc.scale_length,
                disc.scale_height / (term + 1), disc.radius,
            )
            count += 1
    return count


cdef int allocate_chord(Chord* chord, int entries, Scratch scratch) except -1 nogil:
    cdef int room = entries + 2 * WIDTH, i
    cdef float* block = scratch.zeros(6 * room)
    chord[0] = Chord(
        entries, 0, 0, block, block + room, block + 2 * room, block + 3 * room, block + 4 * room,
        block + 5 * room,
    )
    for i in range(room):
        chord.inset[i] = (<float>i / entries) ** 2
    return 0


cdef void tabulate_chord(Chord* chord, const Slab* slab, View view, float x) noexcept nogil:
    """Integrate exactly an opacity that is linear between the entries."""
    cdef double rim = half_chord(slab.radius, x)
    cdef double negligible = sqrt(14 * slab.scale_length * (14 * slab.scale_length + 2 * x))
    cdef float half_length = min(rim, negligible)
    cdef float per_reach = view.cosine / (view.sine * slab.scale_height)
    cdef float reach = 1 / per_reach
    cdef float central = slab.tau / (2 * slab.scale_height * view.sine)
    cdef float per_length = 1 / slab.scale_length
    cdef lanes y, run, excess, kept, at_start, at_end, outer, inner
    cdef int entries = chord.entries, i
    chord.half_length = half_length
    chord.per_reach = per_reach
    for i from 0 <= i < entries + WIDTH by WIDTH:
        y = (1.0 - at(chord.inset, i)[0]) * half_length
        at(chord.opacity, i)[0] = vexp(vsqrt(y * y + x * x) * -per_length) * central
    for i from 0 <= i < entries by WIDTH:
        run = (at(chord.inset, i + 1)[0] - at(chord.inset, i)[0]) * (half_length * per_reach)
        run = clamp(run, 0, 1e4)
        # excess = (exp(run) - 1 - run) / run^2, as a series that neither cancels nor overflows
        excess = (((run * <float>(1.0 / 4) + 1.0) * run + 5.0) * run + 20.0) * run + 60.0
        excess *= <float>(1.0 / 120)
        kept = splat(1) / ((excess * run + 1.0) * run + 1.0)
        at_end = excess * kept * run * reach
        at_start = (excess * (run - 1.0) + 1.0) * kept * run * reach
        outer, inner = at(chord.opacity, i)[0], at(chord.opacity, i + 1)[0]
        at(chord.kept, i)[0] = kept
        at(chord.near, i + 1)[0] = inner * at_start + outer * at_end
        at(chord.far, i)[0] = outer * at_start + inner * at_end
    cdef float depth = 0
    for i in range(entries):
        depth = depth * chord.kept[i] + chord.near[i + 1]
        chord.near[i + 1] = depth
    chord.far[entries] = depth
    for i in range(entries - 1, -1, -1):
        depth = depth * chord.kept[i] + chord.far[i]
        chord.far[i] = depth
    for i from 0 <= i < entries + 1 by WIDTH:
        at(chord.through, i)[0] = at(chord.near, i)[0] + at(chord.far, i)[0]


cdef inline lanes look_up(const Chord* chord, const float* table, lanes y) noexcept nogil:
    """Interpolate a table at |Y|. Past the rim it falls as the ray climbs away."""
    cdef lanes inside = chord.half_length - vabs(y)
    cdef float last = chord.entries * chord.entries
    cdef lanes inset = clamp(inside * (last / chord.half_length), 0, last)
    cdef int_lanes entry = truncated(vsqrt(inset))
    cdef lanes start = as_floats(entry), low, high
    cdef int lane
    for lane in range(WIDTH):
        (<float*>&low)[lane] = table[(<int*>&entry)[lane]]
        (<float*>&high)[lane] = table[(<int*>&entry)[lane] + 1]
    return (
        (low + (high - low) * (inset - start * start) / (start * 2.0 + 1.0))
        * vexp(larger(-inside, splat(0)) * -chord.per_reach)
    )


cdef void add_depth(
    const Chord* shared, const Slab* slab, View view, const float* y, int columns,
    const float* z, int layers, float* depth, float* work,
) noexcept nogil:
    """Add one slab to depth[column, z], where the first `layers` values of z are negative."""
    cdef Chord chord = shared[0]
    cdef float* ahead = work
    cdef float* behind = work + vectors(columns) * WIDTH
    cdef lanes here, near, far, fall_below, fall_above, run
    cdef int column, k
    for column from 0 <= column < columns by WIDTH:
        here = at(y, column)[0]
        near = look_up(&chord, chord.near, here)
        far = look_up(&chord, chord.far, here)
        at(ahead, column)[0] = where(exceeds(here, splat(0)), near, far)
        at(behind, column)[0] = near + far - at(ahead, column)[0]
    for k from 0 <= k < layers by WIDTH:
        fall_below = vexp(at(z, k)[0] * <float>(1 / slab.scale_height))
        fall_above = vexp(at(z, layers + k)[0] * <float>(-1 / slab.scale_height))
        run = at(z, k)[0] * <float>(-view.sine / view.cosine)
        for column in range(columns):
            at(depth, 2 * layers * column + k)[0] += (
                look_up(&chord, chord.through, run + y[column]) - fall_below * behind[column]
            )
            at(depth, 2 * layers * column + layers + k)[0] += fall_above * ahead[column]
