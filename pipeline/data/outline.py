"""Smooth an image, and trace the galaxy in it."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import fft, ndimage

from ..arrays import Bools, Floats
from .observation import Observation
from .psf import core_width

CLEAR = 15.0  # smoothing stops once the galaxy's peak stands this many sigma above the sky
DETECTED = 5.0
EDGE = 2.5  # sigma; the faintest isophote that is traced
ISOPHOTE = 0.1  # the galaxy's edge, as a share of the isophote that holds half of its light


class Ellipse(NamedTuple):
    """In pixels. The eigenvalues of `matrix` are the squares of the semi-axes."""

    centre: Floats
    matrix: Floats

    @classmethod
    def of(cls, weights: Floats | Bools) -> Self:
        """The evenly filled ellipse with the same first and second moments."""
        y, x = np.nonzero(weights)
        share = weights[y, x].astype(float)
        covariance = np.cov([x, y], aweights=share, ddof=0) + np.eye(2) / 12
        return cls(np.average([x, y], axis=1, weights=share), 4 * covariance)

    @property
    def semi_axes(self) -> Floats:
        """Minor, major."""
        return np.asarray(np.sqrt(np.linalg.eigvalsh(self.matrix)))

    def padded(self, margin: float) -> Self:
        directions = np.linalg.eigh(self.matrix).eigenvectors
        return type(self)(self.centre, directions * (self.semi_axes + margin) ** 2 @ directions.T)

    def radii(self, shape: tuple[int, ...]) -> Floats:
        """Each pixel's distance from the centre, in units of the ellipse."""
        offsets = np.moveaxis(np.indices(shape)[::-1], 0, -1) - self.centre
        return np.asarray(np.sqrt(np.sum(offsets @ np.linalg.inv(self.matrix) * offsets, axis=-1)))


class Smoothed:
    """The rate under a Gaussian, from the good pixels alone, and how significant it is."""

    def __init__(self, observation: Observation, width: float) -> None:
        self.width, self.target = width, observation.centre
        self.resolution = float(np.hypot(width, core_width(observation.psf)))
        good, self.poisson = observation.good, observation.sigma is None
        exposure = _blur(observation.response * good, width)
        self.covered = exposure > 1e-3 * exposure.max()
        exposure[~self.covered] = np.inf
        self.rate = _blur(observation.data * good, width) / exposure
        variance = observation.response if observation.sigma is None else observation.sigma**2
        # A Gaussian's square is a narrower Gaussian. For counts this is the variance per unit rate.
        squares = _blur(np.where(good, variance, 0), width / 2**0.5) / (4 * np.pi * width**2)
        self.variance = np.where(self.covered, np.maximum(squares, 1e-300) / exposure**2, np.inf)
        self.sky = self._sky(observation)

    def significance(self, background: Any, at: Any = ..., rate: Floats | None = None) -> Floats:
        """How many sigma the smoothed rate, or another, stands above a background at some pixels.

        For counts, Anscombe's square root keeps a lone photon from being a source.
        """
        rate, variance = self.rate[at] if rate is None else rate, self.variance[at]
        if not self.poisson:
            return np.asarray((rate - background) / np.sqrt(variance))
        seen, expected = (np.sqrt(np.maximum(r, 0) / variance + 3 / 8) for r in (rate, background))
        return np.asarray(2 * (seen - expected))

    def _sky(self, observation: Observation) -> float:
        """The mean rate away from all sources. A median would be 0 in a shallow image."""
        blank = observation.good
        for _ in range(8):
            sky = observation.data[blank].sum() / observation.response[blank].sum()
            sources = _blur(self.significance(sky) > 3.5, self.width) > 0.05
            before, blank = blank, observation.good & ~sources
            if blank.sum() <= 0.05 * observation.good.sum() or np.array_equal(blank, before):
                break
        return float(sky)


