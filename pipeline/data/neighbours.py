"""Find the other sources around a galaxy, and the stars in front of it."""

from typing import NamedTuple

import numpy as np
import sep
from scipy import ndimage

from ..arrays import Bools, Floats
from ..config.image import ImageTarget
from .ellipses import Ellipse, covered_by
from .observation import Observation
from .outline import DETECTED, outline
from .smoothing import Binned, Smoothed, sky_plane
from .spikes import spikes

NARROWEST, WIDEST = 2.5, 80.0  # a mask's radius, in units of the smoothed image's resolution
NUCLEUS = 4.0  # the radius, in the same unit, within which a peak is the galaxy's own
LEVEL = 0.7  # sigma; a mask ends where its source's light falls off by less than this
TOLERATED = 0.03  # or by less than this share of the galaxy's light there
FAINT_WING = 0.07  # the least wing of a star, as a share of its peak at a radius of 1
ULTRAVIOLET = 3000.0  # Angstrom; below it stars are rare, and a disc is made of knots
# By how much a peak must outshine what lies around it:
POINT_LIKE = 3.0
CLOSE = 1.3  # to be a source of its own, close to the galaxy
# The share of the light at its place that makes a point source a star in front of a disc:
ON_DISC, IN_PLANE = 0.15, 0.3  # in the mid-plane lie the disc's own knots
SPIKED = 200.0  # sigma; fainter stars are not searched for spikes
RUNGS = 4  # rings to each factor of 1.5 in radius
ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)


class Peaks(NamedTuple):
    """Local maxima well above the sky."""

    smoothed: Smoothed
    bins: tuple[np.ndarray, np.ndarray]  # rows and columns

    @classmethod
    def of(cls, smoothed: Smoothed, spared: Bools | None = None) -> "Peaks":
        highest = smoothed.rate == ndimage.maximum_filter(smoothed.rate, 3)
        y, x = np.nonzero(highest if spared is None else highest & ~spared)
        found = cls(smoothed, (y, x))
        return found.where(found.above(smoothed.sky[y, x]))

    def where(self, chosen: np.ndarray) -> "Peaks":
        return Peaks(self.smoothed, (self.bins[0][chosen], self.bins[1][chosen]))

    def joined(self, other: "Peaks") -> "Peaks":
        y, x = np.hstack([self.bins, other.bins])
        return Peaks(self.smoothed, (y, x))

    def distance(self, pixel: Floats) -> Floats:
        return np.asarray(np.hypot(*self.pixels - pixel[:, None]))

    @property
    def pixels(self) -> Floats:
        """As [x or y, peak]."""
        image = self.smoothed.image
        return np.asarray(image.first[:, None] + image.step * np.array(self.bins[::-1]))

    @property
    def excess(self) -> Floats:
        return np.asarray(self.smoothed.rate[self.bins] - self.smoothed.sky[self.bins])

    def above(self, background: Floats, sigmas: float = DETECTED) -> Bools:
        rate, variance = self.smoothed.rate[self.bins], self.smoothed.variance[self.bins]
        return np.asarray(self.smoothed.significance(background, rate, variance) > sigmas)

    def rings(self, values: Floats, radii: Floats) -> Floats:
        """As [peak, radius, angle]; NaN where there are no data. Radii are in resolutions."""
        reach = self.smoothed.resolution * radii[:, None]
        y, x = self.bins[0][:, None, None], self.bins[1][:, None, None]
        at = np.array([y + reach * np.sin(ANGLES), x + reach * np.cos(ANGLES)])
        known = ndimage.map_coordinates(self.smoothed.covered, at, order=0)
        return np.where(known, ndimage.map_coordinates(values, at, order=1), np.nan)

    def ridge(self, radius: float) -> Floats:
        """The height above the sky of the highest ridge through each, this far to both sides."""
        ring = self.rings(self.smoothed.rate, np.array([radius]))[:, 0]
        heights = np.fmin(*np.split(ring, 2, axis=1)) - self.smoothed.sky[self.bins][:, None]
        return np.asarray(np.fmax.reduce(heights, axis=1, initial=0))

    def stand_out(self, contrast: Floats | float, radius: float = NARROWEST) -> Bools:
        """A disc's tip, or a dust lane's far side, lies on a ridge, and is no source."""
        return self.above(self.smoothed.sky[self.bins] + contrast * self.ridge(radius))


