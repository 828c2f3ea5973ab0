"""An image binned and smoothed, its sky plane, and how far it stands above that."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import fft, ndimage

from ..arrays import Bools, Floats
from .ellipses import Ellipse
from .observation import Observation
from .psf import core_width

BINS = 256**2  # the most that it takes to see a galaxy's shape, or the sky's
SOURCE = 3.5  # sigma; what stands higher is not sky
TILTED = 9.2  # the chi-square of two slopes that noise exceeds once in 100 times
MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class Binned:
    """The good pixels of a window, summed in squares. Rates are still per pixel."""

    data: Floats
    exposure: Floats  # 0 where no pixel is good
    variance: Floats | None  # None for photon counts
    present: Bools  # whether a bin has data, masked or not
    step: int  # pixels to a bin's side
    first: Floats  # the pixel at the first bin's centre
    target: Floats  # in bins
    psf: Floats  # on the pixels

    @classmethod
    def of(cls, observation: Observation, half_side: float = np.inf, step: int = 0) -> Self:
        """The window about the target. With no `step`, it is cut into at most BINS bins."""
        sides = observation.data.shape[::-1]
        low = np.clip(np.ceil(observation.centre - half_side), 0, sides).astype(int)
        high = np.clip(observation.centre + half_side + 1, 0, sides).astype(int)
        window = np.s_[low[1] : high[1], low[0] : high[0]]
        good, sigma = observation.good[window], observation.sigma
        step = step or _step(good.size)
        first = low + (step - 1) / 2
        return cls(
            box_sums(observation.data[window] * good, step),
            box_sums(observation.response[window] * good, step),
            None if sigma is None else box_sums(np.where(good, sigma[window], 0) ** 2, step),
            box_sums(observation.response[window], step) > 0,
            step,
            first,
            (observation.centre - first) / step,
            observation.psf,
        )

    @classmethod
    def of_pixels(cls, pixels: Floats, sigma: float) -> Self:
        """A bare image, NaN where it has no data, with its first pixel for a target."""
        step, good = _step(pixels.size), np.isfinite(pixels)
        counts, first = box_sums(good.astype(float), step), np.full(2, (step - 1) / 2)
        data = box_sums(np.where(good, pixels, 0), step)
        return cls(
            data, counts, counts * sigma**2, counts > 0, step, first, -first / step, np.ones((1, 1))
        )

    @cached_property
    def blur(self) -> float:
        """The sigma of the PSF's core, in bins."""
        return core_width(self.psf) / self.step

    @property
    def offsets(self) -> tuple[Floats, Floats]:
        """Of the bins from the target, in pixels: x as a row and y as a column."""
        rows, columns = self.data.shape
        x, y = np.arange(columns) - self.target[0], np.arange(rows) - self.target[1]
        return self.step * x, self.step * y[:, None]

    def in_pixels(self, ellipse: Ellipse) -> Ellipse:
        return Ellipse(self.first + self.step * ellipse.centre, ellipse.matrix * self.step**2)


def _step(pixels: int) -> int:
    return max(int(np.ceil(np.sqrt(pixels / BINS))), 1)


def box_sums(values: Floats, side: int) -> Floats:
    """The last row and column of boxes may be smaller."""
    for axis in (1, 0) if side > 1 else ():
        values = np.add.reduceat(values, np.arange(0, values.shape[axis], side), axis)
    return values


class SkyPlane(NamedTuple):
    level: float  # the rate at the target
    slope_x: float  # per pixel
    slope_y: float
    error: float  # of the level, from the noise alone

    @classmethod
    def fit(cls, image: Binned, blank: Bools) -> Self:
        """Least squares, so a mean: a median would be 0 in a shallow image.

        The plane is level unless its tilt is significant.
        """
        x, y = (offset[blank] for offset in np.broadcast_arrays(*image.offsets))
        data, exposure = image.data[blank], image.exposure[blank]
        if image.variance is None:
            variance = exposure * (data.sum() + 1) / exposure.sum()
        else:
            variance = image.variance[blank]
        design = np.array([np.ones(x.size), x, y])
        solver = np.linalg.pinv(design * exposure @ design.T, hermitian=True) @ design
        plane, covariance = solver @ data, solver * variance @ solver.T
        if plane[1:] @ np.linalg.pinv(covariance[1:, 1:]) @ plane[1:] > TILTED:
            return cls._make([*plane.tolist(), float(np.sqrt(covariance[0, 0]))])
        level, error = np.array([data.sum(), np.sqrt(variance.sum())]) / exposure.sum()
        return cls(float(level), 0.0, 0.0, float(error))

    def on(self, image: Binned) -> Floats:
        x, y = image.offsets
        rate = self.level + self.slope_x * x + self.slope_y * y
        return np.maximum(rate, 0) if image.variance is None else rate


