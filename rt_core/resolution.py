"""How many cells, directions and nodes the fast engine needs for a given picture."""

import math
from dataclasses import dataclass
from functools import lru_cache

from . import rules
from .angles import Angles, build_angles

STEP = 1.4  # each level multiplies the counts by this
MOST_NODES = 8192  # along any one axis


@dataclass(frozen=True, kw_only=True)
class Resolution:
    """What a picture has to show. Lengths are in the galaxy's unit.

    All galaxies traced at one Resolution get the same numbers of nodes, so the picture changes
    smoothly from one to the next.
    """

    fwhm: float  # of the blur that the picture will get
    radius: float  # out to which stars shine
    margin: float  # the width of the dust beyond them
    cosine: float  # of the most face-on inclination
    reach: float  # light is wanted this far from the major axis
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
    stars: rules.EmitterRules
    bulges: rules.EmitterRules
    dust: rules.EmitterRules
    half_rows: int
    row_spacing: float
    sharp: bool
    tolerance: float  # of the sum over orders of scattering


def choose_nodes(resolution: Resolution) -> Nodes:
    """Slices and columns keep up with the blur; the smooth radiation field needs far less."""
    fineness = STEP**resolution.level
    radius, margin = resolution.radius / resolution.fwhm, resolution.margin / resolution.fwhm
    flank = math.sqrt(margin * (margin + 2 * radius))
    tilt = resolution.cosine
    if not resolution.sharp:  # no blur is to come in y, so there must be a column to every row
        tilt *= resolution.fwhm / resolution.row_spacing
    rows = min(resolution.radius, resolution.reach) / resolution.row_spacing / fineness
    detail = max(radius / 11, 1) ** 0.3

    def count(least: float, wanted: float = 0) -> int:
        return min(round(max(least * detail, wanted) * fineness), MOST_NODES)

    def emitter(extra: int) -> rules.EmitterRules:
        layers = rules.WIDEST * math.ceil(count(16 + extra) / rules.WIDEST - 0.25)
        return rules.EmitterRules(
            inner_slices=rules.inner_slices(count(16, 3 + 1.85 * radius) + extra),
            outer_slices=rules.outer_slices(count(5, 2.5 + 1.5 * margin)),
            chord=rules.chord(count(32, 11 + 2.8 * radius * tilt) + 2 * extra),
            near_flank=rules.gauss(count(5, 0.6 * flank * tilt)),
            far_flank=rules.gauss(count(3, 0.4 * flank * tilt)),
            heights=rules.Heights(layers, parts=count(4, rows / 10)),
            entries=count(64),
        )

    discs = emitter(0)
    return Nodes(
        inner_rings=rules.edges(count(max(15, min(2 * radius, 20))), crowding=0.55),
        outer_rings=rules.edges(count(5)),
        layers=rules.edges(count(18)),
        bulge_rings=rules.edges(count(64)),
        stars=discs,
        bulges=emitter(16),
        dust=discs,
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
        g=g,
    )
