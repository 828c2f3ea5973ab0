"""emcee moves built on learned densities. With those frozen, each keeps detailed balance."""

from typing import Any

import numpy as np
from emcee import State
from emcee.model import Model as EmceeModel
from emcee.moves import MHMove

from ..arrays import Bools, Floats
from .mixture import Mixture, Smooth, log_sum_exp
from .target import Random, Target, Walkers

FRESH_SHARE = 0.5  # of the mixture's proposals; the rest are local steps
SHORTEST_STEP = 0.2  # of those, in the component's widths
LEAPFROG_SIZES = (0.15, 0.9)  # a range, so that some trajectories suit a narrow funnel
CANDIDATES = 12  # in a jump


def _step(density: Mixture, x: Floats, fresh: Bools, random: Random) -> tuple[Floats, Floats]:
    """Proposals that are reversible under the mixture, and ln of their Hastings factors."""
    terms = density.log_terms(x)
    proposals = density.step(x, terms, fresh, SHORTEST_STEP ** random.random(len(x)), random)
    return proposals, log_sum_exp(terms) - density.log_density(proposals)


def local_step(smooth: Smooth, density: Mixture, x: Floats, random: Random) -> Floats:
    """A Metropolis step on `smooth`, shaped by the nearest components of the mixture."""
    proposals, log_factor = _step(density, x, np.zeros(len(x), bool), random)
    gain = smooth.log_density(proposals) - smooth.log_density(x) + log_factor
    return np.where((gain > -random.standard_exponential(len(x)))[:, None], proposals, x)


def jump(smooth: Smooth, density: Mixture, x: Floats, random: Random) -> Floats:
    """Choose among each point and some draws from the mixture, by their importance weights.

    This is iterated sampling importance resampling (Andrieu, Lee & Vihola 2018, Bernoulli 24, 842).
    """
    candidates = np.concatenate([x, density.draw(CANDIDATES * len(x), random)])
    log_weights = smooth.log_density(candidates) - density.log_density(candidates)
    chosen = (log_weights + random.gumbel(size=len(candidates))).reshape(-1, len(x)).argmax(axis=0)
    return np.asarray(candidates[chosen * len(x) + np.arange(len(x))])


def trajectory(smooth: Smooth, factor: Floats, leapfrogs: int, x: Floats, random: Random) -> Floats:
    """Hamiltonian Monte Carlo on `smooth`.

    `factor` is a square root of the inverse mass matrix, or holds one for each point.
    """

    def times(rows: Floats, matrix: Floats) -> Floats:
        return rows @ matrix if matrix.ndim == 2 else (rows[:, None] @ matrix)[:, 0]

    shortest, longest = LEAPFROG_SIZES
    size = shortest * (longest / shortest) ** random.random((len(x), 1))
    momentum = random.standard_normal(x.shape)
    energy = (momentum**2).sum(axis=1) / 2 - smooth.log_density(x)
    end = x.copy()
    with np.errstate(all="ignore"):  # too long a step diverges, and is refused
        momentum += size / 2 * times(smooth.gradient(end), factor)
        for left in reversed(range(leapfrogs)):
            end += size * times(momentum, factor.mT)
            momentum += (size if left else size / 2) * times(smooth.gradient(end), factor)
        new_energy = (momentum**2).sum(axis=1) / 2 - smooth.log_density(end)
        taken = new_energy < energy + random.standard_exponential(len(x))
    return np.where(taken[:, None], end, x)


class MixtureMove(MHMove):  # type: ignore[misc]
    """Proposals that are reversible under a mixture: independent draws and local steps."""

    def __init__(self, density: Mixture) -> None:
        super().__init__(self._propose)
        self.density = density

    def _propose(self, coords: Floats, random: Random) -> tuple[Floats, Floats]:
        return _step(self.density, coords, random.random(len(coords)) < FRESH_SHARE, random)


class SurrogateMove(MHMove):  # type: ignore[misc]
    """Proposes the end of a short chain on a surrogate of the posterior.

    That chain alternates jumps and trajectories. Being a palindrome of reversible steps, it is
    reversible under the surrogate, and so its end is accepted by the ratio of the posterior to the
    surrogate (the surrogate transition method: Liu 2001, Monte Carlo Strategies, section 9.4).
    """

    def __init__(
        self, surrogate: Smooth, density: Mixture, factor: Floats, leapfrogs: int, trajectories: int
    ) -> None:
        super().__init__(self._propose)
        self.surrogate, self.density, self.factor = surrogate, density, factor
        self.leapfrogs, self.trajectories = leapfrogs, trajectories

    def _propose(self, coords: Floats, random: Random) -> tuple[Floats, Floats]:
        surrogate, density = self.surrogate, self.density
        x = local_step(surrogate, density, jump(surrogate, density, coords, random), random)
        for _ in range(self.trajectories):
            x = trajectory(surrogate, self.factor, self.leapfrogs, x, random)
        x = jump(surrogate, density, local_step(surrogate, density, x, random), random)
        return x, self.surrogate.log_density(coords) - self.surrogate.log_density(x)


def advance(target: Target, walkers: Walkers, move: Any, random: Random) -> tuple[Walkers, Bools]:
    """One step of an emcee move, and which walkers took it."""

    def blobs(points: Walkers) -> Floats:
        return np.column_stack([points.log_likelihood, points.values])

    def evaluate(position: Floats) -> tuple[Floats, Floats]:
        proposals = target.evaluate(position, random)
        return proposals.log_density, blobs(proposals)

    state = State(walkers.position.copy(), walkers.log_density.copy(), blobs(walkers))
    state, accepted = move.propose(EmceeModel(None, evaluate, map, random), state)
    # The density is recomputed as after a resume, so that its last bit is the same.
    moved = target.walkers(state.coords, state.blobs[:, 1:].copy(), state.blobs[:, 0].copy())
    return moved, accepted
