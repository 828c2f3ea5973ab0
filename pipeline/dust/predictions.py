"""What the dust model's posterior predicts for the image, whole and in profile."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, eye_array, vstack

from ..arrays import Floats
from ..data.observation import Observation
from ..report.posterior import Posterior
from . import predictive
from .model import DustModel
from .predictive import Labels

MOST_DRAWS, FEWEST_DRAWS, DRAWN_PIXELS = 200, 40, 20_000_000
MOST_BINS = 40
LEAST_FILLING = 0.2  # a bin that masks or the image's edge leave emptier is not drawn
FEWEST_BLOCKS = 8
FEWEST_COUNTS = 1e-9


class GalaxyAxes(NamedTuple):
    """The fitted pixels' places along the best fit's axes, in arcsec."""

    major: Floats  # towards pa
    minor: Floats  # towards pa - 90 degrees
    length: float  # 90% of the galaxy's light is this close to the minor axis
    height: float  # and this close to the major axis


class Strip(NamedTuple):
    """Bins along one axis, of the pixels within `half_width` arcsec of it."""

    offsets: Floats  # of each bin, arcsec
    half_width: float
    shares: csr_array  # [bin, pixel]; whole pixels would make a tilted strip's profile jagged
    labels: Labels  # the bin that holds each pixel's centre


class Profile(NamedTuple):
    """Means over each bin of a strip, as rates per arcsec^2."""

    strip: Strip
    data: Floats
    error: Floats
    residual: Floats  # in standard deviations
    components: dict[str, Floats]  # [draw, bin]


@dataclass(frozen=True)
class Predictions:
    observation: Observation
    best: dict[str, Floats]  # the best fit's component images
    vertical: Profile
    radial: Profile
    check: predictive.PredictiveCheck

    @property
    def expected(self) -> Floats:
        return _total(self.observation, list(self.best.values()))

    @property
    def chi_square(self) -> Floats:
        """Each pixel's; for counts, with the errors of Gehrels (1986)."""
        data, sigma, good = self.observation.data, self.observation.sigma, self.observation.good
        error = 1 + np.sqrt(data[good] + 0.75) if sigma is None else sigma[good]
        image = np.full(data.shape, np.nan)
        image[good] = ((data - self.expected)[good] / error) ** 2
        return image


