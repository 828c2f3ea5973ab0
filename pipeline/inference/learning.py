"""Burn-in: learn a surrogate of the posterior, and a mixture that follows it, in rounds.

Each round evaluates one wide batch of points, trains the surrogate on all that was seen, and
samples it for the next batch. No walker moves until that is over.
"""

import logging
import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from .exploration import BLOCK, LEAPFROGS, Proposal, batch_size, explore
from .mixture import Mixture
from .resolution import COMPARED
from .surrogate import Seen, Surrogate
from .target import NormalTarget, Random, Walkers

BATCHES_PER_DIMENSION = 40  # of training in a round, counting 6 to 24 dimensions
WALKS = 6  # trajectories of each chain on the surrogate, in a round
FEWEST_ROUNDS = 3
PATIENCE = 40  # rounds; learning ends once the rejection rate is below the share of them spent
POLISHES = 3  # refits of the mixture to the last surrogate
FINAL_CAUTION = 0.2  # of that surrogate, which no longer needs to explore

log = logging.getLogger(__name__)


class Learning(NamedTuple):
    seen: Seen
    proposal: Proposal
    batch: Floats  # to be evaluated next; a block of the surrogate's own samples comes first
    samples: Walkers  # of the last batch, that roughly follow the posterior
    rejection: float = 1.0  # of the last batch, had its points been proposed to each other
    round: int = 0
    refinements: int = 0
    ready: bool = False  # the proposal is polished, and has passed its trial

    @property
    def patience(self) -> int:
        """Without residuals a round teaches less, and so is worth less."""
        return PATIENCE if self.seen.origin.size else PATIENCE // 2

    @property
    def learned(self) -> bool:
        return self.round >= FEWEST_ROUNDS and self.rejection <= self.round / self.patience

    def again(self, extra: Floats) -> "Learning":
        """Not ready after all: these points must be learned too."""
        return self._replace(batch=np.concatenate([self.batch, extra]), rejection=1.0, ready=False)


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
    count = batch_size(d)
    home = density.centres[np.arange(count) % len(density.centres)]
    steps = density.factors[np.arange(count) % len(density.centres)] @ random.randn(count, d, 1)
    batch = home + random.uniform(0.2, 1.2, (count, 1)) * steps[:, :, 0]
    return Learning(seen, proposal, batch, centres, refinements=target.refinements)


def learn(old: Learning, target: NormalTarget, random: Random) -> Learning:
    """One round."""
    points, residuals = target.observe(old.batch, random)
    seen = old.seen.extended(points, residuals)
    surrogate, rejection, log_weights = old.proposal.surrogate, 1.0, points.log_density
    if surrogate.scale.any():
        log_weights = points.log_density - surrogate.log_density(points.position)
        judged = points.take(slice(batch_size(target.dimension)))
        rejection = _rejection(surrogate, judged, target, random)
    order = np.argsort(-log_weights[:BLOCK] - random.gumbel(size=BLOCK), kind="stable")
    proposal = old.proposal._replace(surrogate=surrogate.trained(seen, _batches(target), random))
    proposal, batch = explore(proposal, seen, old.batch[:0], WALKS, target.pool, random)
    samples = points.take(order[:COMPARED])
    return Learning(seen, proposal, batch, samples, rejection, old.round + 1, old.refinements)


def _rejection(
    surrogate: Surrogate, points: Walkers, target: NormalTarget, random: Random
) -> float:
    """How often one point would refuse another, beyond what the noise in ln L causes."""
    log_weights = points.log_density - surrogate.log_density(points.position)
    if not np.isfinite(log_weights.max()):
        return 1.0
    weights = np.exp(log_weights - log_weights.max())
    accepted = np.minimum.outer(weights, weights).mean() / weights.mean()
    at_best = math.erfc(target.noise(points.position[log_weights.argsort()[-16:]], random) / 2)
    log.debug("%d points would accept %.2f of each other", len(weights), accepted)
    return float(1 - accepted / max(at_best, accepted))


def polished(old: Learning, target: NormalTarget, random: Random) -> Learning:
    """The final proposal, made with more care. Training can raise a false peak, so it is tried."""
    surrogate = old.proposal.surrogate.trained(old.seen, 2 * _batches(target), random)
    proposal, batch = (
        old.proposal._replace(surrogate=surrogate._replace(caution=FINAL_CAUTION)),
        old.batch,
    )
    for _ in range(POLISHES):
        proposal, batch = explore(proposal, old.seen, batch, 2 * WALKS, target.pool, random)
    trial = target.evaluate(proposal.samples(BLOCK, random), random)
    rejection = _rejection(proposal.surrogate, trial, target, random)
    new = old._replace(proposal=proposal, batch=batch, ready=True)
    return (
        new
        if rejection <= (old.round + FEWEST_ROUNDS) / old.patience
        else new.again(trial.position)
    )


def regridded(old: Learning, target: NormalTarget, random: Random) -> Learning:
    """On a finer grid the old evaluations no longer hold, but the network is a good start."""
    seen = Seen.first(*target.observe(old.samples.position[:1], random))
    return old._replace(seen=seen, round=1, rejection=1.0, refinements=target.refinements)
