# What a telescope measures is the mean of the velocity over its beam, weighted by the light:
#
#   v_point = sum_node weight light v / sum_node weight light
#
# The nodes are fixed on the sky. A point with no beam has one node, at its own position.

from libc.string cimport memset

cdef extern from * nogil:
    """
    typedef double octet __attribute__((vector_size(64), aligned(8), may_alias));
    #define load(p) (*(const octet*)(p))
    #define store(p, v) (*(octet*)(p) = (v))
    #define NOTHING ((octet){0})
    """
    ctypedef long double octet  # VECTOR doubles, written as if they were one scalar
    octet NOTHING
    octet load(const double*)
    void store(double*, octet)

cdef struct Node:
    double x, y, light

cdef struct Quadrature:
    int nodes
    int points
    const Node* node
    const int* starts  # [point + 1]: with the next two, a sparse matrix [point, node] by rows
    const int* indices
    const float* weights


cdef inline void sum_over_beam(
    const Quadrature* q, int point, const double* node_rows, int width, double* out
) noexcept nogil:
    """The weighted sum of the first VECTOR columns of the nodes' rows."""
    cdef octet a = NOTHING, b = NOTHING, c = NOTHING, d = NOTHING  # so that no sum waits
    cdef int entry = q.starts[point], stop = q.starts[point + 1]
    while entry + 4 <= stop:
        a += <double>q.weights[entry] * load(node_rows + q.indices[entry] * width)
        b += <double>q.weights[entry + 1] * load(node_rows + q.indices[entry + 1] * width)
        c += <double>q.weights[entry + 2] * load(node_rows + q.indices[entry + 2] * width)
        d += <double>q.weights[entry + 3] * load(node_rows + q.indices[entry + 3] * width)
        entry += 4
    for entry in range(entry, stop):
        a += <double>q.weights[entry] * load(node_rows + q.indices[entry] * width)
    store(out, (a + b) + (c + d))


cdef void fill_design(
    const Layout* layout, const Geometry* geometry, const Quadrature* q, int width,
    double* node_rows, double* rows,
) noexcept nogil:
    """The derivatives of each point's velocity, as `rows` [point, width]."""
    cdef Disc disc = orient(geometry)
    cdef double* row
    cdef double per_light
    cdef int i, j
    if q.starts == NULL:
        node_rows, disc.fading = rows, 0
    memset(node_rows, 0, q.nodes * width * sizeof(double))
    for i in range(q.nodes):
        fill_row(layout, &disc, q.node[i].x, q.node[i].y, q.node[i].light, node_rows + i * width)
    if q.starts == NULL:
        return
    for i in range(q.points):
        row = rows + i * width
        for j in range(width // VECTOR):
            sum_over_beam(q, i, node_rows + j * VECTOR, width, row + j * VECTOR)
        per_light = 1 / row[0]
        for j in range(width):
            row[j] *= per_light


cdef Quadrature unpack(quadrature):
    """It points into the arrays of a `kernel.Quadrature`, which must outlive it."""
    cdef const double[:, ::1] nodes = quadrature.nodes
    cdef int count = nodes.shape[0]
    if quadrature.weights is None:
        return Quadrature(count, count, <const Node*>&nodes[0, 0], NULL, NULL, NULL)
    cdef const int[::1] starts = quadrature.weights.indptr, indices = quadrature.weights.indices
    cdef const float[::1] weights = quadrature.weights.data
    return Quadrature(
        count, starts.shape[0] - 1, <const Node*>&nodes[0, 0], &starts[0], &indices[0], &weights[0]
    )