def _blur(image: Floats | Bools, width: float) -> Floats:
    """By a Gaussian, with nothing beyond the edges."""
    if width < 6:
        return np.asarray(ndimage.gaussian_filter(image.astype(float), width, mode="constant"))
    padded = [fft.next_fast_len(side + int(6 * width), real=True) for side in image.shape]
    spectrum = ndimage.fourier_gaussian(fft.rfft2(image.astype(float), padded), width, padded[1])
    return np.asarray(fft.irfft2(spectrum, padded)[: image.shape[0], : image.shape[1]])


class Outline(NamedTuple):
    """The galaxy's pixels in a smoothed image."""

    smoothed: Smoothed
    pixels: Bools
    ellipse: Ellipse
    peak: float  # in sigma
    centred: bool  # on the target, unlike one side of a dust lane

    def clearer_than(self, other: Self) -> bool:
        return (self.centred, self.peak) > (other.centred, 1.1 * other.peak)


def outline(observation: Observation) -> Outline | None:
    """The source at the target, smoothed just enough to hold together; None if there is none."""
    best = None
    width = max(core_width(observation.psf), 1.0)
    while width < max(observation.data.shape) / 8:
        found = _trace(observation, Smoothed(observation, width))
        if found and found.peak > DETECTED and (best is None or found.clearer_than(best)):
            best = found
        elif best and best.centred:
            break
        if best and best.centred and best.peak > CLEAR:
            break
        width *= 2**0.5
    if best and (width := best.ellipse.semi_axes[0] / 6) > best.smoothed.width:
        return _trace(observation, Smoothed(observation, width)) or best  # joins arms and knots
    return best


def _trace(observation: Observation, smoothed: Smoothed) -> Outline | None:
    significance = smoothed.significance(smoothed.sky)
    excess = smoothed.rate - smoothed.sky
    y, x = np.indices(excess.shape)
    distance = np.hypot(x - observation.centre[0], y - observation.centre[1]) / smoothed.resolution
    near = (distance < 3) & (significance > EDGE)
    if not near.any():
        return None
    seed = np.argmax(np.where(near, excess * np.exp(-(distance**2) / 4), -np.inf))
    bridges = ~smoothed.covered  # a mask must not cut the galaxy in two
    pixels = _connected((significance > EDGE) | bridges, seed) & (significance > EDGE)
    levels = np.sort(excess[pixels])
    half_light = levels[np.searchsorted(np.cumsum(levels), levels.sum() / 2)]
    bright = pixels & (excess > ISOPHOTE * min(half_light, excess.flat[seed]))
    pixels = _symmetric_part(_connected(bright | bridges, seed) & bright, observation.centre)
    ellipse = Ellipse.of(pixels)
    centred = ellipse.radii(pixels.shape)[distance == distance.min()].min() < 0.5
    return Outline(smoothed, pixels, ellipse, float(significance[pixels].max()), bool(centred))


def _connected(pixels: Bools, seed: np.intp) -> Bools:
    labels = ndimage.label(pixels, np.ones((3, 3)))[0]
    return np.asarray(labels == labels.flat[seed])


def _symmetric_part(pixels: Bools, target: Floats) -> Bools:
    """What a half turn about the best centre near the target keeps: a star that touches is lost."""
    doubled = [2 * side for side in pixels.shape]
    overlap = np.rint(fft.irfft2(fft.rfft2(pixels.astype(float), doubled) ** 2, doubled))
    y, x = np.indices(doubled, sparse=True)  # twice the centre of the turn
    distance = np.hypot(x / 2 - target[0], y / 2 - target[1])
    overlap[distance > distance[overlap > 0].min() + np.sqrt(pixels.sum() / np.pi) / 2 + 1] = 0
    twice_centre = np.mean(np.nonzero(overlap >= 0.95 * overlap.max()), axis=1)
    turned = ndimage.affine_transform(
        pixels.astype(float), -np.eye(2), twice_centre, order=1, mode="grid-constant"
    )
    kept = pixels & ndimage.binary_dilation(turned > 0.3)
    return np.asarray(kept if kept.any() else pixels)
