"""What follows convergence: the evidence, and the search for modes that the chain missed."""

import logging
import math
from collections.abc import Generator

import numpy as np

from ..arrays import Floats
from . import evidence, modes
from .checkpoints import read_points
from .interfaces import Chain, Progress
from .mixture import Mixture, fitted
from .optimiser import Optimiser, Streams
from .target import NormalTarget, Target, Walkers

KEPT_POINTS = 20_000  # of the chain, at the most
# The paper's search. Learned moves have been to every peak that the optimiser found, and get less.
SCOUT_STEPS, LEARNED_SCOUT_STEPS, LEARNED_SCOUTS = 300, 25, 32

log = logging.getLogger(__name__)


class Closing:
    """Works in the priors' Gaussian coordinates, also where the stretch move did not.

    `density` is the learned mixture, if there is one. The chain is read from step `start` on.
    """

    def __init__(
        self,
        chain: Chain,
        target: Target,
        density: Mixture | None,
        start: int,
        ess: float,
        streams: Streams,
    ) -> None:
        self.chain, self.target, self.ess, self.streams = chain, target, ess, streams
        self.learned, count = density is not None, chain.read("accepted", -1).size
        self.kept = read_points(target, chain, start, max(KEPT_POINTS // count, 50))
        if isinstance(target, NormalTarget):
            self.normal = target
        else:
            self.normal = NormalTarget(target.model, target.pool, reparameterise=False)
            self.kept = self.normal.adopt(self.kept)
        if density is None:  # fitting and judging on the same samples would bias the evidence
            half = len(self.kept.position) // count // 2 * count
            components = math.ceil(min(half, ess / 2) / (20 * target.dimension))
            density = fitted(self.kept.position[:half], min(components, 8), streams("fit", 0))
            self.kept = self.kept.take(slice(half, None))
        self.density = density
        self._weights = self._strangeness(self.kept).reshape(-1, count)
        self.integral = evidence.integral(self.normal, density, self._weights, streams("bridge", 0))

    def search(self, walkers: Walkers) -> Generator[Progress, None, Floats | None]:
        """Record the search, and give the physical values of the peaks that it found."""
        steps = LEARNED_SCOUT_STEPS if self.learned else SCOUT_STEPS
        scouts = walkers.take(slice(LEARNED_SCOUTS if self.learned else None))
        stranger = yield from modes.scout(
            self.chain, self.target, scouts, steps, self._of_target, self.streams
        )
        images = modes.mirror_images(
            self.normal, self._converted(scouts), self._strangeness, self.streams("images", 0)
        )
        candidates = Walkers.join([*images, self._converted(stranger)])
        worthy = self._strangeness(candidates) > self._weights.max()
        worthy[:-1] |= not self.learned
        worthy &= np.isfinite(candidates.log_density)
        found, share = yield from self._weigh(candidates.take(worthy))
        self.chain.record(
            "modes",
            found=share > 0,
            share=share,
            mirrors=len(images),
            steps=steps,
            a=modes.SCOUT_STRETCH,
        )
        if share > 0:
            message = "Found a mode with about %.1f%% of the posterior: learning moves between them"
            log.info(message, 100 * share)
        return found

    def _weigh(self, starts: Walkers) -> Generator[Progress, None, tuple[Floats | None, float]]:
        if not len(starts.position):
            return None, 0.0
        factor = self.density.factors[self.density.shares.argmax()]
        optimiser = Optimiser(self.normal, self.chain, self.streams)
        peaks = yield from optimiser.climb("strangers", starts.position, factor)
        random = self.streams("mass", 0)
        missed = modes.missed_shares(
            self.normal, peaks, self.kept.position, self.integral.log_evidence, self.ess, random
        )
        if not missed.any():
            return None, 0.0
        draws = peaks.take(np.flatnonzero(missed).tolist()).mixture.draw(256, random)
        found = self.normal.evaluate(draws, random)
        return found.values[np.isfinite(found.log_density)], float(missed.max())

    def _converted(self, walkers: Walkers) -> Walkers:
        return walkers if self.normal is self.target else self.normal.adopt(walkers)

    def _strangeness(self, points: Walkers) -> Floats:
        return points.log_density - self.density.log_density(points.position)

    def _of_target(self, walkers: Walkers) -> Floats:
        return self._strangeness(self._converted(walkers))