def predict(posterior: Posterior) -> Predictions:
    model = _fast_model(posterior)
    observation = model.images[0].observation
    good = observation.good
    best = model.parts_of_image(posterior.best)
    centre_and_angle = model.parameters.expand(posterior.best.values())
    frame = _frame(observation, centre_and_angle, (best["direct"] + best["scattered"])[good])
    pixel = observation.pixel_scale
    strips = (
        _strip(frame.minor, 4 * frame.height, frame.major, frame.length, pixel),
        _strip(frame.major, 1.8 * frame.length, frame.minor, frame.height, pixel),
    )
    count = int(np.clip(DRAWN_PIXELS // good.size, FEWEST_DRAWS, MOST_DRAWS))
    draws = (
        np.array([[*posterior.best.values()]]) if posterior.approximate else posterior.draws(count)
    )
    count = len(draws)
    expected = np.empty((count, good.sum()), np.float32)
    sums = [np.empty((len(best), count, len(strip.offsets))) for strip in strips]
    for index, draw in enumerate(draws):
        images = model.parts_of_image(dict(zip(posterior.names, draw, strict=True)))
        parts = np.array([images[name][good] for name in best])
        expected[index] = _total(observation, parts)
        for strip, summed in zip(strips, sums, strict=True):
            summed[:, index] = (strip.shares @ parts.T).T
    vertical, radial = (
        _profile(
            observation,
            _total(observation, list(best.values())),
            strip,
            dict(zip(best, summed, strict=True)),
        )
        for strip, summed in zip(strips, sums, strict=True)
    )
    groupings = _blocks(observation) | {
        "patches on the galaxy": _patches(frame, pixel),
        "vertical profile": vertical.strip.labels,
        "radial profile": radial.strip.labels,
    }
    sigma = None if observation.sigma is None else observation.sigma[good]
    check = predictive.check(observation.data[good], expected, sigma, groupings, posterior.rng())
    return Predictions(observation, best, vertical, radial, check)


def _total(observation: Observation, parts: ArrayLike) -> Floats:
    """Where there is no sky, the FFT's rounding could leave counts below zero."""
    total: Floats = np.sum(np.asarray(parts), 0)
    return np.maximum(total, FEWEST_COUNTS) if observation.sigma is None else total


def _fast_model(posterior: Posterior) -> DustModel:
    """Hundreds of Monte Carlo images could take hours, so the fast engine stands in for them."""
    model = cast(DustModel, posterior.model)
    return model.without_noise().using(level=1) if model.noisy else model


def _frame(observation: Observation, values: dict[str, float], light: Floats) -> GalaxyAxes:
    y, x = np.nonzero(observation.good)
    centre = observation.centre + np.array([values["dx"], values["dy"]])
    east, north = np.linalg.solve(observation.sky_to_pixels, np.array([x, y]) - centre[:, None])
    sine, cosine = np.sin(np.radians(values["pa"])), np.cos(np.radians(values["pa"]))
    major, minor = east * sine + north * cosine, north * sine - east * cosine
    weights = np.maximum(light, 1e-300)
    length, height = (
        float(np.quantile(abs(offset), 0.9, weights=weights, method="inverted_cdf"))
        for offset in (major, minor)
    )
    smallest = 2 * observation.pixel_scale
    return GalaxyAxes(major, minor, max(length, smallest), max(height, smallest))


def _strip(along: Floats, reach: float, across: Floats, half_width: float, pixel: float) -> Strip:
    step = max(pixel, 2 * reach / MOST_BINS)
    offsets = step * np.arange(-(reach // step), reach // step + 1)
    near = np.flatnonzero((abs(along) < reach + step) & (abs(across) < half_width + pixel / 2))

    def overlap(distance: Floats, half_size: float) -> Floats:
        return np.clip(0.5 + (half_size - abs(distance)) / pixel, 0, 1)

    inside = overlap(across[near], half_width)
    rows = [csr_array((inside * overlap(along[near] - at, step / 2))[None]) for at in offsets]
    shares = vstack(rows) @ eye_array(len(along), format="csr")[near]
    area = shares.sum(1)
    filled = np.flatnonzero(area > LEAST_FILLING * area.max())
    labels = np.round((along - offsets[0]) / step).astype(int)
    labels[(labels >= len(offsets)) | (abs(across) > half_width)] = -1
    return Strip(offsets[filled], half_width, shares[filled], labels)


def _profile(
    observation: Observation, expected: Floats, strip: Strip, sums: dict[str, Floats]
) -> Profile:
    shares, good, sigma = strip.shares, observation.good, observation.sigma
    data, model = shares @ observation.data[good], shares @ expected[good]
    variance = shares.power(2) @ (expected if sigma is None else sigma**2)[good]
    residual = predictive.weighted_deviates(data, model, variance, counts=sigma is None)
    exposure = shares @ observation.response[good] * observation.pixel_scale**2
    components = {name: summed / exposure for name, summed in sums.items()}
    return Profile(strip, data / exposure, np.sqrt(variance) / exposure, residual, components)


def _blocks(observation: Observation) -> dict[str, Labels]:
    """Single pixels, and ever larger squares of them."""
    y, x = np.nonzero(observation.good)
    blocks, side = {"pixels": np.arange(len(x))}, 3
    while len(x) >= FEWEST_BLOCKS * side**2:
        blocks[f"{side} x {side} blocks"] = y // side * observation.good.shape[1] + x // side
        side *= 3
    return blocks


def _patches(frame: GalaxyAxes, pixel: float) -> Labels:
    """A grid along the galaxy's axes, where a misfit is not diluted by empty sky."""
    columns, rows = 4, 4  # on each side of the centre
    column = np.round(frame.major / max(frame.length / 3, pixel)).astype(int)
    row = np.round(frame.minor / max(frame.height / 2, pixel)).astype(int)
    inside = (abs(column) <= columns) & (abs(row) <= rows)
    return np.where(inside, (row + rows) * (2 * columns + 1) + column + columns, -1)