def find_neighbours(observation: Observation, target: ImageTarget | None = None) -> list[Ellipse]:
    """Shapes that cover each source which stands 5 sigma above the sky and its surroundings.

    Within the galaxy only point sources count. In the ultraviolet those are mostly its own knots,
    so there only one that outshines all the rest of it is masked.
    """
    shape, image = observation.data.shape, Binned.of(observation, step=1)
    sharp = Smoothed(image, max(image.blur, 1.0), sky_plane(observation))
    masked, nucleus = image.present & ~observation.good, NUCLEUS * sharp.resolution
    peaks = Peaks.of(sharp, masked)
    peaks = peaks.where(peaks.distance(observation.centre) > nucleus)
    old_stars = observation.wavelength > ULTRAVIOLET
    point_like = peaks.stand_out(POINT_LIKE)
    if old_stars:
        saturated = peaks.above(sharp.sky[peaks.bins], SPIKED / 4)
        point_like |= saturated & peaks.stand_out(POINT_LIKE**2, 2 * NARROWEST)

    def without(stars: Bools) -> Observation:
        return observation.without(covered_by(_circles(peaks.where(stars)), shape))

    # Point sources go first, since a bright one would swallow a faint galaxy's outline.
    cleared, star = without(point_like), point_like
    galaxy, outskirts = _galaxy(cleared, target, image.blur)
    if not old_stars:
        body = covered_by([galaxy], shape) & cleared.good
        brightest = np.max((sharp.rate - sharp.sky)[body], initial=0)
        star = point_like & (peaks.excess > POINT_LIKE * brightest)
        in_line = _stretched(galaxy, 3, 1).radius(*peaks.pixels) < 1
        if (knots := point_like & in_line & ~star).any():
            galaxy, outskirts = _galaxy(without(point_like & ~knots), target, image.blur)
    outskirts = _stretched(outskirts, 1.4, 1)  # a disc's faint ends may break up
    inside = galaxy.radius(*peaks.pixels) < 1
    star = star & (peaks.distance(galaxy.centre) > nucleus)
    sources = peaks.where(np.where(inside, star, point_like | _apart(peaks, galaxy)))
    if old_stars:
        sources = sources.joined(_in_front(sharp, masked, galaxy, outskirts))

    shapes = _circles(sources, outskirts)
    bright = sources.above(sharp.sky[sources.bins], SPIKED) & sources.stand_out(CLOSE)
    centres = {tuple(each.centre) for each in shapes}
    for centre in sorted(centres.intersection(map(tuple, sources.where(bright).pixels.T))):
        shapes += spikes(sharp, np.array(centre), galaxy)
    shapes += _elongated(sharp, outskirts.padded(nucleus))
    cleared = observation.without(covered_by(shapes, shape))
    return shapes + _diffuse(cleared, sharp, galaxy, outskirts)


def _in_front(sharp: Smoothed, masked: Bools, galaxy: Ellipse, outskirts: Ellipse) -> Peaks:
    """Stars on the galaxy, by the curvature of their light: on its slopes they make no peak."""
    heights = sharp.sharpness()
    found = (heights == ndimage.maximum_filter(heights, 5)) & ~ndimage.maximum_filter(masked, 5)
    found &= heights > 1.5 * DETECTED * np.sqrt(
        sharp.variance * (sharp.sky if sharp.poisson else 1)
    )
    y, x = np.nonzero(found & sharp.image.present & covered_by([outskirts], found.shape))
    peaks = Peaks(sharp, (y, x))
    plane = _stretched(galaxy, 2, 0.4).radius(x, y) < 1
    nucleus = NARROWEST * sharp.resolution
    apart = np.minimum(peaks.distance(galaxy.centre), peaks.distance(sharp.image.target)) > nucleus
    return peaks.where(apart & (heights[y, x] > np.where(plane, IN_PLANE, ON_DISC) * peaks.excess))


def _diffuse(
    cleared: Observation, sharp: Smoothed, galaxy: Ellipse, outskirts: Ellipse
) -> list[Ellipse]:
    """Faint and extended sources, which show once the rest is gone."""
    if not cleared.good.any():
        return []
    image = Binned.of(cleared, step=int(2 * sharp.width))
    peaks = Peaks.of(
        Smoothed(image, 3 * sharp.width / image.step, sharp.plane), image.exposure == 0
    )
    outside = _stretched(galaxy, 2, 1).radius(*peaks.pixels) >= 1
    return _circles(peaks.where(outside & _apart(peaks, galaxy)), outskirts)


def _galaxy(
    observation: Observation, target: ImageTarget | None, blur: float
) -> tuple[Ellipse, Ellipse]:
    """The measured edge and outskirts, with the catalogue's shape, and its size if larger."""
    found = outline(observation)
    edge = found.edge if found else Ellipse.at(observation.centre, 4 * blur)
    (minor, major), angle = edge.semi_axes, edge.angle
    if target is not None:
        stretch = max((target.d25 or 0) / 2 / observation.pixel_scale / major, 1.0)
        minor, major = stretch * minor, stretch * major
        if target.pa is not None:
            pa = np.radians(target.pa)
            x, y = observation.sky_to_pixels @ [np.sin(pa), np.cos(pa)]
            angle = np.arctan2(y, x)
        if target.axis_ratio and (found or target.pa is not None):
            minor = np.hypot(target.axis_ratio * major, 2 * blur)
    galaxy = Ellipse.at(edge.centre, major, minor, angle).padded(blur)
    wider = found and found.outskirts.semi_axes.prod() > galaxy.semi_axes.prod()
    return galaxy, found.outskirts if found and wider else galaxy


def _stretched(ellipse: Ellipse, along: float, across: float) -> Ellipse:
    minor, major = ellipse.semi_axes
    return Ellipse.at(ellipse.centre, along * major, across * minor, ellipse.angle)


