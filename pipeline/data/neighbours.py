"""Find the other sources around a galaxy."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..arrays import Bools, Floats
from .measure import DETECTED, Ellipse, Smoothed, outline
from .observation import Observation
from .psf import core_width

NARROWEST, WIDEST = 2.5, 25.0  # a mask's radius, in units of the smoothed image's resolution
CONTRAST = 1.3  # by which a source close to the galaxy must outshine what lies around it


class Circle(NamedTuple):
    """In the cut-out's pixels."""

    x: float
    y: float
    radius: float

    def covers(self, shape: tuple[int, ...]) -> Bools:
        y, x = np.ogrid[: shape[0], : shape[1]]
        return np.asarray((x - self.x) ** 2 + (y - self.y) ** 2 < self.radius**2)


def find_neighbours(observation: Observation, d25: float | None) -> list[Circle]:
    """Peaks outside the galaxy that stand 5 sigma above the sky, and out of their surroundings.

    Within the galaxy's outline nothing is masked, since a star there cannot be told from a knot.
    """
    shape = observation.data.shape
    galaxy = _galaxy(observation, d25)
    taken = (galaxy.radii(shape) < 1) | ~observation.good
    circles = []
    for coarseness in (1, 3):  # stars, then faint extended sources
        smoothed = Smoothed(observation, coarseness * max(core_width(observation.psf), 1.0))
        for y, x in _peaks(smoothed):
            close = np.hypot(*(galaxy.centre - (x, y))) < 1.5 * galaxy.semi_axes[1]
            if not taken[y, x] and _stands_out(smoothed, x, y, CONTRAST if close else 1.0):
                circles.append(_enclose(smoothed, x, y))
                taken |= circles[-1].covers(shape)
        observation = observation.without(circles_mask(circles, shape))
    return circles


def circles_mask(circles: list[Circle], shape: tuple[int, ...]) -> Bools:
    mask = np.zeros(shape, dtype=bool)
    for circle in circles:
        mask |= circle.covers(shape)
    return mask


def _galaxy(observation: Observation, d25: float | None) -> Ellipse:
    """The measured outline, stretched to the catalogue's size if that is larger."""
    catalogue = (d25 or 0) / 2 / observation.pixel_scale
    margin = core_width(observation.psf)
    found = outline(observation)
    if found is None:
        return Ellipse(observation.centre, max(catalogue, 5 * margin) ** 2 * np.eye(2))
    ellipse = found.ellipse
    stretch = max(catalogue / ellipse.semi_axes[1], 1.0)
    return Ellipse(ellipse.centre, ellipse.matrix * stretch**2).padded(margin)


def _peaks(smoothed: Smoothed) -> list[tuple[int, int]]:
    """Local maxima well above the sky, brightest first."""
    highest = smoothed.rate == ndimage.maximum_filter(smoothed.rate, 3)
    rows, columns = np.nonzero(highest & (smoothed.significance(smoothed.sky) > DETECTED))
    order = np.argsort(-smoothed.rate[rows, columns])
    return list(zip(rows[order].tolist(), columns[order].tolist(), strict=True))


def _stands_out(smoothed: Smoothed, x: int, y: int, contrast: float) -> bool:
    """Above the highest ridge through it: a disc's tip, or a dust lane's far side, is no source."""
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    reach = NARROWEST * smoothed.resolution
    points = [y + reach * np.sin(angles), x + reach * np.cos(angles)]
    ring = ndimage.map_coordinates(smoothed.rate, points, order=1, cval=smoothed.sky)
    ridge = max(ring.reshape(2, -1).min(axis=0).max() - smoothed.sky, 0)
    return bool(smoothed.significance(smoothed.sky + contrast * ridge, (y, x)) > DETECTED)


def _enclose(smoothed: Smoothed, x: int, y: int) -> Circle:
    """The circle at which a peak's light levels off."""
    rings = np.maximum(_ring_medians(smoothed, x, y), smoothed.sky)
    radii = np.arange(np.ceil(NARROWEST * smoothed.resolution), WIDEST * smoothed.resolution)
    inner, outer = (np.interp(scale * radii, np.arange(rings.size), rings) for scale in (1, 1.5))
    level = smoothed.significance(outer, (y, x), inner) < 1
    return Circle(x, y, float(radii[np.argmax(level) if level.any() else -1]) + 0.5)


def _ring_medians(smoothed: Smoothed, x: int, y: int) -> Floats:
    reach = int(1.5 * WIDEST * smoothed.resolution)
    rows, columns = (np.arange(side) for side in smoothed.rate.shape)
    box = np.s_[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
    ring = np.rint(np.hypot(columns[box[1]] - x, rows[box[0], None] - y)).astype(int)
    usable = smoothed.covered[box] & (ring <= reach)
    present = np.unique(ring[usable])
    medians = ndimage.median(smoothed.rate[box][usable], ring[usable], present)
    return np.asarray(np.interp(np.arange(present[-1] + 1), present, medians))
