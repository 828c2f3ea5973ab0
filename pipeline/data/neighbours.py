"""Find the other sources around a galaxy."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..arrays import Bools, Floats
from .observation import Observation
from .outline import DETECTED, Ellipse, Smoothed, outline
from .psf import core_width

NARROWEST, WIDEST = 2.5, 25.0  # a mask's radius, in units of the smoothed image's resolution
NUCLEUS = 4.0  # the radius, in the same unit, within which a peak is the galaxy's own
LEVEL = 0.7  # sigma; a mask ends where its source's light falls off by less than this
# By how much a peak must outshine what lies around it:
POINT_LIKE = 3.0
CLOSE_CONTRAST = 1.3  # to be a source of its own, close to the galaxy


class Circle(NamedTuple):
    """In the cut-out's pixels."""

    x: float
    y: float
    radius: float

    def covers(self, shape: tuple[int, ...]) -> Bools:
        y, x = np.ogrid[: shape[0], : shape[1]]
        return np.asarray((x - self.x) ** 2 + (y - self.y) ** 2 < self.radius**2)


def find_neighbours(observation: Observation, d25: float | None) -> list[Circle]:
    """Peaks that stand 5 sigma above the sky, and out of their surroundings.

    Within the galaxy a star cannot be told from a knot, so there only one that outshines all the
    rest of it is masked.
    """
    shape, width = observation.data.shape, max(core_width(observation.psf), 1.0)
    sharp = Smoothed(observation, width)
    # Point sources go first, since a bright one would swallow a faint galaxy's outline.
    nucleus = _around(observation.centre, NUCLEUS * sharp.resolution, shape)
    points = _sources(sharp, nucleus | ~observation.good, np.full(shape, POINT_LIKE))
    cleared = observation.without(circles_mask(points, shape))
    galaxy = _galaxy(cleared, d25)
    inside = galaxy.radii(shape) < 1
    brightest = np.max(sharp.rate[inside & cleared.good], initial=sharp.sky) - sharp.sky
    nucleus |= _around(galaxy.centre, NUCLEUS * sharp.resolution, shape)
    outshining = (sharp.rate - sharp.sky > POINT_LIKE * brightest) & ~nucleus

    close = _around(galaxy.centre, 1.5 * galaxy.semi_axes[1], shape)
    contrast = np.select([inside, close], [POINT_LIKE, CLOSE_CONTRAST], 1.0)
    circles = _sources(sharp, (inside & ~outshining) | ~observation.good, contrast)
    cleared = observation.without(circles_mask(circles, shape))
    return circles + _sources(Smoothed(cleared, 3 * width), inside | ~cleared.good, contrast)


def _around(centre: Floats, radius: float, shape: tuple[int, ...]) -> Bools:
    return Circle(centre[0], centre[1], radius).covers(shape)


def _sources(smoothed: Smoothed, spared: Bools, contrast: Floats) -> list[Circle]:
    circles = []
    for y, x in _peaks(smoothed):
        if not spared[y, x] and _stands_out(smoothed, x, y, contrast[y, x]):
            circles.append(circle := _enclose(smoothed, x, y))
            well_within = circle._replace(radius=circle.radius - NARROWEST * smoothed.resolution)
            spared = spared | well_within.covers(spared.shape)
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
    """The circle at which a peak's light levels off, but stopping well short of the target."""
    rings = np.maximum(_ring_medians(smoothed, x, y), smoothed.sky)
    least = np.ceil(NARROWEST * smoothed.resolution)
    most = min(WIDEST * smoothed.resolution, 0.6 * np.hypot(*(smoothed.target - (x, y))))
    radii = np.arange(least, max(most, least + 1))
    inner, outer = (np.interp(scale * radii, np.arange(rings.size), rings) for scale in (1, 1.5))
    level = smoothed.significance(outer, (y, x), inner) < LEVEL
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
