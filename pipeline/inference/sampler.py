"""Optimise, burn in, and sample until the chain has converged."""

from collections.abc import Callable

import numpy as np
from emcee.moves import DEMove, StretchMove

from ..errors import InputError
from ..protocol import Model
from ..schema.sampler import SamplerConfig
from . import convergence, priors
from .interfaces import Chain, Pool, Progress, Step
from .mixture import Mixture, fit_mixture
from .moves import IndependenceMove, advance
from .optimiser import Optimiser
from .target import NormalTarget, Purpose, Target, Walkers, stream

ROUNDS = (20, 40, 60, 90, 120, 160, 200, 260, 320)


def walker_count(model: Model, settings: SamplerConfig) -> int:
    dimension = len(model.sampled)
    if dimension == 0:
        raise InputError("parameters: every parameter is fixed; give at least one a prior")
    if settings.walkers is None:
        return max(32, 4 * dimension)
    if settings.walkers < 2 * dimension:
        raise InputError(
            f"sampler.walkers = {settings.walkers}: {dimension} free parameters need at least "
            f"{2 * dimension} walkers"
        )
    return settings.walkers


def sample(
    model: Model,
    settings: SamplerConfig,
    chain: Chain,
    pool: Pool,
    progress: Callable[[Progress], None],
) -> bool:
    """Carry the chain on until it has converged (True) or has `settings.max_steps` steps."""
    count = walker_count(model, settings)
    normal = NormalTarget(model, pool)
    auto = settings.moves == "auto"
    target = normal if auto else Target(model, pool)
    if chain.steps == 0:
        start = (
            Optimiser(normal, chain, settings.seed, progress).find_basin(count).take(slice(count))
        )
        position = start.position if auto else start.values[:, : target.dimension]
        walkers = target.walkers(position, start.values, start.log_likelihood)
    else:
        walkers = target.walkers(*(chain.read(f, chain.steps - 1)[0] for f in Walkers._fields[:3]))
    checks = {ROUNDS[-1] + int(50 * 1.1**i) for i in range(200)}
    record = chain.recall("plan")
    mixture = Mixture.from_record(record) if record else None
    while True:
        step = chain.steps
        if step in ROUNDS:
            chain.record("burn_in", steps=step if step == ROUNDS[-1] else step // 2)
            x = chain.read("position", step // 2).reshape(-1, target.dimension)
            random = stream(settings.seed, 0, step, Purpose.LEARNING)
            mixture = fit_mixture(x, np.ones(len(x)), 1 + step // 60, random)
            chain.record("plan", **mixture._asdict())
        if step in checks:
            kept = chain.read("values", ROUNDS[-1])
            taus = np.array([convergence.autocorrelation_times(c) for c in kept.transpose(2, 0, 1)])
            tau = taus.max(axis=1)
            ess = len(kept) * count / tau
            chain.record(
                "check", start=ROUNDS[-1], burn_in=ROUNDS[-1], tau=tau, tau_walker=taus[:, 0],
                tau_mean=taus[:, 1], ess=ess, acceptance=chain.read("accepted", ROUNDS[-1]).mean(),
            )  # fmt: skip
            if len(kept) > convergence.LENGTH_IN_TAU * tau.max() and ess.min() >= settings.ess:
                chain.record("converged", steps=step)
                return True
        if step >= settings.max_steps:
            return False
        random = stream(settings.seed, chain.reseeds, step)
        if not auto:
            move = StretchMove(settings.a)
        elif mixture is not None and random.random() < 0.7:
            move = IndependenceMove(mixture)
        else:
            move = DEMove(sigma=0.3)
        walkers, accepted = advance(target, walkers, move, random)
        log_prob = priors.joint_log_density(model.sampled, walkers.values) + walkers.log_likelihood
        chain.append(
            Step(walkers.values, log_prob, walkers.log_likelihood, walkers.position, accepted)
        )
        progress(Progress("sampling" if step >= ROUNDS[-1] else "burn-in", step + 1))
