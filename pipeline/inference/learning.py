"""What burn-in learns: a surrogate of the posterior, and a mixture fitted to its samples.

A surrogate is only good where the walkers have been, and they go only where it is good. To
break that circle, exploring walkers are pushed away from crowded places, out along the
posterior's ridges and into its funnels (umbrella sampling).
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from .mixture import Mixture, refit
from .moves import SurrogateMove
from .surrogate import Surrogate
from .target import Random, Target

import os

P = lambda k, v: float(os.environ.get(k, v))
REPULSION = P("G", 0.8)
CROWDING_BLUR = P("BL", 0.25)
TRAINING_PER_DIMENSION = int(P("IT", 70))
EXPLORERS = 256
EXPLORING_WALKS = int(P("EX", 16))
FINAL_WALKS = int(P("FW", 60))
LEAPS_PER_WAIT = P("LW", 24)
MOST_LEAPS = int(P("ML", 60))
MOST_LEAPS_EXPLORING = int(P("MLE", 24))


class Guide(NamedTuple):
    """All that the learned moves depend on."""

    density: Mixture
    surrogate: Surrogate | None = None
    root: Floats | None = None  # of the trajectories' inverse mass matrix
    leaps: int = 0
    crowding: Mixture | None = None  # what walkers avoid, while they explore

    def bias(self, x: Floats) -> Floats | float:
        return 0.0 if self.crowding is None else -REPULSION * self.crowding.log_density(x)

    def surrogate_move(self, target: Target) -> SurrogateMove:
        surrogate, root = self.surrogate, self.root
        assert surrogate is not None
        assert root is not None

        def log_surrogate(x: Floats) -> Floats:
            permitted = target.permits(target.points(x))
            return np.where(permitted, surrogate.log_density(x) + self.bias(x), -np.inf)

        return SurrogateMove(self.density, log_surrogate, surrogate.slope, root, self.leaps)


class Seen(NamedTuple):
    """Evaluated points."""

    position: Floats
    log_density: Floats


def depth(dimension: int) -> float:
    """A fall in ln density that takes in all but about a thousandth of a Gaussian."""
    return dimension / 2 + 2 * math.sqrt(dimension) + 5


def surprise(guide: Guide, seen: Seen) -> float:
    """By how much the surrogate falls short at its worst tenth of these unseen points."""
    if guide.surrogate is None:
        return math.inf
    median, high = np.quantile(
        seen.log_density - guide.surrogate.log_density(seen.position), [0.5, 0.9]
    )
    return float(high - median)


def learn(
    old: Guide,
    target: Target,
    seen: Seen,
    starts: Floats,
    exploring: bool,
    final: bool,
    random: Random,
) -> Guide:
    """Fit the surrogate to all that was seen, sample it from `starts`, and refit the mixture."""
    d = target.dimension
    surrogate = old.surrogate or Surrogate.blank(
        old.density.enclosing(), seen.log_density.max(), random
    )
    surrogate = surrogate.trained(
        *seen, depth(d), TRAINING_PER_DIMENSION * max(d, 4) * (2 if final else 1), random
    )
    high = seen.position[seen.log_density > seen.log_density.max() - 0.7 * depth(d)][-4000:]
    root = surrogate.narrowest(np.concatenate([high, starts[: 2 * d]]))
    crowding = old.density.blurred(CROWDING_BLUR) if exploring else None
    leaps = MOST_LEAPS_EXPLORING if old.surrogate is None else min(old.leaps, MOST_LEAPS_EXPLORING)
    guide = Guide(old.density, surrogate, root, leaps, crowding)
    move = guide.surrogate_move(target)

    starts = np.concatenate([starts, old.density.draw(EXPLORERS, random)])
    x, height = _explore(move, starts, FINAL_WALKS if final else EXPLORING_WALKS, random)
    density = refit(old.density, x, d + 3, height - old.density.log_density(x), random)

    # The longer the wait for a draw from the mixture to be accepted, the more gliding must do.
    draws = density.draw(len(x) // 4, random)
    weights = move.log_surrogate(draws) - density.log_density(draws)
    held = (height - density.log_density(x))[-len(draws) :]
    wait = 1 / max(np.exp(np.minimum(weights - held, 0)).mean(), 1e-3)
    leaps = min(
        int(LEAPS_PER_WAIT * max(wait - 1.5, 0)), MOST_LEAPS if final else MOST_LEAPS_EXPLORING
    )
    return guide._replace(density=density, leaps=leaps)


def _explore(
    move: SurrogateMove, starts: Floats, walks: int, random: Random
) -> tuple[Floats, Floats]:
    """Samples of the surrogate, and its ln density at them."""
    height = move.log_surrogate(starts)
    permitted = np.flatnonzero(np.isfinite(height))[:EXPLORERS]
    states = [(starts[permitted], height[permitted])]
    for _ in range(walks):
        states.append(move.walk(*states[-1], random))
    x, height = map(np.concatenate, zip(*states[1 + walks // 8 :], strict=True))
    return x, height
