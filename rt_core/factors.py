"""The numbers that fit the fast engine's meshes to a galaxy's scales.

`python -m benchmarks.factors` fits them, for the least error at a given cost. None of them changes
what finer meshes converge to. A mesh is even within its *core*, geometric out to its *outer*
length, and even again beyond (`Stretch` in mesh.pxi). The scales are `Scales` in scales.pxi.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Factors:
    """Each multiplies the scale that is named beside it."""

    # The radiation field's rings
    ring_core: float = 4.97  # the light's length,
    ring_dust: float = 2.59  # which is no more than this times the dust's
    ring_core_thick: float = 0.444  # the thickest height, added to the core
    ring_outer: float = 37.3  # the light's length
    ring_skin: float = 0.158  # the thickest height: the width of the last ring inside a rim
    margin_core: float = 2.53  # the thickest height, where there are only stars or only dust

    # Its layers
    layer_core: float = 0.6  # the thinnest height
    layer_core_dust: float = 0.386  # the dust's height, added
    layer_outer: float = 8.59  # the thickest height
    layer_outer_dust: float = 2.31  # the dust's height, added
    layer_top: float = 9.95  # the thickest height
    layer_top_opaque: float = 0.488  # the height to which the dust is opaque, added

    # From the cells' means to values at points
    centre_area: float = 1.35  # the pull of a ring's area on its centre
    centre_radial: float = 1.6  # the pull of the dust's radial slope
    centre_vertical: float = 1.7  # and of its vertical slope
    mean_excess: float = 1.39  # how far the mean of an exponential exceeds its central value

    # Slices along the major axis
    slice_core: float = 1.49  # the stellar discs' length
    slice_core_dust: float = 3.46  # the dust's length
    slice_core_bulge: float = 2.66  # the bulge's core
    slice_outer: float = 2.72  # the stellar discs' length
    slice_outer_dust: float = 4.22  # the dust's length
    slice_outer_bulge: float = 4.23  # the bulge's length
    slice_tilt: float = 1.16  # cos(inclination) times the number of lines of rays

    # Columns along a chord
    near_taper: float = 2.33  # nodes spent at the near end of an annulus
    near_taper_opaque: float = 1.33  # the cube root of the rim's optical depth, added
    far_taper: float = 1.68  # and at the far end
    star_core: float = 1.64  # the disc's own length
    star_core_dust: float = 6.93  # the dust's length
    star_outer: float = 4.65  # the disc's own length
    bulge_core: float = 2.35  # the bulge's core
    dust_core: float = 1.25  # the length of the lit dust
    dust_outer: float = 36.6  # the same

    # Layers of nodes
    star_z_core: float = 1.22  # the disc's own height
    star_z_core_thin: float = 2.37  # the thinnest height
    star_z_outer: float = 16.8  # the disc's own height
    bulge_z_core: float = 3.28  # the bulge's core
    bulge_z_core_thin: float = 1.26  # the thinnest height
    bulge_z_outer: float = 0.406  # the bulge's length
    dust_z_core: float = 1.08  # the disc's own height
    dust_z_core_thin: float = 4.44  # the thinnest height
    dust_z_outer: float = 9.31  # the disc's own height


FITTED = Factors()
