"""Pixels summed into cells: thin along the disc's plane, and larger away from it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from scipy.special import gammaln, xlogy

from ..arrays import Arrays, Floats, Singles
from ..data.observation import Observation

MOST_PIXELS_IN_FWHM = 5  # an image that is sampled more finely is binned
LEAST_FILLING = 0.7  # of a binned pixel with unmasked ones
REACH = 1.8  # radii along the major axis; the sky beyond adds nothing
# A cell's height and width, in PSF widths at the centre, and their growth per unit of distance
HEIGHT, HEIGHT_GROWTH = 0.33, 0.09
WIDTH, WIDTH_GROWTH = 0.7, 0.02
RIM, RIM_GROWTH = 1.2, 0.35  # beyond this many radii, the width grows faster
LAGS = 4  # pixels over which noise may be correlated
FEWEST_BLANK = 1000  # pixels to measure it on

_STORED = ("binning", "corner", "labels", "frozen")

Labels = NDArray[np.int32]  # each binned pixel's cell; -1 for none


class Footprint(NamedTuple):
    """Where the galaxy lies on the sky, in arcsec and degrees, from the target's position."""

    east: float
    north: float
    pa: float
    radius: float
    axis_ratio: float

    def axes(self, observation: Observation, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The offsets of pixel positions along the major axis and across it, in arcsec."""
        to_sky = np.linalg.inv(observation.sky_to_pixels)
        x, y = x - observation.centre[0], y - observation.centre[1]
        east = to_sky[0, 0] * x + to_sky[0, 1] * y - self.east
        north = to_sky[1, 0] * x + to_sky[1, 1] * y - self.north
        sine, cosine = math.sin(math.radians(self.pa)), math.cos(math.radians(self.pa))
        return east * sine + north * cosine, north * sine - east * cosine


@dataclass(frozen=True, eq=False)
class Cells:
    """The sums of an image's pixels, weighted by their inverse variance unless they are counts."""

    observation: Observation
    binning: int
    corner: tuple[int, int]  # the first row and column that are used
    labels: Labels
    # For counts: the variance of each cell that is taken as Gaussian, and 0 where it is Poisson
    frozen: Floats

    @classmethod
    def around(
        cls, observation: Observation, disc: Footprint, fwhm: float, most: int, pixels: int = 130
    ) -> Self:
        """At most `most` cells, on about `pixels` pixels a radius. `fwhm` is in arcsec."""
        scale = observation.pixel_scale
        crowding = max(disc.radius / pixels, fwhm / MOST_PIXELS_IN_FWHM) / scale
        binning = max(int(crowding + 0.4), 1)
        rows, columns = (side // binning for side in observation.data.shape)
        y, x = np.ogrid[:rows, :columns]
        x, z = disc.axes(observation, *((each + 0.5) * binning - 0.5 for each in (x, y)))
        length = REACH * disc.radius + 6 * fwhm
        height = min(max(1, 2 * disc.axis_ratio) * disc.radius + 6 * fwhm, length)
        filling = _binned(observation.good[: rows * binning, : columns * binning], binning)
        used = (abs(x) < length) & (abs(z) < height) & (filling >= LEAST_FILLING * binning**2)
        coarseness = 1.0
        while True:
            found = _tiles(x[used], z[used], disc.radius, fwhm, binning * scale, coarseness)
            if found.max() < most:
                break
            coarseness *= 1.05
        labels = np.full(used.shape, -1, np.int32)
        labels[used] = found
        top, left = (np.flatnonzero(used.any(axis)) for axis in (1, 0))
        box = labels[top[0] : top[-1] + 1, left[0] : left[-1] + 1]
        return cls(
            observation,
            binning,
            (int(top[0]) * binning, int(left[0]) * binning),
            box,
            np.zeros(found.max() + 1),
        )

    def to_arrays(self, suffix: str) -> Arrays:
        return {name + suffix: np.asarray(getattr(self, name)) for name in _STORED}

    @classmethod
    def from_arrays(cls, observation: Observation, arrays: Arrays, suffix: str) -> Self:
        binning, corner, labels, frozen = (arrays[name + suffix] for name in _STORED)
        return cls(observation, int(binning), tuple(corner.tolist()), labels, frozen)

    @cached_property
    def window(self) -> tuple[slice, slice]:
        (top, left), (rows, columns) = self.corner, self.labels.shape
        return np.s_[top : top + rows * self.binning, left : left + columns * self.binning]

    @cached_property
    def cut_out(self) -> Observation:
        """The observation within the window."""
        seen, shift = self.observation, np.array(self.corner[::-1])
        maps = {name: getattr(seen, name) for name in ("data", "response", "sigma", "good")}
        cut = {name: None if image is None else image[self.window] for name, image in maps.items()}
        half, reach = np.array(seen.psf.shape) // 2, np.array(self.labels.shape) * self.binning
        psf = seen.psf[tuple(map(slice, np.maximum(half - reach, 0), half + reach + 1))]
        return replace(seen, **cut, psf=psf, centre=seen.centre - shift, origin=seen.origin + shift)  # type: ignore[arg-type]

    @cached_property
    def pixels(self) -> NDArray[np.intp]:
        """The flat indices of the binned pixels, cell by cell."""
        order = np.argsort(self.labels, axis=None, kind="stable")
        return order[np.count_nonzero(self.labels < 0) :]

    @cached_property
    def _starts(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.diff(self.labels.take(self.pixels), prepend=-1))

    def __len__(self) -> int:
        return len(self._starts)

    @property
    def areas(self) -> NDArray[np.intp]:
        """In binned pixels."""
        return np.diff(self._starts, append=len(self.pixels))

    @cached_property
    def _weights(self) -> Floats:
        good, sigma = self.cut_out.good, self.cut_out.sigma
        if sigma is None:
            return good.astype(float)
        return np.where(good, np.median(sigma[good]) / np.where(good, sigma, 1), 0) ** 2

    def _gathered(self, image: Floats) -> Floats:
        """The weighted sums in the binned pixels."""
        return _binned(image * self._weights, self.binning).take(self.pixels)

    @cached_property
    def _pixel_data(self) -> Floats:
        return self._gathered(self.cut_out.data)

    @cached_property
    def _response(self) -> Singles:
        return (self._gathered(self.cut_out.response) / self.binning**2).astype(np.float32)

    @cached_property
    def _pixel_variance(self) -> Floats:
        assert self.cut_out.sigma is not None
        return self._gathered(self._weights * self.cut_out.sigma**2)

    @property
    def counted(self) -> bool:
        return self.observation.sigma is None

    @cached_property
    def data(self) -> Floats:
        return np.add.reduceat(self._pixel_data, self._starts)

    def expected(self, rate: Singles) -> Floats:
        """From the rate in each of `pixels`."""
        return np.add.reduceat(rate * self._response, self._starts, dtype=float)

    def noise(self, expected: Floats) -> Floats:
        """Each cell's standard deviation, were the pixels independent."""
        return np.sqrt(np.maximum(expected, 1e-3)) if self.counted else self._sigma

    @cached_property
    def _sigma(self) -> Floats:
        return np.asarray(np.sqrt(np.add.reduceat(self._pixel_variance, self._starts)))

    def deviates(self, expected: Floats) -> Floats:
        """(data - expected) / noise; for Poisson cells, the signed root of the deviance."""
        if self.counted:
            gaussian = (self.data - expected) / np.sqrt(np.maximum(self.frozen, 1e-300))
            return np.where(self.frozen > 0, gaussian, _root_deviance(self.data, expected))
        return np.asarray((self.data - expected) / self._sigma)

    def mean_deviates(self, expected: Floats) -> Floats:
        """Their expectation. Where counts are few it is below zero."""
        if not self.counted:
            return np.zeros(len(self))
        mean, few = -1 / (6 * self.noise(expected)), expected < 10
        counts, rate = np.arange(40.0)[:, None], np.maximum(expected[few], 1e-9)
        mean[few] = (np.exp(_log_poisson(counts, rate)) * _root_deviance(counts, rate)).sum(axis=0)
        return np.where(self.frozen > 0, 0, mean)

    @cached_property
    def log_normalisation(self) -> float:
        """ln L of a perfect fit."""
        if self.counted:
            gaussian = -np.log(2 * math.pi * np.maximum(self.frozen, 1e-300)) / 2
            return float(
                np.where(self.frozen > 0, gaussian, _log_poisson(self.data, self.data)).sum()
            )
        return -float(np.log(self._sigma * math.sqrt(2 * math.pi)).sum())

    @cached_property
    def pixel_positions(self) -> Floats:
        """[x or y, binned pixel], in the observation's own pixels."""
        y, x = np.unravel_index(self.pixels, self.labels.shape)
        return np.asarray(
            (np.array([x, y]) + 0.5) * self.binning - 0.5 + np.array(self.corner[::-1])[:, None]
        )

    def places(self, disc: Footprint) -> Floats:
        """[along or across the major axis, cell], in arcsec."""
        sums = np.add.reduceat(self.pixel_positions, self._starts, axis=1)
        centres = sums / self.areas
        return np.array(disc.axes(self.observation, *centres))

    def painted(self, values: Floats) -> Floats:
        """One value for each cell, as an image on the observation's pixels; NaN elsewhere."""
        image = np.full(self.observation.data.shape, np.nan)
        binned = np.append(values, np.nan)[self.labels]
        image[self.window] = binned.repeat(self.binning, 0).repeat(self.binning, 1)
        return np.where(self.observation.good, image, np.nan)

    def autocovariance(self, rate: Singles, light: Singles) -> Floats:
        """That of the binned pixels' noise, in units of their stated variance, by lag [y, x].

        It is measured where the galaxy's `light` is faint. Photons are independent.
        """
        white = np.ones((1, 1))
        if self.counted:
            return white
        sigma = np.sqrt(self._pixel_variance)
        deviates = (self._pixel_data - rate * self._response) / sigma
        spread = 1.4826 * np.median(np.abs(deviates))
        blank = (light * self._response < 2 * spread * sigma) & (np.abs(deviates) < 4.5 * spread)
        if blank.sum() < FEWEST_BLANK:
            return white
        image, seen = np.zeros((2, *self.labels.shape))
        image.flat[self.pixels[blank]], seen.flat[self.pixels[blank]] = deviates[blank], 1
        by_lag = _lagged_sums(image, 2 * LAGS) / np.maximum(_lagged_sums(seen, 2 * LAGS), 1)
        near = np.s_[LAGS:-LAGS, LAGS:-LAGS]
        far = np.ones(by_lag.shape, bool)
        far[near] = False
        found = by_lag[near] - max(by_lag[far].mean(), 0)  # what reaches further is not noise
        variance = found[LAGS, LAGS]
        error = np.sqrt(np.sum(found**2) / blank.sum())
        found[np.abs(found) < min(4 * error, variance)] = 0
        # Interpolation leaves no power at the finest scales, where the model would count too much.
        wrapped = np.roll(np.pad(found, (0, 64 - len(found))), (-LAGS, -LAGS), (0, 1))
        found[LAGS, LAGS] += max(0.05 * variance - np.fft.rfft2(wrapped).real.min(), 0)
        return np.asarray(found)

    def noise_covariance(self, autocovariance: Floats) -> Floats:
        """That of `deviates`."""
        if np.count_nonzero(autocovariance) == 1:
            return np.asarray(np.eye(len(self)) * autocovariance.sum())
        reach = len(autocovariance) // 2
        labels = np.pad(self.labels, reach, constant_values=-1)
        used = np.flatnonzero(labels >= 0)[np.argsort(labels[labels >= 0], kind="stable")]
        cells = labels.take(used)
        weights = np.sqrt(self._pixel_variance) / self._sigma[cells]
        summing = csr_array((weights, (cells, used)), (len(self), labels.size))
        rows, columns = np.nonzero(autocovariance)
        offsets = (rows - reach) * labels.shape[1] + columns - reach
        shape = (labels.size, labels.size)
        pixels = diags_array(list(autocovariance[rows, columns]), offsets=offsets, shape=shape)
        return np.asarray((summing @ pixels @ summing.T).toarray())


def _log_poisson(counts: Floats, expected: Floats) -> Floats:
    return np.asarray(xlogy(counts, expected) - expected - gammaln(counts + 1))


def _root_deviance(counts: Floats, expected: Floats) -> Floats:
    deviance = 2 * (counts * np.log(np.maximum(counts, 1e-300) / expected) - counts + expected)
    return np.asarray(np.copysign(np.sqrt(np.abs(deviance)), counts - expected))


def _binned(image: NDArray[np.generic], binning: int) -> Floats:
    rows = len(image)
    return np.asarray(image.reshape(rows // binning, binning, -1, binning).sum((1, 3)), float)


def _lagged_sums(image: Floats, lags: int) -> Floats:
    padded = np.pad(image, (0, lags))
    sums = np.fft.irfft2(np.abs(np.fft.rfft2(padded)) ** 2, padded.shape)
    offsets = np.arange(-lags, lags + 1)
    return sums[np.ix_(offsets, offsets)]


def _tiles(
    x: Floats, z: Floats, radius: float, fwhm: float, pixel: float, coarseness: float
) -> NDArray[np.intp]:
    """Rows along the major axis, each cut into cells; both are symmetric about the centre."""
    thinnest = max(pixel, HEIGHT * fwhm * coarseness)
    growth = HEIGHT_GROWTH * coarseness
    row = np.rint(np.log1p(growth * abs(z) / thinnest) / growth).astype(int)
    column = np.empty(len(x), int)
    for index in np.unique(row):
        least = max(1.5 * thinnest * math.exp(growth * index), WIDTH * fwhm * coarseness)
        edges = [0.0]
        while edges[-1] < REACH * radius + 6 * fwhm:
            inner = coarseness * (WIDTH * fwhm + WIDTH_GROWTH * edges[-1])
            edges.append(
                edges[-1] + max(least, inner, RIM_GROWTH * (edges[-1] - RIM * radius) + inner)
            )
        column[row == index] = np.searchsorted(edges, abs(x[row == index]), "right")
    key = (np.sign(z) * row * 2 * (column.max() + 1) + np.where(x < 0, -column, column)).astype(int)
    return np.unique(key, return_inverse=True)[1]
