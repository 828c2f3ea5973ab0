"""The kernels of the fast engine. `ordinates.py` describes the method and builds their tables."""

import numpy as np

from libc.math cimport cos, fabs, sin
from libc.string cimport memcpy

include "kernels/lanes.pxi"
include "kernels/ordinates/components.pxi"
include "kernels/ordinates/scales.pxi"
include "kernels/ordinates/mesh.pxi"
include "kernels/ordinates/spline.pxi"
include "kernels/ordinates/cells.pxi"
include "kernels/ordinates/sweep.pxi"
include "kernels/ordinates/phase.pxi"
include "kernels/ordinates/scattering.pxi"
include "kernels/ordinates/source.pxi"
include "kernels/ordinates/emitters.pxi"
include "kernels/ordinates/slices.pxi"
include "kernels/ordinates/depth.pxi"
include "kernels/ordinates/rows.pxi"
include "kernels/ordinates/columns.pxi"
include "kernels/ordinates/pictures.pxi"
include "kernels/ordinates/pixels.pxi"


cdef list SPARE_SCRATCH = []  # fresh memory from the system costs a third of a small galaxy's time


cdef Scratch borrow_scratch():
    try:
        return SPARE_SCRATCH.pop()
    except IndexError:
        return Scratch()


cdef const float* floats(array) except NULL:
    cdef const float[::1] view = array.reshape(-1, copy=False)
    return &view[0]


cdef HeightRules read_heights(heights):
    cdef const int[::1] first_layer = heights.first_layer
    return HeightRules(
        read_rule(heights.layers), read_rule(heights.sublayers), floats(heights.interpolation),
        &first_layer[0], heights.tail,
    )


