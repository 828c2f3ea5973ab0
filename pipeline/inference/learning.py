"""Burn-in: learn a surrogate of the posterior, and a mixture that follows it, in rounds.

Each round evaluates one wide batch of points, trains the surrogate on all that was seen, and
samples it for the next batch. A surrogate is only good where it has been taught, and its samples
lie only where it is high. To break that circle, half of each batch comes from umbrella sampling:
chains on a flattened surrogate, each pulled into one tail of one parameter.
"""

import logging
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from .mixture import Mixture, refit
from .moves import MixtureMove, SurrogateMove, jump, local_step, trajectory
from .resolution import COMPARED
from .surrogate import Seen, Surrogate, depth
from .target import NormalTarget, Random, Walkers, stream

BLOCK = 128  # chains on the surrogate that one worker runs together
BATCHES_PER_DIMENSION = 40  # of training, in a round
NOVELTY = 2.0  # candidates are evaluated with odds of their leverage to this power
SETTLING_MOVES = 4  # that turn draws from the mixture into samples of the surrogate
POLISHES = 3  # refits of the mixture to the last surrogate
WALKS = 6  # trajectories of each chain in a round
LEAPFROGS = (4, 30)  # the fewest and the most in a trajectory
PULL = 3.0  # of an umbrella at the most, in ln density for each standard deviation
FLATTENING = 0.6  # the least power to which an umbrella raises the surrogate
PLAIN_SHARE = 0.05  # of steps that ignore the surrogate, and so can enter where it is too low
PATIENCE = 30  # rounds; learning ends once the rejection rate is below the share of them spent
FEWEST_ROUNDS = 3

log = logging.getLogger(__name__)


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


class Learning(NamedTuple):
    seen: Seen
    proposal: Proposal
    batch: Floats  # to be evaluated next; the surrogate's own samples come first
    samples: Walkers  # of the last batch; the first roughly follow the posterior
    rejection: float = 1.0  # of the last batch, had its points been proposed to each other
    round: int = 0
    refinements: int = 0

    @property
    def finished(self) -> bool:
        return self.round >= FEWEST_ROUNDS and self.rejection <= self.round / PATIENCE

    def again(self, extra: Floats) -> "Learning":
        """Not finished after all: these points must be learned too."""
        return self._replace(batch=np.concatenate([self.batch, extra]), round=0)


def batch_size(target: NormalTarget) -> int:
    """Independent of the pool, so that the chain is too."""
    d = target.dimension
    return 2 * BLOCK * (1 if d < 8 else 2 if d < 40 else 3)


def _batches(target: NormalTarget) -> int:
    return BATCHES_PER_DIMENSION * min(max(target.dimension, 6), 24)


def begin(target: NormalTarget, density: Mixture, random: Random) -> Learning:
    """From a rough mixture, whose components lie on the posterior's peaks."""
    d = target.dimension
    centres, residuals = target.observe(density.centres, random)
    best = [centres.log_density.argmax()]
    seen = Seen.first(centres.take(best), residuals[best] if residuals.size else residuals)
    surrogate = Surrogate.blank(target, 48 if d < 8 else 96, random)
    proposal = Proposal(surrogate, density, np.zeros((d, d)), LEAPFROGS[1], 1)
    # Where the posterior is curved, only short steps from a peak stay high.
    count = batch_size(target)
    home = density.centres[np.arange(count) % len(density.centres)]
    steps = density.factors[np.arange(count) % len(density.centres)] @ random.randn(count, d, 1)
    batch = home + random.uniform(0.2, 1.2, (count, 1)) * steps[:, :, 0]
    return Learning(seen, proposal, batch, centres, refinements=target.refinements)


def learn(old: Learning, target: NormalTarget, random: Random) -> Learning:
    """One round."""
    half = BLOCK
    points, residuals = target.observe(old.batch, random)
    seen = old.seen.extended(points, residuals)
    surrogate, rejection, log_weights = old.proposal.surrogate, 1.0, points.log_density
    if surrogate.scale.any():
        log_weights = points.log_density - surrogate.log_density(points.position)
        noise = target.noise(points.position[:16], random)
        rejection = _rejection(log_weights[: batch_size(target)], noise)
        log.debug(
            "Round %d: rejection %.2f and %.2f",
            old.round,
            _rejection(log_weights[:half], noise),
            _rejection(log_weights[half:], noise),
        )
    order = np.argsort(-log_weights[:half] - random.gumbel(size=half), kind="stable")
    surrogate = surrogate.trained(seen, _batches(target), random)
    proposal, batch = _explore(
        old.proposal._replace(surrogate=surrogate), seen, WALKS, target, random
    )
    samples = points.take(order[:COMPARED])
    return Learning(seen, proposal, batch, samples, rejection, old.round + 1, old.refinements)


