"""The likelihood of a velocity field. `kernel.py` documents the arguments."""

import numpy as np

from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy, memset

include "_rotation_flow.pxi"
include "_rotation_residuals.pxi"
include "_rotation_linear.pxi"
include "_rotation_beam.pxi"

BLOCK = LANES
KNOT_WARP = WARP

cdef struct Problem:
    Layout layout
    Quadrature quadrature
    int count  # of velocities
    int columns  # coefficients
    int width  # of a row: the coefficients, the residual and padding
    int size  # of a group; 1 if the residuals are independent
    const Point* points
    const int* groups  # [point, member]
    double* rows  # [point, width]; zero for the placeholders
    double* node_rows  # [node, width]
    Lanes* triangle


cdef void fill_rows(Problem* p, const Geometry* geometry, const double* means) noexcept nogil:
    cdef int i, j
    fill_design(&p.layout, geometry, &p.quadrature, p.width, p.node_rows, p.rows)
    for i in range(p.count):
        p.rows[i * p.width + p.columns] = p.points[i].v - means[0]
    for j in range(1, p.columns):
        if means[j] != 0:
            for i in range(p.count):
                p.rows[i * p.width + p.columns] -= means[j] * p.rows[i * p.width + j]


cdef void combine_rows(
    const Problem* p, const int* groups, const Lanes* weights, double* out
) noexcept nogil:
    """The weighted sum of each group's rows, as [lane, width]."""
    cdef double total[VECTOR]
    cdef const double* row
    cdef int lane, block, member, j
    for lane in range(LANES):
        for block in range(p.width // VECTOR):
            for j in range(VECTOR):
                total[j] = 0
            for member in range(p.size):
                row = p.rows + groups[lane * p.size + member] * p.width + block * VECTOR
                for j in range(VECTOR):
                    total[j] += weights[member].at[lane] * row[j]
            for j in range(VECTOR):
                out[lane * p.width + block * VECTOR + j] = total[j]


cdef void weigh_block(Problem* p, Covariance c, int first, Lanes* weights) noexcept nogil:
    cdef int lane
    if p.size > 1:
        find_weights(c, p.points, p.groups + first * p.size, p.size, p.triangle, weights)
    else:
        for lane in range(LANES):
            weights[0].at[lane] = 1 / sqrt(variance(c, p.points[first + lane].dv))


cdef double whiten(Problem* p, const Noise* noise, double* gram) noexcept nogil:
    """Add the products of the whitened columns to `gram`, and return the noise's ln norm."""
    cdef Covariance c = prepare(noise)
    cdef Lanes weights[MAX_GROUP]
    cdef double white[LANES * MAX_COLUMNS]
    cdef double product, log_norm = -0.5 * p.count * log(2 * M_PI)
    cdef int block, first, lane
    for block in range((p.count + LANES - 1) // LANES):
        first = block * LANES
        weigh_block(p, c, first, weights)
        combine_rows(p, p.groups + first * p.size, weights, white)
        add_products(white, p.columns + 1, p.width, gram)
        product = 1
        for lane in range(min(LANES, p.count - first)):
            product *= weights[p.size - 1].at[lane]
        log_norm += log(product)
    return log_norm


cdef void fill_smoothing(
    const Problem* p, const double[:, ::1] bends, const double* means, double* gram
) noexcept nogil:
    """Start `gram` with the splines' bends, as if each had been measured as 0 +- 1."""
    cdef double rows[LANES * MAX_COLUMNS]
    cdef double* row
    cdef int bend, j
    memset(gram, 0, p.width * p.width * sizeof(double))
    for bend in range(bends.shape[0]):
        if bend % LANES == 0:
            memset(rows, 0, LANES * p.width * sizeof(double))
        row = rows + bend % LANES * p.width
        for j in range(p.columns):
            row[j] = bends[bend, j]
            row[p.columns] -= row[j] * means[j]
        if bend % LANES == LANES - 1 or bend == bends.shape[0] - 1:
            add_products(rows, p.columns + 1, p.width, gram)


def marginalise(
    layout_fields, quadrature, const double[:, ::1] points, const int[:, ::1] groups,
    const double[:, ::1] geometry, const double[:, ::1] noise, const double[:, :, ::1] bends,
    const double[:, ::1] means, const double[::1] sd, const uint64_t[::1] seeds,
):
    cdef Layout layout = layout_fields
    cdef Quadrature q = unpack(quadrature)
    cdef int columns = count_columns(&layout), size = groups.shape[1]
    cdef int width = (columns // VECTOR + 1) * VECTOR
    cdef double[:, ::1] rows = aligned(points.shape[0], width)
    cdef double[:, ::1] node_rows = aligned(q.nodes if q.starts else 1, width)
    cdef double[:, ::1] triangle = aligned(size * (size + 1) // 2, LANES)
    cdef Problem problem = Problem(
        layout, q, q.points, columns, width, size, <const Point*>&points[0, 0], &groups[0, 0],
        &rows[0, 0], &node_rows[0, 0], <Lanes*>&triangle[0, 0],
    )
    cdef double[::1] log_likelihood = np.empty(seeds.shape[0])
    cdef double[:, ::1] drawn = np.array(means)
    cdef double gram[MAX_COLUMNS * MAX_COLUMNS]
    cdef double prior[MAX_COLUMNS * MAX_COLUMNS]
    cdef double offsets[MAX_COLUMNS]
    cdef double total
    cdef int i, j
    with nogil:
        for i in range(seeds.shape[0]):
            fill_rows(&problem, <const Geometry*>&geometry[i, 0], &means[i, 0])
            fill_smoothing(&problem, bends[i], &means[i, 0], gram)
            memcpy(prior, gram, width * width * sizeof(double))
            total = whiten(&problem, <const Noise*>&noise[i, 0], gram)
            total += integrate_out(gram, columns, width, &sd[0])
            total -= integrate_out(prior, columns, width, &sd[0])  # normalises the smoothed prior
            log_likelihood[i] = total if isfinite(total) else -INFINITY
            if isfinite(total):
                draw_offsets(gram, columns, width, seeds[i], offsets)
                for j in range(columns):
                    drawn[i, j] += sd[j] * offsets[j]
    return np.asarray(log_likelihood), np.asarray(drawn)


cdef aligned(int rows, int columns):
    """Zeros that start on a cache line."""
    spare = np.zeros(rows * columns + VECTOR)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start:start + rows * columns].reshape(rows, columns)


def design(layout_fields, const double[::1] geometry, quadrature):
    cdef Layout layout = layout_fields
    cdef Quadrature q = unpack(quadrature)
    cdef int columns = count_columns(&layout), width = (columns // VECTOR + 1) * VECTOR
    cdef double[:, ::1] rows = np.empty((q.points, width))
    cdef double[:, ::1] node_rows = np.empty((q.nodes if q.starts else 1, width))
    fill_design(&layout, <const Geometry*>&geometry[0], &q, width, &node_rows[0, 0], &rows[0, 0])
    return np.asarray(rows)[:, :columns]


def group_weights(const double[:, ::1] points, const int[:, ::1] groups, const double[::1] noise):
    cdef Covariance c = prepare(<const Noise*>&noise[0])
    cdef int block, size = groups.shape[1], blocks = groups.shape[0] // LANES
    cdef double[:, ::1] triangle = aligned(size * (size + 1) // 2, LANES)
    cdef double[:, :, ::1] weights = np.empty((blocks, size, LANES))
    for block in range(blocks):
        find_weights(
            c, <const Point*>&points[0, 0], &groups[block * LANES, 0], size,
            <Lanes*>&triangle[0, 0], <Lanes*>&weights[block, 0, 0],
        )
    return np.asarray(weights).transpose(0, 2, 1).reshape(-1, size)
