"""What follows convergence: the evidence, and the search for modes that the chain missed."""

import logging
import math
from collections.abc import Generator

import numpy as np

from ..arrays import Floats
from . import evidence, modes
from .burn_in import Plan, read_points
from .evidence import Evidence
from .interfaces import Chain, Progress
from .mixture import Mixture, refit
from .monitor import Check
from .target import NormalTarget, Purpose, Random, Target, Walkers, stream

KEPT_POINTS = 10_000
FEWEST_ROWS = 100
MOST_WALKERS = 256
FEWEST_EXPECTED = 8  # independent samples that a mode must be short of

log = logging.getLogger(__name__)


class Closing:
    """Works in the priors' Gaussian coordinates, also where the stretch move did not."""

    def __init__(self, chain: Chain, target: Target, plan: Plan, latest: Check, seed: int) -> None:
        self.chain, self.target, self.latest, self.seed = chain, target, latest, seed
        self.normal = (
            target if plan.guide else NormalTarget(target.model, target.pool, reparameterise=False)
        )
        count = len(plan.walkers.position)
        self.scouts = max(16, 2 * target.dimension) if plan.guide else count
        rows = max(FEWEST_ROWS, KEPT_POINTS // count) * (1 if plan.guide else 2)
        kept = read_points(target, chain, latest.burn_in, rows)
        self.kept = self.convert(kept.take(np.arange(len(kept.position)) % count < MOST_WALKERS))
        count = min(count, MOST_WALKERS)
        if plan.guide:
            self.density = plan.guide.density
        else:  # fitting and judging on the same samples would bias the evidence
            half = len(self.kept.position) // count // 2 * count
            self.density = self._fit(self.kept.take(slice(half)))
            self.kept = self.kept.take(slice(half, None))
        self._weights = (
            self.kept.log_density - self.density.log_density(self.kept.position)
        ).reshape(-1, count)
        self._integral = evidence.unnormalised_evidence(
            self.normal, self.density, self._weights, self._random("bridge")
        )

    def convert(self, walkers: Walkers) -> Walkers:
        return walkers if self.normal is self.target else self.normal.adopt(walkers)

    def evidence(self) -> Evidence:
        found = evidence.normalised(self._integral, self.normal, self._random("prior"))
        log.info("ln evidence = %.2f +- %.2f", *found)
        return found

    def search(self, walkers: Walkers) -> Generator[Progress, None, Mixture | None]:
        """Record the search, and give the modes that it found."""
        scouts = walkers.take(slice(self.scouts))
        stranger = yield from modes.scout(
            self.chain, self.target, scouts, self._strangeness, self._random
        )
        candidates = modes.mirror_images(
            self.normal, self.convert(walkers), self.density, self._random("mirrors")
        )
        mirrors = len(candidates)
        if self._strangeness(stranger)[0] > self._weights.max():
            candidates.append(self.convert(stranger))
        mode, share = (
            (yield from self._weigh(Walkers.join(candidates))) if candidates else (None, 0.0)
        )
        self.chain.record(
            "modes",
            found=mode is not None,
            share=share,
            mirrors=mirrors,
            steps=modes.SCOUT_STEPS,
            a=modes.SCOUT_STRETCH,
        )
        if mode is not None:
            message = "Found a mode with about %.1f%% of the posterior: learning moves between them"
            log.info(message, 100 * share)
        return mode

    def _weigh(
        self, candidates: Walkers
    ) -> Generator[Progress, None, tuple[Mixture | None, float]]:
        sites = yield from modes.peaks(
            self.chain, self.normal, candidates, self.density, self._random
        )
        missed = modes.missed_shares(
            self.normal,
            sites,
            self.kept.position,
            self._integral.log_evidence,
            self._random("mass"),
        )
        real = missed > max(modes.SMALLEST_SHARE, FEWEST_EXPECTED / self.latest.worst_ess)
        mode = Mixture.from_roots(sites.position[real], sites.root[real]) if real.any() else None
        return mode, float(missed.max())

    def _strangeness(self, walkers: Walkers) -> Floats:
        points = self.convert(walkers)
        return points.log_density - self.density.log_density(points.position)

    def _fit(self, points: Walkers) -> Mixture:
        x, random = points.position, self._random("fit")
        independent = min(len(x), self.latest.worst_ess / 2)
        components = math.ceil(min(independent / (20 * x.shape[1]), 8))
        density = Mixture.around(x)
        for _ in range(3):
            density = refit(density, x, components, np.zeros(len(x)), random)
        return density

    def _random(self, name: str, iteration: int = 0) -> Random:
        chain = self.chain
        return stream(
            self.seed, chain.reseeds, chain.steps, Purpose.CLOSING, iteration, *name.encode()
        )
