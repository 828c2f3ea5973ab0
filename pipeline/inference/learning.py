"""What burn-in learns: a surrogate of the posterior, and a mixture fitted to its samples.

A surrogate is only good where the walkers have been, and they go only where it is good. To
break that circle, exploring walkers follow a biased density: pushed away from crowded places,
out along the posterior's ridges and into its funnels, and drawn to where the surrogate last
changed its mind.

Once the moves are frozen, a walker lingers wherever the surrogate is too low. Networks trained
apart seldom fall short in the same place, so a hard posterior gets several, and the highest counts.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..arrays import Floats
from .mixture import Mixture, refit
from .moves import SurrogateMove
from .surrogate import Surrogate
from .target import Random, Target

REPULSION = 0.7  # the power of the crowding that divides the density
CROWDING_BLUR = 0.25
CURIOSITY = 1.5
MOST_CURIOSITY = 4.0
EXPLORERS = 256  # chains that sample the surrogate for the mixture
CURVATURE_POINTS = 4000
LEAPS_PER_WAIT = 24
SHORT_WAIT = 1.5
RIVALS = 3
RIVAL_TRAINING_PER_ROUND = 30
HARD_ROUNDS = 10  # a posterior that took fewer to learn needs no rivals


class Training(NamedTuple):
    training: int  # batches per dimension
    walks: int  # of each explorer
    most_leaps: int
    rival_training: int = 0


ROUGH = Training(training=70, walks=16, most_leaps=24)


def final_effort(rounds: int) -> Training:
    rival_training = RIVAL_TRAINING_PER_ROUND * rounds if rounds >= HARD_ROUNDS else 0
    return Training(training=140, walks=60, most_leaps=60, rival_training=rival_training)


class Seen(NamedTuple):
    """Evaluated points."""

    position: Floats
    log_density: Floats


class Lessons(NamedTuple):
    surrogate: Surrogate
    root: Floats  # of the trajectories' inverse mass matrix
    leaps: int
    crowding: Mixture | None = None  # these two only while exploring
    former: Surrogate | None = None
    rivals: tuple[Surrogate, ...] = ()  # only once frozen

    def bias(self, x: Floats) -> Floats | float:
        """What the walkers add to the posterior's ln density."""
        bias = 0.0 if self.crowding is None else -REPULSION * self.crowding.log_density(x)
        if self.former is None:
            return bias
        doubt = np.abs(self.surrogate.log_density(x) - self.former.log_density(x))
        return bias + np.minimum(CURIOSITY * doubt, MOST_CURIOSITY)

    def move(self, target: Target, density: Mixture) -> SurrogateMove:
        def log_surrogate(x: Floats) -> Floats:
            permitted = target.permits(target.points(x))
            highest = np.max([one.log_density(x) for one in (self.surrogate, *self.rivals)], axis=0)
            return np.where(permitted, highest + self.bias(x), -np.inf)

        return SurrogateMove(density, log_surrogate, self.surrogate.slope, self.root, self.leaps)


class Guide(NamedTuple):
    """All that the learned moves depend on."""

    density: Mixture
    lessons: Lessons | None = None


def depth(dimension: int) -> float:
    """A fall in ln density that takes in all but about a thousandth of a Gaussian."""
    return dimension / 2 + 2 * math.sqrt(dimension) + 5


def surprise(guide: Guide, unseen: Seen, noise: float) -> float:
    """By how much the surrogate falls short at the worst tenth of these points, beyond noise."""
    if guide.lessons is None:
        return math.inf
    shortfall = unseen.log_density - guide.lessons.surrogate.log_density(unseen.position)
    return float(np.quantile(shortfall, 0.9) - np.median(shortfall) - ndtri(0.9) * noise)


def learn(
    old: Guide,
    target: Target,
    seen: Seen,
    starts: Floats,
    exploring: bool,
    effort: Training,
    random: Random,
) -> Guide:
    """Fit the surrogate to all that was seen, sample it from `starts`, and refit the mixture."""
    lessons = _study(old, seen, effort, random)
    if exploring:
        former = old.lessons.surrogate if old.lessons else None
        lessons = lessons._replace(crowding=old.density.blurred(CROWDING_BLUR), former=former)
    move = lessons.move(target, old.density)
    starts = np.concatenate([starts, old.density.draw(EXPLORERS, random)])
    x, height = _explore(move, starts, effort.walks, random)
    shortfall = height - old.density.log_density(x)
    density = refit(old.density, x, target.dimension + 3, shortfall, random)

    # The longer the wait for a draw from the mixture to be accepted, the more gliding must do.
    draws = density.draw(len(x) // 4, random)
    offered = move.log_surrogate(draws) - density.log_density(draws)
    held = (height - density.log_density(x))[-len(draws) :]
    wait = 1 / max(np.exp(np.minimum(offered - held, 0)).mean(), 1e-3)
    leaps = min(int(LEAPS_PER_WAIT * max(wait - SHORT_WAIT, 0)), effort.most_leaps)
    return Guide(density, lessons._replace(leaps=leaps))


def _study(old: Guide, seen: Seen, effort: Training, random: Random) -> Lessons:
    d, top = seen.position.shape[1], seen.log_density.max()
    if old.lessons is None:
        surrogate, leaps = Surrogate.blank(old.density.enclosing(), top, random), ROUGH.most_leaps
    else:
        surrogate, leaps = old.lessons.surrogate, old.lessons.leaps

    def trained(start: Surrogate, training: int) -> Surrogate:
        return start.trained(*seen, depth(d), training * max(d, 4), random)

    def rival() -> Surrogate:  # the second lesson dwells on what the first got wrong
        blank = Surrogate.blank(old.density.enclosing(), top, random)
        return trained(trained(blank, effort.rival_training // 3), 2 * effort.rival_training // 3)

    surrogate = trained(surrogate, effort.training)
    rivals = tuple(rival() for _ in range(RIVALS if effort.rival_training else 0))
    high = seen.position[seen.log_density > top - 0.7 * depth(d)][-CURVATURE_POINTS:]
    return Lessons(
        surrogate, surrogate.narrowest(high), min(leaps, ROUGH.most_leaps), rivals=rivals
    )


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