def _apart(peaks: Peaks, galaxy: Ellipse) -> Bools:
    close = peaks.distance(galaxy.centre) < 1.5 * galaxy.semi_axes[1]
    return peaks.stand_out(np.where(close, CLOSE, 1.0))


def _circles(peaks: Peaks, galaxy: Ellipse | None = None) -> list[Ellipse]:
    """One for each peak that does not lie well within a brighter one's."""
    image, resolution = peaks.smoothed.image, peaks.smoothed.resolution
    peaks = peaks.where(np.argsort(-peaks.excess, kind="stable"))
    taken = np.zeros(image.data.shape, bool)
    circles = []
    for y, x, radius in zip(*peaks.bins, _radii(peaks, galaxy), strict=True):
        if not taken[y, x]:
            centre = np.array([x, y])
            circles.append(image.in_pixels(Ellipse.at(centre, np.ceil(radius) + 0.5)))
            Ellipse.at(centre, max(radius - NARROWEST * resolution, 1.5)).paint(taken)
    return circles


def _radii(peaks: Peaks, galaxy: Ellipse | None) -> Floats:
    """In bins: where each peak's light levels off, but stopping well short of the target."""
    smoothed = peaks.smoothed
    rungs = int(RUNGS * np.log(WIDEST / NARROWEST) / np.log(1.5))
    ladder = NARROWEST * 1.5 ** (np.arange(rungs) / RUNGS)
    radii = np.full(peaks.excess.size, ladder[-1])
    # A galaxy's own light never levels off, so on it a source is taken to fall like a star, or
    # like r^-3 if the PSF has no wings. A broad one may fall as slowly as r^-1.5.
    falls = np.maximum(smoothed.star(ladder) - smoothed.star(1.5 * ladder), FAINT_WING / ladder**3)
    first = _median(peaks.rings(smoothed.rate, ladder[:1]))[:, 0] - smoothed.sky[peaks.bins]
    disc = peaks.ridge(2 * NARROWEST)
    height = np.maximum(peaks.excess - disc, 0)
    broad = height * (first - disc > height / 4)
    distance = np.zeros(radii.size) if galaxy is None else galaxy.radius(*peaks.pixels)
    on_galaxy = distance < np.where(first < peaks.excess / POINT_LIKE, 2, 1)
    growing = np.arange(radii.size)
    for radius, fall in zip(ladder, falls, strict=True):
        left = peaks.where(growing)
        sky, pair = smoothed.sky[left.bins], radius * np.array([1, 1.5])
        inner, outer = np.fmax(_median(left.rings(smoothed.rate, pair)).T, sky)
        most = broad[growing] * (ladder[0] / radius) ** 1.5
        own = np.maximum(fall * height[growing], np.minimum(inner - outer, most))
        inner = np.where(on_galaxy[growing], outer + own, inner)
        variance = _median(left.rings(smoothed.variance, pair[:1]))[:, 0]
        variance = np.fmin(variance, smoothed.variance[left.bins])
        level = smoothed.significance(outer, inner, variance) < LEVEL
        level |= on_galaxy[growing] & (
            inner - outer < TOLERATED * np.fmax(outer - sky, disc[growing])
        )
        radii[growing[level]], growing = radius, growing[~level]
        if not growing.size:
            break
    to_target = np.hypot(*np.array(peaks.bins[::-1]) - smoothed.image.target[:, None])
    least = NARROWEST * smoothed.resolution
    return np.asarray(np.maximum(np.minimum(radii * smoothed.resolution, 0.6 * to_target), least))


def _median(rings: Floats) -> Floats:
    """Over the last axis, of the values that are not NaN; NaN if there are none."""
    middle = np.sum(~np.isnan(rings), axis=-1, keepdims=True) // 2
    return np.take_along_axis(np.sort(rings, axis=-1), middle, axis=-1)[..., 0]


def _elongated(sharp: Smoothed, galaxy: Ellipse) -> list[Ellipse]:
    """Companions and trails, which no circle suits, from Source Extractor's segments."""
    significance = sharp.significance(sharp.sky).astype(np.float32)
    sep.set_extract_pixstack(significance.size + 1000)
    found, segments = sep.extract(
        significance,
        3.0,
        minarea=int(10 * np.pi * sharp.resolution**2),
        filter_kernel=None,
        deblend_nthresh=1,
        deblend_cont=1.0,
        clean=False,
        segmentation_map=True,
    )
    chosen = (found["a"] > 1.5 * found["b"]) & (found["peak"] > 2 * DETECTED)
    chosen &= ~np.isin(np.arange(len(found)) + 1, segments[covered_by([galaxy], segments.shape)])
    shapes = []
    for label in np.flatnonzero(chosen):
        x, y = (slice(found[f"{axis}min"][label], found[f"{axis}max"][label] + 1) for axis in "xy")
        area = Ellipse.of(segments[y, x] == label + 1).scaled(1.2)
        shape = Ellipse(area.centre + np.array([x.start, y.start]), area.matrix)
        filled = found["npix"][label] > 0.5 * np.pi * shape.semi_axes.prod()  # no chain of stars
        if filled and shape.radius(*galaxy.centre) > 1.5:
            shapes.append(shape)
    return shapes
