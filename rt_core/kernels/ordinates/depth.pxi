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
# A sech^2 disc is a sum of such slabs. A disc with a hole is one whose opacity is level across the
# hole, less a uniform one that fills the hole: so nothing large cancels, and both edges are rims.

cdef enum:
    SECH2_TERMS = 5

# sech^2(z / 2) / 4 = the sum of SECH2[n - 1] n exp(-n |z|) / 2, to 0.2% at every height.
cdef double[SECH2_TERMS] SECH2 = [1.996384, -1.919592, 1.550672, -0.829008, 0.201544]

cdef struct Slab:
    double tau, scale_length, scale_height, radius
    double level_radius  # the opacity does not rise within it

cdef struct Chord:
    # One slab's functions at |Y| = half_length (1 - (entry / entries)^2): fine near the rim.
    bint cut  # whether the slice meets the slab at all
    int entries
    float half_length, per_reach
    float* near  # ahead(|Y|)
    float* far  # ahead(-|Y|)
    float* through
    float* inset  # (entry / entries)^2
    float* opacity
    float* kept  # across each interval, exp(-step / reach)

cdef struct Screen:
    # All the dust, and its tables in the present slice.
    View view
    int count
    Slab* slabs
    Chord* chords

cdef struct Sightlines:
    # What the rays from one emitter's layers share in every slice.
    int layers  # on each side of the midplane
    float* fall  # [slab, z] exp(-|z| / z_d)
    float* run  # [z < 0] -z tan(i), to where the ray meets the midplane
    float* ahead  # [column] work space: ahead(Y),
    float* behind  # ahead(-Y),
    float* passing  # and the depth over `fall` of a ray that meets the midplane past the near rim


cdef int allocate_chord(Chord* chord, int entries, Scratch scratch) except -1 nogil:
    cdef int room = entries + 2 * WIDTH, i
    cdef float* block = scratch.zeros(6 * room)
    chord[0] = Chord(
        False, entries, 0, 0, block, block + room, block + 2 * room, block + 3 * room,
        block + 4 * room, block + 5 * room,
    )
    for i in range(room):
        chord.inset[i] = (<float>i / entries) ** 2
    return 0


cdef int build_screen(
    Screen* screen, const Galaxy* galaxy, View view, int entries, Scratch scratch
) except -1 nogil:
    cdef int most = 2 * SECH2_TERMS * galaxy.n_dust, count = 0, i, term
    cdef Slab* slabs = <Slab*>scratch.array(most, sizeof(Slab))
    cdef const Disc* disc
    cdef double tau, height, hole
    for i in range(galaxy.n_dust):
        disc = &galaxy.dust[i]
        for term in range(SECH2_TERMS if disc.sech2 else 1):
            tau = disc.amount * (SECH2[term] if disc.sech2 else 1)
            height, hole = disc.scale_height / (term + 1), disc.hole_radius
            slabs[count] = Slab(tau, disc.scale_length, height, disc.radius, hole)
            slabs[count + 1] = Slab(-tau, disc.scale_length, height, hole, hole)
            count += 2 if hole > 0 else 1
    screen[0] = Screen(view, count, slabs, <Chord*>scratch.array(count, sizeof(Chord)))
    for i in range(count):
        allocate_chord(&screen.chords[i], entries, scratch)
    return 0


cdef int aim_sightlines(
    Sightlines* lines, const Screen* screen, const float* z, int layers, int columns,
    Scratch scratch,
) except -1 nogil:
    lines[0] = Sightlines(
        layers, scratch.empty(screen.count * 2 * layers), scratch.empty(layers),
        scratch.empty(columns), scratch.empty(columns), scratch.empty(columns),
    )
    cdef int i, k
    for k in range(layers):
        lines.run[k] = -z[k] * screen.view.sine / screen.view.cosine
    for i in range(screen.count):
        for k from 0 <= k < 2 * layers by WIDTH:
            at(lines.fall, 2 * layers * i + k)[0] = vexp(
                vabs(at(z, k)[0]) * <float>(-1 / screen.slabs[i].scale_height)
            )
    return 0


