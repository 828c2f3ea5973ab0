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
from . import climbing
from .checkpoints import iterate
from .climbing import Ascent, Sites
from .interfaces import Chain, Progress
from .mixture import Mixture
from .moves import advance
from .target import Random, Target, Walkers

SCOUT_STEPS = 300
SCOUT_STRETCH = 10.0
DRAWS_PER_DIMENSION = 20
SMALLEST_SHARE = 0.002
UNDER_SAMPLING = 4.0  # a shortfall by a smaller factor may be the estimate's own noise

Streams = Callable[[str, int], Random]


class Scouts(NamedTuple):
    walkers: Walkers
    strangest: Walkers  # for each scout, where it was most out of place
    step: int = 0


def scout(
    chain: Chain,
    target: Target,
    walkers: Walkers,
    strangeness: Callable[[Walkers], Floats],
    streams: Streams,
) -> Generator[Progress, None, Walkers]:
    """The strangest point that copies of the walkers reach by long stretch moves."""
    move = StretchMove(SCOUT_STRETCH)

    def step(old: Scouts) -> Scouts | None:
        if old.step >= SCOUT_STEPS:
            return None
        moved, accepted, _ = advance(target, old.walkers, move, streams("scouts", old.step))
        if not accepted.any():
            return old._replace(step=old.step + 1)
        stranger = strangeness(moved) > strangeness(old.strangest)
        return Scouts(moved, old.strangest.updated(stranger, moved), old.step + 1)

    def describe(state: Scouts) -> Progress:
        return Progress("mode search", state.step, SCOUT_STEPS)

    found = (
        yield from iterate(
            chain, "scouts", Scouts, lambda: Scouts(walkers, walkers), step, describe
        )
    ).strangest
    return found.take([strangeness(found).argmax()])


def mirror_images(
    target: Target, walkers: Walkers, density: Mixture, random: Random
) -> list[Walkers]:
    """For each mirror, the walkers' highest image and the one that is most out of place."""
    chosen = []
    for position in target.mirrors(walkers.position):
        images = target.evaluate(position, random)
        images = images.take(np.isfinite(images.log_density))
        if len(images.position):
            strangeness = images.log_density - density.log_density(images.position)
            chosen.append(
                images.take(np.unique([images.log_density.argmax(), strangeness.argmax()]))
            )
    return chosen


def peaks(
    chain: Chain, target: Target, starts: Walkers, density: Mixture, streams: Streams
) -> Generator[Progress, None, Sites]:
    nearest = density.log_terms(starts.position).argmax(axis=0)
    sites = Sites(starts.position, starts.log_density, density.roots[nearest])
    if target.model.noisy:  # no gradient to climb by
        return sites

    def step(old: Ascent) -> Ascent | None:
        return (
            None if old.finished else climbing.climb(old, target, streams("peaks", old.iteration))
        )

    def describe(state: Ascent) -> Progress:
        return Progress("mode search", SCOUT_STEPS, SCOUT_STEPS)

    found = (
        yield from iterate(chain, "peaks", Ascent, lambda: Ascent.begin(sites), step, describe)
    ).peaks
    return climbing.measure_widths(
        target, climbing.spread_out(found, len(nearest)), streams("widths", 0)
    )


def missed_shares(
    target: Target, sites: Sites, kept: Floats, log_evidence: float, random: Random
) -> Floats:
    """The share of the posterior near each site that the kept positions have missed."""
    d = target.dimension
    radius = math.sqrt(d) + 1
    sampled = (sites.distances(kept) < radius).mean(axis=1)
    missed = np.zeros(len(sampled))
    for i in range(len(sampled)):
        site = sites.take([i])
        local = Mixture.from_roots(site.position, site.root)
        draws = local.draw(DRAWS_PER_DIMENSION * max(d, 5), random)
        log_weight = target.evaluate(draws, random).log_density - local.log_density(draws)
        near = site.distances(draws)[0] < radius
        mass = np.exp(np.minimum(log_weight - log_evidence, 50)) @ near / len(draws)
        if mass > UNDER_SAMPLING * sampled[i]:
            missed[i] = (mass - sampled[i]) / (1 + mass - sampled[i])
    return missed
