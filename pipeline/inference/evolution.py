"""Differential evolution.

The variant is JADE (Zhang & Sanderson 2009, IEEE Trans. Evol. Comput. 13, 945), without its
archive. SciPy's solver cannot be checkpointed between generations.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from .target import Random, Target, Walkers

ELITE_SHARE = 0.25
ADAPTATION_RATE = 0.1
PATIENCE = 60  # generations without a gain, as under a noisy likelihood

Fitness = Callable[[Walkers], Floats]


class Population(NamedTuple):
    members: Walkers
    generation: int = 0
    mutation: float = 0.6
    crossover: float = 0.8
    level: float = -np.inf  # the median fitness at the last real gain
    last_gain: int = 0

    def has_settled(self, fitness: Fitness, spread: float) -> bool:
        stagnant = self.generation >= self.last_gain + PATIENCE
        return stagnant or _spread(fitness(self.members)) <= spread


def by_density(members: Walkers) -> Floats:
    return members.log_density


def by_likelihood(members: Walkers) -> Floats:
    return np.where(np.isfinite(members.log_density), members.log_likelihood, -np.inf)


def _spread(score: Floats) -> float:
    return float(score.max() - np.quantile(score, 0.1))


def evolve(old: Population, target: Target, fitness: Fitness, random: Random) -> Population:
    """The next generation."""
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
