# From a slice's nodes (Y, z) to the image's evenly spaced rows, y = z sin(i) - Y cos(i).
#
# The nodes are first spread in Y alone, all layers at once. Each layer is then shifted by its
# height and spread over its thickness, with a kernel that every slice shares.

cdef struct RowRules:
    int half  # the rows are -half ... half
    bint sharp  # undo the blur of the two splines
    Rule sublayers  # evenly spaced, a fixed number to a layer
    const float* interpolation  # [sublayer, 4] cubic weights of the layers around it
    const int* first_layer  # [sublayer] the first of those four

cdef struct Lift:
    int half, blocks  # shifts -half ... half, in whole vectors
    float* kernel  # [z, shift]
    int* first  # [block] the range of z that reaches it
    int* last

cdef enum:
    TAPS = 3  # on each side, in the filter that undoes the splines


cdef void sharpen(const float* values, int start, int end, float* result) noexcept nogil:
    """Divide by the transform of two cubic splines, to sixth order."""
    cdef int i
    for i from start <= i < end by WIDTH:
        at(result, i)[0] = (
            at(values, i)[0] * <float>2.59470916
            - (at(values, i - 1)[0] + at(values, i + 1)[0]) * <float>0.98630965
            + (at(values, i - 2)[0] + at(values, i + 2)[0]) * <float>0.20952386
            - (at(values, i - 3)[0] + at(values, i + 3)[0]) * <float>0.02056879
        )


cdef int build_lift(
    Lift* lift, const Emitter* emitter, const RowRules* rules, View view, int row_reach,
    Scratch scratch,
) except -1 nogil:
    cdef int layers = emitter.layers, count = rules.sublayers.count, i, k, tap, node, row
    cdef float sine = view.sine
    cdef int highest = <int>min(emitter.top * sine + 1, rules.half + row_reach + TAPS + 2)
    lift.half = highest + 2 + TAPS
    lift.blocks = vectors(2 * lift.half + 1)
    cdef int stride = lift.blocks * WIDTH
    cdef float* plain = scratch.zeros(layers * stride + 2 * WIDTH) + WIDTH
    cdef float* shifts = scratch.empty(count)
    cdef float* weights = scratch.empty(4 * count + WIDTH)
    cdef int* nodes = <int*>scratch.empty(count)
    place(&rules.sublayers, emitter.vertical, emitter.top, shifts, weights)
    for i from 0 <= i < count by WIDTH:
        (<int_lanes*>(nodes + i))[0] = spline(
            clamp(at(shifts, i)[0] * sine, 0, highest) + <float>lift.half, weights + i, count
        )
    for i in range(count):
        for k in range(4):
            row = (rules.first_layer[i] + k) * stride + nodes[i]
            for tap in range(4):
                plain[row + tap] += rules.interpolation[4 * i + k] * weights[tap * count + i]

    lift.kernel = scratch.zeros(2 * layers * stride)
    lift.first = <int*>scratch.empty(lift.blocks)
    lift.last = <int*>scratch.zeros(lift.blocks)
    cdef float* upper = lift.kernel + layers * stride
    if rules.sharp:
        sharpen(plain, 0, layers * stride, upper)
    else:
        memcpy(upper, plain, 4 * layers * stride)
    for i in range(lift.blocks):
        lift.first[i] = 2 * layers
    for k in range(layers):
        for node in range(2 * lift.half + 1):
            lift.kernel[(layers - 1 - k) * stride + 2 * lift.half - node] = upper[k * stride + node]
    for k in range(2 * layers):
        for i in range(lift.blocks):
            if any_set(at(lift.kernel, k * stride + i * WIDTH)[0]):
                lift.first[i] = min(lift.first[i], k)
                lift.last[i] = k + 1
    return 0


cdef inline bint any_set(lanes values) noexcept nogil:
    cdef int_lanes bits = bits_of(vabs(values))
    cdef int found = 0, lane
    for lane in range(WIDTH):
        found |= (<int*>&bits)[lane]
    return found


cdef void lift_rows(
    const Lift* lift, const float* spread, int heights, int first_row, int last_row, float* rows
) noexcept nogil:
    """Add spread[row, z], lifted, to rows[row + shift + lift.half], four rows at a time."""
    cdef int stride = lift.blocks * WIDTH, block, row, k, i
    cdef lanes[4] sums
    for row in range(first_row, last_row, 4):
        for block in range(lift.blocks):
            for i in range(4):
                sums[i] = splat(0)
            for k in range(lift.first[block], lift.last[block]):
                for i in range(4):
                    sums[i] += (
                        at(lift.kernel, k * stride + block * WIDTH)[0]
                        * spread[(row + i) * heights + k]
                    )
            for i in range(4):
                at(rows, row + i + block * WIDTH)[0] += sums[i]
