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
    bulge_rings: rules.Rule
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
    """Lines and columns keep up with the blur; the smooth radiation field needs far less."""
    fineness = STEP**resolution.level
    radius = resolution.radius / resolution.fwhm
    along = resolution.row_spacing / resolution.fwhm
    across = resolution.row_spacing / (resolution.fwhm_across or resolution.fwhm)
    rows = min(resolution.radius, resolution.reach) / resolution.row_spacing / fineness
    detail = min(max(radius / 11, 1), 400) ** 0.3

    def count(least: float, wanted: float = 0) -> int:
        return round(max(least * detail, wanted) * fineness)

    def heights(least: int) -> rules.Heights:
        layers = rules.WIDEST * math.ceil(count(least) / rules.WIDEST - 0.25)
        return rules.Heights(layers, count(4, min(rows / 10, 2000)), TAIL + resolution.level)

    return Nodes(
        inner_rings=rules.edges(count(max(15, min(2 * radius, 20))), crowding=0.55),
        outer_rings=rules.edges(count(5)),
        layers=rules.edges(count(18)),
        bulge_rings=rules.edges(count(64)),
        star_heights=heights(16),
        bulge_heights=heights(32),
        dust_heights=heights(16),
        slice_step=0.3 / (fineness * detail),
        column_step=0.3 / (fineness * detail),
        lines_along=2.8 * along * fineness,  # with fewer, they beat against the pixels
        lines_across=2.8 * across * fineness,
        # If no blur is to come in y, there must be a column to every row.
        columns_per_row=1.4 * (across if resolution.sharp else 1) * fineness,
        entries=count(64),
        half_rows=math.ceil(resolution.reach / resolution.row_spacing),
        row_spacing=resolution.row_spacing,
        sharp=resolution.sharp,
        tolerance=0.008 / (fineness * detail) ** 3,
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
