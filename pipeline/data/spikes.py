"""A bright star's diffraction spikes and bleed trails."""

import numpy as np
from scipy import ndimage

from ..arrays import Floats
from .ellipses import Ellipse
from .smoothing import Smoothed

# Lengths are in units of the smoothed image's resolution.
SEARCHED = np.arange(6.0, 25.0)  # where the spikes are looked for
TRACED = np.arange(6.0, 200.0)
FLANK = 3.0  # a spike is compared with what lies this far to either side
WIDTH = 2.0  # to either side, of its mask
ANGLES = np.radians(np.arange(0, 180, 1.5))
SEEN = 1.5  # sigma; the median height of a spike where it is looked for
FADED = 0.7  # and where it ends
ALONG_DISC = np.radians(15)


def spikes(smoothed: Smoothed, star: Floats, galaxy: Ellipse) -> list[Ellipse]:
    """A thin ellipse for each narrow ridge that runs through the star, and shows on both sides."""
    sides = np.median(_ridges(smoothed, star, ANGLES, SEARCHED), axis=-1)
    heights = np.minimum(sides.mean(axis=0), 4 * sides.min(axis=0))
    found = (heights > SEEN) & (heights == ndimage.maximum_filter1d(heights, 15, mode="wrap"))
    if galaxy.radius(*star) < 1:  # the disc is such a ridge too
        found &= abs(np.sin(ANGLES - galaxy.angle)) > np.sin(ALONG_DISC)
    shapes = []
    for rough in ANGLES[found]:
        angles = rough + np.radians(np.linspace(-2, 2, 9))
        ridges = ndimage.median_filter(_ridges(smoothed, star, angles, TRACED).mean(axis=0), (1, 9))
        lengths = np.cumprod(ridges > FADED, axis=1).sum(axis=1)
        best = np.argmax(np.sum(ridges[:, : max(lengths.max(), 1)], axis=1))
        length = 1.2 * (TRACED[0] + lengths[best]) * smoothed.resolution
        shapes.append(Ellipse.at(star, length, WIDTH * smoothed.resolution, angles[best]))
    return shapes


def _ridges(smoothed: Smoothed, star: Floats, angles: Floats, radii: Floats) -> Floats:
    """In sigma above the mean of the flanks, as [side of the star, angle, radius].

    The flanks lie at the same radius, so that the star's round halo cancels.
    """
    radii = np.multiply.outer([1, -1], radii)[:, None]

    def sampled(values: Floats, turn: Floats | float) -> Floats:
        angle, reach = angles[:, None] + turn, radii * smoothed.resolution
        at = [star[1] + reach * np.sin(angle), star[0] + reach * np.cos(angle)]
        return np.asarray(ndimage.map_coordinates(values, at, order=1, cval=np.nan))

    flanks = (sampled(smoothed.rate, FLANK / radii) + sampled(smoothed.rate, -FLANK / radii)) / 2
    with np.errstate(invalid="ignore"):
        ridge = sampled(smoothed.rate, 0), sampled(smoothed.variance, 0)
        return np.nan_to_num(smoothed.significance(flanks, *ridge))
