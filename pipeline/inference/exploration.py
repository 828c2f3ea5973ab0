"""Sampling the surrogate, which costs no likelihood calls: to fit the moves, and to choose points.

A surrogate is only good where it has been taught, and its samples lie only where it is high. To
break that circle, half of the chains do umbrella sampling: each is pulled into one tail of one
parameter, on a flattened surrogate. Of all points passed, the least familiar are evaluated.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from .interfaces import Evaluator
from .mixture import Mixture, refit
from .moves import MixtureMove, SurrogateMove, jump, local_step, trajectory
from .surrogate import Seen, Surrogate, depth
from .target import Random, stream

BLOCK = 128  # chains that one worker runs together
LEAPFROGS = (4, 30)  # the fewest and the most in a trajectory
TRAJECTORIES = 2  # in a move of the walkers
PLAIN_SHARE = 0.05  # of their steps that ignore the surrogate, and so can enter where it is too low
SETTLING_MOVES = 4  # that turn draws from the mixture into samples of the surrogate
PULL = 5.0  # of an umbrella at the most, in ln density for each standard deviation
FLATTENING = 0.6  # the least power to which an umbrella raises the surrogate
SAMPLES_PER_COMPONENT = 15  # of the mixture, for each dimension
# A point's odds of being evaluated go as these powers of its leverage and of surrogate / mixture.
NOVELTY, NEGLECT = 2.0, 0.5


class Proposal(NamedTuple):
    """All that the learned moves depend on."""

    surrogate: Surrogate
    density: Mixture
    factor: Floats  # of the trajectories' inverse mass matrix
    leapfrogs: int
    trajectories: int

    def move(self, random: Random) -> MixtureMove | SurrogateMove:
        return MixtureMove(self.density) if random.random() < PLAIN_SHARE else SurrogateMove(*self)

    def samples(self, count: int, random: Random) -> Floats:
        """Independent samples of the surrogate."""
        x, move = self.density.draw(count, random), SurrogateMove(*self)
        for _ in range(SETTLING_MOVES):
            x, _ = move.get_proposal(x, random)
        return x


class Umbrellas(NamedTuple):
    """A biased surrogate for each chain. The pull levels off far out."""

    surrogate: Surrogate
    power: Floats  # [chain]
    pull: Floats  # [chain, axis]
    centre: Floats
    width: Floats

    def log_density(self, x: Floats) -> Floats:
        bias = 2 * (self.pull * np.arcsinh((x - self.centre) / (2 * self.width))).sum(axis=1)
        return np.asarray(self.power * self.surrogate.log_density(x) + bias)

    def gradient(self, x: Floats) -> Floats:
        bias = self.pull / np.sqrt((x - self.centre) ** 2 / 4 + self.width**2)
        return np.asarray(self.power[:, None] * self.surrogate.gradient(x) + bias)


def batch_size(d: int) -> int:
    """Independent of the pool, so that the chain is too."""
    return 2 * BLOCK * (1 if d < 8 else 2 if d < 40 else 3)


def explore(
    old: Proposal, seen: Seen, known: Floats, walks: int, pool: Evaluator, random: Random
) -> tuple[Proposal, Floats]:
    """The proposal fitted to samples of its surrogate, and points to evaluate next."""
    d = len(old.factor)
    count = batch_size(d)
    surrogate, density = old.surrogate, old.density
    # Chains start from high points that are seen or `known`, most often where the mixture is short.
    fall = seen.log_density.max() - seen.log_density
    high = np.isfinite(fall) & (fall <= max(depth(d), np.sort(fall)[4 * d]))
    x = np.concatenate([seen.position[high], known])
    neglect = np.append(seen.log_density[high], surrogate.log_density(known)) - density.log_density(
        x
    )
    odds = np.exp(np.minimum(neglect - np.quantile(neglect, 0.995), 0) / 2)
    starts = x[random.choice(len(x), count, p=odds / odds.sum())]
    if not old.factor.any():
        old = old._replace(factor=_mass_factor(surrogate, x[fall[high].argsort()[: 4 * d]]))
    centre, width = starts.mean(axis=0), starts.std(axis=0) + 1e-14

    def job(first: int) -> partial[Floats]:
        own, seed = starts[first : first + BLOCK], random.randint(2**32)
        if first < count // 2:
            return partial(_walk, old, own, walks, seed)
        # Each is pulled outwards, most often along the axis on which it is already farthest out.
        offsets = (own - centre) / width
        axes = np.argmax(4 * np.log(np.abs(offsets) + 0.1) + random.gumbel(size=own.shape), axis=1)
        pull = np.eye(d)[axes] * np.sign(offsets) * random.uniform(0, PULL, (BLOCK, 1))
        umbrellas = Umbrellas(surrogate, random.uniform(FLATTENING, 1, BLOCK), pull, centre, width)
        return partial(_stray, old, umbrellas, own, walks, seed)

    paths = np.concatenate(pool.map([job(i) for i in range(0, count, BLOCK)]), axis=1)
    own, biased = paths[walks // 2 :, : count // 2], paths[walks // 2 :: 3, count // 2 :]
    samples = np.concatenate([*own, *biased, x])
    components = int(np.clip(len(samples) / (SAMPLES_PER_COMPONENT * d), 2, 2 * d + 4))
    density = refit(density, samples, components, surrogate)
    factor = _mass_factor(surrogate, np.concatenate(own[::2]))
    offsets = np.linalg.solve(factor, (own[-1] - own[-1].mean(axis=0)).T)
    longest = np.linalg.norm(offsets, 2) / math.sqrt(count / 2)
    leapfrogs = int(np.clip(3 * longest, *LEAPFROGS))
    candidates = np.unique(np.concatenate(paths[1::2]), axis=0)
    shortfall = surrogate.log_density(candidates) - old.density.log_density(candidates)
    novelty = NOVELTY * np.log(surrogate.leverage(candidates))
    novelty += NEGLECT * (shortfall - np.median(shortfall)).clip(0, 8)
    novel = np.argsort(-novelty - random.gumbel(size=len(novelty)), kind="stable")
    batch = np.concatenate([own[-1, :BLOCK], candidates[np.resize(novel, count - BLOCK)]])
    return Proposal(surrogate, density, factor, leapfrogs, TRAJECTORIES), batch


def _mass_factor(surrogate: Surrogate, x: Floats) -> Floats:
    """The mass matrix is the mean curvature, which is the gradient's second moment."""
    gradients = surrogate.gradient(x)
    size = np.abs(gradients / np.median(np.abs(gradients), axis=0)).mean(axis=1)
    gradients /= np.maximum(size / 3, 1)[:, None]  # or one stray point would set it
    curvature = gradients.T @ gradients / len(x) + 0.1 * np.eye(x.shape[1])
    return np.asarray(np.linalg.inv(np.linalg.cholesky(curvature)).T)