class Smoothed:
    """The rate under a Gaussian, from the good pixels alone, and how significant it is."""

    def __init__(self, image: Binned, width: float, plane: SkyPlane | None = None) -> None:
        """`width` is in bins. With no `plane`, the sky is fitted away from all sources."""
        self.image, self.width = image, width
        self.resolution = float(np.hypot(width, image.blur))
        self.poisson = image.variance is None
        exposure = blur(image.exposure, width)
        self.covered = exposure > 1e-3 * exposure.max()
        exposure[~self.covered] = np.inf
        self.rate = blur(image.data, width) / exposure
        variance = image.exposure if image.variance is None else image.variance
        # A Gaussian's square is a narrower Gaussian. For counts this is the variance per unit rate.
        squares = blur(variance, width / 2**0.5, 4 * 2**0.5) / (4 * np.pi * width**2)
        self.variance = np.where(self.covered, np.maximum(squares, 1e-300) / exposure**2, np.inf)
        if not self.poisson:
            self.variance *= self._correlation() ** 2
        self.plane = plane or self._sky_plane()
        self.sky = self.plane.on(image)

    def significance(self, background: Any, rate: Any = None, variance: Any = None) -> Floats:
        """How many sigma the smoothed rate, or another, stands above a background.

        For counts, Anscombe's square root keeps a lone photon from being a source.
        """
        rate, variance = (self.rate, self.variance) if rate is None else (rate, variance)
        if not self.poisson:
            return np.asarray((rate - background) / np.sqrt(variance))
        seen, expected = (np.sqrt(np.maximum(r, 0) / variance + 3 / 8) for r in (rate, background))
        return np.asarray(2 * (seen - expected))

    def star(self, radii: Floats) -> Floats:
        """A point source's height at these radii, in resolutions, over its peak."""
        psf, width = self.image.psf, self.width * self.image.step
        seen = ring_means(blur(np.pad(psf, int(4 * width)), width))
        reach = radii * self.resolution * self.image.step
        return np.asarray(np.interp(reach, np.arange(seen.size), seen / seen[0], right=0))

    def sharpness(self) -> Floats:
        """The height of the point source that would curve the rate as it curves least.

        Along a ridge, such as a disc, that is 0.
        """
        yy, xx = (ndimage.correlate1d(self.rate, [1, -2, 1], axis) for axis in (0, 1))
        xy = np.gradient(np.gradient(self.rate, axis=0), axis=1)
        least = -(xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
        seen = blur(np.pad(self.image.psf, 1 + int(4 * self.width)), self.width)
        row, column = np.array(seen.shape) // 2
        beside = (
            seen[row, column - 1 : column + 2 : 2] + seen[row - 1 : row + 2 : 2, column]
        ).mean()
        return np.asarray(least / (2 - beside / seen[row, column]))

    def _correlation(self) -> float:
        """By how much smoothed noise exceeds that of independent pixels, as after resampling."""
        lag = int(np.ceil(4 * self.width))
        rate, variance = (a[::lag, ::lag] for a in (self.rate, self.variance))
        usable = ndimage.binary_erosion(self.image.exposure[::lag, ::lag] > 0, np.ones((3, 3)))
        if usable.sum() < 50:
            return 1.0
        # This difference cancels a galaxy's smooth light, and has 36 times the noise's variance.
        curvature = np.diff(np.diff(rate, 2, axis=0), 2, axis=1)[usable[1:-1, 1:-1]]
        scatter = MAD_TO_SIGMA * np.median(abs(curvature) / np.sqrt(36 * variance[usable]))
        return float(np.clip(scatter, 1, 4))

    def _sky_plane(self) -> SkyPlane:
        blank = good = self.image.exposure > 0
        for _ in range(8):
            plane = SkyPlane.fit(self.image, blank)
            sources = blur(self.significance(plane.on(self.image)) > SOURCE, self.width) > 0.05
            before, blank = blank, good & ~sources
            if blank.sum() <= 0.15 * good.sum() or np.sum(blank != before) < 1e-3 * good.sum():
                break
        return plane


def sky_plane(observation: Observation) -> SkyPlane:
    image = Binned.of(observation)
    return Smoothed(image, max(image.blur, 1.0)).plane


def ring_means(stamp: Floats) -> Floats:
    """At each whole radius from the middle pixel."""
    y, x = np.indices(stamp.shape)
    ring = np.rint(np.hypot(y - stamp.shape[0] // 2, x - stamp.shape[1] // 2)).astype(int).ravel()
    return np.asarray(np.bincount(ring, stamp.ravel()) / np.bincount(ring))


def blur(image: Floats | Bools, width: float, reach: float = 4) -> Floats:
    """By a Gaussian of at least `reach` sigma, with nothing beyond the edges."""
    if width < 6:
        return np.asarray(
            ndimage.gaussian_filter(image, width, 0, float, "constant", truncate=reach)
        )
    padded = [fft.next_fast_len(side + int(6 * width), real=True) for side in image.shape]
    spectrum = ndimage.fourier_gaussian(fft.rfft2(image.astype(float), padded), width, padded[1])
    return np.asarray(fft.irfft2(spectrum, padded)[: image.shape[0], : image.shape[1]])
