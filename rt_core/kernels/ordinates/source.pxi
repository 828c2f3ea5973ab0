# From the scattering source's means over cells to its values at points.
#
# The source changes by orders of magnitude, so it is split into an amplitude, which is
# interpolated in the logarithm, and a pattern of cosine modes whose sizes sum to 1.

cdef struct Source:
    int rings, heights, modes
    float* radii  # [ring] each annulus's inner edge, its cells' centres, and its outer edge
    float* z  # [height] the layers' centres, below and above the midplane
    float* values  # [height, 1 + mode, ring] ln amplitude, then the pattern


cdef void split_amplitude(const float* means, int rings, int modes, float* parts) noexcept nogil:
    """[1 + mode, padded ring] from one layer's [mode, ring]."""
    cdef int stride = vectors(rings) * WIDTH, ring, m
    cdef lanes norm
    for ring from 0 <= ring < rings by WIDTH:
        norm = splat(1e-30)
        for m in range(modes):
            norm += vabs(at(means, m * rings + ring)[0])
        at(parts, ring)[0] = vlog(norm)
        norm = splat(1) / norm
        for m in range(modes):
            at(parts, (m + 1) * stride + ring)[0] = at(means, m * rings + ring)[0] * norm


cdef void centre_cells(const Cells* cells, Scene scene, Source* source) noexcept nogil:
    """Put each mean at its cell's centre, weighted towards the dust."""
    cdef int annulus, ring = 0, row = 0, layer
    cdef const Factors* factors = scene.factors
    cdef float width, middle, slope  # of the logarithm of the dust's weight
    for annulus in range(cells.annuli):
        source.radii[row] = cells.radii[ring]
        row += 1
        while ring < cells.annulus_ends[annulus]:
            width = cells.radii[ring + 1] - cells.radii[ring]
            middle = cells.radii[ring] + width / 2
            slope = factors.centre_area / middle
            slope -= factors.centre_radial / hypot(scene.scales.dust_length, width / 3)
            source.radii[row] = middle + slope * width * width / 12
            ring, row = ring + 1, row + 1
        source.radii[row] = cells.radii[ring]
        row += 1
    for layer in range(cells.layers):
        width = cells.heights[layer + 1] - cells.heights[layer]
        middle = cells.heights[layer] + width / 2
        slope = -factors.centre_vertical / hypot(scene.scales.dust_height, width / 3)
        middle += slope * width * width / 12
        source.z[cells.layers + layer] = middle
        source.z[cells.layers - 1 - layer] = -middle


cdef void fill_annulus(
    const float* edges, const float* radii, int count, int modes, const float* parts,
    int parts_stride, float* values, int stride, float mean_excess,
) noexcept nogil:
    """values[1 + mode, count + 2] of one annulus in one layer, extended to the annulus's edges."""
    cdef float inward = (radii[1] - radii[0]) / (radii[2] - radii[1])
    cdef float outward = (radii[count + 1] - radii[count]) / (radii[count] - radii[count - 1])
    cdef float fall
    cdef float* row
    cdef int m, i, low, high
    for m in range(modes + 1):
        row = values + m * stride
        for i in range(count):
            row[i + 1] = parts[m * parts_stride + i]
        if m == 0:
            # The mean of an exponential exceeds its central value.
            for i in range(count):
                low, high = max(i - 1, 0), min(i + 1, count - 1)
                fall = (parts[high] - parts[low]) / (radii[high + 1] - radii[low + 1])
                fall *= edges[i + 1] - edges[i]
                row[i + 1] -= mean_excess * fall * fall / (24 + fall * fall)
        fall = inward * (row[1] - row[2])
        row[0] = row[1] + fall / sqrtf(1 + fall * fall)
        fall = outward * (row[count] - row[count - 1])
        row[count + 1] = row[count] + fall / sqrtf(1 + fall * fall)


cdef int reconstruct(
    Source* source, const Cells* cells, Scene scene, const float* means, int modes, Scratch scratch
) except -1 nogil:
    cdef int rings = cells.rings + 2 * cells.annuli, stride = vectors(cells.rings) * WIDTH
    source[0] = Source(
        rings, 2 * cells.layers, modes, scratch.empty(rings), scratch.empty(2 * cells.layers),
        scratch.empty(2 * cells.layers * (modes + 1) * rings),
    )
    centre_cells(cells, scene, source)
    cdef float* parts = scratch.empty((modes + 1) * stride)
    cdef int height, annulus, first
    for height in range(source.heights):
        split_amplitude(means + height * modes * cells.rings, cells.rings, modes, parts)
        first = 0
        for annulus in range(cells.annuli):
            fill_annulus(
                cells.radii + first, source.radii + first + 2 * annulus,
                cells.annulus_ends[annulus] - first, modes, parts + first, stride,
                source.values + height * (modes + 1) * rings + first + 2 * annulus, rings,
                scene.factors.mean_excess,
            )
            first = cells.annulus_ends[annulus]
    return 0


cdef void sample_source(
    const Source* source, const float* z, int count, float* log_light, float* pattern
) noexcept nogil:
    """Add ln amplitude to log_light[ring, z] and fill pattern[ring, mode, z], for rising z."""
    cdef int rings = source.rings, modes = source.modes, below = 0, k, m, ring
    cdef const float* low
    cdef const float* high
    cdef float part
    for k in range(count):
        while below < source.heights - 2 and source.z[below + 1] < z[k]:
            below += 1
        part = (z[k] - source.z[below]) / (source.z[below + 1] - source.z[below])
        part = min(max(part, -1), 2)
        low = source.values + below * (modes + 1) * rings
        high = low + (modes + 1) * rings
        for ring in range(rings):
            log_light[ring * count + k] += low[ring] + part * (high[ring] - low[ring])
        for m in range(modes):
            low += rings
            high += rings
            for ring in range(rings):
                pattern[(ring * modes + m) * count + k] = (
                    low[ring] + part * (high[ring] - low[ring])
                )
