"""From the prior to the posterior's peaks, with no guess from the user.

The starts are the model's own guesses, or points of the prior. A model that gives residuals climbs
from them by Levenberg-Marquardt, and any other by CMA-ES (Hansen 2016, arXiv:1604.00772). A noisy
one is fitted by differential evolution, as in the paper.
"""

import logging
import math
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from .checkpoints import cached, iterate, made_now, pack, unpack
from .evolution import Fitness, Population, by_density, by_likelihood, evolve
from .interfaces import Chain, Progress
from .least_squares import LeastSquares
from .mixture import Mixture
from .surrogate import depth
from .target import NormalTarget, Random, Walkers

STARTS = 4  # where the model has no guesses: the best of a population
TOLERANCE = 0.2  # the gain in ln density at which a climb stops; burn-in does the rest
FIRST_WIDTH = 0.3  # of CMA-ES, in the priors' own
POPULATION = 32  # of CMA-ES, and the least of differential evolution
MOST_GENERATIONS = 3000
CONVERGED_SPREAD = 0.01  # of ln L in a population, for `sampler.optimiser_repeats`

Streams = Callable[[str, int], Random]

log = logging.getLogger(__name__)


class Maxima(NamedTuple):
    """Local maxima, each with a square root of the covariance around it."""

    tops: Walkers
    factors: Floats

    def take(self, index: list[int]) -> "Maxima":
        return Maxima(self.tops.take(index), self.factors[index])

    def joined(self, *others: "Maxima") -> "Maxima":
        """The highest first, without those that lie far below it or within a higher one."""
        tops, factors = zip(self, *others, strict=True)
        every = Maxima(Walkers.join(tops), np.concatenate(factors))
        x, density, kept = every.tops.position, every.tops.log_density, list[int]()
        for i in np.argsort(-density, kind="stable").tolist():
            apart = (every.take(kept).distances(x[[i]]) > 1).all()
            if apart and density[i] > density.max() - 1.5 * depth(x.shape[1]):
                kept.append(i)
        return every.take(kept)

    def distances(self, position: Floats) -> Floats:
        """[peak, point], in each peak's own widths."""
        offsets = position.T - self.tops.position[:, :, None]
        return np.asarray(np.linalg.norm(np.linalg.solve(self.factors, offsets), axis=1))

    @property
    def mixture(self) -> Mixture:
        return Mixture.from_factors(self.tops.position, self.factors)


