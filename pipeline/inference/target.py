"""The posterior as the walkers see it: their coordinates, and the density in them."""

from collections.abc import Iterable
from enum import IntEnum
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtri, ndtri_exp

from ..arrays import Bools, Floats
from ..errors import InputError
from ..model import Model
from . import priors
from .interfaces import Evaluator

Random = np.random.RandomState  # the interface that emcee's moves use

PRIOR_BATCHES = 50


class Purpose(IntEnum):
    """Keeps apart the random numbers of different jobs at one step."""

    OPTIMISER = 1
    LEARNING = 2
    CLOSING = 3


def stream(*key: int) -> Random:
    return Random(np.random.PCG64(np.random.SeedSequence(key)))


class Walkers(NamedTuple):
    """Evaluated points; the first axis of each field is the point."""

    position: Floats
    values: Floats
    log_likelihood: Floats
    log_density: Floats  # ln prior + ln likelihood, per unit volume of `position`

    def take(self, index: ArrayLike | slice) -> "Walkers":
        return Walkers(*(field[index] for field in self))  # type: ignore[index]

    def updated(self, where: Bools, others: "Walkers") -> "Walkers":
        return Walkers(
            *(np.where(where, b.T, a.T).T.copy() for a, b in zip(self, others, strict=True))
        )

    def above(self, level: float) -> "Walkers":
        """With copies of the others in place of those whose ln density is no higher."""
        high = self.log_density > level
        return self.take(
            np.where(high, np.arange(len(high)), np.resize(np.flatnonzero(high), len(high)))
        )

    @staticmethod
    def join(parts: Iterable["Walkers"]) -> "Walkers":
        return Walkers(*map(np.concatenate, zip(*parts, strict=True)))


class Target:
    """The posterior over the physical parameters themselves."""

    reparameterised = False

    def __init__(self, model: Model, pool: Evaluator) -> None:
        self.pool = pool
        self.parameters = model.sampled
        self.dimension = len(model.sampled)
        self.columns = self.dimension + len(model.integrated)
        self._ranges = np.array([(p.prior.low, p.prior.high) for p in self.parameters], float).T
        self.use(model)

    def use(self, model: Model) -> None:
        self.model = model
        self.pool.load(model.reparameterised() if self.reparameterised else model)

    def points(self, position: Floats) -> Floats:
        """What the model is asked to evaluate."""
        return position

    def position(self, points: Floats) -> Floats:
        return points

    def log_prior(self, position: Floats, values: Floats) -> Floats:
        return priors.joint_log_density(self.parameters, values)

    def walkers(self, position: Floats, values: Floats, log_likelihood: Floats) -> Walkers:
        density = self.log_prior(position, values) + log_likelihood
        return Walkers(position, values, log_likelihood, density)

    def adopt(self, others: Walkers) -> Walkers:
        """Another target's points in these coordinates, which must not be reparameterised."""
        position = self.position(others.values[:, : self.dimension].copy())
        return self.walkers(position, others.values, others.log_likelihood)

    def evaluate(self, position: Floats, random: Random) -> Walkers:
        """Points that the prior is known to exclude cost no likelihood call."""
        points = self.points(position)
        seeds = random.randint(2**63, size=len(points), dtype=np.uint64)
        inside = self.permits(points)
        log_likelihood = np.full(len(points), -np.inf)
        values = np.zeros((len(points), self.columns))
        if inside.any():
            evaluation = self.pool.evaluate(points[inside], seeds[inside])
            log_likelihood[inside], values[inside], _ = evaluation
        return self.walkers(position, values, log_likelihood)

    def noise(self, position: Floats, random: Random) -> float:
        """The scatter of ln L between evaluations of one point."""
        if not self.model.noisy:
            return 0.0
        both = np.array([self.evaluate(position, random).log_likelihood for _ in range(2)])
        return float(np.sqrt(both[:, np.isfinite(both).all(axis=0)].var(axis=0, ddof=1).mean()))

    def mirrors(self, position: Floats) -> list[Floats]:
        """The positions' images under the model's near-symmetries, where the prior has room."""
        points = self.points(position)
        images = []
        for image in self.model.mirrors(points):
            inside = self.permits(image)
            if inside.any():
                images.append((position + self.position(image) - self.position(points))[inside])
        return images

    def permits(self, points: Floats) -> Bools:
        """Whether the prior allows the points, as far as can be known without the likelihood."""
        low, high = self._ranges
        return np.asarray(
            ((low <= points) & (points <= high)).all(axis=1) & self.model.allowed(points)
        )


