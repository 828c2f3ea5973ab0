# From a slice's nodes (Y, z) to the image's evenly spaced rows, y = z sin(i) - Y cos(i).
#
# The nodes are first spread in Y alone, all layers at once. Each layer is then shifted by its
# height and spread over its thickness, with a kernel that every slice shares.

cdef struct RowRules:
    int half  # the rows are -half ... half
    bint sharp  # undo the blur of the two splines

cdef struct Projection:
    int half, blocks  # shifts -half ... half, in whole vectors
    float* kernel  # [z, shift]
    int* first  # [block] the range of z that reaches it
    int* last
    float* layer_weights  # [z] the kernel's sum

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


cdef int spread_sublayers(
    float* kernel, int stride, float* layer_weights, const Emitter* emitter, float sine,
    int highest, int centre, Scratch scratch,
) except -1 nogil:
    """Give each upper layer its share of the envelope, at the rows of the sublayers near it."""
    cdef const HeightRules* rules = emitter.heights
    cdef int count = rules.sublayers.count, i, k, tap, layer
    cdef float* splines = scratch.empty(4 * count)
    cdef int* rows = <int*>scratch.array(count, sizeof(int))
    cdef float[4] taps
    cdef float share
    for i from 0 <= i < count by WIDTH:
        (<int_lanes*>(rows + i))[0] = spline(
            clamp(at(emitter.sublayer_z, i)[0] * sine, 0, highest) + <float>centre, splines + i,
            count,
        )
    for i in range(count):
        for tap in range(4):
            taps[tap] = splines[tap * count + i]
        for k in range(4):
            layer = rules.first_layer[i] + k
            share = rules.interpolation[4 * i + k] * emitter.envelope[i]
            layer_weights[layer] += share
            (<quartet*>(kernel + layer * stride + rows[i]))[0] += (<quartet*>taps)[0] * share
    return 0


cdef int build_projection(
    Projection* projection, const Emitter* emitter, const RowRules* rules, View view,
    int row_reach, Scratch scratch,
) except -1 nogil:
    cdef int highest = <int>min(emitter.top * view.sine + 1, rules.half + row_reach + TAPS + 2)
    cdef int layers = emitter.layers, half = highest + 2 + TAPS, blocks = vectors(2 * half + 1)
    cdef int stride = blocks * WIDTH, block, k, shift
    projection[0] = Projection(
        half, blocks, scratch.zeros(2 * layers * stride), <int*>scratch.array(blocks, sizeof(int)),
        <int*>scratch.array(blocks, sizeof(int)), scratch.zeros(2 * layers),
    )
    cdef float* upper = projection.kernel + layers * stride
    cdef float* weights = projection.layer_weights
    cdef float* plain = scratch.zeros(layers * stride + 2 * WIDTH) + WIDTH if rules.sharp else upper
    spread_sublayers(plain, stride, weights + layers, emitter, view.sine, highest, half, scratch)
    if rules.sharp:
        sharpen(plain, 0, layers * stride, upper)
    cdef float* lower
    for k in range(layers):
        weights[layers - 1 - k] = weights[layers + k]
        lower = projection.kernel + (layers - 1 - k) * stride
        for shift in range(2 * half + 1):
            lower[2 * half - shift] = upper[k * stride + shift]
    for block in range(blocks):
        projection.first[block], projection.last[block] = 2 * layers, 0
        for k in range(2 * layers):
            if any_set(at(projection.kernel, k * stride + block * WIDTH)[0]):
                projection.first[block] = min(projection.first[block], k)
                projection.last[block] = k + 1
    return 0


cdef inline bint any_set(lanes values) noexcept nogil:
    cdef int_lanes bits = bits_of(vabs(values))
    cdef int found = 0, lane
    for lane in range(WIDTH):
        found |= (<int*>&bits)[lane]
    return found


cdef void project_rows(
    const Projection* projection, const float* light, int heights, int first_row, int last_row,
    float* rows,
) noexcept nogil:
    """Add light[row, z] to rows[row + shift + projection.half], four rows at a time."""
    cdef int stride = projection.blocks * WIDTH, block, row, k, i
    cdef lanes[4] sums
    for row in range(first_row, last_row, 4):
        for block in range(projection.blocks):
            for i in range(4):
                sums[i] = splat(0)
            for k in range(projection.first[block], projection.last[block]):
                for i in range(4):
                    sums[i] += (
                        at(projection.kernel, k * stride + block * WIDTH)[0]
                        * light[(row + i) * heights + k]
                    )
            for i in range(4):
                at(rows, row + i + block * WIDTH)[0] += sums[i]