class Optimiser:
    """Each search is kept in the chain, under a record of its own."""

    def __init__(self, target: NormalTarget, chain: Chain, streams: Streams) -> None:
        self.target, self.chain, self.streams = target, chain, streams
        self._size = max(POPULATION, 4 * target.dimension)  # of a population
        self._iterations, self._best = 0, -np.inf

    def search(self) -> Generator[Progress, None, Maxima]:
        """The peaks that the starts lead to, and those that the highest one's mirror images do."""
        target, d = self.target, self.target.dimension
        starts = target.position(target.model.guesses())
        if target.model.noisy:  # until the population is about as wide as the posterior
            members = yield from self._evolve("evolution", starts, by_density, 1 + d / 3)
            best = members.take([members.log_density.argmax()])
            peaks = Maxima(best, Mixture.around(members.position, widen=1.5).factors)
        else:
            if not len(starts):
                drawn = target.scatter(self._size, self.streams("starts", 0))
                starts = drawn.position[np.argsort(-drawn.log_density)[:STARTS]]
            peaks = yield from self.climb("peaks", starts, FIRST_WIDTH * np.eye(d))
        if mirrors := target.mirrors(peaks.tops.position[:1]):
            images, width = np.concatenate(mirrors), peaks.factors[0]
            peaks = yield from self.climb("mirrors", images, width, peaks)
        best = peaks.tops.take(int(peaks.tops.log_likelihood.argmax()))
        log.info("The optimiser reached ln L = %.2f", best.log_likelihood)
        self.chain.record("optimum", values=best.values, log_likelihood=best.log_likelihood)
        return peaks

    def climb(
        self, name: str, starts: Floats, factor: Floats, *known: Maxima
    ) -> Generator[Progress, None, Maxima]:
        """The `known` peaks, and those near the starts, which may be about as wide as `factor`."""
        if saved := made_now(self.chain, cached(name)):
            return unpack(Maxima, saved)
        random, found = self.streams(name, 0), list(known)
        points = self.target.evaluate(starts, random)
        if known:
            points = points.take(np.isfinite(points.log_density))
        if self.target.model.noisy or not len(points.position):
            found.append(Maxima(points, np.tile(factor, (len(points.position), 1, 1))))
        elif self.target.model.least_squares:
            found.append((yield from self._least_squares(points.position, random)))
        else:
            for start in points.position:
                found.append((yield from self._adapt(start, factor, found, random)))
        peaks = Maxima.joined(*found)
        self.chain.record(cached(name), **pack(peaks))
        return peaks

    def repeat(self, times: int) -> Generator[Progress, None, None]:
        """Record the maximum-likelihood points of independent evolutions, run to convergence."""
        best, none = [], np.empty((0, self.target.dimension))
        for i in range(times):
            members = yield from self._evolve(f"repeat_{i}", none, by_likelihood, CONVERGED_SPREAD)
            best.append(members.take([by_likelihood(members).argmax()]))
        _, values, log_likelihood, _ = Walkers.join(best)
        self.chain.record("repeats", values=values, log_likelihood=log_likelihood)

    def _progress(self, log_likelihood: float) -> Progress:
        self._iterations, self._best = self._iterations + 1, max(self._best, log_likelihood)
        return Progress("optimiser", self._iterations, log_likelihood=self._best)

    def _least_squares(self, starts: Floats, random: Random) -> Generator[Progress, None, Maxima]:
        """The fitter's coordinates differ from the target's where there are orderings."""
        target, fitter = self.target, LeastSquares(self.target.model, self.target.pool)
        optima = yield from fitter.fit(target.points(starts), TOLERANCE)
        position, factors = target.position(np.array([each.point for each in optima])), []
        for optimum, centre in zip(optima, position, strict=True):
            nearby = optimum.position + np.linalg.inv(np.linalg.cholesky(optimum.curvature)) / 100
            factors.append(100 * (target.position(fitter.points(nearby)) - centre).T)
        return Maxima(target.evaluate(position, random), np.array(factors))

    def _adapt(
        self, start: Floats, factor: Floats, known: list[Maxima], random: Random
    ) -> Generator[Progress, None, Maxima]:
        """CMA-ES, until it has converged or has shrunk into a higher peak that is known."""
        from cmaes import CMA

        d, higher = len(start), Maxima.joined(*known) if known else None
        seed, covariance = random.randint(2**31), factor @ factor.T
        search = CMA(start, 1.0, seed=seed, population_size=POPULATION, cov=covariance)
        for _ in range(MOST_GENERATIONS):
            trials = self.target.evaluate(
                np.array([search.ask() for _ in range(POPULATION)]), random
            )
            falls = np.minimum(-trials.log_density, 1e300)
            search.tell(list(zip(trials.position, falls, strict=True)))
            yield self._progress(by_likelihood(trials).max())
            best = trials.take([falls.argmin()])
            spread = np.subtract(*np.quantile(falls, [0.5, 0.1]))
            if higher and spread < d:
                near = higher.distances(search.mean[None])[:, 0] < math.sqrt(d)
                if (near & (higher.tops.log_density > best.log_density)).any():
                    return higher
            if spread < TOLERANCE / 4 or search.should_stop():
                break
        # The fall in ln density over a Gaussian's own samples has a spread of sqrt(d / 2).
        widen = math.sqrt(math.sqrt(d / 2) / max(spread, TOLERANCE / 40))
        shape = Mixture.around(np.array([search.ask() for _ in range(10 * self._size)]), widen)
        return Maxima(best, shape.factors)

    def _evolve(
        self, name: str, guesses: Floats, fitness: Fitness, spread: float
    ) -> Generator[Progress, None, Walkers]:
        def begin() -> Population:
            random = self.streams(name, 0)
            parts = [self.target.evaluate(guesses, random), self.target.scatter(self._size, random)]
            return Population(Walkers.join(parts).take(slice(self._size)).above(-np.inf))

        def advance(old: Population) -> Population | None:
            if old.generation >= MOST_GENERATIONS or old.has_settled(fitness, spread):
                return None
            return evolve(old, self.target, fitness, self.streams(name, old.generation + 1))

        def describe(state: Population) -> Progress:
            return self._progress(by_likelihood(state.members).max())

        return (yield from iterate(self.chain, name, Population, begin, advance, describe)).members
