# Where nodes and cell edges go. They move smoothly with the galaxy's parameters, which keeps a
# likelihood smooth. A Rule has a fixed number of nodes. A Span has as many as its length needs:
# a new one enters at the far end, with no weight.

cdef struct Stretch:
    # x = outer asinh(core / outer sinh u). Even steps in u are even in x inside `core`,
    # geometric from there to `outer`, and even again beyond.
    double core, outer

cdef struct Rule:
    # Quadrature nodes within [0, 1], padded to whole vectors.
    const float* nodes
    const float* weights
    int count

cdef struct Span:
    # Nodes at t = 1/2, 3/2, ... < end. u is even in t, but for a taper at each end: there the
    # nodes close up, so a jump, a square root or the thin skin of an opaque disc is summed well.
    Stretch stretch
    float first_u, last_u
    float first_taper, last_taper  # the number of nodes that each one costs
    float steps, middle, end  # the length with no taper, with the last one, and with both
    int count

cdef struct Mapped:
    lanes value, slope

cdef enum:
    MOST_NODES = 8192  # along one radius

cdef float[16] COUNTING = range(16)


cdef Rule read_rule(rule):
    cdef const float[:, ::1] table = rule.table
    return Rule(&table[0, 0], &table[1, 0], rule.count)


cdef inline Stretch bounded(Stretch stretch, double length) noexcept nogil:
    """Beyond these bounds the map hardly changes, and single precision would fail."""
    cdef double outer = sqrt(stretch.outer * stretch.outer + length * length / 900)
    return Stretch(min(max(stretch.core, 1e-6 * length), 30 * length), min(outer, 100 * length))


cdef inline Stretch at_least(Stretch stretch, double per_length) noexcept nogil:
    """The stretch, with at least so many units of u in each unit of x."""
    return Stretch(
        stretch.core / sqrt(1 + (stretch.core * per_length) ** 2),
        stretch.outer / sqrt(1 + (stretch.outer * per_length) ** 2),
    )


cdef inline Mapped asinh_sinh(lanes u, float ratio) noexcept nogil:
    """asinh(ratio sinh u), which is a straight line long before sinh overflows."""
    cdef lanes curved = smaller(vabs(u), splat(25))
    cdef lanes sine = vsinh(curved), scaled = sine * ratio
    cdef lanes size = vasinh(scaled) + (vabs(u) - curved)
    return Mapped(
        from_bits(bits_of(size) | (bits_of(u) ^ bits_of(vabs(u)))),
        vsqrt((sine * sine + 1.0) / (scaled * scaled + 1.0)) * ratio,
    )


cdef inline Mapped stretched(Stretch stretch, lanes u) noexcept nogil:
    cdef Mapped x = asinh_sinh(u, stretch.core / stretch.outer)
    return Mapped(x.value * <float>stretch.outer, x.slope * <float>stretch.outer)


cdef inline lanes unstretched(Stretch stretch, lanes x) noexcept nogil:
    return asinh_sinh(x * <float>(1 / stretch.outer), stretch.outer / stretch.core).value


cdef inline float u_at(Stretch stretch, float x) noexcept nogil:
    cdef lanes u = unstretched(stretch, splat(x))
    return (<float*>&u)[0]


cdef void place(
    const Rule* rule, Stretch stretch, double length, float* nodes, float* weights
) noexcept nogil:
    """Stretch a rule so that 1 falls on `length`."""
    stretch = bounded(stretch, length)
    cdef float last_u = u_at(stretch, length)
    cdef Mapped x
    cdef int i
    for i from 0 <= i < rule.count by WIDTH:
        x = stretched(stretch, at(rule.nodes, i)[0] * last_u)
        at(nodes, i)[0] = x.value
        at(weights, i)[0] = at(rule.weights, i)[0] * x.slope * last_u


cdef inline Mapped tapered(lanes t, float taper) noexcept nogil:
    """(t^4 + taper^4)^(1/4) - taper, in a form that does not cancel."""
    cdef lanes square = vsqrt(t * t * t * t + taper * taper * taper * taper), root = vsqrt(square)
    return Mapped(
        t * t * t * t / ((root + taper) * (square + taper * taper)), t * t * t / (square * root)
    )


cdef inline lanes untapered(lanes s, float taper) noexcept nogil:
    return vsqrt(vsqrt(s * (s + <float>2 * taper) * ((s + taper) * (s + taper) + taper * taper)))


cdef inline float untapered_length(float s, float taper) noexcept nogil:
    return sqrtf(sqrtf(s * (s + 2 * taper) * ((s + taper) * (s + taper) + taper * taper)))


cdef inline Span span_between(
    Stretch stretch, float first_u, float last_u, float step, float first_taper, float last_taper
) noexcept nogil:
    """Nodes about `step` apart in u. A short span has shorter tapers."""
    cdef float steps = fabs(last_u - first_u) / step
    steps = steps if steps < 4 * MOST_NODES else 0  # NaN, from lengths that differ absurdly
    cdef float share = sqrtf((steps + <float>0.1) / (steps + 1))
    first_taper, last_taper = share * first_taper, share * last_taper
    steps += 1
    cdef float middle = untapered_length(steps, last_taper)
    cdef float end = untapered_length(middle, first_taper)
    return Span(
        stretch, first_u, last_u, first_taper, last_taper, steps, middle, end, <int>(end + 0.5)
    )


cdef void lay_span(const Span* span, float* nodes, float* weights) noexcept nogil:
    cdef float per_step = (span.last_u - span.first_u) / span.steps
    cdef Mapped onward, back, x
    cdef lanes du, whole = splat(0)
    cdef int i
    for i from 0 <= i < span.count by WIDTH:
        onward = tapered(at(COUNTING, 0)[0] + <float>(i + 0.5), span.first_taper)
        back = tapered(larger(span.middle - onward.value, splat(0)), span.last_taper)
        x = stretched(span.stretch, span.last_u - back.value * per_step)
        du = onward.slope * back.slope
        whole += du
        at(nodes, i)[0] = x.value
        at(weights, i)[0] = x.slope * du
    cdef float scale = fabs(span.last_u - span.first_u) / total(<float*>&whole, WIDTH)
    for i from 0 <= i < span.count by WIDTH:
        at(weights, i)[0] *= scale


cdef inline lanes place_in_span(const Span* span, lanes x) noexcept nogil:
    """The t of a position."""
    cdef lanes left = span.last_u - unstretched(span.stretch, x)
    left /= splat(span.last_u - span.first_u)
    cdef lanes back = untapered(clamp(left, 0, 1) * span.steps, span.last_taper)
    return untapered(larger(span.middle - back, splat(0)), span.first_taper)
