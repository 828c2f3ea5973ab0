"""The evidence, by bridge sampling between the chain and a density that resembles it.

The estimate is that of Meng & Wong (1996, Statistica Sinica 6, 831), and its error that of
Fruehwirth-Schnatter (2004, Econometrics Journal 7, 143).
"""

import math
from collections.abc import Generator
from typing import NamedTuple, cast

import numpy as np
from scipy.special import expit

from ..arrays import Floats
from ..model import Model
from . import learning
from .convergence import autocorrelation_times
from .interfaces import Chain, Evaluator, Progress
from .joint_prior import JointPrior
from .mixture import Mixture
from .optimiser import Optimiser
from .resolution import compare
from .target import NormalTarget, Random, Target, Walkers, stream

WANTED_ERROR = 0.04  # in ln evidence
BATCH, MOST_BATCHES = 512, 4  # of likelihood calls spent on reaching it
HEAD_START = 8  # rounds counted as spent, as importance sampling needs only a rough surrogate
MOST_ITERATIONS = 1000


class Evidence(NamedTuple):
    log_evidence: float
    error: float


def bridge(of_chain: Floats, of_draws: Floats) -> Evidence:
    """From ln(posterior / density) at the chain's samples [step, walker] and the density's."""
    independent = of_chain.size / np.fmax(autocorrelation_times(of_chain)[0], 1)
    log_odds = math.log(independent / of_draws.size)
    log_evidence = float(np.median(of_chain))
    for _ in range(MOST_ITERATIONS):
        # Each point's probability of having come from the other of the two samples.
        from_chain = expit(of_draws - log_evidence + log_odds)
        from_density = expit(log_evidence - of_chain - log_odds)
        if not from_chain.any():
            return Evidence(math.nan, math.nan)
        change = math.log(from_chain.mean() / from_density.mean()) - log_odds
        log_evidence += change
        if abs(change) < 1e-6:
            break
    variance = from_chain.var() / from_chain.mean() ** 2 / of_draws.size
    variance += from_density.var() / from_density.mean() ** 2 / independent
    return Evidence(log_evidence, math.sqrt(variance))


def integral(target: Target, density: Mixture, of_chain: Floats, random: Random) -> Evidence:
    """Of the target's density, from as many of the mixture's draws as the error calls for."""
    of_draws = np.empty(0)
    for _ in range(MOST_BATCHES):
        draws = density.draw(BATCH, random)
        weights = target.evaluate(draws, random).log_density - density.log_density(draws)
        found = bridge(of_chain, of_draws := np.concatenate([of_draws, weights]))
        if found.error < WANTED_ERROR:
            break
    return found


def normalised(found: Evidence, model: Model, offset: float = 0.0) -> Evidence:
    """Allow for the share of the priors that the orderings cut away, and for the grid's offset."""
    return found._replace(log_evidence=found.log_evidence - JointPrior(model).log_share + offset)


class _Unrecorded:
    """As much of a chain as the optimiser needs, keeping nothing."""

    steps = 0

    def record(self, name: str, **arrays: object) -> None: ...

    def history(self, name: str, start: int = 0) -> list[object]:
        return []


def estimate_evidence(
    model: Model, pool: Evaluator, seed: int = 0, error: float = 0.2
) -> Generator[Progress, None, Evidence]:
    """The evidence of a model without a chain, in a few thousand calls. It loads the pool.

    A surrogate is learned until importance sampling from it reaches about this `error`. The
    surrogate's own integral costs no calls.
    """

    def streams(name: str, iteration: int = 0) -> Random:
        return stream(seed, iteration, *name.encode())

    target, random = NormalTarget(model, pool), streams("evidence")
    peaks = yield from Optimiser(target, cast(Chain, _Unrecorded()), streams).search()
    state = learning.begin(target, peaks.mixture, random)
    state = state._replace(round=HEAD_START)
    while not state.ready:
        state = (learning.polished if state.learned else learning.learn)(state, target, random)
        yield Progress("burn-in", state.round - HEAD_START, acceptance=1 - state.rejection)
    proposal = state.proposal
    surrogate, density = proposal.surrogate, proposal.density
    samples = proposal.samples(BATCH * MOST_BATCHES // 2, random)
    of_samples, of_draws = (
        surrogate.log_density(x) - density.log_density(x)
        for x in (samples, density.draw(16 * len(samples), random))
    )
    own = bridge(of_samples[None], of_draws)
    parts = []
    for x in np.split(samples, MOST_BATCHES):
        parts.append(target.evaluate(x, random))
        points = Walkers.join(parts)
        log_weights = points.log_density - surrogate.log_density(points.position)
        weights = np.exp(log_weights - log_weights.max())
        spread = math.hypot(own.error, weights.std() / weights.mean() / math.sqrt(len(weights)))
        if spread < error:
            break
    found = Evidence(own.log_evidence + log_weights.max() + math.log(weights.mean()), spread)
    grid = compare(target, points.take(np.isfinite(log_weights)), random)
    return normalised(found, model, grid[0].offset if grid else 0.0)
