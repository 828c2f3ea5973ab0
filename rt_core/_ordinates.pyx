"""The kernels of the fast engine. `ordinates.py` describes the method and builds their tables."""

import numpy as np

from libc.math cimport cos, fabs, sin
from libc.string cimport memcpy

include "kernels/lanes.pxi"
include "kernels/ordinates/components.pxi"
include "kernels/ordinates/mesh.pxi"
include "kernels/ordinates/spline.pxi"
include "kernels/ordinates/cells.pxi"
include "kernels/ordinates/sweep.pxi"
include "kernels/ordinates/scattering.pxi"
include "kernels/ordinates/source.pxi"
include "kernels/ordinates/emitters.pxi"
include "kernels/ordinates/depth.pxi"
include "kernels/ordinates/rows.pxi"
include "kernels/ordinates/slices.pxi"
include "kernels/ordinates/pixels.pxi"


FAN_SIZE = FAN


cdef const float* floats(array) except NULL:
    cdef const float[::1] view = array.reshape(-1, copy=False)
    return &view[0]


cdef SliceRules read_slice_rules(rules):
    return SliceRules(
        read_rule(rules.inner_slices), read_rule(rules.outer_slices), read_rule(rules.chord),
        read_rule(rules.near_flank), read_rule(rules.far_flank), rules.entries,
    )


cdef struct Quadrature:
    # The rules for one kind of emitter.
    SliceRules slices
    RowRules rows
    Rule heights


cdef Quadrature read_quadrature(rules, nodes):
    cdef const int[::1] first_layer = rules.heights.first_layer
    return Quadrature(
        read_slice_rules(rules),
        RowRules(
            nodes.half_rows, nodes.sharp, read_rule(rules.heights.sublayers),
            floats(rules.heights.interpolation), &first_layer[0],
        ),
        read_rule(rules.heights.layers),
    )


@cython.final
cdef class Tracer:
    """Renders galaxies with one set of read-only tables, so threads may share it."""

    cdef object tables  # owns the memory that the structures below point to
    cdef CellRules cell_rules
    cdef Directions directions
    cdef Phase phase
    cdef Quadrature stars, bulges, dust
    cdef Rule bulge_rings
    cdef double row_spacing

    def __init__(self, angles, nodes):
        self.tables = angles, nodes
        self.row_spacing = nodes.row_spacing
        self.cell_rules = CellRules(
            read_rule(nodes.inner_rings), read_rule(nodes.outer_rings), read_rule(nodes.layers)
        )
        self.directions = Directions(
            len(angles.mu) // FAN, len(angles.arc), angles.inward, <const fan*>floats(angles.mu),
            <const fan*>floats(angles.sine), <const fan*>floats(angles.weight),
            floats(angles.arc), floats(angles.radial), floats(angles.turn_in),
            floats(angles.turn_out), floats(angles.turn_gain),
        )
        self.phase = Phase(
            GROUP * len(angles.matrices), angles.analysis.shape[1], floats(angles.analysis),
            floats(angles.synthesis), <const fan*>floats(angles.matrices),
            len(angles.sample_cosines), floats(angles.sample_cosines),
            floats(angles.sample_modes), nodes.tolerance,
        )
        self.stars = read_quadrature(nodes.stars, nodes)
        self.bulges = read_quadrature(nodes.bulges, nodes)
        self.dust = read_quadrature(nodes.dust, nodes)
        self.bulge_rings = read_rule(nodes.bulge_rings)

    def trace(self, galaxy, double inclination):
        """Return x[slice], flux[slice, row], and how many of the slices are direct light.

        The observer is above the midplane, whichever side of 90 degrees the inclination is.
        """
        cdef Scratch scratch = Scratch()
        cdef Galaxy model = read_galaxy(galaxy, self.row_spacing, scratch)
        cdef double angle = inclination * M_PI / 180
        cdef View view = View(max(fabs(cos(angle)), 1e-7), max(fabs(sin(angle)), 1e-7))
        cdef int direct, count = (
            model.n_stars * self.stars.slices.inner_slices.count
            + model.n_bulges * self.bulges.slices.inner_slices.count
            + model.n_dust * most_slices(&self.dust.slices, max(model.n_stars, 1))
        )
        x = np.empty(count + WIDTH, np.float32)
        flux = np.zeros((count, 2 * self.stars.rows.half + 1), np.float32)
        cdef float[::1] positions = x
        cdef float[:, ::1] fluxes = flux
        with nogil:
            count = self.image(&model, view, &positions[0], &fluxes[0, 0], &direct, scratch)
        return x[:count] * self.row_spacing, flux[:count], direct

    cdef int illuminate(
        self, Source* source, const Galaxy* galaxy, const Scales* scales, View view,
        Scratch scratch,
    ) except -1 nogil:
        """Find the scattering source towards the observer."""
        cdef Cells cells
        build_cells(&cells, galaxy, scales, &self.cell_rules, scratch)
        cdef const fan* field = solve_field(
            &cells, &self.directions, &self.phase, galaxy.albedo, scratch
        )
        cdef const float* means = scattered_towards(
            &cells, &self.directions, &self.phase, field, galaxy.g, view.cosine, scratch
        )
        return reconstruct(source, &cells, scales, means, self.phase.seen_modes, scratch)

    cdef int image(
        self, const Galaxy* galaxy, View view, float* x, float* flux, int* direct, Scratch scratch
    ) except -1 nogil:
        cdef Scales scales = measure(galaxy)
        cdef Slab* slabs = <Slab*>scratch.empty(galaxy.n_dust * SECH2_TERMS * sizeof(Slab))
        cdef int n_slabs = split_into_slabs(galaxy, slabs), count = 0, i
        cdef int sources = galaxy.n_stars + galaxy.n_bulges
        cdef int scatterers = galaxy.n_dust if galaxy.albedo > 0 else 0
        cdef Py_ssize_t n_rows = 2 * self.stars.rows.half + 1
        cdef const Quadrature* rules
        cdef Emitter emitter
        cdef Source source
        if scatterers:
            self.illuminate(&source, galaxy, &scales, view, scratch)
        for i in range(sources + scatterers):
            if i < galaxy.n_stars:
                rules = &self.stars
                stellar_emitter(&emitter, &galaxy.stars[i], &scales, &rules.heights, scratch)
            elif i < sources:
                rules = &self.bulges
                bulge_emitter(
                    &emitter, &galaxy.bulges[i - galaxy.n_stars], &scales, &rules.heights,
                    &self.bulge_rings, scratch,
                )
            else:
                rules = &self.dust
                dust_emitter(
                    &emitter, &galaxy.dust[i - sources], galaxy, &scales, &source,
                    &rules.heights, scratch,
                )
            count += image_emitter(
                &emitter, slabs, n_slabs, view, &rules.slices, &rules.rows, x + count,
                flux + count * n_rows, scratch,
            )
            if i < sources:
                direct[0] = count
        return count
