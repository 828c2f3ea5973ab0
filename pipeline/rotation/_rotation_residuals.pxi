# Residuals as a Gaussian process: real motions that the disc lacks, plus noise. With the rational
# quadratic Q_a(u) = (1 + u^2 / 2a)^-a, two velocities a distance d apart have the covariance
#
#   sigma_los^2 [(1 - fine_share) Q_1(d / l_los) + fine_share Q_1(4 d / l_los)]
#     + blur_scale^2 dv dv' Q_8(d / l_noise)
#
# and each has a further variance of its own, white_scale^2 dv^2. Q_1 mixes many
# scales, as arms and warps do, and its second term lets the field be rough. Q_8 is close to the
# Gaussian that seeing or a beam imprints on noise. All three take one division between them.
#
# The density is Vecchia's: each point is conditioned on its nearest predecessors alone.

cdef enum:
    LANES = 16  # points whose small systems are solved together
    MAX_GROUP = 64  # a point and its neighbours

cdef double JITTER = 1e-6  # of a variance; keeps coincident points positive definite

cdef struct Point:
    double x, y, v, dv

cdef struct Noise:
    double sigma_los, l_los, fine_share, white_scale, blur_scale, l_noise

cdef struct Covariance:
    double coarse, fine, motion_rate  # variances, and 1 / (2 a l^2)
    double blurred, white, blur_rate  # the same for the noise, per dv^2

cdef struct Lanes:
    double at[LANES]


cdef Covariance prepare(const Noise* n) noexcept nogil:
    cdef double motion = n.sigma_los**2
    return Covariance(
        motion * (1 - n.fine_share), motion * n.fine_share, 1 / (2 * n.l_los**2),
        n.blur_scale**2, n.white_scale**2, 1 / (16 * n.l_noise**2),
    )


cdef inline double covariance(Covariance c, double distance2, double dv_dv) noexcept nogil:
    cdef double coarse = 1 + c.motion_rate * distance2, fine = 1 + 16 * c.motion_rate * distance2
    cdef double blur = 1 + c.blur_rate * distance2
    cdef double inverse = 1 / (coarse * fine * blur)
    cdef double root = coarse * fine * inverse
    root *= root
    root *= root
    return (c.coarse * fine + c.fine * coarse) * blur * inverse + c.blurred * dv_dv * root * root


cdef inline double variance(Covariance c, double dv) noexcept nogil:
    return c.coarse + c.fine + (c.blurred + c.white) * dv * dv


cdef inline Lanes* entry(Lanes* triangle, int i, int j) noexcept nogil:
    return triangle + i * (i + 1) // 2 + j


cdef void fill_covariances(
    Covariance c, const Point* points, const int* groups, int size, Lanes* triangle
) noexcept nogil:
    """The lower triangle for each of LANES groups [lane, member]."""
    cdef Lanes x[MAX_GROUP]
    cdef Lanes y[MAX_GROUP]
    cdef Lanes dv[MAX_GROUP]
    cdef const Point* point
    cdef Lanes* row
    cdef int i, j, lane
    cdef double dx, dy
    for lane in range(LANES):
        for i in range(size):
            point = points + groups[lane * size + i]
            x[i].at[lane], y[i].at[lane], dv[i].at[lane] = point.x, point.y, point.dv
    for i in range(size):
        row = entry(triangle, i, 0)
        for j in range(i):
            for lane in range(LANES):
                dx, dy = x[i].at[lane] - x[j].at[lane], y[i].at[lane] - y[j].at[lane]
                row[j].at[lane] = covariance(c, dx * dx + dy * dy, dv[i].at[lane] * dv[j].at[lane])
        for lane in range(LANES):
            row[i].at[lane] = variance(c, dv[i].at[lane]) * (1 + JITTER)


cdef void factorise(Lanes* triangle, int size) noexcept nogil:
    """Cholesky's factor in place, with the reciprocals on its diagonal."""
    cdef Lanes rest
    cdef Lanes* row
    cdef Lanes* pivot
    cdef int i, j, k, lane
    for j in range(size):
        pivot = entry(triangle, j, 0)
        for i in range(j, size):
            row = entry(triangle, i, 0)
            for lane in range(LANES):
                rest.at[lane] = row[j].at[lane]
            for k in range(j):
                for lane in range(LANES):
                    rest.at[lane] -= row[k].at[lane] * pivot[k].at[lane]
            if i == j:
                for lane in range(LANES):
                    rest.at[lane] = 1 / sqrt(rest.at[lane])
            else:
                for lane in range(LANES):
                    rest.at[lane] *= pivot[j].at[lane]
            for lane in range(LANES):
                row[j].at[lane] = rest.at[lane]


cdef void find_weights(
    Covariance c, const Point* points, const int* groups, int size, Lanes* triangle, Lanes* weights
) noexcept nogil:
    """The last row of each inverse factor, which turns a group into its last member's surprise."""
    cdef Lanes rest
    cdef int i, j, lane
    fill_covariances(c, points, groups, size, triangle)
    factorise(triangle, size)
    for j in reversed(range(size)):
        for lane in range(LANES):
            rest.at[lane] = j == size - 1
        for i in range(j + 1, size):
            for lane in range(LANES):
                rest.at[lane] -= entry(triangle, i, j).at[lane] * weights[i].at[lane]
        for lane in range(LANES):
            rest.at[lane] *= entry(triangle, j, j).at[lane]
        for lane in range(LANES):
            weights[j].at[lane] = rest.at[lane]
