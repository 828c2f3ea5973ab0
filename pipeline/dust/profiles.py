"""Strips across and along the disc, and the mean surface brightness in their bins."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from ..arrays import Floats
from ..data.observation import Observation
from .predictive import Labels

MOST_BINS = 60
LEAST_FILLING = 0.2  # a bin that masks or the image's edge leave emptier is not drawn
SPEED_OF_LIGHT = 2.99792458e18  # Angstrom/s
AB_ZERO = -48.6  # the magnitude of 1 erg/s/cm2/Hz


class GalaxyAxes(NamedTuple):
    """Places along the best fit's axes, in arcsec."""

    major: Floats  # towards pa
    minor: Floats  # towards pa - 90 degrees
    length: float  # 90% of the galaxy's light is this close to the minor axis
    height: float  # and this close to the major axis
    pixel: float

    @classmethod
    def holding(cls, major: Floats, minor: Floats, light: Floats, pixel: float) -> Self:
        weights = np.maximum(light, 1e-300)
        length, height = (
            max(float(np.quantile(abs(x), 0.9, weights=weights, method="inverted_cdf")), 2 * pixel)
            for x in (major, minor)
        )
        return cls(major, minor, length, height, pixel)

    def _strips(self) -> list[tuple[Floats, float, Floats, float, float]]:
        top = min(4 * self.height, float(abs(self.minor).max()))
        return [
            (self.minor, top, self.major, self.length, self.pixel),
            (self.major, 1.8 * self.length, self.minor, self.height, self.pixel),
        ]

    def strips(self) -> list["Strip"]:
        """The vertical one and the radial one, if these places are pixels."""
        return [_strip(*each) for each in self._strips()]

    def groupings(self) -> dict[str, Labels]:
        """Groups on the galaxy, where a misfit is not diluted by empty sky."""
        side = 4  # patches on each side of the centre
        column = np.round(self.major / max(self.length / 3, self.pixel)).astype(int)
        row = np.round(self.minor / max(self.height / 2, self.pixel)).astype(int)
        inside = (abs(column) <= side) & (abs(row) <= side)
        patches = np.where(inside, (row + side) * (2 * side + 1) + column + side, -1)
        vertical, radial = (_labels(*each) for each in self._strips())
        return {
            "patches on the galaxy": patches,
            "vertical profile": vertical,
            "radial profile": radial,
        }


class Strip(NamedTuple):
    """Bins along one axis, of the pixels within `half_width` arcsec of it."""

    offsets: Floats  # of each bin, arcsec
    half_width: float
    shares: csr_array  # [bin, pixel]; whole pixels would make a tilted strip's profile jagged


class Profile(NamedTuple):
    """Means over each bin of a strip, as rates per arcsec^2."""

    strip: Strip
    data: Floats
    error: Floats  # from the noise
    scatter: Floats  # that the structure field allows
    best: dict[str, Floats]  # the components
    components: dict[str, Floats]  # [draw, bin]


def magnitudes(observation: Observation, rate: Floats | float) -> Floats:
    """AB, outside the Milky Way's dust. They are NaN where the rate is not positive."""
    density = observation.unit_flux * observation.wavelength / SPEED_OF_LIGHT
    return np.asarray(AB_ZERO - 2.5 * np.log10(np.where(rate > 0, rate * density, np.nan)))


def _step(reach: float, pixel: float) -> tuple[float, int]:
    step = max(pixel, 2 * reach / MOST_BINS)
    return step, math.floor(reach / step + 1e-9)


def _labels(along: Floats, reach: float, across: Floats, half_width: float, pixel: float) -> Labels:
    step, last = _step(reach, pixel)
    bins = np.round(along / step).astype(int)
    return np.where((abs(bins) <= last) & (abs(across) <= half_width), bins + last, -1)


def _strip(along: Floats, reach: float, across: Floats, half_width: float, pixel: float) -> Strip:
    step, last = _step(reach, pixel)
    offsets = np.linspace(-last * step, last * step, 2 * last + 1)
    near = np.flatnonzero((abs(along) < reach + step) & (abs(across) < half_width + pixel / 2))

    def overlap(distance: Floats, half_size: float) -> Floats:
        return np.clip(0.5 + (half_size - abs(distance)) / pixel, 0, 1)

    inside, places = overlap(across[near], half_width), along[near]
    rows = [csr_array((inside * overlap(places - at, step / 2))[None]) for at in offsets]
    shares = vstack(rows) @ eye_array(len(along), format="csr")[near]
    area = shares.sum(1)
    filled = np.flatnonzero(area > LEAST_FILLING * area.max())
    return Strip(offsets[filled], half_width, shares[filled])
