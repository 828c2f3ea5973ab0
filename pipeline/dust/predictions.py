"""What the dust model's posterior predicts for each image, whole and in profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ..arrays import Bools, Floats
from ..data.observation import Observation
from ..report.posterior import Posterior
from . import predictive
from .cells import Footprint
from .field_learning import footprint
from .model import DustModel
from .observation import Exposure
from .predictive import Labels, PredictiveCheck
from .profiles import GalaxyAxes, Profile, Strip
from .residuals import CellFit, fit_cells, parts_in_cells

MOST_DRAWS, FEWEST_DRAWS, DRAWN_PIXELS = 80, 20, 10_000_000
FEWEST_BLOCKS = 8
FEWEST_COUNTS = 1e-9

Draws = Sequence[dict[str, float]]  # of the free parameters


@dataclass(frozen=True)
class Predictions:
    """For one image."""

    image: Exposure
    disc: Footprint
    best: dict[str, Floats]  # the best fit's component images
    cells: CellFit | None  # None if its pixels are independent
    vertical: Profile
    radial: Profile
    check: PredictiveCheck

    @property
    def observation(self) -> Observation:
        return self.image.observation

    @cached_property
    def expected(self) -> Floats:
        return _total(self.observation, list(self.best.values()))

    @cached_property
    def light(self) -> Floats:
        return self.expected - self.best["sky"]

    @cached_property
    def fitted(self) -> Bools:
        """The pixels that count in the likelihood."""
        if not self.cells:
            return self.observation.good
        return np.equal(self.cells.cells.painted(self.cells.kept.astype(float)), 1)

    @cached_property
    def chi_square(self) -> Floats:
        """Each pixel's; for counts, with the errors of Gehrels (1986)."""
        data, sigma, good = self.observation.data, self.observation.sigma, self.observation.good
        error = 1 + np.sqrt(data[good] + 0.75) if sigma is None else sigma[good]
        image = np.full(data.shape, np.nan)
        image[good] = ((data - self.expected)[good] / error) ** 2
        return image