class NormalTarget(Target):
    """The posterior in coordinates in which every prior is a unit Gaussian, without bounds.

    A parameter that must exceed another takes its quantile within the room that is left, so that
    there is no wall between them. A luminosity keeps its flux coordinate, and its
    prior is applied to the value that the model returns.
    """

    def __init__(self, model: Model, pool: Evaluator, reparameterise: bool = True) -> None:
        self.reparameterised = reparameterise
        super().__init__(model, pool)
        self._flux = {each.name: each for each in model.flux_coordinates if reparameterise}
        self._is_flux = np.array([p.name in self._flux for p in self.parameters])
        self._ranges[:, self._is_flux] = [[-np.inf], [np.inf]]
        index = {parameter.name: i for i, parameter in enumerate(self.parameters)}
        pairs = [(a, b) for a, b, ratio in model.orderings if a and b and ratio == 1]
        self._floor = {index[b]: index[a] for a, b in pairs}
        needs = {i: [self._floor[i]] if i in self._floor else [] for i in index.values()}
        self._order = [i for i in TopologicalSorter(needs).static_order() if not self._is_flux[i]]

    def _log_room(self, i: int, points: Floats) -> Floats:
        """ln of the share of a parameter's prior that lies above its floor."""
        below = priors.cdf(self.parameters[i].prior, points[:, self._floor[i]])
        return np.log(np.maximum(1 - below, 1e-300))

    def points(self, position: Floats) -> Floats:
        points = position.copy()
        for i in self._order:
            deviate = position[:, i]
            if i in self._floor:
                deviate = -ndtri_exp(
                    self._log_room(i, points) + log_ndtr(-np.maximum(deviate, -30))
                )
            points[:, i] = priors.from_normal(self.parameters[i].prior, deviate)
        return points

    def position(self, points: Floats) -> Floats:
        position = points.copy()
        for i in self._order:
            above = 1 - priors.cdf(self.parameters[i].prior, points[:, i])
            if i in self._floor:
                above /= np.exp(self._log_room(i, points))
            position[:, i] = -ndtri(np.clip(above, 1e-15, 1 - 1e-15))
        return position

    def log_prior(self, position: Floats, values: Floats) -> Floats:
        deviates = position[:, ~self._is_flux]
        density: Floats = -(deviates**2 / 2 + priors.LN_ROOT_2PI).sum(axis=1)
        for i in np.flatnonzero(self._is_flux).tolist():
            density += priors.log_density(self.parameters[i].prior, values[:, i])
        for i in self._floor:
            density += self._log_room(i, values)
        return density

    def scatter(self, count: int, random: Random) -> Walkers:
        """Points spread over the prior, all with a finite likelihood."""
        rng = np.random.default_rng(random.randint(2**32))
        batches: list[Walkers] = []
        for _ in range(PRIOR_BATCHES):
            batch = self._evaluate_draws(priors.draw(self.model, count, rng), random)
            batches.append(batch.take(np.isfinite(batch.log_density)))
            found = Walkers.join(batches)
            if len(found.position) >= count:
                return found.take(slice(count))
        raise InputError(
            f"parameters: only {len(found.position)} of {PRIOR_BATCHES * count} points drawn from "
            "the priors can produce the data at all; narrow the ranges that allow impossible "
            "models (such as a negative sky)"
        )

    def _evaluate_draws(self, points: Floats, random: Random) -> Walkers:
        position = self.position(points)
        if not self._flux:
            return self.evaluate(position, random)
        i = np.flatnonzero(self._is_flux)
        for column in i:
            _, low, high = self._flux[self.parameters[column].name]
            position[:, column] = random.uniform(low, high, len(points))
        guessed = self.evaluate(position, random)
        # Where the guess breaks the parameter's own prior, move it to the value drawn from that.
        outside = np.isinf(self.log_prior(position, guessed.values))
        moved = position[outside]
        moved[:, i] += (points[:, i] - guessed.values[:, i])[outside]
        return Walkers.join([guessed, self.evaluate(moved, random)])