@cython.final
cdef class Tracer:
    """Renders galaxies with one set of read-only tables, so threads may share it."""

    cdef object tables  # owns the memory that the structures below point to
    cdef Factors factors
    cdef CellRules cell_rules
    cdef Directions directions
    cdef Phase phase
    cdef SliceRules slices
    cdef HeightRules star_heights, bulge_heights, dust_heights
    cdef Rule bulge_rings
    cdef RowRules rows
    cdef int entries
    cdef double row_spacing, column_step, columns_per_row, bulge_edge

    def __init__(self, angles, nodes, factors):
        self.tables = angles, nodes
        self.factors = vars(factors)
        self.cell_rules = CellRules(
            read_rule(nodes.inner_rings), read_rule(nodes.outer_rings), read_rule(nodes.layers),
            nodes.field_height,
        )
        self.directions = Directions(
            len(angles.mu) // PER_BLOCK, len(angles.arc), angles.inward,
            <const ordinates*>floats(angles.mu), <const ordinates*>floats(angles.sine),
            <const ordinates*>floats(angles.weight), floats(angles.arc), floats(angles.radial),
            floats(angles.turn_in), floats(angles.turn_out), floats(angles.turn_gain),
        )
        self.phase = Phase(
            GROUP * angles.groups, angles.analysis.shape[1], floats(angles.analysis),
            floats(angles.synthesis), len(angles.sample_cosines), floats(angles.sample_cosines),
            floats(angles.sample_modes), nodes.tolerance, NULL,
        )
        self.slices = SliceRules(nodes.slice_step, nodes.lines_along, nodes.lines_across)
        self.column_step, self.columns_per_row = nodes.column_step, nodes.columns_per_row
        self.star_heights = read_heights(nodes.star_heights)
        self.bulge_heights = read_heights(nodes.bulge_heights)
        self.dust_heights = read_heights(nodes.dust_heights)
        self.bulge_rings = read_rule(nodes.bulge_rings)
        self.rows = RowRules(nodes.half_rows, nodes.sharp)
        self.bulge_edge = nodes.bulge_edge
        self.entries, self.row_spacing = nodes.entries, nodes.row_spacing

    def trace(self, galaxy, double inclination):
        """Return x[line], flux[direct or scattered, line, row], and the number of nodes summed.

        The observer is above the midplane, whichever side of 90 degrees the inclination is.
        """
        cdef Scratch scratch = borrow_scratch()
        cdef Galaxy model = read_galaxy(galaxy, self.row_spacing, self.bulge_edge, scratch)
        cdef Scales scales = measure(&model)
        cdef Scene scene = Scene(&model, &scales, &self.factors)
        cdef double angle = inclination * M_PI / 180
        cdef View view = View(max(fabs(cos(angle)), 1e-7), max(fabs(sin(angle)), 1e-7))
        cdef Slicing slicing
        lay_slices(&slicing, scene, &self.slices, view, scratch)
        x = np.empty(slicing.n_lines, np.float32)
        flux = np.zeros((2, slicing.n_lines, 2 * self.rows.half + 1), np.float32)
        cdef float[::1] positions = x
        cdef float[:, :, ::1] fluxes = flux
        cdef Py_ssize_t nodes, i
        with nogil:
            nodes = self.draw(scene, view, &slicing, fluxes, scratch)
            for i in range(slicing.n_lines):
                positions[i] = slicing.lines[i].x * self.row_spacing
        scratch.reset()
        SPARE_SCRATCH.append(scratch)
        return x, flux, nodes

    cdef int illuminate(
        self, Source* source, Scene scene, View view, Scratch scratch
    ) except -1 nogil:
        """Find the scattering source towards the observer."""
        cdef Cells cells
        cdef Phase phase = self.phase
        build_cells(&cells, scene, &self.cell_rules, scratch)
        build_matrices(&phase, &self.directions, scene.galaxy.g, scratch)
        cdef const ordinates* field = solve_field(
            &cells, &self.directions, &phase, scene.galaxy.albedo, scratch
        )
        cdef const float* means = scattered_towards(
            &cells, &self.directions, &phase, field, scene.galaxy.g, view.cosine, scratch
        )
        return reconstruct(source, &cells, scene, means, phase.seen_modes, scratch)

    cdef int find_emitters(
        self, Picture* pictures, Scene scene, View view, Scratch scratch
    ) except -1 nogil:
        """Give each picture its emitter, and return how many there are."""
        cdef const Galaxy* galaxy = scene.galaxy
        cdef Source source
        cdef int count = 0, i
        for i in range(galaxy.n_stars):
            stellar_emitter(
                &pictures[count].emitter, &galaxy.stars[i], scene, &self.star_heights, scratch
            )
            count += 1
        for i in range(galaxy.n_bulges):
            bulge_emitter(
                &pictures[count].emitter, &galaxy.bulges[i], scene, &self.bulge_heights,
                &self.bulge_rings, scratch,
            )
            count += 1
        if galaxy.n_dust and galaxy.albedo > 0:
            self.illuminate(&source, scene, view, scratch)
            for i in range(galaxy.n_dust):
                dust_emitter(
                    &pictures[count].emitter, &galaxy.dust[i], scene, &source, &self.dust_heights,
                    scratch,
                )
                count += 1
        return count

    cdef Py_ssize_t draw(
        self, Scene scene, View view, const Slicing* slicing, float[:, :, ::1] flux, Scratch scratch
    ) except -1 nogil:
        cdef int sources = scene.galaxy.n_stars + scene.galaxy.n_bulges, i, j
        cdef Picture* pictures = <Picture*>scratch.array(
            sources + scene.galaxy.n_dust, sizeof(Picture)
        )
        cdef int count = self.find_emitters(pictures, scene, view, scratch)
        cdef Py_ssize_t nodes = 0
        cdef ColumnRules columns = column_rules(scene, self.column_step, self.columns_per_row)
        cdef Screen screen
        build_screen(&screen, scene.galaxy, view, self.entries, scratch)
        for j in range(count):
            start_picture(&pictures[j], &columns, &self.rows, &screen, slicing.n_slices, scratch)
        for i in range(slicing.n_slices):
            cut_screen(&screen, slicing.slices[i])
            for j in range(count):
                nodes += draw_slice(&pictures[j], &screen, slicing.slices[i], i)
        for i in range(slicing.n_lines):
            for j in range(count):
                add_to_rays(
                    &pictures[j], &slicing.lines[i], self.rows.half, &flux[j >= sources, i, 0]
                )
        return nodes
