# From rays to a grid of pixels.


cdef void spread_line(
    const float* flux, int start, int end, float u, float v, float du, float dv, float* canvas,
    int width, int height,
) noexcept nogil:
    """Spread flux[j], which lies at (u + j du, v + j dv), over 4 x 4 pixels."""
    cdef float[4 * WIDTH] across, along
    cdef int_lanes corner
    cdef lanes index
    cdef float[4] weights
    cdef quartet row
    cdef float* pixels
    cdef int j, turn, lane, tap
    cdef double first = start, last = end - 1
    keep_within(u, du, 1.001, width - 2.001, &first, &last)
    keep_within(v, dv, 1.001, height - 2.001, &first, &last)
    if first > last:
        return
    end = <int>last + 1
    for j from <int>ceil(first) <= j < end by WIDTH:
        index = at(COUNTING, 0)[0] + <float>j
        corner = (
            spline(clamp(index * du + u, 1, width - 2.001), across, WIDTH)
            + spline(clamp(index * dv + v, 1, height - 2.001), along, WIDTH) * width
        )
        for turn in range(WIDTH):
            lane = turn * 7 % WIDTH  # neighbours share pixels, and would wait for each other
            if j + lane >= end:
                continue
            for tap in range(4):
                weights[tap] = across[tap * WIDTH + lane]
            row = (<quartet*>weights)[0] * flux[j + lane]
            pixels = canvas + (<int*>&corner)[lane]
            for tap in range(4):
                (<quartet*>(pixels + tap * width))[0] += row * along[tap * WIDTH + lane]


cdef inline void keep_within(
    double start, double step, double low, double high, double* first, double* last
) noexcept nogil:
    """Narrow [first, last] to the j for which low <= start + j step <= high."""
    if step == 0:
        step = 1e-30
    first[0] = max(first[0], min((low - start) / step, (high - start) / step))
    last[0] = min(last[0], max((low - start) / step, (high - start) / step))


def spread(
    const float[::1] x, const float[:, :, ::1] flux, double spacing, matrix, centre,
    float[:, ::1] canvas,
):
    """Add the rays at (+-x[i], (j - middle) spacing) to a canvas, with cubic B-spline weights.

    A ray at (x, y) lands at centre + matrix @ (x, y). One within a pixel of the edge is dropped.
    """
    cdef double ux, uy, vx, vy, u, v, middle = (flux.shape[2] - 1) / 2.0
    (ux, uy), (vx, vy) = matrix
    u, v = centre
    cdef Scratch scratch = Scratch()
    cdef int rows = flux.shape[2], part, row, start, end, side
    cdef float* line = scratch.empty(rows)
    cdef const float* light
    cdef Py_ssize_t i
    with nogil:
        for i in range(x.shape[0]):
            memcpy(line, &flux[0, i, 0], rows * sizeof(float))
            for part in range(1, flux.shape[0]):
                light = &flux[part, i, 0]
                for row in range(rows):
                    line[row] += light[row]
            start, end = 0, rows
            while start < end and line[start] == 0:
                start += 1
            while start < end and line[end - 1] == 0:
                end -= 1
            for side in range(-1, 2, 2):
                spread_line(
                    line, start, end,
                    u + side * x[i] * ux - middle * spacing * uy,
                    v + side * x[i] * vx - middle * spacing * vy,
                    spacing * uy, spacing * vy, &canvas[0, 0], canvas.shape[1], canvas.shape[0],
                )