def _walk(proposal: Proposal, x: Floats, walks: int, seed: int) -> Floats:
    """Chains [step, chain, axis] on the surrogate."""
    surrogate, density, factor, leapfrogs, _ = proposal
    random, path = stream(seed), []
    for _ in range(walks):
        x = local_step(surrogate, density, x, random)
        path.append(x := jump(surrogate, density, x, random))
        path.append(x := trajectory(surrogate, factor, leapfrogs, x, random))
    return np.array(path)


def _stray(proposal: Proposal, umbrellas: Umbrellas, x: Floats, walks: int, seed: int) -> Floats:
    """The same under umbrellas. These chains make no jumps, and so stay in their own mode.

    Each takes most of its mass matrix from its start, so that it can move in a narrow funnel.
    """
    surrogate, density, factor, leapfrogs, _ = proposal
    mass = np.linalg.inv(factor @ factor.T)
    local = surrogate.curvature(x, 0.1 / np.sqrt(mass.diagonal()))
    factor = np.linalg.inv(np.linalg.cholesky(mass / 5 + local)).mT
    random, path = stream(seed), []
    for _ in range(walks):
        path.append(x := local_step(umbrellas, density, x, random))
        path.append(x := trajectory(umbrellas, factor, leapfrogs, x, random))
    return np.array(path)
