"""Differential evolution, whose last population starts the walkers.

The variant is JADE (Zhang & Sanderson 2009, IEEE Trans. Evol. Comput. 13, 945), without its
archive. SciPy's solver cannot be checkpointed, and has no such self-tuning strategy.
"""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Arrays, Floats
from .interfaces import Chain, Progress
from .target import NormalTarget, Purpose, Random, Walkers, stream

ELITE_SHARE = 0.25
ADAPTATION_RATE = 0.1
CHECKPOINT_EVERY = 5
PATIENCE = 60  # generations without a gain, as under a noisy likelihood
MOST_GENERATIONS = 3000
CONVERGED_SPREAD = 0.01

log = logging.getLogger(__name__)


class Population(NamedTuple):
    members: Walkers
    generation: int = 0
    mutation: float = 0.6
    crossover: float = 0.8
    level: float = -np.inf  # the median fitness at the last real gain
    last_gain: int = 0


def population_size(dimension: int) -> int:
    return max(32, 5 * dimension)


def _evolve(
    old: Population, target: NormalTarget, fitness: Callable[[Walkers], Floats], random: Random
) -> Population:
    x, score = old.members.position, fitness(old.members)
    count, dimension = x.shape
    mutation = np.clip(old.mutation + 0.1 * random.standard_cauchy(count), 0.1, 1)
    crossover = np.clip(random.normal(old.crossover, 0.1, count), 0, 1)
    elite = random.choice(np.argsort(-score, kind="stable")[: int(ELITE_SHARE * count)], count)
    first = random.permutation(count)
    second = (first + random.randint(1, count, count)) % count
    mutant = x + mutation[:, None] * (x[elite] - x + x[first] - x[second])
    crossed = random.random((count, dimension)) < crossover[:, None]
    crossed[np.arange(count), random.randint(dimension, size=count)] = True
    trial = target.evaluate(np.where(crossed, mutant, x), random)
    better = fitness(trial) > score

    new = old._replace(members=old.members.updated(better, trial), generation=old.generation + 1)
    if better.any():
        lehmer_mean = (mutation[better] ** 2).sum() / mutation[better].sum()
        new = new._replace(
            mutation=old.mutation + ADAPTATION_RATE * (lehmer_mean - old.mutation),
            crossover=old.crossover + ADAPTATION_RATE * (crossover[better].mean() - old.crossover),
        )
    score = fitness(new.members)
    if np.median(score) > old.level + 0.1 * _spread(score):
        new = new._replace(level=float(np.median(score)), last_gain=new.generation)
    return new


def _spread(score: Floats) -> float:
    return float(score.max() - np.quantile(score, 0.1))


def _restore(record: Arrays) -> Population:
    return Population(
        Walkers.from_record(record), *(record[k].item() for k in Population._fields[1:])
    )


def _density(members: Walkers) -> Floats:
    return members.log_density


def _likelihood(members: Walkers) -> Floats:
    return np.where(np.isfinite(members.log_density), members.log_likelihood, -np.inf)


class Optimiser:
    """Searches that checkpoint to the chain, each under a record of its own."""

    def __init__(
        self, target: NormalTarget, chain: Chain, seed: int, progress: Callable[[Progress], None]
    ) -> None:
        self.target, self.chain, self.seed, self.progress = target, chain, seed, progress

    def find_basin(self, walkers: int) -> Walkers:
        """A population about as wide as the posterior, around its highest peak."""
        dimension = self.target.dimension
        size = max(walkers, population_size(dimension))
        members = self._run(0, size, _density, spread=1 + dimension / 3)
        best = members.take(int(members.log_likelihood.argmax()))
        self.chain.record("optimum", values=best.values, log_likelihood=best.log_likelihood)
        return members

    def repeat(self, times: int) -> None:
        """Record the maximum-likelihood points of independent searches, run to convergence."""
        size = population_size(self.target.dimension)
        runs = [self._run(1 + i, size, _likelihood, CONVERGED_SPREAD) for i in range(times)]
        best = Walkers.join(run.take([run.log_likelihood.argmax()]) for run in runs)
        self.chain.record("repeats", values=best.values, log_likelihood=best.log_likelihood)

    def _run(
        self, number: int, size: int, fitness: Callable[[Walkers], Floats], spread: float
    ) -> Walkers:
        def random(generation: int) -> Random:
            return stream(self.seed, self.chain.reseeds, generation, Purpose.OPTIMISER, number)

        name = f"population_{number}"
        record = self.chain.recall(name)
        state = _restore(record) if record else Population(self.target.scatter(size, random(0)))
        while _spread(fitness(state.members)) > spread and state.generation < min(
            state.last_gain + PATIENCE, MOST_GENERATIONS
        ):
            state = _evolve(state, self.target, fitness, random(state.generation + 1))
            if state.generation % CHECKPOINT_EVERY == 0:
                self._save(name, state)
            self.progress(Progress("optimiser", state.generation))
        self._save(name, state)
        best = state.members.log_likelihood.max()
        log.info("Differential evolution: ln L = %.2f after %d generations", best, state.generation)
        return state.members

    def _save(self, name: str, state: Population) -> None:
        fields = state._asdict()
        self.chain.record(name, **fields.pop("members")._asdict(), **fields)
