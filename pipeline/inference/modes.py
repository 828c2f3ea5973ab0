"""The search for modes that a converged chain has missed.

Candidates come from the paper's long stretch moves, and from the mirror images of the walkers.
Each climbs to its peak. The mass around that peak, by importance sampling, is then compared
with the chain's share of samples there.
"""

import math
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np
from emcee.moves import StretchMove

from ..arrays import Floats
from .checkpoints import iterate
from .interfaces import Chain, Progress
from .moves import advance
from .optimiser import Maxima, Streams
from .target import Random, Target, Walkers

SCOUT_STRETCH = 10.0  # as in the paper
DRAWS_PER_DIMENSION = 20  # that weigh a peak
SMALLEST_SHARE = 0.002  # of the posterior, that a missed mode must hold
FEWEST_EXPECTED = 8  # independent samples, that the chain must be short of there
UNDER_SAMPLING = 4.0  # a shortfall by a smaller factor may be the estimate's own noise

Strangeness = Callable[[Walkers], Floats]  # ln(posterior / a density fitted to it)


class Scouts(NamedTuple):
    walkers: Walkers
    strangest: Walkers  # for each scout, where it was most out of place
    step: int = 0


def scout(
    chain: Chain,
    target: Target,
    walkers: Walkers,
    steps: int,
    strangeness: Strangeness,
    streams: Streams,
) -> Generator[Progress, None, Walkers]:
    """The strangest point that copies of the walkers reach by long stretch moves."""
    move = StretchMove(SCOUT_STRETCH, live_dangerously=True)  # they need not span the space

    def step(old: Scouts) -> Scouts | None:
        if old.step >= steps:
            return None
        moved, _ = advance(target, old.walkers, move, streams("scouts", old.step))
        stranger = strangeness(moved) > strangeness(old.strangest)
        return Scouts(moved, old.strangest.updated(stranger, moved), old.step + 1)

    def describe(state: Scouts) -> Progress:
        return Progress("mode search", state.step, steps)

    last = yield from iterate(
        chain, "scouts", Scouts, lambda: Scouts(walkers, walkers), step, describe
    )
    return last.strangest.take([strangeness(last.strangest).argmax()])


def mirror_images(
    target: Target, walkers: Walkers, strangeness: Strangeness, random: Random
) -> list[Walkers]:
    """For each mirror, the walkers' image that is most out of place."""
    images = [target.evaluate(position, random) for position in target.mirrors(walkers.position)]
    return [each.take([strangeness(each).argmax()]) for each in images]


def missed_shares(
    target: Target, peaks: Maxima, kept: Floats, log_evidence: float, ess: float, random: Random
) -> Floats:
    """The share of the posterior near each peak that the kept positions have missed, if any."""
    d = target.dimension
    radius = math.sqrt(d) + 1
    sampled = (peaks.distances(kept) < radius).mean(axis=1)
    missed = np.zeros(len(sampled))
    for i in range(len(sampled)):
        peak = peaks.take([i])
        draws = peak.mixture.draw(DRAWS_PER_DIMENSION * max(d, 5), random)
        log_weight = target.evaluate(draws, random).log_density - peak.mixture.log_density(draws)
        near = peak.distances(draws)[0] < radius
        mass = np.exp(np.minimum(log_weight - log_evidence, 50)) @ near / len(draws)
        if mass > UNDER_SAMPLING * sampled[i]:
            missed[i] = (mass - sampled[i]) / (1 + mass - sampled[i])
    return np.where(missed > max(SMALLEST_SHARE, FEWEST_EXPECTED / ess), missed, 0)