cdef void tabulate_chord(Chord* chord, const Slab* slab, View view, float x) noexcept nogil:
    """Integrate exactly an opacity that is linear between the entries."""
    cdef double rim = half_chord(slab.radius, x)
    cdef double negligible = half_chord(max(x, slab.level_radius) + 14 * slab.scale_length, x)
    cdef float half_length = min(rim, negligible)
    cdef float per_reach = view.cosine / (view.sine * slab.scale_height)
    cdef float reach = 1 / per_reach
    cdef float central = slab.tau / (2 * slab.scale_height * view.sine)
    cdef float per_length = 1 / slab.scale_length
    cdef lanes y, radius, run, excess, kept, at_start, at_end, outer, inner
    cdef int entries = chord.entries, i
    chord.half_length = half_length
    chord.per_reach = per_reach
    for i from 0 <= i < entries + WIDTH by WIDTH:
        y = (1.0 - at(chord.inset, i)[0]) * half_length
        radius = larger(vsqrt(y * y + x * x), splat(slab.level_radius))
        at(chord.opacity, i)[0] = vexp(radius * -per_length) * central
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


cdef void cut_screen(Screen* screen, Slice slice) noexcept nogil:
    cdef int i
    for i in range(screen.count):
        screen.chords[i].cut = screen.slabs[i].radius >= slice.rim
        if screen.chords[i].cut:
            tabulate_chord(&screen.chords[i], &screen.slabs[i], screen.view, slice.x)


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
    const Chord* shared, const Sightlines* all_lines, const float* fall, const float* y,
    int columns, float* depth,
) noexcept nogil:
    """Add one slab to depth[column, z]."""
    cdef Chord chord = shared[0]  # local copies, which no store can alias
    cdef Sightlines lines = all_lines[0]
    cdef lanes here, near, far, ahead, behind, fall_below, fall_above, run, below
    cdef int layers = lines.layers, column, k
    cdef float most_climb = 20, passes_beyond  # exp(most_climb) is still safe beside `fall`
    for column from 0 <= column < columns by WIDTH:
        here = at(y, column)[0]
        near = look_up(&chord, chord.near, here)
        far = look_up(&chord, chord.far, here)
        ahead = where(exceeds(here, splat(0)), near, far)
        behind = where(exceeds(here, splat(0)), far, near)
        at(lines.ahead, column)[0], at(lines.behind, column)[0] = ahead, behind
        at(lines.passing, column)[0] = vexp(
            smaller((chord.half_length - here) * chord.per_reach, splat(most_climb))
        ) * chord.through[0] - behind
    for k from 0 <= k < layers by WIDTH:
        fall_below, fall_above = at(fall, k)[0], at(fall, layers + k)[0]
        run = at(lines.run, k)[0]
        passes_beyond = chord.half_length - min(
            lines.run[k + WIDTH - 1], most_climb / chord.per_reach
        )
        for column in range(columns):
            if y[column] > passes_beyond:  # most rays of an edge-on disc, which need no table
                below = fall_below * lines.passing[column]
            else:
                below = look_up(&chord, chord.through, run + y[column])
                below -= fall_below * lines.behind[column]
            at(depth, 2 * layers * column + k)[0] += below
            at(depth, 2 * layers * column + layers + k)[0] += fall_above * lines.ahead[column]


cdef void find_depths(
    const Screen* screen, const Sightlines* lines, const float* y, int columns, float* depth
) noexcept nogil:
    """Fill depth[column, z]."""
    cdef int heights = 2 * lines.layers, i
    memset(depth, 0, columns * heights * sizeof(float))
    for i in range(screen.count):
        if screen.chords[i].cut:
            add_depth(&screen.chords[i], lines, lines.fall + i * heights, y, columns, depth)
