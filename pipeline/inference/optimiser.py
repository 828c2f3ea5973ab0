"""From the prior to a start for the walkers, with no guess from the user.

Differential evolution alone tends to shrink onto the widest basin and not the highest. So it
runs only until the gross features fit, and members of its population then climb on their own.
A noisy likelihood has no gradient, and there evolution runs to the end.
"""

import logging
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from . import climbing
from .checkpoints import iterate
from .climbing import Ascent, Sites
from .evolution import Fitness, Population, by_density, by_likelihood, evolve
from .interfaces import Chain, Progress
from .mixture import Mixture
from .target import NormalTarget, Purpose, Random, Walkers, stream

MOST_GENERATIONS = 3000
CONVERGED_SPREAD = 0.01
FEWEST_CLIMBERS = 8
MIRRORED_PEAKS = 2

log = logging.getLogger(__name__)


class Start(NamedTuple):
    walkers: Walkers
    density: Mixture  # a first outline of the posterior


def population_size(dimension: int) -> int:
    return max(32, 5 * dimension)


class Optimiser:
    """Each search checkpoints to the chain, under a record of its own."""

    def __init__(self, target: NormalTarget, chain: Chain, seed: int) -> None:
        self.target, self.chain, self.seed = target, chain, seed
        self._iterations = 0

    def start(self, walkers: int, one_peak: bool) -> Generator[Progress, None, Start]:
        """With `one_peak` the walkers all start at the highest, for moves that cannot jump."""
        d = self.target.dimension
        random = self._random("start", 0)
        if self.target.model.noisy:
            size = max(walkers, population_size(d))
            members = yield from self._evolve(
                "evolution", size, by_density, 1 + d / 3, MOST_GENERATIONS
            )
            self._record_best("optimum", members)
            # Selection has kept each member's luckiest noise, which would hold a walker fast.
            afresh = self.target.evaluate(members.position[:walkers], random).above(-np.inf)
            return Start(afresh, Mixture.around(members.position, widen=2))
        members = yield from self._evolve(
            "evolution", population_size(d), by_density, 1 + d / 3, 10 + 4 * d // 3
        )
        climbed = yield from self._climb(members, random)
        sites = climbing.spread_out(climbed, 1 if one_peak else 2 * d + 4)
        centres = self.target.evaluate(sites.position, random)
        self._record_best("optimum", centres)
        density = Mixture.from_roots(sites.position, sites.root)
        return Start(self._populate(density, centres, walkers, random), density)

    def repeat(self, times: int) -> Generator[Progress, None, None]:
        """Record the maximum-likelihood points of independent evolutions, run to convergence."""
        size = population_size(self.target.dimension)
        runs = []
        for i in range(times):
            runs.append(
                (
                    yield from self._evolve(
                        f"repeat_{i}", size, by_likelihood, CONVERGED_SPREAD, MOST_GENERATIONS
                    )
                )
            )
        best = Walkers.join(run.take([run.log_likelihood.argmax()]) for run in runs)
        self.chain.record("repeats", values=best.values, log_likelihood=best.log_likelihood)

    def _random(self, name: str, iteration: int) -> Random:
        return stream(self.seed, self.chain.reseeds, iteration, Purpose.OPTIMISER, *name.encode())

    def _tick(self, state: object) -> Progress:
        self._iterations += 1
        return Progress("optimiser", self._iterations)

    def _record_best(self, name: str, points: Walkers) -> None:
        best = points.take(int(by_likelihood(points).argmax()))
        log.info("The optimiser reached ln L = %.2f", best.log_likelihood)
        self.chain.record(name, values=best.values, log_likelihood=best.log_likelihood)

    def _evolve(
        self, name: str, size: int, fitness: Fitness, spread: float, generations: int
    ) -> Generator[Progress, None, Walkers]:
        def begin() -> Population:
            return Population(self.target.scatter(size, self._random(name, 0)))

        def advance(old: Population) -> Population | None:
            if old.generation >= generations or old.has_settled(fitness, spread):
                return None
            return evolve(old, self.target, fitness, self._random(name, old.generation + 1))

        return (
            yield from iterate(self.chain, name, Population, begin, advance, self._tick)
        ).members

    def _ascend(self, name: str, starts: Sites) -> Generator[Progress, None, Ascent]:
        def advance(old: Ascent) -> Ascent | None:
            if old.finished:
                return None
            return climbing.climb(old, self.target, self._random(name, old.iteration))

        return iterate(self.chain, name, Ascent, lambda: Ascent.begin(starts), advance, self._tick)

    def _climb(self, members: Walkers, random: Random) -> Generator[Progress, None, Sites]:
        """The high ground seen on the way up from the members, and from mirror images."""
        root = np.diag(members.position.std(axis=0) / 10)

        def ascend(name: str, points: Walkers) -> Generator[Progress, None, Ascent]:
            roots = np.tile(root, (len(points.position), 1, 1))
            return self._ascend(name, Sites(points.position, points.log_density, roots))

        count = max(FEWEST_CLIMBERS, self.target.dimension + 1)
        first = yield from ascend("ascent", self._on_both_sides(members.take(slice(count)), random))
        peaks = climbing.spread_out(first.peaks, count)
        highest = peaks.position[np.argsort(-peaks.log_density)[:MIRRORED_PEAKS]]
        again = [self._images(highest, random)]
        if not first.peaks.highest(climbing.TRAIL_DEPTH).all():  # rugged, so there may be more
            again.append(self._on_both_sides(members.take(slice(count, 3 * count // 2)), random))
        second = yield from ascend("second_ascent", Walkers.join(again))
        trail = Sites.join([first.trail, second.trail])
        return trail.take(trail.highest(climbing.TRAIL_DEPTH))

    def _images(self, position: Floats, random: Random) -> Walkers:
        mirrored = np.concatenate([position[:0], *self.target.mirrors(position)])
        images = self.target.evaluate(mirrored, random)
        return images.take(np.isfinite(images.log_density))

    def _on_both_sides(self, points: Walkers, random: Random) -> Walkers:
        """Half of the points give way to mirror images, as evolution soon favours one side."""
        count = len(points.position)
        images = self._images(points.position[count // 2 :], random)
        images = images.take(random.permutation(len(images.position))[: count // 2])
        return Walkers.join([images, points]).take(slice(count))

    def _populate(self, density: Mixture, centres: Walkers, count: int, random: Random) -> Walkers:
        """Walkers near the centres, drawn closer until each is about as high as its centre."""
        index = np.arange(count) % len(centres.position)
        home, roots = centres.take(index), density.roots[index]
        walkers, placed = home, np.zeros(count, bool)
        for reach in 0.5 ** np.arange(1, 12):
            offsets = np.einsum("nij,nj->ni", roots, random.standard_normal(home.position.shape))
            trial = self.target.evaluate(home.position + reach * offsets, random)
            good = ~placed & (trial.log_density > home.log_density - 5 - self.target.dimension)
            walkers, placed = walkers.updated(good, trial), placed | good
            if placed.all():
                break
        return walkers
