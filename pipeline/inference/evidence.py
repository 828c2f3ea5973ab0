"""The evidence, by bridge sampling between the chain and a density that resembles it.

The estimate is that of Meng & Wong (1996, Statistica Sinica 6, 831), and its error that of
Fruehwirth-Schnatter (2004, Econometrics Journal 7, 143).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..arrays import Floats
from . import priors
from .convergence import autocorrelation_times
from .mixture import Mixture
from .target import Random, Target

DRAWS_PER_DIMENSION = 150
PRIOR_DRAWS = 1 << 15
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


def unnormalised_evidence(
    target: Target, density: Mixture, of_chain: Floats, random: Random
) -> Evidence:
    """The integral of the target's density, which ignores the prior's joint constraints."""
    draws = density.draw(DRAWS_PER_DIMENSION * max(target.dimension, 5), random)
    return bridge(of_chain, target.evaluate(draws, random).log_density - density.log_density(draws))


def normalised(integral: Evidence, target: Target, random: Random) -> Evidence:
    """Allow for the share of the priors that the joint constraints cut away."""
    rng = np.random.default_rng(random.randint(2**32))
    share, variance = priors.allowed_share(target.model, PRIOR_DRAWS, rng)
    return Evidence(
        integral.log_evidence - math.log(share), math.sqrt(integral.error**2 + variance / share**2)
    )
