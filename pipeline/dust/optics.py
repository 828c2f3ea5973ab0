"""How dust dims and scatters light of each wavelength."""

from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from ..arrays import Floats
from ..errors import InputError

DustMix = Literal["MW", "LMC", "SMC"]
MIXES: tuple[DustMix, ...] = get_args(DustMix)

V_BAND = 5470.0  # Angstrom
SHORTEST, LONGEST = 1000.0, 50_000.0
PASSBAND = 0.085  # the sigma in ln wavelength of a broad filter, over which the tables are averaged

# Wavelength, extinction over V's, albedo and g. The Milky Way's curves are bent to pass through
# these. Extinction is from Wyder et al. (2007) and Cardelli, Clayton & Mathis (1989); the
# ultraviolet albedos lie between Draine's tables of 2003 and 2009, and the rest follow the latter.
_MILKY_WAY = np.array(
    [
        (1538.6, 2.64, 0.40, 0.66),
        (2315.7, 2.63, 0.50, 0.545),
        (3551.0, 1.57, 0.640, 0.569),
        (4686.0, 1.215, 0.672, 0.560),
        (V_BAND, 1.0, 0.677, 0.538),
        (6166.0, 0.875, 0.676, 0.513),
    ]
)


class Optics(NamedTuple):
    extinction: float  # optical depth over that in V
    albedo: float
    g: float


@cache
def _table(mix: DustMix) -> tuple[Floats, Floats]:
    """ln wavelength in Angstrom, and [extinction in cm2/g, albedo or g, wavelength]."""
    table, first = np.loadtxt(Path(__file__).with_suffix(".txt")).T, 1 + 3 * MIXES.index(mix)
    return np.log(1e4 * table[0]), table[first : first + 3]


def opacity(mix: DustMix) -> float:
    """Extinction in V, in cm2 per gram of dust."""
    grid, curves = _table(mix)
    return float(np.interp(np.log(V_BAND), grid, curves[0]))


def _averaged(mix: DustMix, wavelength: float) -> Floats:
    grid, curves = _table(mix)
    nodes, weights = np.polynomial.hermite_e.hermegauss(15)
    sampled = [np.interp(np.log(wavelength) + PASSBAND * nodes, grid, curve) for curve in curves]
    return np.asarray(sampled @ weights / weights.sum())


def optics(mix: DustMix, wavelength: float) -> Optics:
    """Through a broad filter at this rest-frame wavelength, in Angstrom."""
    if not SHORTEST <= wavelength <= LONGEST:
        raise InputError(
            f"data.wavelength: {wavelength:g} Angstrom in the galaxy's frame is outside the dust "
            f"models' range, {SHORTEST:g} to {LONGEST:g}; give dust.albedo and dust.g"
        )
    per_v = [1 / _averaged(mix, V_BAND)[0], 1, 1]
    found = _averaged(mix, wavelength) * per_v
    if mix == "MW":
        bends = np.array([row[1:] / (_averaged(mix, row[0]) * per_v) for row in _MILKY_WAY])
        at = np.log([*_MILKY_WAY[:, 0], 9000])
        found *= [np.interp(np.log(wavelength), at, [*bend, 1]) for bend in bends.T]
    return Optics(*found.round(6).tolist())