def predict(posterior: Posterior) -> list[Predictions]:
    """A quick fit is judged at its peak, as its Gaussian leaves the posterior's curved valleys."""
    model, rng = fast_model(posterior), posterior.rng()
    pixels = sum(image.observation.data.size for image in model.images if not image.correlated)
    count = int(np.clip(DRAWN_PIXELS // (pixels + 1), FEWEST_DRAWS, MOST_DRAWS))
    draws = [dict(zip(posterior.names, row, strict=True)) for row in posterior.draws(count)]
    if posterior.approximate:
        draws = [posterior.best]
    fits = fit_cells(model, model.expand(posterior.best))
    return [
        _Predictor(model, index, posterior.best, fits.get(index)).predict(draws, rng)
        for index in range(len(model.images))
    ]


def fast_model(posterior: Posterior) -> DustModel:
    """Hundreds of Monte Carlo images could take hours, so the fast engine stands in for them."""
    model = cast(DustModel, posterior.model)
    return model.without_noise().using(level=1) if model.noisy else model


class _Predictor:
    def __init__(
        self, model: DustModel, index: int, best: dict[str, float], fit: CellFit | None
    ) -> None:
        self.model, self.index, self.fit = model, index, fit
        self.seen = seen = model.images[index].observation
        self.values, self.best = model.expand(best), model.parts_of_image(best, index)
        self.disc, self.fitted = footprint(model, self.values), seen.good
        if fit:
            labels = fit.cells.painted(np.where(fit.kept, np.arange(len(fit.kept)), np.nan))
            self.fitted = np.isfinite(labels)
            self.labels = labels[self.fitted].astype(int)
        y, x = np.array(np.nonzero(self.fitted), float)
        light = (self.best["direct"] + self.best["scattered"])[self.fitted]
        self.axes = GalaxyAxes.holding(*self.disc.axes(seen, x, y), light, seen.pixel_scale)
        self.strips = self.axes.strips()

    def predict(self, draws: Draws, rng: np.random.Generator) -> Predictions:
        check, (vertical, radial) = (
            self._in_cells(self.fit, draws, rng) if self.fit else self._in_pixels(draws, rng)
        )
        image = self.model.images[self.index]
        return Predictions(image, self.disc, self.best, self.fit, vertical, radial, check)

    def _in_pixels(
        self, draws: Draws, rng: np.random.Generator
    ) -> tuple[PredictiveCheck, list[Profile]]:
        seen, good = self.seen, self.fitted
        expected = np.empty((len(draws), good.sum()), np.float32)
        means: list[list[Floats]] = [[], []]
        for row, draw in zip(expected, draws, strict=True):
            images = self.model.parts_of_image(draw, self.index)
            parts = np.array([images[name][good] for name in self.best])
            row[:] = _total(seen, parts)
            for strip, own in zip(self.strips, means, strict=True):
                own.append(strip.shares @ parts.T / self._exposure(strip)[:, None])
        profiles = [
            self._profile(strip)._replace(
                components=dict(zip(self.best, np.transpose(own, (2, 0, 1)), strict=True))
            )
            for strip, own in zip(self.strips, means, strict=True)
        ]
        sigma = None if seen.sigma is None else seen.sigma[good]
        groupings = _blocks(seen) | self.axes.groupings()
        return predictive.check(seen.data[good], expected, sigma, groupings, rng), profiles

    def _in_cells(
        self, fit: CellFit, draws: Draws, rng: np.random.Generator
    ) -> tuple[PredictiveCheck, list[Profile]]:
        every = [self.values, *map(self.model.expand, draws)]
        parts = np.array([parts_in_cells(self.model, self.index, values) for values in every])
        major, minor = fit.cells.places(self.disc)[:, fit.kept]
        groupings = self.axes._replace(major=major, minor=minor).groupings()
        check = predictive.check_correlated(
            np.array([fit.deviates(each.sum(0))[fit.kept] for each in parts[1:]]),
            fit.replicas(predictive.replica_count(len(draws)), rng),
            fit.covariance[np.ix_(fit.kept, fit.kept)],
            groupings,
        )
        return check, [self._profile_of_cells(fit, strip, parts) for strip in self.strips]

    def _profile_of_cells(self, fit: CellFit, strip: Strip, parts: Floats) -> Profile:
        """Each draw scales the best fit's profile as it scales the cells under it.

        `parts` is [best fit and then each draw, part, cell].
        """
        profile, pixels = self._profile(strip), np.arange(len(self.labels))
        response = self.seen.response[self.fitted]
        members = csr_array((response, (pixels, self.labels)), (len(pixels), len(fit.kept)))
        means = (strip.shares @ members).toarray() / fit.exposure / self._exposure(strip)[:, None]
        direct, scattered, sky = np.moveaxis(parts @ means.T, 1, 0)
        lights = {"direct": direct, "scattered": scattered, "wing": direct + scattered}
        components = {
            name: profile.best[name] * np.divide(x[1:], x[0], out=0 * x[1:], where=x[0] != 0)
            for name, x in lights.items()
        }
        weights = means * fit.noise
        return profile._replace(
            error=profile.error * fit.noise_scale * fit.noise_correlation,
            scatter=np.sqrt((weights @ fit.structure_covariance * weights).sum(1).clip(0)),
            components=components | {"sky": profile.best["sky"] + sky[1:] - sky[0]},
        )

    def _exposure(self, strip: Strip) -> Floats:
        return np.asarray(strip.shares @ self.seen.response[self.fitted] * self.axes.pixel**2)

    def _profile(self, strip: Strip) -> Profile:
        """The data and the best fit."""
        seen, fitted, exposure = self.seen, self.fitted, self._exposure(strip)
        parts = {name: image[fitted] for name, image in self.best.items()}
        variance = (
            _total(seen, list(parts.values())) if seen.sigma is None else seen.sigma[fitted] ** 2
        )
        error = np.sqrt(strip.shares.power(2) @ variance) / exposure
        best = {name: strip.shares @ part / exposure for name, part in parts.items()}
        data = strip.shares @ seen.data[fitted] / exposure
        return Profile(strip, data, error, np.zeros_like(error), best, {})


def _total(observation: Observation, parts: ArrayLike) -> Floats:
    """Where there is no sky, the FFT's rounding could leave counts below zero."""
    total: Floats = np.sum(np.asarray(parts), 0)
    return np.maximum(total, FEWEST_COUNTS) if observation.sigma is None else total


def _blocks(observation: Observation) -> dict[str, Labels]:
    """Single pixels, and ever larger squares of them."""
    y, x = np.nonzero(observation.good)
    blocks, side = {"pixels": np.arange(len(x))}, 3
    while len(x) >= FEWEST_BLOCKS * side**2:
        blocks[f"{side} x {side} blocks"] = y // side * observation.good.shape[1] + x // side
        side *= 3
    return blocks
