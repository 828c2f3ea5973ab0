"""The posterior as the walkers see it: their coordinates, and the density in them."""

from collections.abc import Iterable
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from ..arrays import Bools, Floats, Singles
from ..errors import InputError
from ..model import Model
from ..parameters import Ordering
from . import priors
from .interfaces import Evaluator

Random = np.random.RandomState  # the interface that emcee's moves use

PRIOR_BATCHES = 50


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
        self._models = [model]
        self.refinements = -1
        self.refine(0)

    def refine(self, times: int) -> bool:
        """Go to the first model refined this many times. False if it cannot be so fine."""
        while len(self._models) <= times and (finer := self._models[-1].refined()):
            self._models.append(finer)
        if (level := min(times, len(self._models) - 1)) != self.refinements:
            self.refinements, self.model = level, self._models[level]
            self.pool.load(self.model.reparameterised() if self.reparameterised else self.model)
        return level == times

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

    def locate(self, values: Floats, random: Random) -> Walkers:
        """The walkers that have these physical values, evaluated afresh."""
        return self.evaluate(values[:, : self.dimension].copy(), random)

    def evaluate(self, position: Floats, random: Random) -> Walkers:
        return self.observe(position, random, residuals=False)[0]

    def observe(
        self, position: Floats, random: Random, residuals: bool = True
    ) -> tuple[Walkers, Singles]:
        """With the residuals, if any. Points that the prior excludes cost no likelihood call."""
        points = self.points(position)
        seeds = random.randint(2**63, size=len(points), dtype=np.uint64)
        inside = self.permits(points)
        log_likelihood = np.full(len(points), -np.inf)
        values = np.zeros((len(points), self.columns))
        found = self.pool.evaluate(points[inside], seeds[inside], residuals)
        log_likelihood[inside], values[inside], rows = found
        if rows.size and not inside.all():
            rows = np.zeros((len(points), rows.shape[1]), np.float32)
            rows[inside] = found.residuals
        return self.walkers(position, values, log_likelihood), rows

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

    A parameter that an ordering confines takes its quantile within the room that is left, so that
    it meets no wall. A luminosity keeps its flux coordinate, and its prior is applied to the value
    that the model returns.
    """

    def __init__(self, model: Model, pool: Evaluator, reparameterise: bool = True) -> None:
        self.reparameterised = reparameterise
        super().__init__(model, pool)
        self._flux = {each.name: each for each in model.flux_coordinates if reparameterise}
        self.is_flux = np.array([p.name in self._flux for p in self.parameters])
        self._ranges[:, self.is_flux] = [[-np.inf], [np.inf]]
        flat = [p.prior.kind in ("uniform", "log", "linear") for p in self.parameters]
        self.is_bounded = flat & ~self.is_flux
        self._index = {parameter.name: i for i, parameter in enumerate(self.parameters)}
        self._orderings: dict[int, list[Ordering]] = {}  # under the parameter that each confines
        for ordering in model.orderings:
            confined = self._index[ordering.larger or ordering.smaller or ""]
            if not self.is_flux[confined]:
                self._orderings.setdefault(confined, []).append(ordering)
        needs = {
            i: [self._index[a] for a, b, _ in self._orderings.get(i, ()) if a and b]
            for i in self._index.values()
        }
        self._order = [i for i in TopologicalSorter(needs).static_order() if not self.is_flux[i]]

    def _room(self, i: int, points: Floats) -> tuple[Floats, Floats]:
        """The shares of a parameter's prior that lie below its room, and within it."""
        low, high = np.zeros(len(points)), np.ones(len(points))
        prior = self.parameters[i].prior
        for smaller, larger, ratio in self._orderings[i]:
            if larger:
                least = ratio * (points[:, self._index[smaller]] if smaller else 1.0)
                low = np.maximum(low, priors.cdf(prior, least))
            else:
                high = np.minimum(high, priors.cdf(prior, 1 / ratio))
        return low, np.maximum(high - low, 1e-300)

    def points(self, position: Floats) -> Floats:
        points = position.copy()
        for i in self._order:
            prior = self.parameters[i].prior
            if i in self._orderings:
                below, room = self._room(i, points)
                points[:, i] = priors.ppf(prior, below + room * ndtr(position[:, i].clip(-7, 7)))
            else:
                points[:, i] = priors.from_normal(prior, position[:, i])
        return points

    def position(self, points: Floats) -> Floats:
        position = points.copy()
        for i in self._order:
            below, room = self._room(i, points) if i in self._orderings else (0.0, 1.0)
            quantile = (priors.cdf(self.parameters[i].prior, points[:, i]) - below) / room
            position[:, i] = ndtri(np.clip(quantile, 1e-15, 1 - 1e-15))
        return position

    def log_prior(self, position: Floats, values: Floats) -> Floats:
        deviates = position[:, ~self.is_flux]
        density: Floats = -(deviates**2 / 2 + priors.LN_ROOT_2PI).sum(axis=1)
        for i in np.flatnonzero(self.is_flux).tolist():
            density += priors.log_density(self.parameters[i].prior, values[:, i])
        for i in self._orderings:
            density += np.log(self._room(i, values)[1])
        return density

    def locate(self, values: Floats, random: Random) -> Walkers:
        """A flux coordinate differs from its parameter by a function of the others alone."""
        points = values[:, : self.dimension]
        position = np.where(self.is_flux, 0, self.position(points))
        if self._flux:
            found = self.evaluate(position, random).values[:, : self.dimension]
            position += self.is_flux * (points - found)
        return self.evaluate(position, random)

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
        i = np.flatnonzero(self.is_flux)
        for column in i:
            _, low, high = self._flux[self.parameters[column].name]
            position[:, column] = random.uniform(low, high, len(points))
        guessed = self.evaluate(position, random)
        # Where the guess breaks the parameter's own prior, move it to the value drawn from that.
        outside = np.isinf(self.log_prior(position, guessed.values))
        moved = position[outside]
        moved[:, i] += (points[:, i] - guessed.values[:, i])[outside]
        return Walkers.join([guessed, self.evaluate(moved, random)])
