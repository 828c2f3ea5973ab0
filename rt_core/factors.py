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
    ring_core: float = 3.75  # the light's length,
    ring_dust: float = 3.24  # which is no more than this times the dust's
    ring_core_thick: float = 0.105  # the thickest height, added to the core
    ring_outer: float = 39.9  # the light's length
    ring_skin: float = 0.242  # the thickest height: the width of the last ring inside a rim
    margin_core: float = 2.14  # the thickest height, where there are only stars or only dust

    # Its layers
    layer_core: float = 0.706  # the thinnest height
    layer_core_dust: float = 0.302  # the dust's height, added
    layer_outer: float = 2.3  # the thickest height
    layer_outer_dust: float = 3.13  # the dust's height, added
    layer_top: float = 7.22  # the thickest height
    layer_top_opaque: float = 0.219  # the height to which the dust is opaque, added

    # From the cells' means to values at points
    centre_area: float = 1.32  # the pull of a ring's area on its centre
    centre_radial: float = 1.35  # the pull of the dust's radial slope
    centre_vertical: float = 1.64  # and of its vertical slope
    mean_excess: float = 1.78  # how far the mean of an exponential exceeds its central value

    # Slices along the major axis
    slice_core: float = 1.07  # the stellar discs' length
    slice_core_dust: float = 2.31  # the dust's length
    slice_core_bulge: float = 1.64  # the bulge's core
    slice_outer: float = 2.75  # the stellar discs' length
    slice_outer_dust: float = 4.6  # the dust's length
    slice_outer_bulge: float = 3.56  # the bulge's length
    slice_tilt: float = 1.1  # cos(inclination) times the number of lines of rays
    slice_taper: float = 2.62  # nodes spent at each rim

    # Columns along a chord
    near_taper: float = 1.7  # nodes spent at the near end of an annulus
    near_taper_opaque: float = 1.24  # the cube root of the rim's optical depth, added
    far_taper: float = 1.42  # and at the far end
    star_core: float = 1.11  # the disc's own length
    star_core_dust: float = 5.41  # the dust's length
    star_outer: float = 4.32  # the disc's own length
    bulge_core: float = 1.78  # the bulge's core
    bulge_outer: float = 9.25  # the bulge's length
    dust_core: float = 1.03  # the length of the lit dust
    dust_outer: float = 8.86  # the same

    # Layers of nodes
    star_z_core: float = 1.01  # the disc's own height
    star_z_core_thin: float = 1.25  # the thinnest height
    star_z_outer: float = 10.1  # the disc's own height
    bulge_z_core: float = 1.04  # the bulge's core
    bulge_z_core_thin: float = 1.01  # the thinnest height
    bulge_z_outer: float = 1.39  # the bulge's length
    dust_z_core: float = 1.16  # the disc's own height
    dust_z_core_thin: float = 3.39  # the thinnest height
    dust_z_outer: float = 6.84  # the disc's own height


FITTED = Factors()
