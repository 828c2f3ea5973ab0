# Each emitter's picture: its intensity in every slice and row, and from that the rays' flux.

cdef struct Picture:
    Emitter emitter
    const ColumnRules* rules
    Columns columns
    Sightlines sightlines
    Projection projection
    int row_reach  # the columns fall on rows -row_reach ... row_reach
    int centre, length  # the row of y = 0, and the number of rows
    float* escaping  # [row, z] in one slice
    float* intensity  # [slice, row]
    double emitted  # without dust


cdef int start_picture(
    Picture* picture, const ColumnRules* rules, const RowRules* rows, const Screen* screen,
    int n_slices, Scratch scratch,
) except -1 nogil:
    """Prepare all but the emitter, which is given."""
    cdef const Emitter* emitter = &picture.emitter
    cdef View view = screen.view
    picture.rules = rules
    picture.row_reach = <int>min(view.cosine * emitter.rims.radii[emitter.rims.count - 1], 1e8) + 4
    allocate_columns(&picture.columns, emitter, rules, view, scratch)
    aim_sightlines(
        &picture.sightlines, screen, emitter.z, emitter.layers, picture.columns.room, scratch
    )
    build_projection(&picture.projection, emitter, rows, view, picture.row_reach, scratch)
    picture.centre = picture.row_reach + picture.projection.half
    picture.length = WIDTH * vectors(2 * picture.centre + 8 + WIDTH)
    picture.escaping = scratch.empty(<Py_ssize_t>(2 * picture.row_reach + 8) * 2 * emitter.layers)
    picture.intensity = scratch.zeros(<Py_ssize_t>n_slices * picture.length)
    picture.emitted = 0
    return 0


cdef int draw_slice(Picture* picture, const Screen* screen, Slice slice, int index) noexcept nogil:
    """The integral of j exp(-depth) along every line of sight in a slice. Return its nodes."""
    cdef const Emitter* emitter = &picture.emitter
    cdef Columns* columns = &picture.columns
    cdef double radius = emitter.rims.radii[emitter.rims.count - 1]
    if radius < slice.rim or slice.x >= <float>radius:
        return 0
    cdef int heights = 2 * emitter.layers, middle = picture.row_reach
    cdef int reach = <int>(screen.view.cosine * half_chord(radius, slice.x)) + 2
    lay_columns(columns, emitter, picture.rules, screen.view, slice)
    locate_columns(columns, emitter, slice.x, screen.view.cosine, middle)
    find_depths(screen, &picture.sightlines, columns.y, columns.count, columns.depth)
    memset(picture.escaping, 0, <size_t>(2 * middle + 8) * heights * sizeof(float))
    picture.emitted += 2 * slice.width * accumulate_emission(
        emitter, columns, picture.projection.layer_weights, picture.escaping
    )
    project_rows(
        &picture.projection, picture.escaping, heights, middle - reach, middle + reach + 1,
        picture.intensity + <Py_ssize_t>index * picture.length,
    )
    return columns.count * heights


cdef void add_to_rays(
    const Picture* picture, const Line* line, int half_rows, float* flux
) noexcept nogil:
    """Add the picture to one line's flux[row]. Starlight is scaled to its luminosity."""
    cdef float scale = 1 if picture.emitter.modes else picture.emitter.luminosity / picture.emitted
    cdef int overlap = min(picture.centre, half_rows), tap, row
    cdef const float* slices[4]
    cdef float[4] weights
    for tap in range(4):
        weights[tap] = scale * line.weights[tap]
        slices[tap] = (
            picture.intensity + <Py_ssize_t>line.slices[tap] * picture.length + picture.centre
        )
    for row in range(-overlap, overlap + 1):
        flux[half_rows + row] += (
            weights[0] * slices[0][row] + weights[1] * slices[1][row]
            + weights[2] * slices[2][row] + weights[3] * slices[3][row]
        )