def _rejection(log_weights: Floats, noise: float) -> float:
    """How often one point would refuse another, beyond what the noise in ln L causes."""
    weights = np.exp(log_weights - log_weights.max())
    accepted = np.minimum.outer(weights, weights).mean() / weights.mean()
    return float(1 - accepted / math.erfc(noise / 2))


def _explore(
    old: Proposal, seen: Seen, walks: int, target: NormalTarget, random: Random
) -> tuple[Proposal, Floats]:
    """The proposal fitted to samples of its surrogate, and the next batch."""
    d, count = target.dimension, batch_size(target)
    surrogate, density = old.surrogate, old.density
    # Chains start from high points, the more often where the mixture neglects them.
    fall = seen.log_density.max() - seen.log_density
    high = np.isfinite(fall) & (fall <= max(depth(d), np.sort(fall)[4 * d]))
    x = seen.position[high]
    neglect = seen.log_density[high] - density.log_density(x)
    odds = np.exp(np.minimum(neglect - np.quantile(neglect, 0.98), 0) / 2)
    starts = x[random.choice(len(x), count, p=odds / odds.sum())]
    if not old.factor.any():
        old = old._replace(factor=_mass_factor(surrogate, x[fall[high].argsort()[: 4 * d]]))
    centre, width = starts.mean(axis=0), starts.std(axis=0) + 1e-14

    def job(first: int) -> partial[Floats]:
        own, seed = starts[first : first + BLOCK], random.randint(2**32)
        if first < count // 2:
            return partial(_walk, old, own, walks, seed)
        pull = np.eye(d)[random.randint(d, size=BLOCK)] * random.uniform(-PULL, PULL, (BLOCK, 1))
        umbrellas = Umbrellas(surrogate, random.uniform(FLATTENING, 1, BLOCK), pull, centre, width)
        return partial(_stray, old, umbrellas, own, walks, seed)

    paths = np.concatenate(target.pool.map([job(i) for i in range(0, count, BLOCK)]), axis=1)
    own, biased = paths[walks // 2 :, : count // 2], paths[walks // 2 :: 3, count // 2 :]
    samples = np.concatenate([*own, *biased, x])
    components = int(np.clip(len(samples) / (20 * d), 2, 2 * d))
    density = refit(density, samples, components, surrogate)
    factor = _mass_factor(surrogate, np.concatenate(own[::2]))
    offsets = np.linalg.solve(factor, (own[-1] - own[-1].mean(axis=0)).T)
    longest = np.linalg.norm(offsets, 2) / math.sqrt(count / 2)
    leapfrogs = int(np.clip(3 * longest, *LEAPFROGS))
    candidates = np.concatenate(paths[1::2])
    novelty = NOVELTY * np.log(surrogate.leverage(candidates)) + random.gumbel(size=len(candidates))
    _, distinct = np.unique(candidates[:, 0], return_index=True)
    novel = distinct[np.argsort(-novelty[distinct], kind="stable")]
    batch = np.concatenate([own[-1, :BLOCK], candidates[np.resize(novel, count - BLOCK)]])
    return Proposal(surrogate, density, factor, leapfrogs, 2), batch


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
        path.append(
            x := jump(surrogate, density, local_step(surrogate, density, x, random), random)
        )
        path.append(x := trajectory(surrogate, factor, leapfrogs, x, random))
    return np.array(path)


def _stray(proposal: Proposal, umbrellas: Umbrellas, x: Floats, walks: int, seed: int) -> Floats:
    """The same under umbrellas. These chains make no jumps, and so stay in their own mode."""
    _, density, factor, leapfrogs, _ = proposal
    random, path = stream(seed), []
    for _ in range(walks):
        path.append(x := local_step(umbrellas, density, x, random))
        path.append(x := trajectory(umbrellas, factor, leapfrogs, x, random))
    return np.array(path)


def polished(state: Learning, target: NormalTarget, random: Random) -> Proposal:
    """The final proposal, made with more care but no more likelihood calls."""
    surrogate = state.proposal.surrogate.trained(state.seen, 2 * _batches(target), random)
    proposal = state.proposal._replace(surrogate=surrogate)
    for _ in range(POLISHES):
        proposal, _ = _explore(proposal, state.seen, 2 * WALKS, target, random)
    return proposal


def regridded(old: Learning, target: NormalTarget, random: Random) -> Learning:
    """On a finer grid the old evaluations no longer hold, but the network is a good start."""
    seen = Seen.first(*target.observe(old.samples.position[:1], random))
    return old._replace(seen=seen, round=1, rejection=1.0, refinements=target.refinements)
