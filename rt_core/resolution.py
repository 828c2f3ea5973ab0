"""How many cells, directions and nodes the fast engine needs for a given picture."""

import math
from dataclasses import dataclass
from functools import lru_cache

from . import rules
from .angles import Angles, build_angles

STEP = 1.4  # each level multiplies the counts by this
TAIL = 13  # scale heights of a disc that are followed: to 2e-6 of its peak, and further each level


@dataclass(frozen=True, kw_only=True)
class Resolution:
    """What a picture has to show. Lengths are in the galaxy's unit.

    At one Resolution the picture changes smoothly from one galaxy and inclination to the next.
    """

    fwhm: float  # of the blur that the picture will get
    radius: float  # roughly, of the galaxy: the more blurs that spans, the finer the meshes
    reach: float  # light is wanted this far from the major axis
    fwhm_across: float | None = None  # if the blur is narrower across the major axis than along it
    row_spacing: float
    sharp: bool = True  # else the rows are blurred by a variance of 2/3 row_spacing^2
    level: int = 0


@dataclass(frozen=True)
class Nodes:
    """The rules that `Tracer` in _ordinates.pyx reads."""

    inner_rings: rules.Rule
    outer_rings: rules.Rule
    layers: rules.Rule
    field_height: float  # over that of the coarsest mesh
    bulge_rings: rules.Rule
    bulge_edge: float  # how steeply a bulge's softened edge falls with ln(radius)
    star_heights: rules.Heights
    bulge_heights: rules.Heights
    dust_heights: rules.Heights
    slice_step: float
    column_step: float
    lines_along: float
    lines_across: float
    columns_per_row: float
    entries: int  # in the tables of optical depth
    half_rows: int
    row_spacing: float
    sharp: bool
    tolerance: float  # of the sum over orders of scattering


def choose_nodes(resolution: Resolution) -> Nodes:
    """Lines, columns and the stars' layers keep up with the blur. The rest is smooth."""
    growth = STEP**resolution.level
    fwhm_across = resolution.fwhm_across or resolution.fwhm
    along, across = (resolution.row_spacing / fwhm for fwhm in (resolution.fwhm, fwhm_across))
    blurs = resolution.radius / fwhm_across
    detail = min(max(blurs / 11, 1), 400) ** 0.3
    fineness = growth if resolution.sharp else growth * detail  # no blur will hide its errors
    rows = min(resolution.radius, resolution.reach) / resolution.row_spacing

    def edges(cells: float, crowding: float = 0) -> rules.Rule:
        return rules.edges(round(cells * fineness), crowding)

    def heights(wanted: float) -> rules.Heights:
        layers = rules.WIDEST * math.ceil(wanted / rules.WIDEST - 0.25)
        parts = round(min(max(4 * fineness, rows / 10), 2000))
        return rules.Heights(layers, parts, TAIL + resolution.level)

    return Nodes(
        inner_rings=edges(min(max(15, 2 * blurs), 20), crowding=0.55),
        outer_rings=edges(5),
        layers=edges(24),
        field_height=math.sqrt(fineness),
        bulge_rings=edges(256),
        bulge_edge=40 * fineness,
        star_heights=heights(16 * growth * detail),
        bulge_heights=heights(32 * fineness),
        dust_heights=heights(16 * fineness),
        slice_step=0.3 / fineness,
        column_step=0.3 / fineness,
        lines_along=2.8 * along * growth,  # with fewer, they beat against the pixels
        lines_across=2.8 * across * growth,
        # If no blur is to come in y, there must be a column to every row.
        columns_per_row=1.4 * (across if resolution.sharp else 1) * growth,
        entries=round(64 * fineness),
        half_rows=math.ceil(resolution.reach / resolution.row_spacing),
        row_spacing=resolution.row_spacing,
        sharp=resolution.sharp,
        tolerance=0.008 / fineness**3,
    )


@lru_cache(maxsize=16)
def choose_angles(level: int, g: float) -> Angles:
    """A sharper phase function needs more directions."""
    level += (abs(g) > 0.72) * 2 + (abs(g) > 0.82) * 2
    return build_angles(
        polar=8 * (1 + level // 2),
        inward=3 + level,
        outward=5 + 2 * level,
        groups=1 + level // 2,
    )
