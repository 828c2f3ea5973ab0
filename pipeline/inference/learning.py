"""What burn-in learns: a surrogate of the posterior, and a mixture fitted to its samples.

A surrogate is only good where the walkers have been, and they go only where it is good. To
break that circle, exploring walkers are pushed away from crowded places, out along the
posterior's ridges and into its funnels (umbrella sampling).
"""

import math
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from .mixture import Mixture, refit
from .moves import LogDensity, MixtureMove, SurrogateMove, walk
from .surrogate import Surrogate
from .target import Random, Target

import os

P = lambda k, v: float(os.environ.get(k, v))
# Shares of the steps that ignore the surrogate, and so can enter or leave where it is too low.
PLAIN_SHARE = P("PLAIN", 0.1)
PLAIN_SHARE_EXPLORING = P("LP", 0.3)
REPULSION = P("G", 0.8)
CROWDING_BLUR = P("BL", 0.25)
TRAINING_PER_DIMENSION = int(P("IT", 70))
EXPLORERS = 512
STRIDES_PER_DIMENSION = int(P("EX", 6))
MOST_STRIDES = 24


class Guide(NamedTuple):
    """All that the learned moves depend on."""

    density: Mixture
    surrogate: Surrogate | None = None
    crowding: Mixture | None = None  # what walkers avoid, while they explore
    strides: int = 1  # of the chain on the surrogate, per step

    def bias(self, x: Floats) -> Floats | float:
        return 0.0 if self.crowding is None else -REPULSION * self.crowding.log_density(x)

    def imitation(self, target: Target, surrogate: Surrogate) -> LogDensity:
        """The surrogate of the density that the walkers follow, with the prior's known walls."""

        def log_density(x: Floats) -> Floats:
            permitted = target.permits(target.points(x))
            return np.where(permitted, surrogate.log_density(x) + self.bias(x), -np.inf)

        return log_density

    def choose_move(self, target: Target, random: Random) -> Any:
        plain = PLAIN_SHARE if self.crowding is None else PLAIN_SHARE_EXPLORING
        if self.surrogate is None or random.random() < plain:
            return MixtureMove(self.density)
        return SurrogateMove(self.density, self.imitation(target, self.surrogate), self.strides)


class Seen(NamedTuple):
    """Evaluated points."""

    position: Floats
    log_density: Floats


def depth(dimension: int) -> float:
    """A fall in ln density that takes in all but about a millionth of a Gaussian."""
    return dimension / 2 + 3 * math.sqrt(dimension) + 8


def surprise(guide: Guide, seen: Seen) -> float:
    """By how much the surrogate falls short at its worst tenth of these unseen points."""
    if guide.surrogate is None:
        return math.inf
    median, high = np.quantile(
        seen.log_density - guide.surrogate.log_density(seen.position), [0.5, 0.9]
    )
    return float(high - median)


def learn(
    old: Guide, target: Target, seen: Seen, starts: Floats, exploring: bool, random: Random
) -> Guide:
    """Fit the surrogate to all that was seen, sample it from `starts`, and refit the mixture."""
    d = target.dimension
    surrogate = old.surrogate or Surrogate.blank(
        old.density.enclosing(), seen.log_density.max(), random
    )
    surrogate = surrogate.trained(*seen, depth(d), TRAINING_PER_DIMENSION * max(d, 4), random)
    guide = Guide(old.density, surrogate, old.density.blurred(CROWDING_BLUR) if exploring else None)

    starts = np.concatenate([starts[: EXPLORERS // 2], old.density.draw(EXPLORERS, random)])
    strides = walk(old.density, guide.imitation(target, surrogate), starts[:EXPLORERS], random)
    length = STRIDES_PER_DIMENSION * max(d, 4)
    kept = list(islice(strides, length // 4, length, max(2, length // 20)))
    x, height, fresh, accepted = map(np.concatenate, zip(*kept, strict=True))
    x, height = x[np.isfinite(height)], height[np.isfinite(height)]
    density = refit(old.density, x, d + 3, height - old.density.log_density(x), random)

    wait = fresh.sum() / (1 + accepted[fresh].sum())  # for an independent draw to be accepted
    return guide._replace(
        density=density, strides=min(math.ceil(P("ST", 4) * (wait - 1)) + 1, MOST_STRIDES)
    )
